//===- Indexing.cpp - Ops that take or give indices -----------------------===//

#include "Array.h"

#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Tensor.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

/// The position that `index` names among `extent`, if there is one.
static std::optional<int64_t> resolve(double index, int64_t extent) {
  auto end = static_cast<double>(extent);
  if (std::isnan(index) || index < -end || index >= end)
    return std::nullopt;
  return static_cast<int64_t>(index < 0 ? index + end : index);
}

static double pick(const Array &table, Type element, Point at, size_t dim,
                   double index) {
  std::optional<int64_t> place = resolve(index, table.shape[dim]);
  if (!place)
    return isa<FloatType>(element) ? std::nan("") : 0;
  at[dim] = *place;
  return table[at];
}

static Array evaluate(GatherOp op, Operands get) {
  const Array &indices = *get(op.getIndices());
  size_t dim = axisOf(op);
  return Array::of(shapeOf(op), [&](PointRef at) {
    Point source(at.take_front(dim));
    source.emplace_back();
    llvm::append_range(source, at.drop_front(dim + indices.shape.size()));
    return pick(*get(op.getTable()), elementOf(op), source, dim,
                indices[at.slice(dim, indices.shape.size())]);
  });
}

static Array evaluate(ScatterOp op, Operands get) {
  Array result(shapeOf(op));
  result.values = get(op.getTable())->values;
  const Array &updates = *get(op.getUpdates());
  size_t dim = axisOf(op);
  std::optional<ReduceKind> kind = op.getCombine();
  forEachPoint(updates.shape, [&](PointRef at) {
    std::optional<int64_t> place =
        resolve(get(op.getIndices())->values[at[dim]], result.shape[dim]);
    if (!place)
      return;
    Point target(at);
    target[dim] = *place;
    result[target] =
        kind ? combine(*kind, elementOf(op), result[target], updates[at])
             : updates[at];
  });
  return result;
}

static Array evaluate(OverwriteOp op, Operands get) {
  Array result(op.getSeenShape());
  result.values = get(op.getTable())->values;
  const Array &updates = *get(op.getUpdates());
  forEachPoint(updates.shape, [&](PointRef at) {
    Point target(at);
    int64_t &place = target[op.getAxis()];
    place = static_cast<int64_t>(get(op.getPlaces())->values[place]);
    if (result.contains(target))
      result[target] = updates[at];
  });
  result.shape.assign(shapeOf(op));
  return result;
}

static Array evaluate(SearchOp op, Operands get) {
  return Array::of(shapeOf(op), [&](PointRef at) {
    double value = (*get(op.getValues()))[at];
    return static_cast<double>(llvm::count_if(
        get(op.getList())->values, [&](double x) { return x < value; }));
  });
}

static Array evaluate(ReduceBagsOp op, Operands get) {
  size_t dim = axisOf(op);
  ArrayRef indices(get(op.getIndices())->values);
  auto limit = [&](Value bounds, int64_t bag) {
    return static_cast<size_t>(
        std::fmin(std::fmax(get(bounds)->values[bag], 0), indices.size()));
  };
  return Array::of(shapeOf(op), [&](PointRef at) {
    double total =
        roundTo(toDType(elementOf(op)), getNeutralValue(op.getKind()));
    for (size_t place = limit(op.getBegins(), at[dim]);
         place < limit(op.getEnds(), at[dim]); ++place)
      total = combine(op.getKind(), elementOf(op), total,
                      pick(*get(op.getTable()), elementOf(op), Point(at), dim,
                           indices[place]));
    return total;
  });
}

/// For each line of `op`'s input, the first of its indices once they are sorted
/// by `comesBefore`. Equal elements keep their order, or the opposite one if
/// `backwards`.
template <typename Op>
static Array rankLines(Op op, Operands get, bool backwards,
                       function_ref<bool(double, double)> comesBefore) {
  const Array &input = *get(op.getInput());
  size_t dim = axisOf(op);
  Array result(shapeOf(op));
  Point lines = input.shape;
  lines[dim] = 1;
  forEachPoint(lines, [&](PointRef line) {
    auto along = [&](int64_t position) {
      Point at(line);
      at[dim] = position;
      return at;
    };
    auto order = llvm::to_vector(llvm::seq(input.shape[dim]));
    if (backwards)
      std::ranges::reverse(order);
    llvm::stable_sort(order, [&](int64_t a, int64_t b) {
      return comesBefore(input[along(a)], input[along(b)]);
    });
    for (int64_t position : llvm::seq(result.shape[dim]))
      result[along(position)] = static_cast<double>(order[position]);
  });
  return result;
}

static bool isAbove(double a, double b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

static Array evaluate(ArgmaxOp op, Operands get) {
  return rankLines(op, get, op.getLast(), [&](double a, double b) {
    return op.getSmallest() ? isAbove(-a, -b) : isAbove(a, b);
  });
}

static Array evaluate(ArgsortOp op, Operands get) {
  return rankLines(op, get, /*backwards=*/false, [&](double a, double b) {
    return op.getDescending() ? isAbove(a, b) : isAbove(b, a);
  });
}

std::optional<Array> reference::evaluateIndexing(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<GatherOp, ScatterOp, OverwriteOp, SearchOp, ReduceBagsOp, ArgmaxOp,
            ArgsortOp>([&](auto indexing) { return evaluate(indexing, get); })
      .Default(std::nullopt);
}
