//===- Rounding.cpp - Tensors rounded to codes, and dequantised -----------===//

#include "Rounding.h"

#include "Probe.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The weights along K that share a scale in 4 bits.
constexpr int64_t groupSize = 128;

static Type getByte(Builder &b, Scheme scheme) {
  return scheme == Scheme::FP8 ? Type(b.getType<Float8E4M3FNType>())
                               : b.getI8Type();
}

static Value dequantize(TensorBuilder &b, Value scaled, Type byte,
                        Value scale) {
  Value codes = b.make<QuantizeOp>(typeOf(scaled).clone(byte), scaled);
  return b.make<MulOp>(b.widen(codes), scale);
}

static bool isNeverNegative(Value x) {
  Operation *op = x.getDefiningOp();
  while (isa_and_present<ReshapeOp, TransposeOp, SliceOp, MaxPoolOp, AvgPoolOp,
                         ReduceOp, CastOp>(op) &&
         isWideFloat(elementOf(op->getResult(0))))
    op = op->getOperand(0).getDefiningOp();
  auto clamp = dyn_cast_if_present<ClampOp>(op);
  return isa_and_present<ReluOp, SigmoidOp>(op) ||
         (clamp && clamp.getMin() && !clamp.getMin()->isNegative());
}

Value ferrule::roundActivations(Value x, double peak, Scheme scheme) {
  // Floats lose nothing by leaving room for larger inputs.
  constexpr double floatHeadroom = 2;
  TensorBuilder b = buildAfter(x);
  Type byte = scheme == Scheme::Int8 && isNeverNegative(x)
                  ? b.getIntegerType(8, /*isSigned=*/false)
                  : getByte(b, scheme);
  double scale = (byte.isInteger() ? peak : floatHeadroom * peak) /
                 getByteLimits(byte).second;
  scale = std::max<double>(scale, std::numeric_limits<float>::min());
  Value scaled = b.make<MulOp>(b.widen(x), b.scalar(1 / scale));
  return b.convert(dequantize(b, scaled, byte, b.scalar(scale)), elementOf(x));
}

static Value reduce(TensorBuilder &b, ReduceKind kind, Value x, int64_t axis) {
  return b.make<ReduceOp>(kind, x, ShapeRef(axis), /*keep_dims=*/true);
}

/// `x` over `scale`, which is zero only where `x` is.
static Value divide(TensorBuilder &b, Value x, Value scale) {
  return b.make<DivOp>(
      x, b.make<SelectOp>(b.compare(Comparison::Eq, scale, b.scalar(0)),
                          b.scalar(1), scale));
}

static Value findPeaks(TensorBuilder &b, Value x, int64_t axis) {
  return reduce(b, ReduceKind::Max, b.make<AbsOp>(x), axis);
}

/// With one scale for all terms of a sum, which run along `axis`.
static Value roundChannels(TensorBuilder &b, Value weights, int64_t axis,
                           Type byte) {
  Value scale = b.make<DivOp>(findPeaks(b, weights, axis),
                              b.scalar(getByteLimits(byte).second));
  return dequantize(b, divide(b, weights, scale), byte, scale);
}

/// In codes from -8 to 7. The weight furthest from zero in each group gets -8,
/// so its scale may be negative. That is held in bf16.
static Value roundGroups(TensorBuilder &b, Value weights, int64_t axis) {
  constexpr double least = -8, most = 7;
  int64_t terms = shapeOf(weights)[axis];
  int64_t groups = llvm::divideCeilSigned(terms, groupSize);
  Value grouped =
      b.reshapeAxis(b.pad(weights, axis, 0, groups * groupSize - terms, 0),
                    axis, {groups, groupSize});
  Value high = reduce(b, ReduceKind::Max, grouped, axis + 1);
  Value low = reduce(b, ReduceKind::Min, grouped, axis + 1);
  Value furthest = b.make<SelectOp>(
      b.compare(Comparison::Gt, high, b.make<NegOp>(low)), high, low);
  Value scales = b.make<CastOp>(typeOf(furthest).clone(b.getBF16Type()),
                                b.make<DivOp>(furthest, b.scalar(least)));

  Index at = identityIndex(b.getContext(), rankOf(weights));
  at[axis] = at[axis].floorDiv(groupSize);
  at.insert(at.begin() + axis + 1, b.getAffineConstantExpr(0));
  Value scale = b.widen(b.make<RemapOp>(
      typeOf(scales).clone(shapeOf(weights)), scales,
      AffineMap::get(rankOf(weights), 0, at, b.getContext()), APFloat(0.0)));
  Value scaled =
      b.make<ClampOp>(divide(b, weights, scale), b.getF64FloatAttr(least),
                      b.getF64FloatAttr(most));
  return dequantize(b, scaled, b.getI8Type(), scale);
}

std::array<Value, 2> ferrule::roundWeights(const Layer &layer, Scheme scheme) {
  Value x = layer.op->getOperand(0);
  Value given = layer.op->getOperand(1);
  TensorBuilder b = buildAfter(given);
  b.setLoc(layer.op->getLoc());
  Value weights = b.widen(given);
  if (isa<ConvOp>(layer.op))
    weights = b.reshape(weights, {shapeOf(given).front(),
                                  sizeOf(given) / shapeOf(given).front()});
  auto matmul = dyn_cast<MatmulOp>(layer.op);
  int64_t axis =
      rankOf(weights) - (matmul && !matmul.getTransposeRhs() ? 2 : 1);

  // A few features of a head's input are far larger than the rest, and meet
  // small weights. Those need a scale of their own, which the input takes, and
  // 8 bits.
  bool scalesTerms = layer.isHead && !quantizesActivations(scheme) &&
                     rankOf(weights) == 2 &&
                     !(matmul && matmul.getTransposeLhs());
  if (scalesTerms) {
    Value peaks = findPeaks(b, weights, 1 - axis);
    peaks = divide(b, peaks, findPeaks(b, peaks, axis));
    weights = divide(b, weights, peaks);
    TensorBuilder before(layer.op);
    x = before.convert(
        before.make<MulOp>(before.widen(x), b.reshape(peaks, sizeOf(peaks))),
        elementOf(x));
  }
  weights = scheme == Scheme::W4 && !scalesTerms
                ? roundGroups(b, weights, axis)
                : roundChannels(b, weights, axis, getByte(b, scheme));
  return {x, b.convert(b.reshape(weights, shapeOf(given)), elementOf(given))};
}
