//===- Elementwise.cpp - What each elementwise op computes ----------------===//
//
// Kernels and constant folding both build an element from these definitions.
// Each is written to stay finite and accurate over the whole range of f32. The
// activations that follow large products have a cheaper form for 16-bit
// results.
//
//===----------------------------------------------------------------------===//

#include "dialects/Net/Net.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;
using namespace ferrule::net;

using Scalars = ArrayRef<Scalar>;

static double number(const APFloat &value) { return value.convertToDouble(); }

static bool isNarrow(Value result) { return bytesOf(elementOf(result)) == 2; }

/// The sigmoid of `gain * x`, in four instructions. It gives 0 below 2^-126.
static Scalar quickSigmoid(Scalar x, double gain = 1) {
  return quickReciprocal(1 + quickExp2(x * (-gain * std::numbers::log2e)));
}

/// The standard normal distribution, within 2^-13 of itself or else 2^-27. The
/// polynomial is a minimax fit to the binary logarithm of its tail.
static Scalar quickNormal(Scalar x) {
  Scalar distance = x.apply<math::AbsFOp>();
  Scalar exponent = x.like(-0.000328546847);
  for (double coefficient :
       {0.00592290306, -0.0486497716, -0.463346159, -1.1497635, -1.0})
    exponent = fma(exponent, distance, x.like(coefficient));
  Scalar tail = quickExp2(exponent);
  return select(x > 0, 1 - tail, tail);
}

static Scalar sigmoid(Scalar x) {
  Scalar e = exp(-x.apply<math::AbsFOp>());
  return select(x > 0, x.like(1), e).quickDivide(1 + e);
}

static Scalar hardsigmoid(Scalar x) {
  return minimum(maximum(x + 3, 0), 6) / 6;
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

Scalar ReluOp::compute(Scalars x) { return maximum(x[0], 0); }
Scalar SigmoidOp::compute(Scalars x) {
  return isNarrow(*this) ? quickSigmoid(x[0]) : sigmoid(x[0]);
}
Scalar TanhOp::compute(Scalars x) { return x[0].apply<math::TanhOp>(); }
Scalar SiluOp::compute(Scalars x) {
  return x[0] * (isNarrow(*this) ? quickSigmoid(x[0]) : sigmoid(x[0]));
}
Scalar HardsigmoidOp::compute(Scalars x) { return hardsigmoid(x[0]); }
Scalar HardswishOp::compute(Scalars x) { return x[0] * hardsigmoid(x[0]); }

Scalar SoftplusOp::compute(Scalars x) {
  return maximum(x[0], 0) +
         exp(-x[0].apply<math::AbsFOp>()).apply<math::Log1pOp>();
}

Scalar MishOp::compute(Scalars x) {
  // tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2), which is 1 in f32 from
  // well below 20 on.
  Scalar e = exp(minimum(x[0], 20));
  Scalar n = e * (e + 2);
  return x[0] * n.quickDivide(n + 2);
}

/// The standard normal distribution, as exact as the result of `op` needs it.
static Scalar normal(Value op, Scalar x) {
  if (isNarrow(op))
    return quickNormal(x);
  // 1 + erf(z) would cancel for negative z.
  return 0.5 * (x * (-1 / std::numbers::sqrt2)).apply<math::ErfcOp>();
}

Scalar GeluOp::compute(Scalars x) { return x[0] * normal(*this, x[0]); }

Scalar GeluSlopeOp::compute(Scalars x) {
  using namespace std::numbers;
  Scalar square = x[0] * x[0];
  Scalar bell =
      isNarrow(*this) ? quickExp2(square * (-0.5 * log2e)) : exp(square * -0.5);
  return fma(x[0] * (inv_sqrtpi / sqrt2), bell, normal(*this, x[0]));
}

/// The same by tanh, where (1 + tanh(z)) / 2 = sigmoid(2 z).
static Scalar normalByTanh(Value op, Scalar x) {
  if (isNarrow(op))
    return quickSigmoid(x * fma(x * x, x.like(geluCubic), x.like(1)), geluGain);
  return sigmoid(geluGain * x * (1 + geluCubic * x * x));
}

Scalar GeluTanhOp::compute(Scalars x) {
  return x[0] * normalByTanh(*this, x[0]);
}

Scalar GeluTanhSlopeOp::compute(Scalars x) {
  Scalar share = normalByTanh(*this, x[0]);
  // It is 0 long before a square of x would overflow.
  Scalar bell = fma(-share, share, share) * x[0];
  return fma(bell * x[0], x[0] * (3 * geluCubic * geluGain),
             fma(bell, x[0].like(geluGain), share));
}

Scalar LeakyReluOp::compute(Scalars x) {
  return select(x[0] > 0, x[0], x[0] * number(getSlope()));
}

Scalar EluOp::compute(Scalars x) {
  return select(x[0] > 0, x[0],
                x[0].apply<math::ExpM1Op>() * number(getAlpha()));
}

Scalar DropoutOp::compute(Scalars x) {
  double rate = number(getRate());
  return x[0] * select(x[1] < rate, x[0].like(0),
                       x[0].like(rate < 1 ? 1 / (1 - rate) : 0));
}

Scalar DetachOp::compute(Scalars x) { return x[0]; }

Scalar ClampOp::compute(Scalars x) {
  Scalar y = x[0];
  if (std::optional<APFloat> low = getMin())
    y = maximum(y, number(*low));
  if (std::optional<APFloat> high = getMax())
    y = minimum(y, number(*high));
  return y;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Scalar NegOp::compute(Scalars x) { return -x[0]; }
Scalar AbsOp::compute(Scalars x) {
  return x[0].isFloat() ? x[0].apply<math::AbsFOp>() : maximum(x[0], -x[0]);
}
Scalar FloorOp::compute(Scalars x) { return x[0].apply<math::FloorOp>(); }
Scalar CeilOp::compute(Scalars x) { return x[0].apply<math::CeilOp>(); }
Scalar RoundOp::compute(Scalars x) { return x[0].apply<math::RoundEvenOp>(); }
Scalar ReciprocalOp::compute(Scalars x) { return 1 / x[0]; }
Scalar SqrtOp::compute(Scalars x) { return x[0].apply<math::SqrtOp>(); }
Scalar RsqrtOp::compute(Scalars x) { return rsqrt(x[0]); }
Scalar ExpOp::compute(Scalars x) { return exp(x[0]); }
Scalar Expm1Op::compute(Scalars x) { return x[0].apply<math::ExpM1Op>(); }
Scalar LogOp::compute(Scalars x) { return log(x[0]); }
Scalar Log1pOp::compute(Scalars x) { return x[0].apply<math::Log1pOp>(); }
Scalar SinOp::compute(Scalars x) { return x[0].apply<math::SinOp>(); }
Scalar CosOp::compute(Scalars x) { return x[0].apply<math::CosOp>(); }
Scalar TanOp::compute(Scalars x) { return x[0].apply<math::TanOp>(); }
Scalar ErfOp::compute(Scalars x) { return x[0].apply<math::ErfOp>(); }

Scalar SignOp::compute(Scalars x) {
  Scalar notPositive = select(x[0] < 0, x[0].like(-1), x[0]);
  return select(x[0] > 0, x[0].like(1), notPositive);
}

Scalar AddOp::compute(Scalars x) { return x[0] + x[1]; }
Scalar SubOp::compute(Scalars x) { return x[0] - x[1]; }
Scalar MulOp::compute(Scalars x) { return x[0] * x[1]; }
Scalar DivOp::compute(Scalars x) { return x[0] / x[1]; }
Scalar RemOp::compute(Scalars x) { return x[0].remainder(x[1]); }
Scalar PowOp::compute(Scalars x) { return x[0].apply<math::PowFOp>(x[1]); }
Scalar CopysignOp::compute(Scalars x) {
  return x[0].apply<math::CopySignOp>(x[1]);
}
Scalar MaxOp::compute(Scalars x) { return maximum(x[0], x[1]); }
Scalar MinOp::compute(Scalars x) { return minimum(x[0], x[1]); }
Scalar AndOp::compute(Scalars x) { return x[0] & x[1]; }
Scalar OrOp::compute(Scalars x) { return x[0].apply<arith::OrIOp>(x[1]); }
Scalar XorOp::compute(Scalars x) { return x[0].apply<arith::XOrIOp>(x[1]); }
Scalar SelectOp::compute(Scalars x) { return select(x[0], x[1], x[2]); }
Scalar CastOp::compute(Scalars x) {
  return x[0].convertTo(getRelaxed() ? getComputeType(elementOf(*this))
                                     : elementOf(*this));
}

Scalar QuantizeOp::compute(Scalars x) {
  return x[0].saturateTo(elementOf(*this));
}

Scalar CompareOp::compute(Scalars x) {
  using enum arith::CmpFPredicate;
  // In the order of `Comparison`.
  constexpr std::array predicates{OEQ, UNE, OLT, OLE, OGT, OGE};
  return x[0].compare(predicates[static_cast<size_t>(getComparison())], x[1]);
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

/// A count of bits, or the most that `arith` shifts by.
static Scalar limitShift(Scalar count) {
  return count.apply<arith::MinUIOp>(
      count.like(count.getValue().getType().getIntOrFloatBitWidth() - 1));
}

Scalar ShlOp::compute(Scalars x) {
  Scalar count = limitShift(x[1]);
  return select(count.compare(arith::CmpFPredicate::OEQ, x[1]),
                x[0].apply<arith::ShLIOp>(count), x[0].like(0));
}

Scalar ShrOp::compute(Scalars x) {
  return x[0].apply<arith::ShRSIOp>(limitShift(x[1]));
}

/// A field that is masked into the significand of the right power of two is
/// worth its own value there, which spares a shift and a conversion.
Scalar UnpackOp::compute(Scalars x) {
  constexpr double significandBits = 23, exponentBias = 127;
  auto bits = static_cast<double>(getBits());
  Scalar first = x[1] * bits;
  Scalar half = x[0].apply<arith::ShRUIOp>(first & 16);
  Scalar low = first & 15;
  Scalar mask = low.like(std::exp2(bits) - 1).apply<arith::ShLIOp>(low);
  Scalar power =
      (exponentBias + significandBits - low) * std::exp2(significandBits);
  return (half & mask).apply<arith::OrIOp>(power).reinterpret() -
         (power.reinterpret() + x[2]);
}

Scalar OrdinalOp::compute(Scalars x) {
  Scalar size = x[0].reinterpret() & INT32_MAX;
  return select(isNaN(x[0]), size.like(INT32_MAX),
                select(x[0] < 0, -size, size));
}

Scalar TF32PartOp::compute(Scalars x) {
  constexpr double lastPlace = 1 << 13;
  auto cut = [](Scalar bits) { return (bits & -lastPlace).reinterpret(); };
  auto isFinite = [](Scalar number) {
    return number.apply<math::AbsFOp>() <
           std::numeric_limits<double>::infinity();
  };
  Scalar bits = x[0].reinterpret();
  Scalar rounded = cut(bits + lastPlace / 2);
  Scalar lead = select(isFinite(rounded), rounded, cut(bits));
  Scalar rest = cut((x[0] - lead).reinterpret());
  // Some NaNs differ from infinity only in the bits that TF32 drops.
  Scalar special = select(isNaN(x[0]), x[0].like(NAN), x[0]);
  return select(isFinite(x[0]), select(x[1] < 1, rest, lead),
                select(x[1] < 2, x[0].like(0), special));
}

LogicalResult TF32PartOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                           Adaptor op,
                                           SmallVectorImpl<Type> &types) {
  FailureOr<Shape> shape =
      broadcastShapes(loc, shapeOf(op.getInput()), shapeOf(op.getPart()));
  if (failed(shape))
    return failure();
  return inferTensor(loc, *shape, elementOf(op.getInput()), types);
}

//===----------------------------------------------------------------------===//
// Folders
//===----------------------------------------------------------------------===//

/// `value`, if the other operand is `neutral` and broadcasts it no further.
static OpFoldResult foldNeutral(Operation *op, Value value, Attribute other,
                                double neutral) {
  auto splat = dyn_cast_or_null<SplatElementsAttr>(other);
  if (splat &&
      splat.getSplatValue<Attribute>() ==
          toElement(splat.getElementType(), neutral) &&
      value.getType() == op->getResult(0).getType())
    return value;
  return {};
}

OpFoldResult AddOp::fold(FoldAdaptor constants) {
  // Not +0, which would turn -0 into +0.
  if (OpFoldResult lhs = foldNeutral(*this, getLhs(), constants.getRhs(), -0.0))
    return lhs;
  return foldNeutral(*this, getRhs(), constants.getLhs(), -0.0);
}

OpFoldResult SubOp::fold(FoldAdaptor constants) {
  return foldNeutral(*this, getLhs(), constants.getRhs(), 0.0);
}

OpFoldResult MulOp::fold(FoldAdaptor constants) {
  if (OpFoldResult lhs = foldNeutral(*this, getLhs(), constants.getRhs(), 1.0))
    return lhs;
  return foldNeutral(*this, getRhs(), constants.getLhs(), 1.0);
}

OpFoldResult DivOp::fold(FoldAdaptor constants) {
  return foldNeutral(*this, getLhs(), constants.getRhs(), 1.0);
}

OpFoldResult QuantizeOp::fold(FoldAdaptor) {
  auto relu = getInput().getDefiningOp<ReluOp>();
  if (!relu || !elementOf(*this).isUnsignedInteger())
    return {};
  getInputMutable().assign(relu.getInput());
  return getResult();
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  // f32 holds every float, byte and condition exactly, so a trip through it
  // changes nothing. But a cast gets a contraction's accumulators only if it is
  // the only reader, so the others must keep reading the cast.
  auto inner = getInput().getDefiningOp<CastOp>();
  if (inner && !getRelaxed() && inner.getInput().getDefiningOp<ContractOp>())
    return {};
  if (inner && elementOf(inner).isF32() && bytesOf(elementOf(*this)) < 4 &&
      inner.getInput().getType() == getType())
    return inner.getInput();
  return {};
}
