//===- AnchorOps.cpp - Random contractions, pools, row ops and norms ------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

/// The reference is slow, so a contraction has at most about this many terms.
constexpr int64_t maxTerms = 150000;

static Shape drawList(Draft &d, int64_t count,
                      std::initializer_list<int64_t> choices) {
  Shape list(count);
  for (int64_t &entry : list)
    entry = d.dice.among(choices);
  return list;
}

static Value maybeParameter(Draft &d, ShapeRef shape, Type element) {
  return d.dice.oneIn(3) ? Value() : d.makeParameter(shape, element);
}

/// Adds a norm of `kind` on `x`.
static void addNormOn(Draft &d, Value x, StringRef kind, bool channelsLast) {
  Type element = d.dice.oneIn(4) ? d.getF32Type() : elementOf(x);
  Draft::Attributes attributes{
      {"epsilon", d.dice.oneIn(2) ? Attribute() : d.getF64FloatAttr(0.25)}};
  SmallVector<Value> operands{x};
  Shape parameters;
  if (kind == "layer_norm" || kind == "rms_norm") {
    int64_t count = d.dice.between(1, rankOf(x));
    parameters = Shape(shapeOf(x).take_back(count));
    attributes.emplace_back("axis", d.getI64IntegerAttr(-count));
  } else {
    parameters = {channelsLast ? shapeOf(x).back() : shapeOf(x)[1]};
    attributes.emplace_back("channels_last", d.flag(channelsLast));
  }
  if (kind == "group_norm")
    attributes.emplace_back(
        "groups", d.getI64IntegerAttr(d.dice.divisorOf(parameters[0], 32)));
  if (kind == "batch_norm")
    operands.append({d.makeParameter(parameters, element),
                     d.makePositive(d.makeParameter(parameters, element))});
  operands.append({maybeParameter(d, parameters, element),
                   maybeParameter(d, parameters, element)});
  d.tryAdd(kind, operands, attributes);
}

static StringRef drawNormKind(Draft &d) {
  return d.dice.among(std::initializer_list<StringRef>{
      "batch_norm", "batch_norm", "group_norm", "group_norm", "instance_norm",
      "layer_norm", "rms_norm"});
}

void fuzz::addNorm(Draft &d) {
  Value x = d.pickOfRank(2, 5);
  StringRef kind = drawNormKind(d);
  addNormOn(d, x, kind, d.dice.oneIn(2));
}

/// A norm right behind its layer is what folding and fusion look for.
static void maybeNormalize(Draft &d, Value layer, bool channelsLast) {
  if (layer && rankOf(layer) >= 2 && !d.isOnIntegers && d.dice.oneIn(3))
    addNormOn(d, layer, drawNormKind(d), channelsLast);
}

static Draft::Attributes drawWindow(Draft &d, int64_t rank, bool channelsLast) {
  return {{"stride", d.list(drawList(d, rank, {1, 1, 1, 2, 2, 3}))},
          {"dilation", d.list(drawList(d, rank, {1, 1, 1, 1, 2}))},
          {"padding", d.list(drawList(d, rank, {0, 1, 1, 2}))},
          {"padding_end",
           d.list(drawList(d, d.dice.oneIn(3) ? rank : 0, {0, 1, 2}))},
          {"channels_last", d.flag(channelsLast)}};
}

void fuzz::addConv(Draft &d) {
  Value x = d.pickOfRank(3, 5);
  int64_t rank = rankOf(x) - 2;
  bool channelsLast = d.dice.oneIn(2);
  bool transposed = d.dice.oneIn(4);
  int64_t in = channelsLast ? shapeOf(x).back() : shapeOf(x)[1];
  int64_t groups = d.dice.oneIn(3) ? d.dice.divisorOf(in, in) : 1;
  Shape shape =
      drawList(d, rank, {1, 1, 2, 3, 3, rank == 1 ? 5 : 1, rank == 1 ? 17 : 4});
  int64_t out = d.drawExtent(maxTerms / (transposed ? 8 : 1) / sizeOf(x) /
                             llvm::product_of(shape));
  shape.insert(shape.begin(), {transposed ? in : out * groups,
                               transposed ? out : in / groups});

  Draft::Attributes attributes = drawWindow(d, rank, channelsLast);
  attributes.append({{"groups", d.getI64IntegerAttr(groups)},
                     {"transposed", d.flag(transposed)},
                     {"output_padding",
                      d.list(drawList(d, transposed ? rank : 0, {0, 0, 1}))}});
  maybeNormalize(d,
                 d.tryAdd("conv",
                          {x, d.makeParameter(shape, elementOf(x)),
                           maybeParameter(d, out * groups, elementOf(x))},
                          attributes),
                 channelsLast);
}

static void addLinear(Draft &d) {
  Value x = d.pickOfRank(1, 4);
  int64_t out = d.drawExtent(maxTerms / sizeOf(x));
  maybeNormalize(
      d,
      d.tryAdd("linear",
               {x, d.makeParameter({out, shapeOf(x).back()}, elementOf(x)),
                maybeParameter(d, out, elementOf(x))}),
      true);
}

static void addMatmul(Draft &d) {
  Value x = d.pickOfRank(2, 4);
  bool isLeft = !d.dice.oneIn(3);
  bool transposeOwn = d.dice.oneIn(3);
  bool transposeOther = d.dice.oneIn(3);
  ShapeRef matrix = shapeOf(x).take_back(2);
  int64_t depth = matrix[isLeft != transposeOwn ? 1 : 0];

  Value other = x;
  if (d.dice.oneIn(5) && sizeOf(x) * (matrix[0] + matrix[1]) < maxTerms) {
    transposeOther = !transposeOwn;
  } else {
    Shape shape(shapeOf(x).drop_back(2).take_back(d.dice.between(0, 2)));
    for (int64_t &extent : shape)
      if (d.dice.oneIn(3))
        extent = extent == 1 ? 2 : 1;
    int64_t width = d.drawExtent(maxTerms / sizeOf(x));
    shape.append({isLeft != transposeOther ? depth : width,
                  isLeft != transposeOther ? width : depth});
    other = d.makeParameter(shape, elementOf(x));
  }
  d.tryAdd("matmul", {isLeft ? x : other, isLeft ? other : x},
           {{"transpose_lhs", d.flag(isLeft ? transposeOwn : transposeOther)},
            {"transpose_rhs", d.flag(isLeft ? transposeOther : transposeOwn)}});
}

/// A contraction that no layer gives: its dimensions come in any order, and
/// both operands are read outside.
static void addContract(Draft &d) {
  Value x = d.pickOfRank(2, 2);
  int64_t rows = shapeOf(x)[0];
  int64_t depth = shapeOf(x)[1];
  int64_t width = d.drawExtent(maxTerms / 6 / sizeOf(x));
  Index at = identityIndex(d.getContext(), 5);
  Shape shape{rows, width, 2};
  Shape order{0, 1, 2};
  d.dice.shuffle(order);
  Shape permuted(3);
  for (auto [extent, place] : llvm::zip_equal(shape, order))
    permuted[place] = extent;
  auto mapOf = [&](IndexRef index) {
    return AffineMapAttr::get(AffineMap::get(5, 0, index, d.getContext()));
  };
  d.tryAdd("contract", {x, d.makeParameter({2, width, depth, 2}, elementOf(x))},
           {{"lhs_map", mapOf({at[order[0]] + at[4] - 1, at[3]})},
            {"rhs_map", mapOf({at[order[2]], at[order[1]], at[3], at[4]})},
            {"over", d.list({depth, 3})}},
           typeOf(x).clone(permuted));
}

/// A contraction whose operands are indexed by any sums of its dimensions.
static void addAnyContract(Draft &d) {
  Value x = d.pickOfRank(1, 3);
  Shape shape = drawList(d, d.dice.between(1, 3), {1, 2, 8, 9, 32});
  Shape over = drawList(d, d.dice.between(0, 2), {1, 2, 3, 8});
  Shape weight = drawList(d, d.dice.between(1, 3), {1, 3, 8, 16});
  Index at =
      identityIndex(d.getContext(), std::ssize(shape) + std::ssize(over));
  auto drawMap = [&](int64_t rank) {
    Index index;
    while (std::ssize(index) < rank) {
      AffineExpr position = d.dice.among(at);
      position = position * d.dice.among({1, 1, 2});
      if (d.dice.oneIn(3))
        position = position + d.dice.among(at);
      index.push_back(position - d.dice.among({0, 0, 0, 1}));
    }
    return AffineMapAttr::get(
        AffineMap::get(at.size(), 0, index, d.getContext()));
  };
  d.tryAdd("contract", {x, d.makeParameter(weight, elementOf(x))},
           {{"lhs_map", drawMap(rankOf(x))},
            {"rhs_map", drawMap(std::ssize(weight))},
            {"over", d.list(over)}},
           typeOf(x).clone(shape));
}

void fuzz::addProduct(Draft &d) {
  d.dice.among(std::array{addLinear, addLinear, addMatmul, addMatmul,
                          addContract, addAnyContract})(d);
}

static int64_t drawChannels(Draft &d) {
  return d.dice.among({8, 8, 16, 16, 16, 24, 32, 32, 40, 64, 72, 19});
}

static Value addLargeConv(Draft &d, Value x, bool channelsLast) {
  int64_t rank = rankOf(x) - 2;
  int64_t in = channelsLast ? shapeOf(x).back() : shapeOf(x)[1];
  int64_t groups = in % 16 == 0 && d.dice.oneIn(3)
                       ? d.dice.among({int64_t{2}, in / 16, in})
                       : 1;
  int64_t out = groups == in ? in : groups * drawChannels(d);
  Shape shape = drawList(d, rank, {1, 1, 2, rank == 3 ? 1 : 3});
  shape.insert(shape.begin(), {out, in / groups});
  Draft::Attributes attributes = drawWindow(d, rank, channelsLast);
  attributes.emplace_back("groups", d.getI64IntegerAttr(groups));
  return d.tryAdd("conv",
                  {x, d.makeParameter(shape, elementOf(x)),
                   maybeParameter(d, out, elementOf(x))},
                  attributes);
}

/// Adds what a tensor-core kernel can take along after the product `x`: a row
/// op over its last axis, or another product.
static void addFollower(Draft &d, Value x) {
  if (!x)
    return;
  Type element = elementOf(x);
  if (d.dice.oneIn(2))
    x = d.tryAdd(d.dice.oneIn(2) ? "add" : "mul",
                 {x, d.makeParameter(shapeOf(x).take_back(d.dice.between(1, 2)),
                                     element)});
  if (d.isOnIntegers || d.dice.oneIn(3)) {
    int64_t out = drawChannels(d);
    d.tryAdd("linear", {d.dice.oneIn(2) ? d.tryAdd("relu", x) : x,
                        d.makeParameter({out, shapeOf(x).back()}, element),
                        maybeParameter(d, out, element)});
  } else if (d.dice.oneIn(2)) {
    d.tryAdd("softmax", x,
             {{"axes", d.list(-1)}, {"log", d.flag(d.dice.oneIn(2))}});
  } else {
    d.tryAdd(d.dice.oneIn(2) ? "layer_norm" : "rms_norm",
             {x, maybeParameter(d, shapeOf(x).back(), element),
              maybeParameter(d, shapeOf(x).back(), element)},
             {{"axis", d.getI64IntegerAttr(-1)}});
  }
}

void fuzz::addLargeLayer(Draft &d) {
  Type element = elementOf(d.pick());
  int64_t channels = drawChannels(d);
  if (d.dice.oneIn(3)) {
    auto draw = [&](int64_t lines, bool isDepthFirst) {
      Shape shape =
          isDepthFirst ? Shape{channels, lines} : Shape{lines, channels};
      if (d.dice.oneIn(3))
        shape.insert(shape.begin(), 2);
      return d.makeSource(shape, element);
    };
    bool transposeLhs = d.dice.oneIn(2);
    bool transposeRhs = d.dice.oneIn(2);
    Value product =
        d.tryAdd("matmul",
                 {draw(d.dice.among({32, 40, 65, 136}), transposeLhs),
                  draw(drawChannels(d), !transposeRhs)},
                 {{"transpose_lhs", d.flag(transposeLhs)},
                  {"transpose_rhs", d.flag(transposeRhs)}});
    if (d.dice.oneIn(2))
      addFollower(d, product);
    return;
  }
  bool channelsLast = !d.dice.oneIn(3);
  int64_t rank = d.dice.between(1, 3);
  Shape shape = rank == 1 ? drawList(d, 1, {17, 40, 70})
                          : drawList(d, rank, {3, 4, 5, rank == 2 ? 9 : 2});
  shape.insert(channelsLast ? shape.end() : shape.begin(), channels);
  shape.insert(shape.begin(), d.dice.between(1, 2));
  Value y = addLargeConv(d, d.makeSource(shape, element), channelsLast);
  // Between two layers, the compiler is free to choose the layout.
  if (y && d.dice.oneIn(2))
    addLargeConv(d, d.dice.oneIn(2) ? d.tryAdd("relu", y) : y, channelsLast);
  else if (channelsLast && d.dice.oneIn(2))
    addFollower(d, y);
}

void fuzz::addJoinedLayer(Draft &d) {
  Type element = elementOf(d.pick());
  int64_t rows = d.dice.among({65, 72, 130});
  int64_t depth = d.dice.among({8, 16, 19});
  int64_t columns = d.dice.among({8, 16, 19, 24});
  addFollower(d,
              d.tryAdd("linear", {d.makeSource({rows, depth}, element),
                                  d.makeParameter({columns, depth}, element)}));
}

void fuzz::addPool(Draft &d) {
  Value x = d.pickOfRank(3, 5);
  int64_t rank = rankOf(x) - 2;
  bool isAverage = !d.isOnIntegers && d.dice.oneIn(2);
  Draft::Attributes attributes = drawWindow(d, rank, d.dice.oneIn(2));
  attributes.append({{"window", d.list(drawList(d, rank, {2, 3, 3, 4}))},
                     {"ceil_mode", d.flag(d.dice.oneIn(2))},
                     {"count_padding", d.flag(isAverage && d.dice.oneIn(2))}});
  d.tryAdd(isAverage ? "avg_pool" : "max_pool", x, attributes);
}

void fuzz::addRowOp(Draft &d) {
  Value x = d.pickOfRank(1, 5);
  Shape axes = llvm::to_vector<6>(llvm::seq(-rankOf(x), int64_t{0}));
  if (d.dice.oneIn(2))
    d.dice.shuffle(axes);
  axes.erase(axes.begin(), axes.end() - d.dice.between(1, rankOf(x)));
  Draft::Attributes attributes{{"axes", d.list(axes)}};

  if (!d.isOnIntegers && d.dice.oneIn(2)) {
    bool isSoftmax = !d.dice.oneIn(3);
    attributes.emplace_back(isSoftmax ? "log" : "centered",
                            d.flag(d.dice.oneIn(2)));
    if (!isSoftmax)
      attributes.emplace_back("epsilon", d.getF64FloatAttr(0.01));
    d.tryAdd(isSoftmax ? "softmax" : "normalize", x, attributes);
    return;
  }
  using enum ReduceKind;
  ReduceKind kind = d.isOnIntegers
                        ? d.dice.among(std::array{Sum, Sum, Max, Min})
                        : d.dice.among(std::array{Sum, Mean, Prod, Max, Min});
  // Whether a long product overflows on the way depends on its order.
  if (kind == Prod && shapeOf(x).back() > 8)
    kind = Mean;
  if (kind == Prod)
    attributes.front().second = d.list(-1);
  attributes.append({{"kind", d.getI32IntegerAttr(static_cast<int32_t>(kind))},
                     {"keep_dims", d.flag(d.dice.oneIn(2))}});
  d.tryAdd("reduce", x, attributes);
}
