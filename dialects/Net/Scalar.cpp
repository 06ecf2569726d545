//===- Scalar.cpp - Arithmetic on single elements, with operators ---------===//

#include "dialects/Net/Scalar.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;

namespace ferrule::net {

Type getComputeType(Type type) {
  if (isa<FloatType>(type))
    return Float32Type::get(type.getContext());
  return type.isInteger(8) ? IntegerType::get(type.getContext(), 32) : type;
}

std::pair<double, double> getByteLimits(Type type) {
  if (auto real = dyn_cast<FloatType>(type)) {
    double most =
        APFloat::getLargest(real.getFloatSemantics()).convertToDouble();
    return {-most, most};
  }
  return type.isUnsignedInteger() ? std::pair(0.0, 255.0)
                                  : std::pair(-128.0, 127.0);
}

double toNumber(Attribute element) {
  if (auto number = dyn_cast<FloatAttr>(element))
    return number.getValueAsDouble();
  if (auto condition = dyn_cast<BoolAttr>(element))
    return condition.getValue() ? 1 : 0;
  auto integer = cast<IntegerAttr>(element);
  return integer.getValue().roundToDouble(
      !integer.getType().isUnsignedInteger());
}

TypedAttr toElement(Type element, double number) {
  if (isa<FloatType>(element))
    return FloatAttr::get(element, number);
  if (element.isInteger(1))
    return BoolAttr::get(element.getContext(), number != 0);
  APSInt integer(element.getIntOrFloatBitWidth(), element.isUnsignedInteger());
  bool isExact = false;
  APFloat(number).convertToInteger(integer, APFloat::rmTowardZero, &isExact);
  return IntegerAttr::get(element, integer);
}

Scalar Scalar::constant(ImplicitLocOpBuilder &builder, Attribute element) {
  if (isa<FloatAttr>(element))
    element = builder.getF32FloatAttr(static_cast<float>(toNumber(element)));
  else if (cast<TypedAttr>(element).getType().isInteger(8))
    element = toElement(builder.getI32Type(), toNumber(element));
  return {builder,
          arith::ConstantOp::create(builder, cast<TypedAttr>(element))};
}

static arith::CmpIPredicate forIntegers(arith::CmpFPredicate predicate) {
  switch (predicate) {
  case arith::CmpFPredicate::OEQ:
    return arith::CmpIPredicate::eq;
  case arith::CmpFPredicate::OLT:
    return arith::CmpIPredicate::slt;
  case arith::CmpFPredicate::OLE:
    return arith::CmpIPredicate::sle;
  case arith::CmpFPredicate::OGT:
    return arith::CmpIPredicate::sgt;
  case arith::CmpFPredicate::OGE:
    return arith::CmpIPredicate::sge;
  default:
    return arith::CmpIPredicate::ne;
  }
}

Scalar Scalar::compare(arith::CmpFPredicate predicate, Scalar other) const {
  if (isFloat())
    return {*builder, builder->createOrFold<arith::CmpFOp>(predicate, value,
                                                           other.value)};
  return {*builder, builder->createOrFold<arith::CmpIOp>(forIntegers(predicate),
                                                         value, other.value)};
}

Scalar Scalar::divide(Scalar divisor) const {
  if (isFloat())
    return apply<arith::DivFOp>(divisor);
  // Dividing by 0 or -1 can trap. For both, a product gives the right result.
  Scalar isSafe = (divisor > 0).apply<arith::OrIOp>(divisor < -1);
  Scalar quotient = apply<arith::DivSIOp>(select(isSafe, divisor, like(1)));
  return select(isSafe, quotient, *this * divisor);
}

Scalar Scalar::remainder(Scalar divisor) const {
  if (isFloat())
    return apply<arith::RemFOp>(divisor);
  Scalar isSafe = (divisor > 0).apply<arith::OrIOp>(divisor < -1);
  return apply<arith::RemSIOp>(select(isSafe, divisor, like(1)));
}

Scalar Scalar::reinterpret() const {
  Type other = isFloat() ? Type(builder->getI32Type()) : builder->getF32Type();
  return {*builder, builder->createOrFold<arith::BitcastOp>(other, value)};
}

Scalar Scalar::quickDivide(Scalar divisor) const {
  return approximate<arith::DivFOp>(arith::FastMathFlags::none, divisor);
}

Scalar Scalar::truncateTo(Type integer) const {
  double limit =
      std::ldexp(1, static_cast<int>(integer.getIntOrFloatBitWidth()) - 1);
  Scalar fits = apply<math::AbsFOp>() < limit;
  Scalar within(*builder, builder->createOrFold<arith::FPToSIOp>(
                              integer, select(fits, *this, like(0)).value));
  Scalar above = select(compare(arith::CmpFPredicate::OGE, like(limit)),
                        within.like(limit), within);
  return select(compare(arith::CmpFPredicate::OLE, like(-limit)),
                within.like(-limit), above);
}

Scalar Scalar::convertToByte(bool isUnsigned) const {
  Scalar word = convertTo(builder->getI32Type());
  double least = isUnsigned ? 0 : -128;
  if (isFloat())
    return minimum(maximum(word, least), least + 255);
  return ((word - least) & 255) + least;
}

Scalar Scalar::convertTo(Type element) const {
  Type type = value.getType();
  auto to = [&](Value converted) { return Scalar(*builder, converted); };
  if (type == element)
    return *this;
  if (type.isInteger(1))
    return select(*this, constant(*builder, element, 1),
                  constant(*builder, element, 0));
  if (element.isInteger(1))
    return compare(arith::CmpFPredicate::UNE, like(0));
  if (element.isInteger(8))
    return convertToByte(element.isUnsignedInteger());
  if (isFloat() && element.isInteger())
    return truncateTo(element);
  if (element.isInteger(64))
    return to(builder->createOrFold<arith::ExtSIOp>(element, value));
  if (element.isInteger(32))
    return to(builder->createOrFold<arith::TruncIOp>(element, value));
  if (!isFloat())
    return to(builder->createOrFold<arith::SIToFPOp>(builder->getF32Type(),
                                                     value))
        .convertTo(element);
  Value narrow = builder->createOrFold<arith::TruncFOp>(element, value);
  return to(builder->createOrFold<arith::ExtFOp>(type, narrow));
}

/// The lowering to NVVM knows these two forms, and has one instruction for
/// each.
Scalar Scalar::saturateTo(Type element) const {
  auto [least, most] = getByteLimits(element);
  if (!element.isInteger())
    return minimum(maximum(*this, least), most).convertTo(element);
  Scalar number = select(isNaN(*this), like(0), *this);
  Scalar whole =
      minimum(maximum(number, least), most).apply<math::RoundEvenOp>();
  return {*builder, builder->createOrFold<arith::FPToSIOp>(
                        builder->getI32Type(), whole.value)};
}

Scalar exp(Scalar x) { return x.apply<math::ExpOp>(); }
Scalar quickExp2(Scalar x) {
  return x.approximate<math::Exp2Op>(arith::FastMathFlags::none);
}
Scalar quickReciprocal(Scalar x) {
  return x.like(1).approximate<arith::DivFOp>(arith::FastMathFlags::arcp, x);
}
Scalar log(Scalar x) { return x.apply<math::LogOp>(); }
Scalar rsqrt(Scalar x) { return x.apply<math::RsqrtOp>(); }
Scalar isNaN(Scalar x) { return x.compare(arith::CmpFPredicate::UNO, x); }
Scalar fma(Scalar a, Scalar b, Scalar c) {
  return a.isFloat() ? a.apply<math::FmaOp>(b, c) : a * b + c;
}

} // namespace ferrule::net
