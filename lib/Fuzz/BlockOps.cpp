//===- BlockOps.cpp - Random layers that share kernels --------------------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

/// Rows enough for the tensor cores.
static Value drawRows(Draft &d) {
  return d.makeSource({d.dice.among({65, 72}), d.dice.among({8, 16, 19})},
                      elementOf(d.pick()));
}

static Value addLinear(Draft &d, Value x, int64_t channels) {
  if (!x)
    return nullptr;
  Value weights = d.makeParameter({channels, shapeOf(x).back()}, elementOf(x));
  Value bias =
      d.dice.oneIn(2) ? d.makeParameter(channels, elementOf(x)) : nullptr;
  return d.tryAdd("linear", {x, weights, bias});
}

static void addGate(Draft &d, Value x, int64_t width) {
  bool isOneProduct = d.dice.oneIn(2);
  Value whole = isOneProduct ? addLinear(d, x, 2 * width) : nullptr;
  auto addSide = [&](int64_t start) -> Value {
    if (!whole)
      return addLinear(d, x, width);
    return d.tryAdd("slice", whole, {{"start", d.list({0, start})}},
                    typeOf(x).clone({shapeOf(x).front(), width}));
  };
  Value gate = addSide(width);
  if (Value up = addSide(0); gate && up)
    d.tryAdd("mul", {d.tryAdd(d.isOnIntegers ? "relu" : "silu", gate), up});
}

static Value addRowNorm(Draft &d, Value x) {
  int64_t width = shapeOf(x).back();
  Value gain = d.makeParameter(width, elementOf(x));
  Value shift =
      d.dice.oneIn(2) ? d.makeParameter(width, elementOf(x)) : nullptr;
  return d.tryAdd(d.dice.oneIn(2) ? "layer_norm" : "rms_norm", {x, gain, shift},
                  {{"axis", d.getI64IntegerAttr(-1)},
                   {"epsilon", d.getF64FloatAttr(0.01)}});
}

void fuzz::addDecoderLayer(Draft &d) {
  int64_t rows = d.dice.among({1, 1, 2, 3});
  Value x =
      d.makeSource({rows, d.dice.among({256, 264, 576})}, elementOf(d.pick()));
  x = d.tryAdd("add", {x, d.makeSource(shapeOf(x), elementOf(x))});
  if (!d.isOnIntegers)
    x = addRowNorm(d, x);
  if (rows > 1 && d.dice.oneIn(2))
    return addGate(d, x, 264);
  if (Value y = addLinear(d, x, d.dice.among({256, 261})); rows == 1)
    d.writeToCache(y);
}

void fuzz::addFeedForward(Draft &d) {
  Value x = drawRows(d);
  if (d.isOnIntegers || d.dice.oneIn(3))
    return addGate(d, x, d.dice.among({8, 16, 24, 32}));
  Value y = addLinear(d, x, d.dice.among({16, 24, 48}));
  if (!y)
    return;
  // With no other reader, the norm would join the product before it whole.
  d.tryAdd("neg", y);
  int64_t width = shapeOf(y).back();
  Value normal = addRowNorm(d, y);
  if (d.dice.oneIn(3))
    return addGate(d, normal, d.dice.among({8, 16, 24, 32}));
  if (Value next = addLinear(d, normal, width); next && d.dice.oneIn(2))
    d.tryAdd("add", {next, normal});
}

void fuzz::addImageStatistics(Draft &d) {
  int64_t images = d.dice.between(1, 3);
  int64_t groups = d.dice.among({1, 2, 4, 6});
  int64_t run = d.dice.among({2, 3, 4, 8}) * (groups < 4 ? 4 : 1);
  int64_t window = d.dice.among({1, 3});
  Value x =
      d.makeSource({images, 8, d.dice.among({8, 9}), d.dice.among({8, 11})},
                   elementOf(d.pick()));
  Value y = d.tryAdd(
      "conv",
      {x, d.makeParameter({groups * run, 8, window, window}, elementOf(x))},
      {{"padding", d.list({window / 2, window / 2})}});
  if (!y)
    return;
  y = d.reshape(y, {images, groups, sizeOf(y) / images / groups});
  Shape axes = d.dice.oneIn(4) ? Shape{0, 2} : Shape{2};
  d.tryAdd("norm_statistics", y, {{"axes", d.list(axes)}});
}

void fuzz::addBranches(Draft &d) {
  Value x = drawRows(d);
  int64_t axis = d.dice.between(0, 1);
  int64_t width = d.dice.among({8, 16});
  Value first = addLinear(d, x, width);
  Value second = d.makeSource(shapeOf(x), elementOf(x));
  if (axis == 1 || shapeOf(x).back() != width)
    second = addLinear(d, second, width);
  if (first && second)
    addLinear(d,
              d.tryAdd("concat", {first, second},
                       {{"axis", d.getI64IntegerAttr(axis)}}),
              8);
}
