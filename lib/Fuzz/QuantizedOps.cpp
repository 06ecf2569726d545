//===- QuantizedOps.cpp - Random layers on bytes and on 4-bit weights -----===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

namespace {
/// How a tensor is quantised.
struct Coding {
  Type byte;
  /// The extents that its scales and zero points have.
  Shape parts;
  bool hasFourBits = false;
};
} // namespace

static Type drawByte(Draft &d, bool isFloat) {
  if (isFloat)
    return d.dice.oneIn(4) ? Type(d.getType<Float8E5M2Type>())
                           : d.getType<Float8E4M3FNType>();
  return d.dice.oneIn(2) ? d.getI8Type() : d.getIntegerType(8, false);
}

static Value quantize(Draft &d, Value x, Type byte) {
  return QuantizeOp::create(d, typeOf(x).clone(byte), x);
}

/// `x` rounded to codes, and dequantised by other scales and zero points.
static Value recode(Draft &d, Value x, const Coding &coding) {
  Type f32 = d.getF32Type();
  auto drawPart = [&](double spread) -> Value {
    Value weight = d.makeParameter(coding.parts, f32);
    return MulOp::create(d, weight, buildNumber(d, f32, spread));
  };
  auto draw = [&](Value scaled) {
    if (coding.hasFourBits)
      scaled = ClampOp::create(d, scaled, d.getF64FloatAttr(-8),
                               d.getF64FloatAttr(7));
    return d.convert(quantize(d, scaled, coding.byte), f32);
  };
  Value y = draw(MulOp::create(
      d, d.convert(x, f32),
      buildNumber(d, f32, d.isOnIntegers ? 1 : d.dice.among({4, 64}))));
  if (coding.byte.isInteger() && d.dice.oneIn(3))
    y = SubOp::create(d, y, draw(drawPart(2)));
  if (!d.dice.oneIn(6))
    y = MulOp::create(d, y, drawPart(d.isOnIntegers ? 1 : 0.125));
  return CastOp::create(d, x.getType(), y, /*relaxed=*/true);
}

static Value addByteConv(Draft &d, Type element, bool isFloat) {
  int64_t in = d.dice.among({16, 32, 32, 64, 19});
  int64_t groups =
      in % 32 == 0 && d.dice.oneIn(4) ? d.dice.among({int64_t{2}, in}) : 1;
  int64_t out = groups == in ? in : d.dice.among({16, 32, 48});
  int64_t taps = d.dice.among({1, 3});
  bool channelsLast = d.dice.oneIn(2);
  Shape image{d.dice.between(1, 2), d.dice.between(3, 7), d.dice.between(3, 7)};
  image.insert(channelsLast ? image.end() : image.begin() + 1, in);
  Value x = recode(d, d.makeSource(image, element), {drawByte(d, isFloat), {}});
  Value weights =
      recode(d, d.makeParameter({out, in / groups, taps, taps}, element),
             {drawByte(d, isFloat), {out, 1, 1, 1}});
  return d.tryAdd("conv", {x, weights},
                  {{"padding", d.list({taps / 2, d.dice.between(0, 1)})},
                   {"groups", d.getI64IntegerAttr(groups)},
                   {"channels_last", d.flag(channelsLast)}});
}

static Value addByteProduct(Draft &d, Type element, bool isFloat) {
  int64_t rows = d.dice.among({1, 3, 20, 70});
  int64_t depth = d.dice.among({32, 40, 96, rows < 4 ? 256 : 160});
  int64_t columns = d.dice.among({8, 24, 32, 48});
  Value x = recode(d, d.makeSource({rows, depth}, element),
                   {drawByte(d, isFloat), {d.dice.oneIn(2) ? rows : 1, 1}});
  return d.tryAdd("linear",
                  {x, recode(d, d.makeParameter({columns, depth}, element),
                             {drawByte(d, isFloat), {columns, 1}})});
}

/// Only the weights are quantised, and are large enough to stay packed.
static Value addPackedProduct(Draft &d, Type element, bool /*isFloat*/) {
  constexpr int64_t columns = 64;
  int64_t rows = d.dice.among({1, 2, 4, 9});
  int64_t groups = d.dice.among({1, 2, 8});
  int64_t depth = d.dice.among({256, 384});
  bool hasFourBits = !d.dice.oneIn(3);
  Value weights =
      recode(d, d.makeParameter({columns, groups, depth / groups}, element),
             {hasFourBits ? d.getI8Type() : drawByte(d, false),
              {columns, groups, 1},
              hasFourBits});
  return d.tryAdd("linear", {d.makeSource({rows, depth}, element),
                             d.reshape(weights, {columns, depth})});
}

void fuzz::addQuantizedLayer(Draft &d, bool mayUseFloat8) {
  bool isFloat = mayUseFloat8 && d.dice.oneIn(2);
  Value y =
      d.dice.among(std::array{addByteConv, addByteProduct, addPackedProduct})(
          d, elementOf(d.pick()), isFloat);
  if (!y || d.dice.oneIn(3))
    return;
  if (d.dice.oneIn(2))
    y = d.tryAdd("relu", y);
  y = d.tryAdd("mul",
               {y, buildNumber(d, elementOf(y), d.isOnIntegers ? 1 : 0.5)});
  d.tryAdd(isFloat && d.dice.oneIn(3) ? "cast" : "quantize", y, {},
           typeOf(y).clone(drawByte(d, isFloat)));
}
