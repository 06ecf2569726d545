//===- Elementwise.cpp - Activations and arithmetic, by their definitions -===//

#include "Array.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Tensor.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

/// A function of up to three operands.
using Formula = std::function<double(double, double, double)>;

static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
static double softplus(double x) {
  return x > 40 ? x : std::log1p(std::exp(x));
}
static double hardsigmoid(double x) { return smaller(larger(x + 3, 0), 6) / 6; }

static double geluSlope(double x) {
  return std::erfc(-x / std::numbers::sqrt2) / 2 +
         x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
}

static double geluTanhSlope(double x) {
  double root = std::sqrt(2 / std::numbers::pi);
  double z = root * (x + 0.044715 * x * x * x);
  return 1 / (1 + std::exp(-2 * z)) +
         x / 2 * root * (1 + 3 * 0.044715 * x * x) / std::pow(std::cosh(z), 2);
}

static double geluTanh(double x) {
  double z = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / (1 + std::exp(-2 * z)); // x (1 + tanh z) / 2, without cancelling
}

static bool compare(Comparison comparison, double a, double b) {
  switch (comparison) {
  case Comparison::Eq:
    return a == b;
  case Comparison::Ne:
    return a != b;
  case Comparison::Lt:
    return a < b;
  case Comparison::Le:
    return a <= b;
  case Comparison::Gt:
    return a > b;
  case Comparison::Ge:
    break;
  }
  return a >= b;
}

static double quantize(double x, Type element) {
  auto [least, most] = getByteLimits(element);
  x = std::clamp(x, least, most);
  return roundTo(toDType(element), element.isInteger() ? std::nearbyint(x) : x);
}

static double unpack(double word, double place, uint64_t bits) {
  auto radix = static_cast<double>(1 << bits);
  double rest = std::floor(word / std::pow(radix, place));
  return rest - radix * std::floor(rest / radix);
}

static double number(const APFloat &value) { return value.convertToDouble(); }

static double clamp(ClampOp op, double x) {
  if (std::optional<APFloat> low = op.getMin())
    x = larger(x, number(*low));
  if (std::optional<APFloat> high = op.getMax())
    x = smaller(x, number(*high));
  return x;
}

/// What dropout multiplies by.
static double keep(double rate, double draw) {
  return draw < static_cast<float>(rate) || rate == 1 ? 0 : 1 / (1 - rate);
}

static double ordinal(double x) {
  if (std::isnan(x))
    return INT32_MAX;
  return std::copysign(std::bit_cast<int32_t>(std::abs(static_cast<float>(x))),
                       x) +
         0.0;
}

static double takeTF32Part(double x, double part) {
  if (!std::isfinite(x))
    return part < 2 ? 0 : x;
  // TF32 has 11 digits, and the exponents of f32.
  auto keepDigits = [](double number, double (*toWhole)(double)) {
    double unit = std::ldexp(1, std::max(std::ilogb(number), -126) - 10);
    return toWhole(number / unit) * unit;
  };
  double lead = keepDigits(x, std::round);
  if (std::abs(lead) > std::numeric_limits<float>::max())
    lead = keepDigits(x, std::trunc);
  return part < 1 ? keepDigits(x - lead, std::trunc) : lead;
}

static Formula getFormula(Operation *operation) {
  // `op` is the op, and `x`, `y` and `z` are its operands' elements.
#define FORMULA(OP, VALUE)                                                     \
  Case([]([[maybe_unused]] OP op) -> Formula {                                 \
    return [=](double x, [[maybe_unused]] double y,                            \
               [[maybe_unused]] double z) mutable -> double { return VALUE; }; \
  })
  return TypeSwitch<Operation *, Formula>(operation)
      .FORMULA(ReluOp, larger(x, 0))
      .FORMULA(LeakyReluOp, x > 0 ? x : number(op.getSlope()) * x)
      .FORMULA(EluOp, x > 0 ? x : number(op.getAlpha()) * std::expm1(x))
      .FORMULA(ClampOp, clamp(op, x))
      .FORMULA(DropoutOp, x * keep(number(op.getRate()), y))
      .FORMULA(DetachOp, x)
      .FORMULA(SigmoidOp, sigmoid(x))
      .FORMULA(TanhOp, std::tanh(x))
      .FORMULA(SoftplusOp, softplus(x))
      .FORMULA(MishOp, x * std::tanh(softplus(x)))
      .FORMULA(SiluOp, x * sigmoid(x))
      .FORMULA(GeluOp, x / 2 * std::erfc(-x / std::numbers::sqrt2))
      .FORMULA(GeluTanhOp, geluTanh(x))
      .FORMULA(GeluSlopeOp, geluSlope(x))
      .FORMULA(GeluTanhSlopeOp, geluTanhSlope(x))
      .FORMULA(HardsigmoidOp, hardsigmoid(x))
      .FORMULA(HardswishOp, x * hardsigmoid(x))
      .FORMULA(NegOp, -x)
      .FORMULA(AbsOp, std::abs(x))
      .FORMULA(SignOp, x == 0 || std::isnan(x) ? x : std::copysign(1, x))
      .FORMULA(FloorOp, std::floor(x))
      .FORMULA(CeilOp, std::ceil(x))
      .FORMULA(RoundOp, std::nearbyint(x))
      .FORMULA(ReciprocalOp, 1 / x)
      .FORMULA(SqrtOp, std::sqrt(x))
      .FORMULA(RsqrtOp, 1 / std::sqrt(x))
      .FORMULA(ExpOp, std::exp(x))
      .FORMULA(Expm1Op, std::expm1(x))
      .FORMULA(LogOp, std::log(x))
      .FORMULA(Log1pOp, std::log1p(x))
      .FORMULA(SinOp, std::sin(x))
      .FORMULA(CosOp, std::cos(x))
      .FORMULA(TanOp, std::tan(x))
      .FORMULA(ErfOp, std::erf(x))
      .FORMULA(AddOp, x + y)
      .FORMULA(SubOp, x - y)
      .FORMULA(MulOp, x * y)
      .FORMULA(DivOp, x / y)
      .FORMULA(RemOp, std::fmod(x, y))
      .FORMULA(OrdinalOp, ordinal(x))
      .FORMULA(TF32PartOp, takeTF32Part(x, y))
      .FORMULA(PowOp, std::pow(x, y))
      .FORMULA(CopysignOp, std::copysign(x, y))
      .FORMULA(MaxOp, larger(x, y))
      .FORMULA(MinOp, smaller(x, y))
      .FORMULA(AndOp, x != 0 && y != 0)
      .FORMULA(OrOp, x != 0 || y != 0)
      .FORMULA(XorOp, x != y)
      .FORMULA(CompareOp, compare(op.getComparison(), x, y))
      .FORMULA(SelectOp, x != 0 ? y : z)
      .FORMULA(QuantizeOp, quantize(x, elementOf(op)))
      .FORMULA(UnpackOp, unpack(x, y, op.getBits()) - z)
      .FORMULA(CastOp, op.getRelaxed() && isa<FloatType>(elementOf(op))
                           ? x
                           : roundTo(toDType(elementOf(op)), x))
      .Default(Formula());
#undef FORMULA
}

/// Any product of two integers fits in this many bits.
constexpr unsigned wide = 128;

static APInt toInteger(double number) {
  // The largest i64 is held as 2^63.
  return llvm::APIntOps::RoundDoubleToAPInt(number, wide)
      .truncSSat(64)
      .sext(wide);
}

static double wrapAround(const APInt &number, Type element) {
  APInt low = number.trunc(element.getIntOrFloatBitWidth());
  return element.isUnsignedInteger() ? low.roundToDouble()
                                     : integerToDouble(low.getSExtValue());
}

double reference::combine(ReduceKind kind, Type element, double a, double b) {
  if (kind == ReduceKind::Max || kind == ReduceKind::Min)
    return kind == ReduceKind::Max ? larger(a, b) : smaller(a, b);
  bool multiplies = kind == ReduceKind::Prod;
  if (!element.isInteger() || !std::isfinite(a + b))
    return multiplies ? a * b : a + b;
  return wrapAround(multiplies ? toInteger(a) * toInteger(b)
                               : toInteger(a) + toInteger(b),
                    element);
}

/// The ops on integers that work on bits, or that can leave their type's range
/// and then wrap around.
static Formula getIntegerFormula(Operation *op) {
  if (!isa<AddOp, SubOp, MulOp, DivOp, RemOp, NegOp, AbsOp, CastOp, AndOp, OrOp,
           XorOp, ShlOp, ShrOp>(op))
    return nullptr;
  Type element = elementOf(op->getResult(0));
  if (!elementOf(op->getOperand(0)).isInteger() || !element.isInteger() ||
      element.isInteger(1))
    return nullptr;
  return [=](double x, double y, double) {
    APInt a = toInteger(x);
    APInt b = toInteger(y);
    unsigned count = b.getLimitedValue(64);
    APInt result = TypeSwitch<Operation *, APInt>(op)
                       .Case([&](AddOp) { return a + b; })
                       .Case([&](SubOp) { return a - b; })
                       .Case([&](MulOp) { return a * b; })
                       .Case([&](DivOp) { return b.isZero() ? b : a.sdiv(b); })
                       .Case([&](RemOp) { return b.isZero() ? b : a.srem(b); })
                       .Case([&](NegOp) { return -a; })
                       .Case([&](AbsOp) { return a.abs(); })
                       .Case([&](AndOp) { return a & b; })
                       .Case([&](OrOp) { return a | b; })
                       .Case([&](XorOp) { return a ^ b; })
                       .Case([&](ShlOp) { return a.shl(count); })
                       .Case([&](ShrOp) { return a.ashr(count); })
                       .Default([&](Operation *) { return a; });
    return wrapAround(result, element);
  };
}

std::optional<Array> reference::evaluateElementwise(Operation *op,
                                                    Operands get) {
  Formula formula = getIntegerFormula(op);
  if (!formula)
    formula = getFormula(op);
  if (!formula)
    return std::nullopt;
  SmallVector<const Array *> operands =
      llvm::map_to_vector(op->getOperands(), get);
  operands.resize(3, operands.front());
  return Array::of(shapeOf(op->getResult(0)), [&](PointRef at) {
    return formula((*operands[0])[at], (*operands[1])[at], (*operands[2])[at]);
  });
}
