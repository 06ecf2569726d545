//===- ElementEmitter.cpp - Any element of any value in a fusion ----------===//

#include "ElementEmitter.h"

#include "Philox.h"
#include "ferrule/Analysis/Dependents.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static unsigned getArgumentNumber(Value argument) {
  return cast<BlockArgument>(argument).getArgNumber();
}

ElementEmitter::ElementEmitter(KernelBuilder &builder, Block &body,
                               ShapeRef invariant)
    : builder(builder), variant(findVariant(body, invariant)),
      epilogue(findEpilogue(body)) {
  for (BlockArgument input : body.getArguments())
    readers.emplace_back(builder, getBuffer(input), isInvariant(input),
                         elementOf(input));
  tile::FuncOp func = builder.getFunc();
  for (size_t number : llvm::seq(func.getBody()->getNumArguments()))
    boxes.push_back(findBox(func, number));
}

bool ElementEmitter::isBoxed(Value argument) const {
  return boxes[getArgumentNumber(argument)].has_value();
}

Value ElementEmitter::getBuffer(Value argument) const {
  return builder.getFunc().getBody()->getArgument(getArgumentNumber(argument));
}

Bounded ElementEmitter::offsetOf(size_t number, Value value, IndexRef index) {
  AffineExpr offset = linearize(value.getContext(), index, shapeOf(value));
  const std::optional<Box> &box = boxes[number];
  return box ? builder.findPlace(*box, offset) : Bounded{offset, {}};
}

Scalar &ElementEmitter::recall(Value value, IndexRef simple) {
  SmallVector<const void *, 8> key{value.getAsOpaquePointer()};
  // Indices that were forced into range can be equal for different sums.
  if (epilogue.contains(value))
    key.push_back(anchorValue.getValue().getAsOpaquePointer());
  for (AffineExpr position : simple)
    key.push_back(position.getAsOpaquePointer());
  return emitted[key];
}

Scalar ElementEmitter::emit(Value value, IndexRef index) {
  if (isEarly && !isInvariant(value) && !epilogue.contains(value) &&
      !isa_and_present<Elementwise, ReshapeOp, TransposeOp>(
          value.getDefiningOp()))
    return {};
  Index simple = builder.getSpace().simplify(index);
  Scalar &element = recall(value, simple);
  if (builder.isVisible(element.getValue()))
    return element;

  if (auto input = dyn_cast<BlockArgument>(value)) {
    Bounded offset = offsetOf(input.getArgNumber(), value, simple);
    return element =
               selectIf(offset.inside,
                        readers[input.getArgNumber()].read(offset.index), 0);
  }
  Location outer = builder.getLoc();
  builder.setLoc(value.getLoc());
  element = emitOp(value.getDefiningOp(), simple);
  builder.setLoc(outer);
  return element;
}

Scalar ElementEmitter::emitOp(Operation *op, IndexRef index) {
  return TypeSwitch<Operation *, Scalar>(op)
      .Case([&](Elementwise elementwise) {
        return emitElementwise(elementwise, index);
      })
      .Case([&](SwapOp swap) { return emitSwap(swap, index); })
      .Case([&](PrenormalizeOp norm) { return emitPrenormalized(norm, index); })
      .Case([&](View view) {
        if (std::optional<double> outside = view.getOutsideValue())
          return emitMapped(op->getOperand(0), view.getIndexMap(), index,
                            *outside);
        return emit(op->getOperand(0),
                    builder.getSpace().apply(view.getIndexMap(), index));
      })
      .Case([&](ConcatOp concat) { return emitConcat(concat, index); })
      .Case([&](GatherOp gather) { return emitGather(gather, index); })
      .Case([&](SearchOp search) { return emitSearch(search, index); })
      .Case([&](ReduceBagsOp bags) { return emitBag(bags, index); })
      .Case([&](SizeOp size) {
        return builder.getSize(getExtent(size.getExtent()))
            .convertTo(elementOf(size));
      })
      .Case([&](PresentOp present) { return emitPresent(present, index); })
      .Case([&](IotaOp iota) {
        int64_t axis =
            resolveAxis(static_cast<int64_t>(iota.getAxis()), rankOf(iota));
        return builder.compute(index[axis] + iota.getFrom())
            .convertTo(elementOf(iota));
      })
      .Case([&](RandomOp random) { return emitRandom(random, index); })
      .Case([&](ConstantOp constant) {
        return Scalar::constant(
            builder, constant.getElements().getSplatValue<Attribute>());
      })
      .Default([&](Operation *) { return anchorValue; });
}

Scalar ElementEmitter::emitElementwise(Elementwise op, IndexRef index) {
  Scalars operands;
  for (Value operand : op->getOperands())
    operands.push_back(emit(operand, unbroadcast(index, shapeOf(operand))));
  if (!llvm::all_of(operands,
                    [](Scalar operand) { return static_cast<bool>(operand); }))
    return {};
  return op.compute(operands);
}

Scalar ElementEmitter::emitMapped(Value value, AffineMap map, IndexRef index,
                                  double outside) {
  IndexSpace &space = builder.getSpace();
  Index source = space.apply(map, index);
  if (space.isOutside(source, shapeOf(value)))
    return Scalar::constant(builder, elementOf(value), outside);
  Index safe;
  Scalars conditions;
  for (auto [position, extent] : llvm::zip_equal(source, shapeOf(value))) {
    Bounded bounded = builder.bound(position, extent);
    safe.push_back(bounded.index);
    if (bounded.inside)
      conditions.push_back(bounded.inside);
  }
  if (conditions.empty())
    return emit(value, safe);

  // A load that is skipped needs no safe address, so neighbours stay a constant
  // distance apart.
  if (std::optional<StridedView> view = findSkippable(value, outside)) {
    AffineExpr offset = view->getOffset(source);
    if (fitsWord(space.getRange(offset)))
      return readers[getArgumentNumber(view->source)].read(offset, conditions);
  }
  return select(
      std::accumulate(conditions.begin(), conditions.end(), Scalar(), both),
      emit(value, safe), Scalar::constant(builder, elementOf(value), outside));
}

ElementEmitter::Address ElementEmitter::locate(Value value, AffineMap map,
                                               IndexRef index) {
  Index source = builder.getSpace().apply(map, index);
  Scalar inside;
  for (auto [position, extent] : llvm::zip_equal(source, shapeOf(value)))
    inside = both(inside, builder.bound(position, extent).inside);
  StridedView view = StridedView::of(value).value_or(StridedView());
  return {getBuffer(view.source), view.getOffset(source), inside};
}

void ElementEmitter::prefetch(Value value, IndexRef index) {
  Place place = traceElement(builder.getSpace(), value, index);
  if (!isa<BlockArgument>(place.tensor) || isBoxed(place.tensor))
    return;
  auto [part, offset] =
      builder.reach(getBuffer(place.tensor),
                    builder.bound(place.offset, sizeOf(place.tensor)).index, 1);
  tile::PrefetchOp::create(builder, part, offset);
}

void ElementEmitter::stash(Value value, AffineMap map,
                           ArrayRef<Index> indices) {
  if (!isa<BlockArgument>(value) || isBoxed(value))
    return;
  SmallVector<AffineExpr> offsets;
  for (const Index &index : indices) {
    Address address = locate(value, map, index);
    if (address.inside)
      return;
    offsets.push_back(address.offset);
  }
  readers[getArgumentNumber(value)].stash(offsets);
}

std::optional<StridedView> ElementEmitter::findSkippable(Value value,
                                                         double outside) {
  if (outside != 0 || std::signbit(outside) || isInvariant(value) ||
      !isWideFloat(elementOf(value)))
    return std::nullopt;
  auto [entry, isNew] = views.try_emplace(value);
  if (std::optional<StridedView> view =
          isNew ? StridedView::of(value) : std::nullopt;
      view && isa<BlockArgument>(view->source) && !isBoxed(view->source))
    entry->second = view;
  return entry->second;
}

void ElementEmitter::preload(function_ref<void()> body) {
  llvm::SaveAndRestore forget(emitted);
  body();
}

Scalar ElementEmitter::emitSwap(SwapOp op, IndexRef index) {
  llvm::SaveAndRestore other(anchorValue, epilogue.contains(op) ? partnerValue
                                                                : anchorValue);
  return emit(op.getInput(), builder.getSpace().apply(op.getIndexMap(), index));
}

Scalar ElementEmitter::emitPrenormalized(PrenormalizeOp op, IndexRef index) {
  if (isEarly)
    return {};
  AffineExpr row =
      linearize(op.getContext(), index.drop_back(), shapeOf(op).drop_back());
  Interval range = builder.getSpace().getRange(row);
  Scalars own = rowStatistics[range.max];
  for (int64_t earlier = range.max - 1; earlier >= range.min; --earlier)
    for (auto [number, other] : llvm::zip_equal(own, rowStatistics[earlier]))
      number = select(builder.isBelow(row, earlier + 1), other, number);
  Scalar element = emit(op.getInput(), index);
  for (Scalar shift : ArrayRef(own).drop_back())
    element = element - shift;
  return element * own.back();
}

Scalar ElementEmitter::emitPresent(PresentOp op, IndexRef index) {
  Scalar inside = Scalar::constant(builder, builder.getI1Type(), 1);
  for (auto [text, position] :
       llvm::zip_equal(op.getExtents().getAsValueRange<StringAttr>(), index))
    if (!text.empty())
      inside =
          (builder.compute(position) <
           builder.getSize(getExtent(text)).convertTo(builder.getI32Type())) &
          inside;
  return inside;
}

Scalar ElementEmitter::emitRandom(RandomOp op, IndexRef index) {
  IndexSpace &space = builder.getSpace();
  AffineExpr offset = linearize(op.getContext(), index, shapeOf(op));
  AffineExpr block = space.simplify(offset.floorDiv(4));
  std::array<Scalar, 4> words = draws.lookup({op, block});
  if (!builder.isVisible(words[0].getValue())) {
    Scalar seed = emit(op.getGenerator(), builder.index(0));
    Scalar step = emit(op.getGenerator(), builder.index(1));
    Scalar number(builder, builder.materialize(block));
    draws[{op, block}] = words =
        buildPhilox(builder, seed, step, number.like(op.getStream()), number);
  }
  // The choices that the index leaves open are made as the kernel runs.
  auto choose = [&](AffineExpr bit, Scalar even, Scalar odd) {
    Interval range = space.getRange(bit);
    if (range.min == range.max)
      return range.min == 0 ? even : odd;
    return select(builder.isBelow(bit, 1), even, odd);
  };
  Scalar first = choose(offset % 2, words[0], words[1]);
  Scalar second = choose(offset % 2, words[2], words[3]);
  return toUniform(builder, choose(offset.floorDiv(2) % 2, first, second));
}

SmallVector<Index> ElementEmitter::listRun(IndexRef index, ShapeRef units) {
  IndexSpace &space = builder.getSpace();
  SmallVector<Index> longest{Index(index)};
  for (auto [dim, position, unit] : llvm::enumerate(index, units)) {
    IndexSpace::Sum sum = space.decompose(position);
    int64_t length = std::gcd(sum.terms.empty() ? 1 : 8, unit);
    for (IndexSpace::Term term : sum.terms)
      length = std::gcd(length, term.factor);
    if (length < std::ssize(longest))
      continue;
    longest.assign(length, Index(index));
    for (auto [step, next] : llvm::enumerate(longest))
      next[dim] = space.simplify(position + (static_cast<int64_t>(step) -
                                             llvm::mod(sum.constant, length)));
  }
  return longest;
}

Scalar ElementEmitter::emitConcat(ConcatOp op, IndexRef index) {
  int64_t axis = axisOf(op);
  // Among many inputs a thread branches, and only one branch for a whole run
  // keeps its loads wide.
  SmallVector<Index> run{Index(index)};
  if (branchesAmong(op.getInputs())) {
    Shape units(shapeOf(op));
    for (Value input : op.getInputs())
      units[axis] = std::gcd(units[axis], shapeOf(input)[axis]);
    run = listRun(index, units);
  }
  for (auto [at, element] :
       llvm::zip_equal(run, chooseInput(op.getInputs(), axis, run)))
    recall(op, at) = element;
  return recall(op, index);
}

Scalars ElementEmitter::chooseInput(ValueRange inputs, int64_t axis,
                                    SmallVector<Index> run) {
  if (inputs.size() == 1)
    return llvm::map_to_vector(run, [&](Index index) {
      index[axis] = builder.bound(index[axis], shapeOf(inputs[0])[axis]).index;
      return emit(inputs[0], index);
    });
  ValueRange front = inputs.take_front(inputs.size() / 2);
  int64_t middle = 0;
  for (Value input : front)
    middle += shapeOf(input)[axis];
  auto fromFront = [&] { return chooseInput(front, axis, run); };
  auto fromBack = [&] {
    SmallVector<Index> behind = run;
    for (Index &index : behind)
      index[axis] = index[axis] - middle;
    return chooseInput(inputs.drop_front(front.size()), axis, behind);
  };

  AffineExpr position = run.front()[axis];
  Interval range = builder.getSpace().getRange(position);
  if (range.max < middle)
    return fromFront();
  if (range.min >= middle)
    return fromBack();
  Scalar isFront = builder.isBelow(position, middle);
  if (branchesAmong(inputs))
    return builder.branch(isFront, getComputeType(elementOf(inputs[0])),
                          run.size(), fromFront, fromBack);
  Scalars chosen = fromFront();
  for (auto [first, second] : llvm::zip_equal(chosen, fromBack()))
    first = select(isFront, first, second);
  return chosen;
}
