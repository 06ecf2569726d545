//===- Recognize.cpp - Activations and norms that are spelt out -----------===//

#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETRECOGNIZE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Whether `number` is `exact`, as far as the elements of `like` can tell.
static bool isNear(double number, double exact, Value like) {
  int digits =
      static_cast<int>(cast<FloatType>(elementOf(like)).getFPMantissaWidth());
  return std::abs(number - exact) <= std::ldexp(std::abs(exact), 1 - digits);
}

namespace {

/// A tree of multiplications, as a constant times its other factors.
struct Product {
  explicit Product(Value value) { add(value, /*isRoot=*/true); }

  /// Whether it is `gain` times `x` to the `power`.
  bool is(double gain, Value x, int64_t power = 1) const {
    return isNear(constant, gain, x) && std::ssize(factors) == power &&
           llvm::count(factors, x) == power;
  }

  double constant = 1;
  SmallVector<Value, 4> factors;

private:
  void add(Value value, bool isRoot = false);

  size_t opened = 0;
};

} // namespace

/// `x` and `c`, if `value` is `x` times a number `c` that its type cannot hold,
/// and so is multiplied in f32.
static std::optional<std::pair<Value, double>> findWideScaling(Value value) {
  auto narrow = value.getDefiningOp<CastOp>();
  if (!narrow || !narrow.getRelaxed())
    return std::nullopt;
  Operation *scaled = narrow.getInput().getDefiningOp();
  if (!isa_and_present<MulOp, DivOp>(scaled))
    return std::nullopt;
  auto wide = scaled->getOperand(0).getDefiningOp<CastOp>();
  std::optional<double> factor = getNumber(scaled->getOperand(1));
  if (!wide || wide.getInput().getType() != value.getType() || !factor)
    return std::nullopt;
  return std::pair<Value, double>(wide.getInput(),
                                  isa<MulOp>(scaled) ? *factor : 1 / *factor);
}

void Product::add(Value value, bool isRoot) {
  constexpr size_t maxOps = 8;
  if (std::optional<double> number = getNumber(value)) {
    constant *= *number;
    return;
  }
  Operation *op = value.getDefiningOp();
  if (auto scaling = findWideScaling(value);
      scaling && (isRoot || value.hasOneUse())) {
    constant *= scaling->second;
    return add(scaling->first);
  }
  bool isOpen = isa_and_present<MulOp, DivOp, PowOp>(op) &&
                (isRoot || value.hasOneUse()) && ++opened <= maxOps;
  std::optional<double> right =
      isOpen ? getNumber(op->getOperand(1)) : std::nullopt;
  if (isOpen && isa<MulOp>(op)) {
    add(op->getOperand(0));
    add(op->getOperand(1));
  } else if (right && isa<DivOp>(op)) {
    add(op->getOperand(0));
    constant /= *right;
  } else if (right && (right == 2 || right == 3)) {
    factors.append(static_cast<size_t>(*right), op->getOperand(0));
  } else {
    factors.push_back(value);
  }
}

/// The operand of `value`'s op, if that is an `Op`.
template <typename Op>
static Value argumentOf(Value value) {
  Op op = value ? value.getDefiningOp<Op>() : Op();
  return op ? op->getOperand(0) : Value();
}

/// If `value` is a sum with a term that `matches`, the other term.
static Value otherTerm(Value value, function_ref<bool(Value)> matches) {
  auto sum = value ? value.getDefiningOp<AddOp>() : AddOp();
  if (sum && matches(sum.getLhs()))
    return sum.getRhs();
  return sum && matches(sum.getRhs()) ? sum.getLhs() : Value();
}

/// The activation that `gain * x * gate` is, or null.
static Value buildActivation(TensorBuilder &b, double gain, Value x,
                             Value gate) {
  if (gain == 1 && argumentOf<SigmoidOp>(gate) == x)
    return b.make<SiluOp>(x);
  if (gain == 1 && argumentOf<SoftplusOp>(argumentOf<TanhOp>(gate)) == x)
    return b.make<MishOp>(x);

  Value step =
      gain == 0.5
          ? otherTerm(gate, [](Value term) { return getNumber(term) == 1; })
          : Value();
  if (Value scaled = argumentOf<ErfOp>(step);
      scaled && Product(scaled).is(1 / std::numbers::sqrt2, x))
    return b.make<GeluOp>(x);
  Value inner = argumentOf<TanhOp>(step);
  if (!inner)
    return nullptr;
  Product scaled(inner);
  Value cubic =
      scaled.factors.size() == 1
          ? otherTerm(scaled.factors[0], [&](Value term) { return term == x; })
          : Value();
  if (cubic &&
      isNear(scaled.constant, std::numbers::sqrt2 * std::numbers::inv_sqrtpi,
             x) &&
      Product(cubic).is(geluCubic, x, 3))
    return b.make<GeluTanhOp>(x);
  return nullptr;
}

static ReduceOp asMean(Value value) {
  auto mean = value ? value.getDefiningOp<ReduceOp>() : ReduceOp();
  return mean && mean.getKind() == ReduceKind::Mean && mean.getKeepDims()
             ? mean
             : ReduceOp();
}

/// The norm that `x / sqrt(radicand)` is, or null.
static Value buildNorm(TensorBuilder &b, Value x, Value radicand) {
  auto isNumber = [](Value term) { return getNumber(term).has_value(); };
  ReduceOp variance = asMean(otherTerm(radicand, isNumber));
  std::optional<double> epsilon =
      variance ? getNumber(otherTerm(radicand, std::not_fn(isNumber)))
               : std::nullopt;
  if (!variance || !epsilon || !(*epsilon >= 0) || std::isinf(*epsilon) ||
      !Product(variance.getInput()).is(1, x, 2) ||
      variance.getInput().getType() != x.getType())
    return nullptr;
  auto centered = x.getDefiningOp<SubOp>();
  ReduceOp mean = centered ? asMean(centered.getRhs()) : ReduceOp();
  bool isCentered = mean && mean.getInput() == centered.getLhs() &&
                    mean.getType() == variance.getType();
  return b.make<NormalizeOp>(isCentered ? centered.getLhs() : x,
                             variance.getAxes(), APFloat(*epsilon), isCentered);
}

/// What `value` is the reciprocal square root of, or null.
static Value findRadicand(Value value) {
  auto quotient = value.getDefiningOp<DivOp>();
  if (quotient && getNumber(quotient.getLhs()) == 1)
    return argumentOf<SqrtOp>(quotient.getRhs());
  Value radicand = argumentOf<RsqrtOp>(value);
  return radicand ? radicand
                  : argumentOf<SqrtOp>(argumentOf<ReciprocalOp>(value));
}

static Value recognize(Operation *op) {
  TensorBuilder b(op);
  Value result = op->getResult(0);
  // A constant may broadcast the result beyond its `x`.
  auto fits = [&](Value x) { return x.getType() == result.getType(); };
  if (Value radicand =
          isa<DivOp>(op) ? argumentOf<SqrtOp>(op->getOperand(1)) : Value())
    return fits(op->getOperand(0)) ? buildNorm(b, op->getOperand(0), radicand)
                                   : Value();

  Product product(result);
  if (product.factors.size() != 2)
    return nullptr;
  for (size_t side : {0, 1}) {
    Value x = product.factors[side];
    Value gate = product.factors[1 - side];
    if (!fits(x))
      continue;
    Value radicand = product.constant == 1 ? findRadicand(gate) : Value();
    if (Value found = radicand ? buildNorm(b, x, radicand)
                               : buildActivation(b, product.constant, x, gate))
      return found;
  }
  return nullptr;
}

namespace {
struct NetRecognize : ferrule::impl::NetRecognizeBase<NetRecognize> {
  void runOnOperation() override {
    for (Block &block : getOperation()) {
      for (Operation &op : llvm::make_early_inc_range(block))
        if (isa<MulOp, DivOp>(op) && isa<FloatType>(elementOf(op.getResult(0))))
          if (Value whole = recognize(&op))
            replaceOp(&op, whole);
      eraseDeadOps(block);
    }
  }
};
} // namespace
