//===- Views.cpp - Ops that move elements ---------------------------------===//

#include "Array.h"
#include "ferrule/Analysis/Describe.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

static int64_t valueAt(AffineExpr expr, PointRef point) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return point[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  int64_t lhs = valueAt(cast<AffineBinaryOpExpr>(expr).getLHS(), point);
  int64_t rhs = valueAt(cast<AffineBinaryOpExpr>(expr).getRHS(), point);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return llvm::mod(lhs, rhs);
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(lhs, rhs);
  default:
    return llvm::divideCeilSigned(lhs, rhs);
  }
}

Point reference::applyMap(AffineMap map, PointRef point) {
  return llvm::map_to_vector<8>(
      map.getResults(), [&](AffineExpr expr) { return valueAt(expr, point); });
}

/// The result of `op`, whose element at each point is the input's at
/// `source(point)`, or `outside` in the result's type.
static Array gather(Operation *op, Operands get, const APFloat &outside,
                    function_ref<Point(Point)> source) {
  const Array &input = *get(op->getOperand(0));
  Value result = op->getResult(0);
  double fill = roundTo(toDType(elementOf(result)), outside.convertToDouble());
  return Array::of(shapeOf(result), [&](PointRef at) {
    return input.getOr(source(Point(at)), fill);
  });
}

static Array evaluate(ReshapeOp op, Operands get) {
  Array result = *get(op.getInput());
  result.shape = Point(shapeOf(op));
  return result;
}

static Array evaluate(BroadcastOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return Array::of(shapeOf(op), [&](PointRef at) { return input[at]; });
}

static Array evaluate(TransposeOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return gather(op, get, APFloat(0.0), [&](const Point &at) {
    Point source(at.size());
    for (auto [index, axis] : llvm::zip_equal(at, op.getOrder()))
      source[input.getDim(axis)] = index;
    return source;
  });
}

static Array evaluate(SliceOp op, Operands get) {
  std::optional<PointRef> steps = op.getStep();
  return gather(op, get, APFloat(0.0), [&](Point at) {
    for (auto [dim, index] : llvm::enumerate(at))
      index = op.getStart()[dim] + index * (steps ? (*steps)[dim] : 1);
    return at;
  });
}

static Array evaluate(PadOp op, Operands get) {
  return gather(op, get, op.getValue(), [&](Point at) {
    for (auto [index, low] : llvm::zip_equal(at, op.getLow()))
      index -= low;
    return at;
  });
}

static Array evaluate(RemapOp op, Operands get) {
  return gather(op, get, op.getOutside(),
                [&](const Point &at) { return applyMap(op.getMap(), at); });
}

static Array evaluate(SwapOp op, Operands get) {
  return gather(op, get, APFloat(0.0), [&](Point at) {
    at.back() ^= static_cast<int64_t>(op.getDistance());
    return at;
  });
}

static Array evaluate(ConcatOp op, Operands get) {
  Array result(shapeOf(op));
  size_t dim = result.getDim(static_cast<int64_t>(op.getAxis()));
  int64_t start = 0;
  for (const Array *input : llvm::map_range(op.getInputs(), get)) {
    forEachPoint(input->shape, [&](PointRef at) {
      Point target(at);
      target[dim] += start;
      result[target] = (*input)[at];
    });
    start += input->shape[dim];
  }
  return result;
}

std::optional<Array> reference::evaluateView(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<ReshapeOp, BroadcastOp, TransposeOp, SliceOp, PadOp, RemapOp,
            SwapOp, ConcatOp>([&](auto view) { return evaluate(view, get); })
      .Default(std::nullopt);
}
