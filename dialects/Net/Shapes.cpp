//===- Shapes.cpp - Shape rules and index arithmetic that ops share -------===//

#include "dialects/Net/Shapes.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;

namespace ferrule::net {

bool isWithinLimits(ShapeRef shape) {
  constexpr size_t maxRank = 16;
  int64_t room = int64_t{1} << 48;
  for (int64_t size : shape) {
    if (size < 1 || size > room)
      return false;
    room /= size;
  }
  return shape.size() <= maxRank;
}

bool isWithinLimits(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return !tensor.getEncoding() && isWithinLimits(tensor.getShape());
}

bool isWithinLimits(Attribute integers) {
  return llvm::all_of(cast<DenseI64ArrayAttr>(integers).asArrayRef(),
                      llvm::isInt<32>);
}

bool isTensorOfNet(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !isWithinLimits(type))
    return false;
  Type element = tensor.getElementType();
  return isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType,
             Float8E5M2Type>(element) ||
         element.isSignlessInteger(1) || element.isSignlessInteger(32) ||
         element.isSignlessInteger(64) || element.isSignlessInteger(8) ||
         element.isUnsignedInteger(8);
}

std::string describe(ShapeRef shape) {
  return llvm::interleaved_array(shape).str();
}

LogicalResult verifyAxes(ErrorLoc loc, ShapeRef axes, int64_t rank) {
  llvm::SmallSet<int64_t, 8> seen;
  for (int64_t axis : axes) {
    if (axis < -rank || axis >= rank)
      return emitOptionalError(loc, "axis ", axis,
                               " is out of range for a tensor of rank ", rank);
    if (!seen.insert(resolveAxis(axis, rank)).second)
      return emitOptionalError(loc, "axis ", axis, " appears twice");
  }
  return success();
}

/// A bound on the magnitude of `expr`, and of all its parts, over `domain`.
static double boundMagnitude(AffineExpr expr, ShapeRef domain) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return static_cast<double>(domain[dim.getPosition()]);
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return std::max(1.0, std::abs(static_cast<double>(constant.getValue())));
  auto binary = cast<AffineBinaryOpExpr>(expr);
  double lhs = boundMagnitude(binary.getLHS(), domain);
  double rhs = boundMagnitude(binary.getRHS(), domain);
  return expr.getKind() == AffineExprKind::Mul ? lhs * rhs : lhs + rhs;
}

LogicalResult verifyIndexMap(Operation *op, AffineMap map, ShapeRef domain,
                             int64_t results) {
  size_t dims = domain.size();
  if (map.getNumDims() != dims || map.getNumResults() != results)
    return op->emitOpError("expects a map from ")
           << dims << " indices to " << results << ", got one from "
           << map.getNumDims() << " to " << map.getNumResults();
  bool legal = map.getNumSymbols() == 0;
  for (AffineExpr result : map.getResults())
    result.walk([&](AffineExpr expr) {
      if (auto constant = dyn_cast<AffineConstantExpr>(expr))
        legal &= llvm::isInt<32>(constant.getValue());
      auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
      if (!binary || expr.getKind() == AffineExprKind::Add)
        return;
      auto rhs = dyn_cast<AffineConstantExpr>(binary.getRHS());
      legal &=
          rhs && (expr.getKind() == AffineExprKind::Mul || rhs.getValue() > 0);
    });
  if (!legal)
    return op->emitOpError("expects a map with no symbols, 32-bit constants "
                           "and positive divisors");
  for (AffineExpr result : map.getResults())
    if (boundMagnitude(result, domain) > 0x1p56)
      return op->emitOpError("has a map whose arithmetic could overflow");
  return success();
}

LogicalResult verifyEpsilon(ErrorLoc loc, const APFloat &epsilon) {
  if (epsilon.convertToDouble() >= 0)
    return success();
  return emitOptionalError(loc, "'epsilon' must not be negative, got ",
                           epsilon.convertToDouble());
}

LogicalResult verifySameElements(ErrorLoc loc, ValueRange values) {
  for (Value value : values)
    if (elementOf(value) != elementOf(values.front()))
      return emitOptionalError(loc, "operands must have one element type, got ",
                               elementOf(values.front()), " and ",
                               elementOf(value), "; convert with net.cast");
  return success();
}

FailureOr<Shape> broadcastShapes(ErrorLoc loc, ShapeRef a, ShapeRef b) {
  Shape shape(a.size() < b.size() ? b : a);
  for (auto [size, other] : llvm::zip(
           llvm::reverse(shape), llvm::reverse(a.size() < b.size() ? a : b))) {
    if (size != other && size != 1 && other != 1)
      return emitOptionalError(loc, "shapes ", describe(a), " and ",
                               describe(b), " do not broadcast");
    size = std::max(size, other);
  }
  return shape;
}

LogicalResult inferTensor(ErrorLoc loc, ShapeRef shape, Type element,
                          SmallVectorImpl<Type> &types) {
  if (!isWithinLimits(shape))
    return emitOptionalError(loc, "the result would have shape ",
                             describe(shape), ", which is empty or too large");
  types.push_back(RankedTensorType::get(shape, element));
  return success();
}

static LogicalResult inferBroadcast(ErrorLoc loc, ValueRange operands,
                                    Type element,
                                    SmallVectorImpl<Type> &types) {
  Shape shape;
  for (Value operand : operands) {
    FailureOr<Shape> joined = broadcastShapes(loc, shape, shapeOf(operand));
    if (failed(joined))
      return failure();
    shape = *joined;
  }
  return inferTensor(loc, shape, element, types);
}

LogicalResult inferArithmetic(ErrorLoc loc, ValueRange operands,
                              SmallVectorImpl<Type> &types) {
  if (failed(verifySameElements(loc, operands)))
    return failure();
  return inferBroadcast(loc, operands, elementOf(operands[0]), types);
}

LogicalResult inferComparison(ErrorLoc loc, ValueRange operands,
                              SmallVectorImpl<Type> &types) {
  if (failed(verifySameElements(loc, operands)))
    return failure();
  return inferBroadcast(loc, operands,
                        IntegerType::get(operands[0].getContext(), 1), types);
}

LogicalResult inferSelection(ErrorLoc loc, ValueRange operands,
                             SmallVectorImpl<Type> &types) {
  if (failed(verifySameElements(loc, operands.drop_front())))
    return failure();
  return inferBroadcast(loc, operands, elementOf(operands[1]), types);
}

Index identityIndex(MLIRContext *context, int64_t rank) {
  return Index(AffineMap::getMultiDimIdentityMap(rank, context).getResults());
}

AffineExpr linearize(MLIRContext *context, IndexRef index, ShapeRef shape) {
  AffineExpr offset = getAffineConstantExpr(0, context);
  for (auto [position, size] : llvm::zip_equal(index, shape))
    if (size > 1)
      offset = offset * size + position;
  return offset;
}

Index delinearize(AffineExpr offset, ShapeRef shape) {
  Index index;
  int64_t total = llvm::product_of(shape);
  int64_t stride = total;
  for (int64_t size : shape) {
    bool isOutermost = stride == total;
    stride /= size;
    AffineExpr position = offset.floorDiv(stride);
    index.push_back(isOutermost && size > 1 ? position : position % size);
  }
  return index;
}

Index unbroadcast(IndexRef index, ShapeRef shape) {
  Index result(index.take_back(shape.size()));
  for (auto [position, size] : llvm::zip_equal(result, shape))
    if (size == 1)
      position = getAffineConstantExpr(0, position.getContext());
  return result;
}

} // namespace ferrule::net
