//===- ElementwiseRules.cpp - The gradients of elementwise ops ------------===//

#include "Rules.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Value ferrule::sumTo(TensorBuilder &b, Value gradient, Value operand) {
  ShapeRef shape = shapeOf(gradient);
  Shape own(shape.size() - rankOf(operand), 1);
  llvm::append_range(own, shapeOf(operand));
  auto axes =
      llvm::filter_to_vector(llvm::seq(std::ssize(shape)), [&](int64_t dim) {
        return own[dim] != shape[dim];
      });
  if (!axes.empty())
    gradient = b.make<ReduceOp>(ReduceKind::Sum, b.widen(gradient), axes);
  return b.convert(b.reshape(gradient, shapeOf(operand)), elementOf(operand));
}

static double number(const APFloat &value) { return value.convertToDouble(); }
static Term sigmoid(Term x) { return x.apply<SigmoidOp>(); }

static Term mishSlope(Term x) {
  Term t = x.apply<SoftplusOp>().apply<TanhOp>();
  return t + x * sigmoid(x) * (1 - t * t);
}

static Term siluSlope(Term x) {
  Term s = sigmoid(x);
  return s * (1 + x * (1 - s));
}

/// Beyond these bounds a GELU's curvature is 0, and powers of `x` may overflow.
static Term nearZero(Term x) {
  return x.apply<MinOp>(x.like(40)).apply<MaxOp>(x.like(-40));
}

static Term geluCurvature(Term x) {
  using namespace std::numbers;
  return (2 - x * x) * (x * x * -0.5).apply<ExpOp>() * (inv_sqrtpi / sqrt2);
}

static Term geluTanhCurvature(Term x) {
  Term s = sigmoid(geluGain * x * (1 + geluCubic * x * x));
  Term inner = geluGain * (1 + 3 * geluCubic * x * x);
  return s * (1 - s) *
         (2 * inner + 6 * geluGain * geluCubic * x * x +
          x * inner * inner * (1 - 2 * s));
}

static Term clampGradient(ClampOp op, Term g, Term x) {
  if (std::optional<APFloat> low = op.getMin())
    g = where(isAtMost(number(*low), x), g);
  if (std::optional<APFloat> high = op.getMax())
    g = where(isAtMost(x, number(*high)), g);
  return g;
}

/// The result of a dropout of `op` is positive just where a gradient passes
/// both. Then neither the result of `op` nor the draws are needed again.
static Term reluGradient(ReluOp op, Pull pull) {
  auto term = [&](Value value) { return Term(pull.b, value); };
  if (auto back = pull.gradient.getDefiningOp<DropoutOp>())
    for (Operation *user : op->getUsers())
      if (auto forth = dyn_cast<DropoutOp>(user);
          forth && forth.getDraws() == back.getDraws() &&
          forth.getRateAttr() == back.getRateAttr() &&
          forth->getBlock() == back->getBlock() && forth->isBeforeInBlock(back))
        return unless(isAtMost(term(forth), 0),
                      term(back.getInput()) *
                          (1 / (1 - number(forth.getRate()))));
  return unless(isAtMost(term(op), 0), term(pull.gradient));
}

/// The slope of `x^power` in `x`.
static Term powerSlope(Term x, Term power) {
  auto constant = power.getValue().getDefiningOp<ConstantOp>();
  if (isSplat(constant) &&
      toNumber(constant.getElements().getSplatValue<Attribute>()) == 2)
    return 2 * x;
  return unless(isEqual(power, 0), power * x.apply<PowOp>(power - 1));
}

/// Attaches a rule that gives the gradient of an operand before broadcasting.
/// It takes the op, the result's gradient `g`, the operand `x`, the `other`
/// operand of two, the result `y`, and the operand's number.
template <typename Op, typename Formula>
static void attachFormula(MLIRContext &context, Formula) {
  attachRule<Op>(context, [](Op op, Pull pull) -> Pulled {
    TensorBuilder &b = pull.b;
    Value own = op->getOperand(pull.operand);
    Value other =
        op->getOperand(pull.operand == 0 ? op->getNumOperands() - 1 : 0);
    Term term = Formula()(op, Term(b, pull.gradient), Term(b, own),
                          Term(b, other), Term(b, op), pull.operand);
    return sumTo(b, term.getValue(), own);
  });
}

void ferrule::attachElementwiseRules(MLIRContext &context) {
#define RULE(OP, GRADIENT)                                                     \
  attachFormula<OP>(                                                           \
      context, []([[maybe_unused]] OP op, Term g, [[maybe_unused]] Term x,     \
                  [[maybe_unused]] Term other, [[maybe_unused]] Term y,        \
                  [[maybe_unused]] unsigned operand) { return GRADIENT; })
  // Where it can, a rule uses the result, which is stored anyway.
  RULE(LeakyReluOp, select(0 < x, g, g * number(op.getSlope())));
  RULE(EluOp, select(0 < x, g, g * number(op.getAlpha()) * x.apply<ExpOp>()));
  RULE(ClampOp, clampGradient(op, g, x));
  RULE(SigmoidOp, g * y * (1 - y));
  RULE(TanhOp, g * (1 - y * y));
  RULE(SoftplusOp, g * sigmoid(x));
  RULE(MishOp, g * mishSlope(x));
  RULE(SiluOp, g * siluSlope(x));
  RULE(GeluOp, g * g.ofOperand<GeluSlopeOp>(op));
  RULE(GeluTanhOp, g * g.ofOperand<GeluTanhSlopeOp>(op));
  RULE(GeluSlopeOp, g * geluCurvature(nearZero(x)));
  RULE(GeluTanhSlopeOp, g * geluTanhCurvature(nearZero(x)));
  RULE(HardsigmoidOp, where(x.apply<AbsOp>() < 3, g / 6));
  RULE(HardswishOp,
       unless(isAtMost(x, -3), select(x < 3, g * (x / 3 + 0.5), g)));

  RULE(NegOp, -g);
  RULE(AbsOp, g * x.apply<SignOp>());
  RULE(ReciprocalOp, -g * y * y);
  RULE(SqrtOp, g / (2 * y));
  RULE(RsqrtOp, -0.5 * g * y * y * y);
  RULE(ExpOp, g * y);
  RULE(Expm1Op, g * (y + 1));
  RULE(LogOp, g / x);
  RULE(Log1pOp, g / (1 + x));
  RULE(SinOp, g * x.apply<CosOp>());
  RULE(CosOp, -g * x.apply<SinOp>());
  RULE(TanOp, g * (1 + y * y));
  RULE(ErfOp, g * (-x * x).apply<ExpOp>() * (2 * std::numbers::inv_sqrtpi));
  RULE(CastOp, g);

  RULE(AddOp, g);
  RULE(SubOp, operand == 0 ? g : -g);
  RULE(MulOp, g * other);
  RULE(DivOp, operand == 0 ? g / other : -g * y / x);
  RULE(RemOp, operand == 0 ? g : -g * ((other - y) / x).apply<RoundOp>());
  RULE(PowOp, operand == 0
                  ? g * powerSlope(x, other)
                  : unless(isEqual(other, 0).apply<AndOp>(isAtMost(0, x)),
                           g * y * other.apply<LogOp>()));
  RULE(MaxOp, select(isEqual(x, other), g * 0.5, unless(x < other, g)));
  RULE(MinOp, select(isEqual(x, other), g * 0.5, unless(other < x, g)));
  RULE(SelectOp, operand == 1 ? where(other, g) : unless(other, g));
#undef RULE

  attachRule<ReluOp>(context, [](ReluOp op, Pull pull) -> Pulled {
    return sumTo(pull.b, reluGradient(op, pull).getValue(), op->getOperand(0));
  });
  attachRule<DropoutOp>(context, [](DropoutOp op, Pull pull) -> Pulled {
    if (pull.operand != 0)
      return Value();
    return pull.b.make<DropoutOp>(pull.gradient, op.getDraws(), op.getRate());
  });
  attachRule<CopysignOp>(context, [](CopysignOp op, Pull pull) -> Pulled {
    if (pull.operand != 0)
      return Value();
    Value x = op->getOperand(0);
    Term flipped = Term(pull.b, pull.gradient) *
                   Term(pull.b, x).apply<SignOp>() *
                   Term(pull.b, op).apply<SignOp>();
    return sumTo(pull.b, flipped.getValue(), x);
  });
  attachRule<SignOp, FloorOp, CeilOp, RoundOp, DetachOp>(
      context, [](Operation *, Pull) -> Pulled { return Value(); });
}
