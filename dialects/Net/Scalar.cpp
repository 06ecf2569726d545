//===- Scalar.cpp - Arithmetic on single elements, with operators ---------===//

#include "dialects/Net/Scalar.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace ferrule::net {

Type getComputeType(Type type) {
  return isa<FloatType>(type) ? Float32Type::get(type.getContext()) : type;
}

double toNumber(Attribute element) {
  if (auto number = dyn_cast<FloatAttr>(element))
    return number.getValueAsDouble();
  return cast<BoolAttr>(element).getValue() ? 1 : 0;
}

Scalar Scalar::constant(ImplicitLocOpBuilder &builder, Type element,
                        double number) {
  TypedAttr attribute = builder.getBoolAttr(number != 0);
  if (isa<FloatType>(element))
    attribute = builder.getF32FloatAttr(static_cast<float>(
        builder.getFloatAttr(element, number).getValueAsDouble()));
  return {builder, arith::ConstantOp::create(builder, attribute)};
}

Scalar Scalar::compare(arith::CmpFPredicate predicate, Scalar other) const {
  return {*builder,
          builder->createOrFold<arith::CmpFOp>(predicate, value, other.value)};
}

Scalar Scalar::quickDivide(Scalar divisor) const {
  return {*builder, builder->createOrFold<arith::DivFOp>(
                        value, divisor.value, arith::FastMathFlags::afn)};
}

Scalar Scalar::convertTo(Type element) const {
  Type type = value.getType();
  if (type == element)
    return *this;
  if (type.isInteger(1))
    return select(*this, constant(*builder, element, 1),
                  constant(*builder, element, 0));
  if (element.isInteger(1))
    return compare(arith::CmpFPredicate::UNE, like(0));
  Value narrow = builder->createOrFold<arith::TruncFOp>(element, value);
  return {*builder, builder->createOrFold<arith::ExtFOp>(type, narrow)};
}

Scalar exp(Scalar x) { return x.apply<math::ExpOp>(); }
Scalar log(Scalar x) { return x.apply<math::LogOp>(); }
Scalar rsqrt(Scalar x) { return x.apply<math::RsqrtOp>(); }
Scalar fma(Scalar a, Scalar b, Scalar c) { return a.apply<math::FmaOp>(b, c); }

} // namespace ferrule::net
