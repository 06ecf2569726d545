//===- Rules.h - What the gradient rules share ----------------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_GRADIENTS_RULES_H
#define FERRULE_LIB_TRANSFORMS_GRADIENTS_RULES_H

#include "ferrule/Transforms/TensorBuilder.h"

namespace ferrule {

/// An f32 or i1 tensor, whose operators build `net` ops.
class Term {
public:
  Term() = default;
  /// Widens `value` if it is a narrow float.
  Term(TensorBuilder &builder, mlir::Value value)
      : builder(&builder),
        value(mlir::isa<mlir::FloatType>(net::elementOf(value))
                  ? builder.widen(value)
                  : value) {}

  mlir::Value getValue() const { return value; }
  Term like(double number) const { return {*builder, builder->scalar(number)}; }

  /// Builds `Op` with this as its first operand.
  template <typename Op, typename... Others>
  Term apply(Others... others) const {
    return {*builder, builder->make<Op>(value, others.value...)};
  }
  /// Builds `Op` on the operand of `op` in its own type, which decides how
  /// exact a formula must be.
  template <typename Op>
  Term ofOperand(mlir::Operation *op) const {
    return {*builder, builder->make<Op>(op->getOperand(0))};
  }
  Term compare(net::Comparison comparison, Term other) const {
    return {*builder,
            builder->make<net::CompareOp>(comparison, value, other.value)};
  }
  /// Keeps the axes, with size 1.
  Term reduce(net::ReduceKind kind, net::ShapeRef axes) const {
    return {*builder, builder->make<net::ReduceOp>(kind, value, axes, true)};
  }

private:
  TensorBuilder *builder = nullptr;
  mlir::Value value;
};

#define FERRULE_TERM_OPERATOR(NAME, BODY)                                      \
  inline Term NAME(Term a, Term b) { return BODY; }                            \
  inline Term NAME(Term a, double b) { return NAME(a, a.like(b)); }            \
  inline Term NAME(double a, Term b) { return NAME(b.like(a), b); }

FERRULE_TERM_OPERATOR(operator+, a.apply<net::AddOp>(b))
FERRULE_TERM_OPERATOR(operator-, a.apply<net::SubOp>(b))
FERRULE_TERM_OPERATOR(operator*, a.apply<net::MulOp>(b))
FERRULE_TERM_OPERATOR(operator/, a.apply<net::DivOp>(b))
FERRULE_TERM_OPERATOR(operator<, a.compare(net::Comparison::Lt, b))
FERRULE_TERM_OPERATOR(isAtMost, a.compare(net::Comparison::Le, b))
FERRULE_TERM_OPERATOR(isEqual, a.compare(net::Comparison::Eq, b))
#undef FERRULE_TERM_OPERATOR

inline Term operator-(Term x) { return x.apply<net::NegOp>(); }
inline Term select(Term condition, Term onTrue, Term onFalse) {
  return condition.apply<net::SelectOp>(onTrue, onFalse);
}
/// `x` where `condition` holds, and else zero.
inline Term where(Term condition, Term x) {
  return select(condition, x, x.like(0));
}
inline Term unless(Term condition, Term x) {
  return select(condition, x.like(0), x);
}

/// What a rule is asked.
struct Pull {
  TensorBuilder &b;
  /// Of the op's result, and of its type.
  mlir::Value gradient;
  unsigned operand;
};
using Pulled = mlir::FailureOr<mlir::Value>;

namespace detail {
template <typename Op, typename Rule>
struct RuleModel : net::Differentiable::ExternalModel<RuleModel<Op, Rule>, Op> {
  Pulled pullBack(mlir::Operation *op, mlir::ImplicitLocOpBuilder &builder,
                  mlir::Value gradient, unsigned operand) const {
    TensorBuilder b(builder);
    return Rule()(mlir::cast<Op>(op), Pull{b, gradient, operand});
  }
};
} // namespace detail

/// Makes a lambda of an op and a `Pull`, which captures nothing, the
/// `Differentiable` of each of `Ops`.
template <typename... Ops, typename Rule>
void attachRule(mlir::MLIRContext &context, Rule) {
  (Ops::template attachInterface<detail::RuleModel<Ops, Rule>>(context), ...);
}

void attachElementwiseRules(mlir::MLIRContext &context);
void attachViewRules(mlir::MLIRContext &context);
void attachIndexingRules(mlir::MLIRContext &context);
void attachAnchorRules(mlir::MLIRContext &context);
void attachAttentionRule(mlir::MLIRContext &context);

/// Whether the rule for attentions covers `op`. Others are written out first.
bool hasAttentionRule(net::Attending op);

/// Slices that share a tensor out along one axis, and are all that read it.
struct Slicing {
  static std::optional<Slicing> of(mlir::Value whole);

  int64_t axis;
  llvm::SmallVector<net::SliceOp> parts;
};

/// Adds up `gradient` over the dimensions that `operand` is broadcast along,
/// and gives it `operand`'s type.
mlir::Value sumTo(TensorBuilder &b, mlir::Value gradient, mlir::Value operand);

/// Adds up the slices of `terms` along `axis` into `extent` places, by
/// `indices`.
mlir::Value addUpAt(TensorBuilder &b, mlir::Value terms, mlir::Value indices,
                    int64_t axis, int64_t extent);

/// The gradient of `operand`, given that of a view of it through `map`.
Pulled pullThrough(TensorBuilder &b, mlir::Value gradient, mlir::AffineMap map,
                   mlir::Value operand);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_GRADIENTS_RULES_H
