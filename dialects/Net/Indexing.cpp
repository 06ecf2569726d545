//===- Indexing.cpp - The rules of ops that take or give indices ----------===//

#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

LogicalResult GatherOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Value table = op.getTable();
  auto axis = static_cast<int64_t>(op.getAxis());
  if (failed(verifyAxes(loc, axis, rankOf(table))))
    return failure();
  axis = resolveAxis(axis, rankOf(table));
  Shape shape(shapeOf(table).take_front(axis));
  llvm::append_range(shape, shapeOf(op.getIndices()));
  llvm::append_range(shape, shapeOf(table).drop_front(axis + 1));
  return inferTensor(loc, shape, elementOf(table), types);
}

/// The shape of `value` with `extent` along `axis`, if it has that axis and
/// 32 bits can count along it.
static FailureOr<Shape> resizeAxis(ErrorLoc loc, Value value, uint64_t axis,
                                   int64_t extent) {
  auto written = static_cast<int64_t>(axis);
  if (failed(verifyAxes(loc, written, rankOf(value))))
    return failure();
  Shape shape(shapeOf(value));
  int64_t own =
      std::exchange(shape[resolveAxis(written, rankOf(value))], extent);
  if (std::max(own, extent) > 1 << 30)
    return emitOptionalError(loc, "its axis may have at most 2^30 elements");
  return shape;
}

static LogicalResult verifyList(ErrorLoc loc, Value list, StringRef name) {
  if (rankOf(list) != 1 || sizeOf(list) > 1 << 30)
    return emitOptionalError(
        loc, "'", name, "' must have rank 1 and at most 2^30 elements, got ",
        describe(shapeOf(list)));
  return success();
}

LogicalResult ScatterOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  Value table = op.getTable();
  if (failed(verifyList(loc, op.getIndices(), "indices")) ||
      failed(verifySameElements(loc, {table, op.getUpdates()})))
    return failure();
  FailureOr<Shape> shape =
      resizeAxis(loc, table, op.getAxis(), sizeOf(op.getIndices()));
  if (failed(shape))
    return failure();
  if (shapeOf(op.getUpdates()) != ShapeRef(*shape))
    return emitOptionalError(loc, "the updates must be ", describe(*shape),
                             ", got ", describe(shapeOf(op.getUpdates())));
  if (op.getCombine() &&
      (op.getCombine() == ReduceKind::Mean || bytesOf(elementOf(table)) == 1))
    return emitOptionalError(
        loc, "it combines only numbers, by sum, prod, max or min");
  types.push_back(table.getType());
  return success();
}

Shape OverwriteOp::getSeenShape() {
  Shape shape(shapeOf(getUpdates()));
  shape[getAxis()] = 1;
  shape[getAxis()] = sizeOf(getTable()) / llvm::product_of(shape);
  return shape;
}

LogicalResult OverwriteOp::verify() {
  if (failed(verifyList(getLoc(), getPlaces(), "places")) ||
      failed(verifySameElements(getLoc(), {getTable(), getUpdates()})))
    return failure();
  if (getAxis() >= rankOf(getUpdates()) ||
      shapeOf(getUpdates())[getAxis()] != sizeOf(getPlaces()))
    return emitOpError("needs an update for each place, along its axis");
  Shape seen = getSeenShape();
  if (llvm::product_of(seen) != sizeOf(getTable()) || seen[getAxis()] > 1 << 30)
    return emitOpError("needs a table of whole slices, and at most 2^30");
  return success();
}

Value ferrule::net::findOverwritten(Value value) {
  if (auto op = value.getDefiningOp<OverwriteOp>())
    return op.getTable();
  auto fusion = value.getDefiningOp<FusionOp>();
  Value table =
      fusion ? findOverwritten(getYielded(cast<OpResult>(value))) : nullptr;
  return table ? fusion.getOperand(cast<BlockArgument>(table).getArgNumber())
               : nullptr;
}

Value ferrule::net::skipOverwrites(Value value) {
  while (Value table = findOverwritten(value))
    value = table;
  return value;
}

LogicalResult ArgmaxOp::inferReturnTypes(MLIRContext *context, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  FailureOr<Shape> shape = resizeAxis(loc, op.getInput(), op.getAxis(), 1);
  if (failed(shape))
    return failure();
  return inferTensor(loc, *shape, IntegerType::get(context, 64), types);
}

LogicalResult ArgsortOp::inferReturnTypes(MLIRContext *context, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  FailureOr<Shape> shape =
      resizeAxis(loc, input, op.getAxis(),
                 static_cast<int64_t>(op.getCount().value_or(1)));
  if (failed(shape))
    return failure();
  if (llvm::product_of(*shape) > sizeOf(input))
    return emitOptionalError(loc, "'count' is more than the axis has");
  return inferTensor(loc, op.getCount() ? ShapeRef(*shape) : shapeOf(input),
                     IntegerType::get(context, 64), types);
}

LogicalResult SearchOp::inferReturnTypes(MLIRContext *context, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  if (failed(verifyList(loc, op.getList(), "list")) ||
      failed(verifySameElements(loc, op.getOperands())))
    return failure();
  return inferTensor(loc, shapeOf(op.getValues()),
                     IntegerType::get(context, 32), types);
}

LogicalResult ReduceBagsOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                             Adaptor op,
                                             SmallVectorImpl<Type> &types) {
  if (op.getKind() == ReduceKind::Mean)
    return emitOptionalError(loc, "bags have no mean");
  if (failed(verifyList(loc, op.getIndices(), "indices")) ||
      failed(verifyList(loc, op.getBegins(), "begins")))
    return failure();
  if (op.getEnds().getType() != op.getBegins().getType())
    return emitOptionalError(loc, "it needs as many ends as begins");
  FailureOr<Shape> shape =
      resizeAxis(loc, op.getTable(), op.getAxis(), sizeOf(op.getBegins()));
  if (failed(shape))
    return failure();
  return inferTensor(loc, *shape, elementOf(op.getTable()), types);
}
