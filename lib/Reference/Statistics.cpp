//===- Statistics.cpp - Reductions, softmax and norms ---------------------===//

#include "Array.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

/// Copies of some elements of a tensor, to work on together.
using Set = std::vector<double>;
/// The number of the set that a point belongs to.
using Sorter = std::function<size_t(PointRef)>;

static std::vector<Set> collect(const Array &array, const Sorter &setOf) {
  std::vector<Set> sets;
  forEachPoint(array.shape, [&](PointRef at) {
    size_t number = setOf(at);
    sets.resize(std::max(sets.size(), number + 1));
    sets[number].push_back(array[at]);
  });
  return sets;
}

/// Lets `change` rewrite each set of `array`'s elements.
static Array transformSets(const Array &array, const Sorter &setOf,
                           function_ref<void(Set &)> change) {
  std::vector<Set> sets = collect(array, setOf);
  llvm::for_each(sets, change);
  std::vector<size_t> taken(sets.size());
  return Array::of(array.shape, [&](PointRef at) {
    size_t number = setOf(at);
    return sets[number][taken[number]++];
  });
}

/// Puts together the points that differ only along `axes`.
static Sorter alongAxes(const Array &array, PointRef axes) {
  Point shape = array.shape;
  for (int64_t axis : axes)
    shape[array.getDim(axis)] = 1;
  return
      [collapsed = Array(shape)](PointRef at) { return collapsed.locate(at); };
}

static double sum(const Set &set) {
  return std::reduce(set.begin(), set.end());
}
static double mean(const Set &set) {
  return sum(set) / static_cast<double>(set.size());
}
static double peak(const Set &set) {
  return std::reduce(set.begin(), set.end(), set.front(), larger);
}

static double addExponentials(const Set &set, double top) {
  double total = 0;
  for (double x : set)
    total += std::exp(x - top);
  return total;
}
static double meanSquare(const Set &set, double center) {
  Set squares;
  for (double x : set)
    squares.push_back((x - center) * (x - center));
  return mean(squares);
}

static double reduce(ReduceKind kind, Type element, const Set &set) {
  if (kind == ReduceKind::Mean)
    return mean(set);
  return std::accumulate(
      set.begin() + 1, set.end(), set.front(),
      [&](double a, double b) { return combine(kind, element, a, b); });
}

static Array evaluate(ReduceOp op, Operands get) {
  const Array &input = *get(op.getInput());
  Array result(shapeOf(op));
  for (auto [value, set] : llvm::zip_equal(
           result.values, collect(input, alongAxes(input, op.getAxes()))))
    value = reduce(op.getKind(), elementOf(op), set);
  return result;
}

static Array evaluate(ScanOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return transformSets(input, alongAxes(input, op.getAxes()), [&](Set &set) {
    auto step = [&](double a, double b) {
      return combine(op.getKind(), elementOf(op), a, b);
    };
    if (op.getReverse())
      std::partial_sum(set.rbegin(), set.rend(), set.rbegin(), step);
    else
      std::partial_sum(set.begin(), set.end(), set.begin(), step);
  });
}

static Array evaluate(SortOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return transformSets(input, alongAxes(input, op.getAxes()), [](Set &set) {
    llvm::sort(set,
               [](double a, double b) { return std::strong_order(a, b) < 0; });
  });
}

/// The `statistics` of each row, one row after another.
static Array describeRows(RowOp op, Operands get,
                          function_ref<Set(const Set &)> statistics) {
  const Array &input = *get(op->getOperand(0));
  Array result(shapeOf(op->getResult(0)));
  result.values.clear();
  for (const Set &set : collect(input, alongAxes(input, op.getAxes())))
    llvm::append_range(result.values, statistics(set));
  return result;
}

/// The mean is exact here, so there is no rest.
static Array evaluate(NormStatisticsOp op, Operands get) {
  return describeRows(op, get, [](const Set &set) {
    double center = mean(set);
    return Set{center, 0, meanSquare(set, center)};
  });
}

static Array evaluate(SoftmaxStatisticsOp op, Operands get) {
  return describeRows(op, get, [](const Set &set) {
    double top = larger(peak(set), std::numeric_limits<float>::lowest());
    return Set{top, addExponentials(set, top)};
  });
}

static Array evaluate(SoftmaxOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return transformSets(input, alongAxes(input, op.getAxes()), [&](Set &set) {
    double top = peak(set);
    if (op.getSafe() && top == -std::numeric_limits<double>::infinity())
      return llvm::fill(set, 0);
    double total = addExponentials(set, top);
    for (double &x : set)
      x = op.getLog() ? x - top - std::log(total) : std::exp(x - top) / total;
  });
}

static Array normalize(const Array &input, const Sorter &setOf,
                       const APFloat &epsilon, bool centered) {
  return transformSets(input, setOf, [&](Set &set) {
    double center = centered ? mean(set) : 0;
    double spread =
        std::sqrt(meanSquare(set, center) + epsilon.convertToDouble());
    for (double &x : set)
      x = (x - center) / spread;
  });
}

static Array evaluate(NormalizeOp op, Operands get) {
  const Array &input = *get(op.getInput());
  return normalize(input, alongAxes(input, op.getAxes()), op.getEpsilon(),
                   op.getCentered());
}

/// Applies a norm's scale and shift, indexed by the part of a point that
/// `select` picks.
template <typename Norm>
static Array scaleAndShift(Norm op, Operands get, const Array &x,
                           function_ref<PointRef(PointRef)> select) {
  const Array *scale = get(op.getScale());
  const Array *shift = get(op.getShift());
  return Array::of(x.shape, [&](PointRef at) {
    return x[at] * (scale ? (*scale)[select(at)] : 1) +
           (shift ? (*shift)[select(at)] : 0);
  });
}

template <typename Norm>
static auto channelOf(Norm op) {
  return [last = op.getChannelsLast()](PointRef at) {
    return last ? at.take_back() : at.slice(1, 1);
  };
}

static Array evaluate(BatchNormOp op, Operands get) {
  const Array &input = *get(op.getInput());
  const Array &center = *get(op.getMean());
  const Array &variance = *get(op.getVariance());
  double epsilon = op.getEpsilon().convertToDouble();
  auto channel = channelOf(op);
  Array x = Array::of(input.shape, [&](PointRef at) {
    return (input[at] - center[channel(at)]) /
           std::sqrt(variance[channel(at)] + epsilon);
  });
  return scaleAndShift(op, get, x, channel);
}

template <typename Norm>
static Array normalizeGroups(Norm op, Operands get, int64_t groups) {
  const Array &input = *get(op.getInput());
  auto channel = channelOf(op);
  int64_t perGroup = channel(input.shape)[0] / groups;
  auto groupOf = [&](PointRef at) {
    return at[0] * groups + channel(at)[0] / perGroup;
  };
  return scaleAndShift(
      op, get, normalize(input, groupOf, op.getEpsilon(), true), channel);
}

static Array evaluate(GroupNormOp op, Operands get) {
  return normalizeGroups(op, get, static_cast<int64_t>(op.getGroups()));
}

static Array evaluate(InstanceNormOp op, Operands get) {
  return normalizeGroups(op, get, channelOf(op)(shapeOf(op))[0]);
}

template <typename Norm>
static Array normalizeTrailing(Norm op, Operands get, bool centered) {
  const Array &input = *get(op.getInput());
  auto first =
      static_cast<int64_t>(input.getDim(static_cast<int64_t>(op.getAxis())));
  Sorter setOf =
      alongAxes(input, llvm::to_vector(llvm::seq(first, input.getRank())));
  return scaleAndShift(op, get,
                       normalize(input, setOf, op.getEpsilon(), centered),
                       [](PointRef at) { return at; });
}

static Array evaluate(LayerNormOp op, Operands get) {
  return normalizeTrailing(op, get, true);
}

static Array evaluate(RmsNormOp op, Operands get) {
  return normalizeTrailing(op, get, false);
}

std::optional<Array> reference::evaluateStatistic(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<ReduceOp, ScanOp, SortOp, NormStatisticsOp, SoftmaxStatisticsOp,
            SoftmaxOp, NormalizeOp, BatchNormOp, GroupNormOp, InstanceNormOp,
            LayerNormOp, RmsNormOp>(
          [&](auto statistic) { return evaluate(statistic, get); })
      .Default(std::nullopt);
}
