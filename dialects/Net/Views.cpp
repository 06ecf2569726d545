//===- Views.cpp - Index maps, verifiers and folders of the views ---------===//

#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

/// The map from `op`'s result index to whatever `rewrite` makes of it.
static AffineMap mapOf(Operation *op, function_ref<Index(Index)> rewrite) {
  int64_t rank = rankOf(op->getResult(0));
  MLIRContext *context = op->getContext();
  return AffineMap::get(rank, 0, rewrite(identityIndex(context, rank)),
                        context);
}

static LogicalResult verifyOnePerDimension(ErrorLoc loc, StringRef name,
                                           ShapeRef values, Value input) {
  if (std::ssize(values) == rankOf(input))
    return success();
  return emitOptionalError(loc, "'", name, "' needs one entry for each of ",
                           rankOf(input), " dimensions, got ", values.size());
}

//===----------------------------------------------------------------------===//
// Reshape
//===----------------------------------------------------------------------===//

AffineMap ReshapeOp::getIndexMap() {
  return mapOf(*this, [&](const Index &index) {
    return delinearize(linearize(getContext(), index, shapeOf(*this)),
                       shapeOf(getInput()));
  });
}

LogicalResult ReshapeOp::verify() {
  if (sizeOf(getInput()) != sizeOf(*this))
    return emitOpError("must keep the number of elements: the input has ")
           << sizeOf(getInput()) << ", the result " << sizeOf(*this);
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner)
    return {};
  if (inner.getInput().getType() == getType())
    return inner.getInput();
  getInputMutable().assign(inner.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// Transpose
//===----------------------------------------------------------------------===//

AffineMap TransposeOp::getIndexMap() {
  return mapOf(*this, [&](const Index &index) {
    Index source(index.size());
    for (auto [position, axis] : llvm::zip_equal(index, getOrder()))
      source[resolveAxis(axis, rankOf(*this))] = position;
    return source;
  });
}

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(verifyOnePerDimension(loc, "order", op.getOrder(), input)) ||
      failed(verifyAxes(loc, op.getOrder(), rankOf(input))))
    return failure();
  Shape shape;
  for (int64_t axis : op.getOrder())
    shape.push_back(shapeOf(input)[resolveAxis(axis, rankOf(input))]);
  return inferTensor(loc, shape, elementOf(input), types);
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (getIndexMap().isIdentity())
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  if (inner.getIndexMap().compose(getIndexMap()).isIdentity())
    return inner.getInput();
  Shape order;
  for (int64_t axis : getOrder())
    order.push_back(inner.getOrder()[resolveAxis(axis, rankOf(*this))]);
  setOrder(order);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// Broadcast
//===----------------------------------------------------------------------===//

AffineMap BroadcastOp::getIndexMap() {
  return mapOf(*this, [&](const Index &index) {
    return unbroadcast(index, shapeOf(getInput()));
  });
}

LogicalResult BroadcastOp::verify() {
  FailureOr<Shape> joined =
      broadcastShapes(std::nullopt, shapeOf(getInput()), shapeOf(*this));
  if (failed(joined) || ShapeRef(*joined) != shapeOf(*this))
    return emitOpError("cannot broadcast ")
           << describe(shapeOf(getInput())) << " to "
           << describe(shapeOf(*this));
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : OpFoldResult();
}

//===----------------------------------------------------------------------===//
// Slice
//===----------------------------------------------------------------------===//

static Shape stepsOf(SliceOp op) {
  std::optional<ShapeRef> steps = op.getStep();
  return steps ? Shape(*steps) : Shape(rankOf(op.getInput()), 1);
}

AffineMap SliceOp::getIndexMap() {
  return mapOf(*this, [&](Index index) {
    for (auto [position, start, step] :
         llvm::zip_equal(index, getStart(), stepsOf(*this)))
      position = position * step + start;
    return index;
  });
}

LogicalResult SliceOp::verify() {
  Shape steps = stepsOf(*this);
  if (rankOf(*this) != rankOf(getInput()))
    return emitOpError("must keep the rank ")
           << rankOf(getInput()) << ", got " << rankOf(*this);
  if (failed(
          verifyOnePerDimension(getLoc(), "start", getStart(), getInput())) ||
      failed(verifyOnePerDimension(getLoc(), "step", steps, getInput())))
    return failure();
  for (auto [dim, start, step, count, size] : llvm::enumerate(
           getStart(), steps, shapeOf(*this), shapeOf(getInput()))) {
    if (step == 0)
      return emitOpError("has a step of 0 in dimension ") << dim;
    int64_t room = step > 0 ? size - 1 - start : start;
    if (start < 0 || start >= size || count - 1 > room / std::abs(step))
      return emitOpError("leaves dimension ")
             << dim << " of size " << size << ": it takes " << count
             << " elements from " << start << " in steps of " << step;
  }
  return success();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  bool takesAll =
      getInput().getType() == getType() && getIndexMap().isIdentity();
  return takesAll ? getInput() : OpFoldResult();
}

//===----------------------------------------------------------------------===//
// Pad and remap
//===----------------------------------------------------------------------===//

AffineMap PadOp::getIndexMap() {
  return mapOf(*this, [&](Index index) {
    for (auto [position, low] : llvm::zip_equal(index, getLow()))
      position = position - low;
    return index;
  });
}

std::optional<double> PadOp::getOutsideValue() {
  return getValue().convertToDouble();
}

LogicalResult PadOp::inferReturnTypes(MLIRContext *, ErrorLoc loc, Adaptor op,
                                      SmallVectorImpl<Type> &types) {
  if (failed(verifyOnePerDimension(loc, "low", op.getLow(), op.getInput())) ||
      failed(verifyOnePerDimension(loc, "high", op.getHigh(), op.getInput())))
    return failure();
  Shape shape(shapeOf(op.getInput()));
  for (auto [size, low, high] :
       llvm::zip_equal(shape, op.getLow(), op.getHigh()))
    size += low + high;
  return inferTensor(loc, shape, elementOf(op.getInput()), types);
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  bool addsNothing =
      getInput().getType() == getType() && getIndexMap().isIdentity();
  return addsNothing ? getInput() : OpFoldResult();
}

AffineMap SwapOp::getIndexMap() {
  auto distance = static_cast<int64_t>(getDistance());
  Index index = identityIndex(getContext(), rankOf(*this));
  AffineExpr &n = index.back();
  n = n + distance - n.floorDiv(distance) % 2 * (2 * distance);
  return AffineMap::get(index.size(), 0, index, getContext());
}

LogicalResult SwapOp::verify() {
  if (getDistance() != 1 && getDistance() != 8)
    return emitOpError("needs a 'distance' of 1 or 8");
  if (rankOf(*this) == 0 || shapeOf(*this).back() % (2 * getDistance()) != 0)
    return emitOpError("needs a last axis of whole pairs of runs");
  return success();
}

AffineMap RemapOp::getIndexMap() { return getMap(); }

std::optional<double> RemapOp::getOutsideValue() {
  return getOutside().convertToDouble();
}

LogicalResult RemapOp::verify() {
  return verifyIndexMap(*this, getMap(), shapeOf(*this), rankOf(getInput()));
}

//===----------------------------------------------------------------------===//
// Concat
//===----------------------------------------------------------------------===//

LogicalResult ConcatOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  if (op.getInputs().empty())
    return emitOptionalError(loc, "a concat needs at least one input");
  Value first = op.getInputs().front();
  auto written = static_cast<int64_t>(op.getAxis());
  if (failed(verifyAxes(loc, written, rankOf(first))) ||
      failed(verifySameElements(loc, op.getInputs())))
    return failure();

  int64_t axis = resolveAxis(written, rankOf(first));
  Shape shape(shapeOf(first));
  for (Value input : op.getInputs().drop_front()) {
    ShapeRef other = shapeOf(input);
    if (other.size() != shape.size() ||
        other.take_front(axis) != ShapeRef(shape).take_front(axis) ||
        other.drop_front(axis + 1) != ShapeRef(shape).drop_front(axis + 1))
      return emitOptionalError(loc, "shapes ", describe(shapeOf(first)),
                               " and ", describe(other),
                               " may differ only along axis ", axis);
    shape[axis] += other[axis];
  }
  return inferTensor(loc, shape, elementOf(first), types);
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? getInputs().front() : OpFoldResult();
}
