//===- Scalar.h - Arithmetic on single elements, with operators -----------===//

#ifndef FERRULE_DIALECTS_NET_SCALAR_H
#define FERRULE_DIALECTS_NET_SCALAR_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace ferrule::net {

/// The type in which elements of `type` are computed: f32 for every float.
mlir::Type getComputeType(mlir::Type type);

/// The value of a float or boolean attribute.
double toNumber(mlir::Attribute element);

/// An f32 or i1 value. Its operators build `arith` and `math` ops at the
/// builder's insertion point, and fold them where they can.
class Scalar {
public:
  Scalar() = default;
  Scalar(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  /// `number` as an element of type `element` would hold it.
  static Scalar constant(mlir::ImplicitLocOpBuilder &builder,
                         mlir::Type element, double number);

  mlir::Value getValue() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }

  /// A constant of the same type.
  Scalar like(double number) const {
    return constant(*builder, value.getType(), number);
  }

  /// Builds `Op` with this as its first operand.
  template <typename Op, typename... Others>
  Scalar apply(Others... others) const {
    return {*builder, builder->createOrFold<Op>(value, others.value...)};
  }

  Scalar compare(mlir::arith::CmpFPredicate predicate, Scalar other) const;

  /// The quotient within two units in the last place, and without a branch. The
  /// divisor's magnitude must be from 2^-126 to 2^126, or NaN.
  Scalar quickDivide(Scalar divisor) const;

  /// The nearest value that `element` can hold, in that type's compute type.
  Scalar convertTo(mlir::Type element) const;

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
};

#define FERRULE_SCALAR_FUNCTION(NAME, BODY)                                    \
  inline Scalar NAME(Scalar a, Scalar b) { return BODY; }                      \
  inline Scalar NAME(Scalar a, double b) { return NAME(a, a.like(b)); }        \
  inline Scalar NAME(double a, Scalar b) { return NAME(b.like(a), b); }

FERRULE_SCALAR_FUNCTION(operator+, a.apply<mlir::arith::AddFOp>(b))
FERRULE_SCALAR_FUNCTION(operator-, a.apply<mlir::arith::SubFOp>(b))
FERRULE_SCALAR_FUNCTION(operator*, a.apply<mlir::arith::MulFOp>(b))
FERRULE_SCALAR_FUNCTION(operator/, a.apply<mlir::arith::DivFOp>(b))
FERRULE_SCALAR_FUNCTION(operator<,
                        a.compare(mlir::arith::CmpFPredicate::OLT, b))
FERRULE_SCALAR_FUNCTION(operator>,
                        a.compare(mlir::arith::CmpFPredicate::OGT, b))
// These two return NaN if either operand is NaN.
FERRULE_SCALAR_FUNCTION(maximum, a.apply<mlir::arith::MaximumFOp>(b))
FERRULE_SCALAR_FUNCTION(minimum, a.apply<mlir::arith::MinimumFOp>(b))
#undef FERRULE_SCALAR_FUNCTION

inline Scalar operator-(Scalar x) { return x.apply<mlir::arith::NegFOp>(); }
inline Scalar select(Scalar condition, Scalar onTrue, Scalar onFalse) {
  return condition.apply<mlir::arith::SelectOp>(onTrue, onFalse);
}

Scalar exp(Scalar x);
Scalar log(Scalar x);
Scalar rsqrt(Scalar x);
/// `a * b + c`, rounded once.
Scalar fma(Scalar a, Scalar b, Scalar c);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_SCALAR_H
