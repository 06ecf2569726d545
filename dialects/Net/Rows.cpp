//===- Rows.cpp - The rules of row ops ------------------------------------===//

#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

Scalar ferrule::net::combine(ReduceKind kind, Scalar a, Scalar b) {
  switch (kind) {
  case ReduceKind::Max:
    return maximum(a, b);
  case ReduceKind::Min:
    return minimum(a, b);
  case ReduceKind::Prod:
    return a * b;
  default:
    return a + b;
  }
}

bool ferrule::net::isReduction(Operation *op) {
  return isa_and_present<ReduceOp, NormStatisticsOp, SoftmaxStatisticsOp,
                         MergeTileMomentsOp>(op);
}

double ferrule::net::getNeutralValue(ReduceKind kind) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (kind) {
  case ReduceKind::Max:
    return -infinity;
  case ReduceKind::Min:
    return infinity;
  case ReduceKind::Prod:
    return 1;
  default:
    return 0;
  }
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(verifyAxes(loc, op.getAxes(), rankOf(input))))
    return failure();
  if (op.getFirst() && op.getKind() != ReduceKind::Max &&
      op.getKind() != ReduceKind::Min)
    return emitOptionalError(loc, "only a maximum or a minimum has a 'first'");
  if (op.getKind() == ReduceKind::Mean && elementOf(input).isInteger())
    return emitOptionalError(loc, "integers have no mean");
  Shape shape(shapeOf(input));
  for (int64_t axis : op.getAxes())
    shape[resolveAxis(axis, rankOf(input))] = op.getKeepDims() ? 1 : 0;
  llvm::erase(shape, 0);
  return inferTensor(loc, shape, elementOf(input), types);
}

LogicalResult SoftmaxOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  if (op.getLog() && op.getSafe())
    return emitOptionalError(loc, "a logarithm of a softmax cannot be 'safe'");
  types.push_back(op.getInput().getType());
  return verifyAxes(loc, op.getAxes(), rankOf(op.getInput()));
}

LogicalResult NormalizeOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  if (failed(verifyEpsilon(loc, op.getEpsilon())))
    return failure();
  types.push_back(op.getInput().getType());
  return verifyAxes(loc, op.getAxes(), rankOf(op.getInput()));
}

static LogicalResult inferAlongOneAxis(ErrorLoc loc, Value input, ShapeRef axes,
                                       SmallVectorImpl<Type> &types) {
  if (axes.size() != 1)
    return emitOptionalError(loc, "it takes one axis, got ", describe(axes));
  types.push_back(input.getType());
  return verifyAxes(loc, axes, rankOf(input));
}

LogicalResult ScanOp::inferReturnTypes(MLIRContext *, ErrorLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  if (op.getKind() == ReduceKind::Mean)
    return emitOptionalError(loc, "there is no running mean");
  return inferAlongOneAxis(loc, op.getInput(), op.getAxes(), types);
}

LogicalResult SortOp::inferReturnTypes(MLIRContext *, ErrorLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(inferAlongOneAxis(loc, input, op.getAxes(), types)))
    return failure();
  int64_t length = shapeOf(input)[resolveAxis(op.getAxes()[0], rankOf(input))];
  if (op.getBitonic() && !llvm::isPowerOf2_64(length))
    return emitOptionalError(
        loc, "a bitonic row's length must be a power of two, got ", length);
  return success();
}

static LogicalResult inferStatistics(ErrorLoc loc, Value input, ShapeRef axes,
                                     int64_t count,
                                     SmallVectorImpl<Type> &types) {
  if (failed(verifyAxes(loc, axes, rankOf(input))))
    return failure();
  Shape shape(shapeOf(input));
  for (int64_t axis : axes)
    shape[resolveAxis(axis, rankOf(input))] = 1;
  shape.push_back(count);
  return inferTensor(loc, shape, Float32Type::get(input.getContext()), types);
}

LogicalResult NormStatisticsOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                                 Adaptor op,
                                                 SmallVectorImpl<Type> &types) {
  return inferStatistics(loc, op.getInput(), op.getAxes(), 3, types);
}

LogicalResult
SoftmaxStatisticsOp::inferReturnTypes(MLIRContext *, ErrorLoc loc, Adaptor op,
                                      SmallVectorImpl<Type> &types) {
  return inferStatistics(loc, op.getInput(), op.getAxes(), 2, types);
}
