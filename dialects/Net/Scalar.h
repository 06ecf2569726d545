//===- Scalar.h - Arithmetic on single elements, with operators -----------===//

#ifndef FERRULE_DIALECTS_NET_SCALAR_H
#define FERRULE_DIALECTS_NET_SCALAR_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace ferrule::net {

/// The type in which elements of `type` are computed: f32 for every float, and
/// i32 for bytes.
mlir::Type getComputeType(mlir::Type type);

/// The least and the largest finite number of a byte's type.
std::pair<double, double> getByteLimits(mlir::Type type);

/// The value of a float, integer or boolean attribute.
double toNumber(mlir::Attribute element);
/// `number` as an element of type `element` would hold it.
mlir::TypedAttr toElement(mlir::Type element, double number);

/// An f32, i32, i64 or i1 value. Its operators build `arith` and `math` ops at
/// the builder's insertion point, and fold them where they can.
class Scalar {
public:
  Scalar() = default;
  Scalar(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  static Scalar constant(mlir::ImplicitLocOpBuilder &builder,
                         mlir::Attribute element);
  static Scalar constant(mlir::ImplicitLocOpBuilder &builder,
                         mlir::Type element, double number) {
    return constant(builder, toElement(element, number));
  }

  mlir::Value getValue() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }

  bool isFloat() const { return value.getType().isF32(); }

  /// A constant of the same type.
  Scalar like(double number) const {
    return constant(*builder, value.getType(), number);
  }

  /// Builds `Op` with this as its first operand.
  template <typename Op, typename... Others>
  Scalar apply(Others... others) const {
    return {*builder, builder->createOrFold<Op>(value, others.value...)};
  }

  /// The same, with one op for floats and another for integers.
  template <typename FloatOp, typename IntegerOp>
  Scalar applyEither(Scalar other) const {
    return isFloat() ? apply<FloatOp>(other) : apply<IntegerOp>(other);
  }

  /// Integers are compared as if they were floats.
  Scalar compare(mlir::arith::CmpFPredicate predicate, Scalar other) const;
  Scalar divide(Scalar divisor) const;
  Scalar remainder(Scalar divisor) const;
  /// The bits of an f32 as an i32, or the other way round.
  Scalar reinterpret() const;

  /// The quotient within two units in the last place, and without a branch. The
  /// divisor's magnitude must be from 2^-126 to 2^126, or NaN.
  Scalar quickDivide(Scalar divisor) const;

  /// Builds `Op` on this and `others`, and lets it be approximate.
  template <typename Op, typename... Others>
  Scalar approximate(mlir::arith::FastMathFlags flags, Others... others) const {
    return {*builder,
            builder->createOrFold<Op>(value, others.value...,
                                      flags | mlir::arith::FastMathFlags::afn)};
  }

  /// The nearest value that `element` can hold, in that type's compute type.
  Scalar convertTo(mlir::Type element) const;
  /// The same for a float and a byte's type, as `net.quantize` does it.
  Scalar saturateTo(mlir::Type element) const;

private:
  Scalar truncateTo(mlir::Type integer) const;
  Scalar convertToByte(bool isUnsigned) const;

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
};

#define FERRULE_SCALAR_FUNCTION(NAME, BODY)                                    \
  inline Scalar NAME(Scalar a, Scalar b) { return BODY; }                      \
  inline Scalar NAME(Scalar a, double b) { return NAME(a, a.like(b)); }        \
  inline Scalar NAME(double a, Scalar b) { return NAME(b.like(a), b); }

FERRULE_SCALAR_FUNCTION(
    operator+, (a.applyEither<mlir::arith::AddFOp, mlir::arith::AddIOp>(b)))
FERRULE_SCALAR_FUNCTION(
    operator-, (a.applyEither<mlir::arith::SubFOp, mlir::arith::SubIOp>(b)))
FERRULE_SCALAR_FUNCTION(
    operator*, (a.applyEither<mlir::arith::MulFOp, mlir::arith::MulIOp>(b)))
FERRULE_SCALAR_FUNCTION(operator/, a.divide(b))
FERRULE_SCALAR_FUNCTION(operator&, a.apply<mlir::arith::AndIOp>(b))
FERRULE_SCALAR_FUNCTION(operator<,
                        a.compare(mlir::arith::CmpFPredicate::OLT, b))
FERRULE_SCALAR_FUNCTION(operator>,
                        a.compare(mlir::arith::CmpFPredicate::OGT, b))
// These two return NaN if either operand is NaN.
FERRULE_SCALAR_FUNCTION(
    maximum, (a.applyEither<mlir::arith::MaximumFOp, mlir::arith::MaxSIOp>(b)))
FERRULE_SCALAR_FUNCTION(
    minimum, (a.applyEither<mlir::arith::MinimumFOp, mlir::arith::MinSIOp>(b)))
#undef FERRULE_SCALAR_FUNCTION

inline Scalar operator-(Scalar x) {
  return x.isFloat() ? x.apply<mlir::arith::NegFOp>() : 0 - x;
}
inline Scalar select(Scalar condition, Scalar onTrue, Scalar onFalse) {
  return condition.apply<mlir::arith::SelectOp>(onTrue, onFalse);
}

Scalar exp(Scalar x);
/// `2^x` and `1 / x` in one instruction each, within two units in the last
/// place. Numbers below 2^-126 count as zero.
Scalar quickExp2(Scalar x);
Scalar quickReciprocal(Scalar x);
Scalar log(Scalar x);
Scalar rsqrt(Scalar x);
Scalar isNaN(Scalar x);
/// `a * b + c`, rounded once.
Scalar fma(Scalar a, Scalar b, Scalar c);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_SCALAR_H
