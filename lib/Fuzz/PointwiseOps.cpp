//===- PointwiseOps.cpp - Random elementwise ops and views ----------------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

using Names = std::initializer_list<StringRef>;

/// Every op that maps one tensor to one of its type, so that a new activation
/// is drawn without being listed here.
static SmallVector<StringRef> listUnaryOps(MLIRContext *context) {
  SmallVector<StringRef> names;
  for (RegisteredOperationName op : context->getRegisteredOperations())
    if (op.hasInterface<Elementwise>() &&
        op.hasTrait<OpTrait::SameOperandsAndResultType>())
      names.push_back(op.stripDialect());
  return names;
}

/// Mostly keeps `value` where `name` is defined. NaN must be right too, but
/// spreads over everything behind it.
static Value keepInDomain(Draft &d, StringRef name, Value value) {
  bool isPartial = llvm::is_contained(
      Names{"log", "log1p", "sqrt", "rsqrt", "reciprocal", "div", "pow"}, name);
  return isPartial && !d.dice.oneIn(8) ? d.makePositive(value) : value;
}

static void addNamedUnary(Draft &d, StringRef name, Value x) {
  auto sometimes = [&](double value) {
    return d.dice.oneIn(4) ? Attribute() : d.getF64FloatAttr(value);
  };
  Draft::Attributes attributes;
  if (name == "clamp")
    attributes = {
        {"min", sometimes(static_cast<double>(d.dice.between(-2, 0)))},
        {"max", sometimes(static_cast<double>(d.dice.between(0, 2)))}};
  else if (name == "leaky_relu" || name == "elu")
    attributes = {{name == "elu" ? "alpha" : "slope", sometimes(0.3)}};
  d.tryAdd(name, keepInDomain(d, name, x), attributes);
}

void fuzz::addUnary(Draft &d) {
  Value x = d.pick();
  if (d.dice.oneIn(6)) {
    d.tryAdd("cast", x, {}, typeOf(x).clone(d.drawFloatType()));
    return;
  }
  StringRef name =
      d.isOnIntegers || d.dice.oneIn(5)
          ? d.dice.among(Names{"relu", "clamp", "clamp", "neg", "abs", "sign"})
          : d.dice.among(listUnaryOps(d.getContext()));
  addNamedUnary(d, name, x);
}

void fuzz::addUnaryInTurn(Draft &d, uint64_t turn) {
  SmallVector<StringRef> names = listUnaryOps(d.getContext());
  addNamedUnary(d, names[turn % names.size()], d.pick());
}

void fuzz::addBinary(Draft &d) {
  StringRef name =
      d.isOnIntegers || !d.dice.oneIn(3)
          ? d.dice.among(Names{"add", "add", "sub", "mul", "max", "min"})
          : d.dice.among(Names{"div", "pow", "copysign"});
  Value a = d.pick();
  Value b = d.pickPartner(a);
  if (d.dice.oneIn(2))
    std::swap(a, b);
  Value &restricted = name == "div" ? b : a;
  restricted = keepInDomain(d, name, restricted);
  d.tryAdd(name, {a, b});
}

static Value addCondition(Draft &d, Value x) {
  Type i1 = d.getI1Type();
  if (d.dice.oneIn(6))
    return d.dice.oneIn(2) ? d.convert(x, i1) : d.makeSource(shapeOf(x), i1);
  return d.tryAdd(
      "compare", {x, d.pickPartner(x)},
      {{"comparison", d.getI32IntegerAttr(static_cast<int32_t>(
                          d.dice.between(0, getMaxEnumValForComparison())))}});
}

void fuzz::addSelection(Draft &d) {
  Value x = d.pick();
  Value condition = addCondition(d, x);
  if (condition && d.dice.oneIn(2))
    if (Value other = addCondition(d, x))
      condition =
          d.tryAdd(d.dice.among(Names{"and", "or", "xor"}), {condition, other});
  if (!condition)
    return;
  if (d.dice.oneIn(5))
    d.tryAdd("cast", condition, {}, typeOf(condition).clone(elementOf(x)));
  else
    d.tryAdd("select", {condition, x, d.pickPartner(x)});
}

static void addSlice(Draft &d, Value x) {
  Shape shape(shapeOf(x));
  Shape starts(shape.size(), 0);
  Shape steps(shape.size(), 1);
  for (auto [extent, start, step] : llvm::zip_equal(shape, starts, steps)) {
    if (d.dice.oneIn(2))
      continue;
    step = d.dice.among({1, 1, 1, 2, 3, -1, -2});
    start = d.dice.between(0, extent / 2);
    int64_t room = (extent - 1 - start) / std::abs(step) + 1;
    if (step < 0)
      start = extent - 1 - start;
    extent = d.dice.between((room + 1) / 2, room);
  }
  d.tryAdd("slice", x, {{"start", d.list(starts)}, {"step", d.list(steps)}},
           typeOf(x).clone(shape));
}

static void addPad(Draft &d, Value x) {
  auto drawSide = [&] {
    Shape side(rankOf(x));
    for (int64_t &count : side)
      count = d.dice.among({0, 0, 0, 0, 1, 2, 4, -1});
    return d.list(side);
  };
  d.tryAdd("pad", x,
           {{"low", drawSide()},
            {"high", drawSide()},
            {"value", d.getF64FloatAttr(d.dice.number(true))}});
}

/// A gather that mixes the dimensions, and may leave the input.
static void addRemap(Draft &d, Value x) {
  Shape shape = d.drawShape(d.dice.between(1, 3), 4 * sizeOf(x));
  Index at = identityIndex(d.getContext(), std::ssize(shape));
  Index source;
  for (int64_t extent : shapeOf(x)) {
    AffineExpr position = d.dice.among(at);
    position = position * d.dice.between(-2, 4);
    position = position + d.dice.among(at).floorDiv(d.dice.between(1, 4));
    position = position + d.dice.between(-1, 2);
    source.push_back(d.dice.oneIn(4) ? position : position % extent);
  }
  d.tryAdd("remap", x,
           {{"map", AffineMapAttr::get(
                        AffineMap::get(at.size(), 0, source, d.getContext()))},
            {"outside", d.getF64FloatAttr(d.dice.number(true))}},
           typeOf(x).clone(shape));
}

void fuzz::addView(Draft &d) {
  Value x = d.pick();
  Shape shape(shapeOf(x));
  switch (d.dice.between(0, 8)) {
  case 0:
  case 1:
    x = d.reshapeToRank(x, d.dice.between(1, 5));
    d.tryAdd("reshape", x, {}, x.getType());
    break;
  case 2:
  case 3:
    shape = llvm::to_vector<6>(llvm::seq(rankOf(x)));
    d.dice.shuffle(shape);
    d.tryAdd("transpose", x, {{"order", d.list(shape)}});
    break;
  case 4:
    if (shape.size() < 5)
      shape.insert(shape.begin(), 1);
    for (int64_t &extent : shape)
      extent = extent == 1 ? d.drawExtent(4) : extent;
    d.tryAdd("broadcast", x, {}, typeOf(x).clone(shape));
    break;
  case 5:
  case 6:
    return addSlice(d, x);
  case 7:
    return addPad(d, x);
  default:
    return addRemap(d, x);
  }
}

void fuzz::addConcat(Draft &d) {
  Value x = d.pickOfRank(1, 5);
  int64_t axis = d.dice.between(-rankOf(x), rankOf(x) - 1);
  SmallVector<Value> parts{x};
  for (int64_t left = d.dice.among({1, 1, 1, 2, 4}); left > 0; --left) {
    Value part = d.pickPartner(x);
    if (part.getType() != x.getType()) {
      Shape shape(shapeOf(x));
      shape[resolveAxis(axis, rankOf(x))] = d.drawExtent(9);
      part = d.makeSource(shape, elementOf(x));
    }
    parts.push_back(part);
  }
  d.dice.shuffle(parts);
  d.tryAdd("concat", parts, {{"axis", d.getI64IntegerAttr(axis)}});
}
