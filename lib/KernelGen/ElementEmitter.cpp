//===- ElementEmitter.cpp - Any element of any value in a fusion ----------===//

#include "ElementEmitter.h"

#include "Philox.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

ElementEmitter::ElementEmitter(KernelBuilder &builder, tile::KernelOp kernel,
                               ValueRange buffers)
    : builder(builder), anchors(*kernel.getBody()), buffers(buffers),
      outputs(buffers.drop_front(kernel.getBody()->getNumArguments())) {
  for (BlockArgument input : kernel.getBody()->getArguments()) {
    unsigned number = input.getArgNumber();
    bool invariant = llvm::is_contained(kernel.getInvariant(), number);
    readers.emplace_back(builder, buffers[number], invariant);
    if (!invariant)
      variant.insert(input);
  }
  for (Operation &op : *kernel.getBody())
    if (llvm::any_of(op.getOperands(),
                     [&](Value v) { return !isInvariant(v); }))
      variant.insert_range(op.getResults());
  for (Operation &op : *kernel.getBody())
    if (isAnchor(&op) || llvm::any_of(op.getOperands(), [&](Value v) {
          return epilogue.contains(v);
        }))
      epilogue.insert_range(op.getResults());
}

unsigned ElementEmitter::getArgument(Value tensor) const {
  auto input = dyn_cast<BlockArgument>(tensor);
  return input ? input.getArgNumber() : readers.size();
}

Bounded ElementEmitter::offsetOf(Value value, IndexRef index) {
  ShapeRef numbers = getPortDims(value);
  if (numbers.empty())
    return {linearize(value.getContext(), index, shapeOf(value)), {}};
  Dims dims = getDims(builder.getFunc());
  Bounded offset{builder.index(0), {}};
  for (auto [axis, position, extent, number] :
       llvm::enumerate(index, shapeOf(value), numbers)) {
    if (number < 0) {
      offset.index = offset.index * extent + position;
      continue;
    }
    // The last axis is bounded in whole runs, which then stay adjacent.
    int64_t unit = extent / dims[number].most;
    int64_t run =
        axis + 1 < index.size() ? 1 : std::gcd(unit * dims[number].multiple, 8);
    offset = builder.extend(offset, position.floorDiv(run), {number, unit}, run,
                            extent / run);
    offset.index = offset.index * run + position % run;
  }
  return offset;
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

void ElementEmitter::loadEarly(function_ref<void()> body) {
  llvm::SaveAndRestore early(isEarly, true);
  body();
}

Scalar ElementEmitter::emit(Value value, IndexRef index) {
  if (isEarly && !isInvariant(value) && !epilogue.contains(value))
    return {};
  Index simple = builder.getSpace().simplify(index);
  Scalar &element = recall(value, simple);
  if (builder.isVisible(element.getValue()))
    return element;

  if (auto input = dyn_cast<BlockArgument>(value)) {
    Bounded offset = offsetOf(value, simple);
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
      .Case([&](View view) {
        if (std::optional<double> outside = view.getOutsideValue())
          return emitMapped(op->getOperand(0), view.getIndexMap(), index,
                            *outside);
        return emit(op->getOperand(0),
                    builder.getSpace().apply(view.getIndexMap(), index));
      })
      .Case([&](ConcatOp concat) { return emitConcat(concat, index); })
      .Case([&](GatherOp gather) { return emitGather(gather, index); })
      .Case([&](SizeOp size) { return builder.getSize(size.getDim()); })
      .Case([&](RandomOp random) { return emitRandom(random, index); })
      .Case([&](ConstantOp constant) {
        return Scalar::constant(
            builder, constant.getElements().getSplatValue<Attribute>());
      })
      .Default([&](Operation *) { return anchorValue; });
}

Scalar ElementEmitter::emitElementwise(Elementwise op, IndexRef index) {
  // A scale and a shift that are the same for a whole column make one FMA.
  auto product =
      isa<AddOp>(op) ? op->getOperand(0).getDefiningOp<MulOp>() : nullptr;
  bool isFma = product && product->hasOneUse() &&
               supplied.contains(&product.getRhsMutable()) &&
               supplied.contains(&op->getOpOperand(1));
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(
      (isFma ? product : op.getOperation())->getOpOperands()));
  if (isFma)
    uses.push_back(&op->getOpOperand(1));

  Scalars operands;
  for (OpOperand *use : uses)
    operands.push_back(
        supplied.contains(use)
            ? supplied.at(use)
            : emit(use->get(), unbroadcast(index, shapeOf(use->get()))));
  if (!llvm::all_of(operands,
                    [](Scalar operand) { return static_cast<bool>(operand); }))
    return {};
  return isFma ? fma(operands[0], operands[1], operands[2])
               : op.compute(operands);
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
    if (Interval range = space.getRange(offset);
        llvm::isInt<32>(range.min) && llvm::isInt<32>(range.max))
      return readers[getArgument(view->source)].read(offset, conditions);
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
  return {buffers[getArgument(view.source)], view.getOffset(source), inside};
}

void ElementEmitter::prefetch(Value value, IndexRef index) {
  Place place = traceElement(builder.getSpace(), value, index);
  if (isa<BlockArgument>(place.tensor) && getPortDims(place.tensor).empty())
    tile::PrefetchOp::create(
        builder, buffers[getArgument(place.tensor)],
        builder.materialize(
            builder.bound(place.offset, sizeOf(place.tensor)).index));
}

void ElementEmitter::stash(Value value, AffineMap map,
                           ArrayRef<Index> indices) {
  if (!isa<BlockArgument>(value) || !getPortDims(value).empty())
    return;
  SmallVector<AffineExpr> offsets;
  for (const Index &index : indices) {
    Address address = locate(value, map, index);
    if (address.inside)
      return;
    offsets.push_back(address.offset);
  }
  readers[getArgument(value)].stash(offsets);
}

std::optional<StridedView> ElementEmitter::findSkippable(Value value,
                                                         double outside) {
  if (outside != 0 || std::signbit(outside) || isInvariant(value) ||
      !isa<FloatType>(elementOf(value)))
    return std::nullopt;
  auto [entry, isNew] = views.try_emplace(value);
  if (std::optional<StridedView> view =
          isNew ? StridedView::of(value) : std::nullopt;
      view && isa<BlockArgument>(view->source) &&
      getPortDims(view->source).empty())
    entry->second = view;
  return entry->second;
}

Scalar ElementEmitter::emitGather(GatherOp op, IndexRef index) {
  Value table = op.getTable();
  int64_t axis = resolveAxis(static_cast<int64_t>(op.getAxis()), rankOf(table));
  int64_t count = rankOf(op.getIndices());
  int64_t extent = shapeOf(table)[axis];
  Scalar given = emit(op.getIndices(), index.slice(axis, count));
  Scalar position =
      select(given < 0, given + static_cast<double>(extent), given);
  Scalar inside = both(position > -1, position < static_cast<double>(extent));

  Index source(index.take_front(axis));
  source.push_back(builder.bind(
      selectIf(inside, position, 0).convertTo(builder.getI32Type()).getValue(),
      extent));
  llvm::append_range(source, index.drop_front(axis + count));
  Scalar element = emit(table, source);
  return selectIf(inside, element,
                  element.isFloat() ? std::numeric_limits<double>::quiet_NaN()
                                    : 0);
}

Scalar ElementEmitter::emitRandom(RandomOp op, IndexRef index) {
  IndexSpace &space = builder.getSpace();
  AffineExpr offset = offsetOf(op, index).index;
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

/// The neighbours of `index` that the same thread is likely to need, and that
/// lie in the same one of a concat's `inputs`.
static SmallVector<Index> listRun(IndexSpace &space, ValueRange inputs,
                                  IndexRef index) {
  SmallVector<Index> longest{Index(index)};
  for (auto [dim, position] : llvm::enumerate(index)) {
    IndexSpace::Sum sum = space.decompose(position);
    int64_t length = sum.terms.empty() ? 1 : 8;
    for (IndexSpace::Term term : sum.terms)
      length = std::gcd(length, term.factor);
    for (Value input : inputs)
      length = std::gcd(length, shapeOf(input)[dim]);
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
  int64_t axis = resolveAxis(static_cast<int64_t>(op.getAxis()), rankOf(op));
  // Among many inputs a thread branches, and only one branch for a whole run
  // keeps its loads wide.
  SmallVector<Index> run{Index(index)};
  if (op.getInputs().size() > 2)
    run = listRun(builder.getSpace(), op.getInputs(), index);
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
  // Loading from both of two inputs keeps loads wide and in flight together.
  Scalar isFront = builder.isBelow(position, middle);
  if (inputs.size() > 2)
    return builder.branch(isFront, getComputeType(elementOf(inputs[0])),
                          run.size(), fromFront, fromBack);
  Scalars chosen = fromFront();
  for (auto [first, second] : llvm::zip_equal(chosen, fromBack()))
    first = select(isFront, first, second);
  return chosen;
}

ElementEmitter::Element ElementEmitter::advance(Operation *anchor,
                                                const Element &element,
                                                Value target) {
  llvm::SaveAndRestore hold(anchorValue, element.value);
  Index index = pushIndex(builder.getSpace(), anchor->getResult(0),
                          element.index, target);
  Element reached{index, emit(target, index)};
  if (target != anchors.result)
    return reached;
  for (auto [number, result] : llvm::enumerate(anchors.results))
    if (number > 0 || result != target)
      if (auto outlet = reach(number, anchor->getResult(0), element.index))
        reached.others.push_back(*outlet);
  return reached;
}

/// What becomes of `anchor`'s element in a result, unless a slice is known to
/// leave it out.
std::optional<ElementEmitter::Outlet>
ElementEmitter::reach(size_t result, Value anchor, IndexRef start) {
  IndexSpace &space = builder.getSpace();
  Value target = anchors.results[result];
  Index index = space.simplify(start);
  Scalar inside;
  for (OpOperand *use : findPath(anchor, target)) {
    auto slice = dyn_cast<SliceOp>(use->getOwner());
    if (!slice) {
      index = passThrough(space, *use, index);
      continue;
    }
    for (auto [position, first, extent] :
         llvm::zip_equal(index, slice.getStart(), shapeOf(slice))) {
      if (space.getRange(position - first).isOutside(extent))
        return std::nullopt;
      Bounded bounded = builder.bound(position - first, extent);
      position = bounded.index;
      inside = both(inside, bounded.inside);
    }
  }
  Bounded offset = offsetOf(target, index);
  return Outlet{
      result, {offset.index, emit(target, index)}, both(inside, offset.inside)};
}

void ElementEmitter::finish(Operation *anchor, ArrayRef<Element> elements,
                            Scalar condition) {
  storeResults(llvm::map_to_vector<4>(elements,
                                      [&](const Element &element) {
                                        return advance(anchor, element,
                                                       anchors.result);
                                      }),
               condition);
}

void ElementEmitter::storeResults(ArrayRef<Element> elements,
                                  Scalar condition) {
  SmallVector<Outlet> outlets;
  if (anchors.result == anchors.results.front())
    for (const Element &element : elements) {
      Bounded offset = offsetOf(anchors.result, element.index);
      outlets.push_back({0, {offset.index, element.value}, offset.inside});
    }
  store(outlets, condition);
  storeOthers(elements, condition);
}

void ElementEmitter::storeOthers(ArrayRef<Element> elements, Scalar condition) {
  SmallVector<Outlet> outlets;
  for (const Element &element : elements)
    outlets.append(element.others);
  store(outlets, condition);
}

void ElementEmitter::store(ArrayRef<Outlet> outlets, Scalar condition) {
  // Elements of one result that share their condition can share a store.
  llvm::MapVector<std::pair<size_t, Value>, SmallVector<Write>> groups;
  for (const Outlet &outlet : outlets)
    groups[{outlet.result, outlet.inside.getValue()}].push_back(outlet.write);
  for (auto &[key, writes] : groups)
    ferrule::store(builder, outputs[key.first], writes,
                   both(condition, Scalar(builder, key.second)));
}
