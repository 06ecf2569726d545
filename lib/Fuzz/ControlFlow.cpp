//===- ControlFlow.cpp - Random loops, branches and writes to states ------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

Value Draft::drawExactNumber() {
  return model.front().addArgument(RankedTensorType::get({}, getI64Type()),
                                   getLoc());
}

Value Draft::scatterInto(Value table) {
  Value seen = reshapeToRank(table, dice.between(1, 3));
  int64_t axis = dice.between(0, rankOf(seen) - 1);
  Shape shape(shapeOf(seen));
  int64_t count = shape[axis] = dice.among({1, 1, 2, 5});
  // These indices repeat, and lie beyond a short axis.
  Value indices = makeParameter(count, getI64Type());
  auto kind = dice.oneIn(3) ? ReduceKindAttr::get(getContext(), ReduceKind::Sum)
                            : nullptr;
  Value rows = fitTo(pick(), typeOf(seen).clone(shape));
  return reshape(ScatterOp::create(*this, seen, indices, rows, axis, kind),
                 shapeOf(table));
}

Value Draft::advance(Value carried) {
  return dice.oneIn(4) ? scatterInto(carried) : fitTo(pick(), typeOf(carried));
}

void Draft::addCache() {
  auto type =
      RankedTensorType::get(drawShape(dice.between(1, 3), 600), mainType);
  Value state = StateOp::create(
      *this, type, "weight" + std::to_string(weightCount++), nullptr);
  Value table = state;
  for (int64_t writes = dice.between(1, 2); writes > 0; --writes) {
    Value old = std::exchange(table, scatterInto(table));
    values.push_back(dice.oneIn(3) ? AddOp::create(*this, old, table) : table);
  }
  updates[state] = table;
}

void Draft::writeToCache(Value row) {
  Value state =
      StateOp::create(*this, typeOf(row).clone({2, sizeOf(row)}),
                      "weight" + std::to_string(weightCount++), nullptr);
  updates[state] = values.emplace_back(ScatterOp::create(
      *this, state, reshape(drawExactNumber(), 1), row, 0, nullptr));
}

void Draft::addLoop(function_ref<void()> grow) {
  SmallVector<Value> starts(dice.between(1, 3));
  std::ranges::generate(starts, [&] { return pick(); });
  int64_t count = dice.between(1, 3);
  SmallVector<Type> types(ValueRange{starts}.getTypes());
  bool stacks = dice.oneIn(2) && sizeOf(starts.front()) <= maxElements / count;
  if (stacks) {
    Shape rows(shapeOf(starts.front()));
    rows.insert(rows.begin(), count);
    types.push_back(typeOf(starts.front()).clone(rows));
  }
  auto loop = LoopOp::create(*this, types, starts, count);
  size_t outside = values.size();
  Block *body = createBlock(&loop.getRegion());
  Value iteration =
      body->addArgument(RankedTensorType::get({}, getI64Type()), getLoc());

  // First some work that needs only the iteration, and then the rest.
  Shape shape = drawShape(dice.between(0, 3), 200);
  shape.insert(shape.begin(), count + dice.between(0, 1));
  Value table = makeParameter(shape, drawFloatType());
  values.push_back(dice.oneIn(4)
                       ? convert(iteration, mainType)
                       : GatherOp::create(*this, table, iteration, 0));
  grow();
  Value row = pick();
  for (Value start : starts)
    values.push_back(body->addArgument(start.getType(), getLoc()));
  values.push_back(
      AddOp::create(*this, values.back(), fitTo(row, typeOf(values.back()))));
  grow();
  SmallVector<Value> yielded =
      llvm::map_to_vector(body->getArguments().drop_front(),
                          [&](Value own) { return advance(own); });
  if (stacks)
    yielded.push_back(dice.oneIn(2) ? yielded.front()
                                    : fitTo(pick(), typeOf(starts.front())));
  YieldOp::create(*this, yielded);

  setInsertionPointAfter(loop);
  values.truncate(outside);
  offer(loop.getResults());
}

void Draft::addWhile(function_ref<void()> grow) {
  SmallVector<Value> starts(dice.between(1, 3));
  std::ranges::generate(starts, [&] { return pick(); });
  Value last = drawExactNumber();
  Value isWanted = CompareOp::create(*this, Comparison::Ge, last,
                                     buildNumber(*this, getI64Type(), 0));
  auto loop =
      WhileOp::create(*this, ValueRange(starts).getTypes(), isWanted, starts);
  size_t outside = values.size();
  Block *body = createBlock(&loop.getRegion());
  Value iteration = body->addArgument(last.getType(), getLoc());
  for (Value start : starts)
    values.push_back(body->addArgument(start.getType(), getLoc()));
  grow();
  SmallVector<Value> yielded{
      CompareOp::create(*this, Comparison::Lt, iteration, last)};
  for (Value carried : body->getArguments().drop_front())
    yielded.push_back(advance(carried));
  YieldOp::create(*this, yielded);

  setInsertionPointAfter(loop);
  values.truncate(outside);
  offer(loop.getResults());
}

void Draft::addIf(function_ref<void()> grow) {
  SmallVector<Type> types(dice.between(1, 2));
  std::ranges::generate(types, [&] { return pick().getType(); });
  Value number = drawExactNumber();
  Value condition = CompareOp::create(*this, Comparison::Gt, number,
                                      buildNumber(*this, getI64Type(), 0));
  auto branches = IfOp::create(*this, types, condition);
  size_t outside = values.size();
  for (Region &branch : branches->getRegions()) {
    createBlock(&branch);
    grow();
    // A product is what makes a branch worth skipping.
    if (dice.oneIn(2))
      addProduct(*this);
    YieldOp::create(*this, llvm::map_to_vector(types, [&](Type type) {
      return fitTo(pick(), cast<RankedTensorType>(type));
    }));
    values.truncate(outside);
  }
  setInsertionPointAfter(branches);
  offer(branches.getResults());
}
