//===- IndexingOps.cpp - Random ops on indices and other integers ---------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

using Names = std::initializer_list<StringRef>;

static Type drawIntegerType(Draft &d) {
  return d.getIntegerType(d.dice.among({32, 64}));
}

static int64_t drawAxis(Draft &d, Value x) {
  return d.dice.between(-rankOf(x), rankOf(x) - 1);
}

static Attribute drawKind(Draft &d) {
  using enum ReduceKind;
  return ReduceKindAttr::get(d.getContext(),
                             d.dice.among(std::array{Sum, Sum, Max, Min}));
}

/// Indices that lie within `axis` of `table`, from either end.
static Value drawIndices(Draft &d, ShapeRef shape, Value table, int64_t axis) {
  Type element = drawIntegerType(d);
  Value indices = d.makeSource(shape, element);
  if (d.dice.oneIn(2))
    indices = d.tryAdd(d.dice.among(Names{"add", "sub", "mul", "div"}),
                       {indices, d.makeSource(shape, element)});
  auto extent =
      static_cast<double>(shapeOf(table)[resolveAxis(axis, rankOf(table))]);
  for (auto [name, bound] : {std::pair{"max", -extent}, {"min", extent - 1}})
    indices = d.tryAdd(name, {indices, buildNumber(d, element, bound)});
  return indices;
}

void fuzz::addGather(Draft &d) {
  Value table = d.pickOfRank(1, 3);
  int64_t axis = drawAxis(d, table);
  Shape shape = d.drawShape(d.dice.between(0, 2), 24);
  d.tryAdd("gather", {table, drawIndices(d, shape, table, axis)},
           {{"axis", d.getI64IntegerAttr(axis)}});
}

/// Rounding could move an index anywhere, so these ops get exact operands.
static Value drawSource(Draft &d, Type element) {
  return d.makeSource(d.drawShape(d.dice.between(1, 3), 2000), element);
}

static Type drawNumberType(Draft &d) {
  return d.dice.oneIn(3) ? drawIntegerType(d) : d.drawFloatType();
}

static void addScan(Draft &d) {
  Value x =
      d.dice.oneIn(4) ? drawSource(d, drawIntegerType(d)) : d.pickOfRank(1, 4);
  d.tryAdd("scan", x,
           {{"kind", drawKind(d)},
            {"axes", d.list(drawAxis(d, x))},
            {"reverse", d.flag(d.dice.oneIn(2))}});
}

static void addArgmax(Draft &d) {
  Value x = drawSource(d, drawNumberType(d));
  d.tryAdd("argmax", x,
           {{"axis", d.getI64IntegerAttr(drawAxis(d, x))},
            {"smallest", d.flag(d.dice.oneIn(2))},
            {"last", d.flag(d.dice.oneIn(2))}});
}

static void addArgsort(Draft &d) {
  Value x = drawSource(d, drawNumberType(d));
  int64_t axis = drawAxis(d, x);
  int64_t count = d.dice.between(1, shapeOf(x)[resolveAxis(axis, rankOf(x))]);
  d.tryAdd("argsort", x,
           {{"axis", d.getI64IntegerAttr(axis)},
            {"descending", d.flag(d.dice.oneIn(2))},
            {"count", d.dice.oneIn(2) ? d.getI64IntegerAttr(count) : nullptr}});
}

static void addScatter(Draft &d) {
  Value table = drawSource(d, drawNumberType(d));
  int64_t axis = drawAxis(d, table);
  Shape shape(shapeOf(table));
  int64_t count = shape[resolveAxis(axis, rankOf(table))] = d.drawExtent(9);
  d.tryAdd("scatter",
           {table, drawIndices(d, count, table, axis),
            d.makeSource(shape, elementOf(table))},
           {{"axis", d.getI64IntegerAttr(axis)},
            {"combine", d.dice.oneIn(3) ? nullptr : drawKind(d)}});
}

static void addSearch(Draft &d) {
  Type element = drawIntegerType(d);
  Value list = d.tryAdd("sort", d.makeSource(d.drawExtent(300), element),
                        {{"axes", d.list(int64_t{0})}});
  d.tryAdd("search", {list, drawSource(d, element)});
}

static void addBags(Draft &d) {
  Value table = drawSource(d, drawNumberType(d));
  int64_t axis = drawAxis(d, table);
  int64_t bags = d.drawExtent(6);
  d.tryAdd("reduce_bags",
           {table, drawIndices(d, d.drawExtent(9), table, axis),
            d.makeSource(bags, d.getI32Type()),
            d.makeSource(bags, d.getI32Type())},
           {{"kind", ReduceKindAttr::get(d.getContext(), ReduceKind::Sum)},
            {"axis", d.getI64IntegerAttr(axis)}});
}

static void addBits(Draft &d) {
  Value x = drawSource(d, drawIntegerType(d));
  for (StringRef name : {"shl", "xor", "shr", "or", "rem", "and"})
    x = d.tryAdd(name, {x, d.makeSource(shapeOf(x), elementOf(x))});
  Type byte = d.dice.oneIn(2) ? d.getI8Type() : d.getIntegerType(8, false);
  d.tryAdd("cast", x, {}, typeOf(x).clone(byte));
  Value given = drawSource(d, byte);
  d.tryAdd("cast", given, {}, typeOf(given).clone(d.drawFloatType()));
}

static void addParts(Draft &d) {
  Value x = drawSource(d, d.getF32Type());
  d.tryAdd("tf32_part", {x, d.makeSource(shapeOf(x), d.getI32Type())});
  d.tryAdd("ordinal", x, {}, typeOf(x).clone(d.getI32Type()));
}

static void addStatistics(Draft &d) {
  Value x = drawSource(d, d.drawFloatType());
  Attribute axes = d.list(drawAxis(d, x));
  for (StringRef name : {"softmax_statistics", "norm_statistics"})
    d.tryAdd(name, x, {{"axes", axes}});
}

void fuzz::addIndexing(Draft &d) {
  d.dice.among(std::array{addScan, addScan, addArgmax, addArgsort, addScatter})(
      d);
}

void fuzz::addIndexingInTurn(Draft &d, uint64_t turn) {
  constexpr std::array all{addScan,    addArgmax, addArgsort,
                           addScatter, addSearch, addBags,
                           addBits,    addParts,  addStatistics};
  all[turn % all.size()](d);
}
