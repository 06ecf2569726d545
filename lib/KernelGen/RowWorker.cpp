//===- RowWorker.cpp - Threads that work through a row together -----------===//

#include "RowWorker.h"

#include "ferrule/Analysis/Strides.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

RowWorker::RowWorker(KernelBuilder &builder, FusionEmitter &emitter,
                     const RowShape &shape, int64_t lanes, int64_t vector,
                     bool across, int64_t rows, int64_t split)
    : builder(builder), emitter(emitter), shape(shape),
      lanes(builder, lanes, across), vector(vector), rows(rows), split(split),
      columns(shape.columns.getSize()),
      iterations(divideCeilSigned(columns, split * lanes * vector)),
      unrollLimit(std::max<int64_t>(maxHeldElements / vector, 1)),
      runs(holdsRow() || columns % vector != 0
               ? Box(divideCeilSigned(columns, vector))
               : shape.columns.getWork(shape.op).inRuns(vector)) {}

RowWorker::Columns RowWorker::listColumns(AffineExpr first, int64_t count) {
  Columns all;
  for (int64_t iteration : llvm::seq(count)) {
    AffineExpr turn =
        (first + iteration) * split + builder.getBlockId() % split;
    AffineExpr run = turn * lanes.getCount() + lanes.getLane();
    for (int64_t element : llvm::seq(vector))
      if (columns % vector != 0) {
        all.push_back(builder.bound(run * vector + element, columns));
      } else {
        Bounded whole = builder.findIndex(runs, run);
        all.push_back({whole.index * vector + element, whole.inside});
      }
  }
  return all;
}

/// Several iterations a step keep more loads under way. Only the last step can
/// reach beyond the row, and so needs a mask.
Scalars RowWorker::forEachStep(Scalars carried, Step step) {
  // The rows of a pair share their loads.
  int64_t mostElements = reducesPairs(shape.op) ? 64 : 32;
  int64_t each = std::clamp<int64_t>(mostElements / vector / rows, 1, 8);
  if (!runs.isWhole()) {
    int64_t perStep = each * split * lanes.getCount();
    Scalar count = builder.getSize(runs.getSize().ceilDiv(perStep));
    return builder.loop(
        builder.bind(count.getValue(),
                     divideCeilSigned(runs.getCapacity(), perStep) + 1),
        carried, [&](AffineExpr number, const Scalars &earlier) {
          return step(listColumns(number * each, each), earlier);
        });
  }
  int64_t whole = columns / (split * lanes.getCount() * vector);
  int64_t steps = holdsRow() ? 0 : whole / each;
  carried = builder.loop(
      steps, 1, carried, [&](AffineExpr number, const Scalars &earlier) {
        return step(listColumns(number * each, each), earlier);
      });
  if (int64_t left = iterations - steps * each)
    return step(listColumns(builder.index(steps * each), left), carried);
  return carried;
}

Scalars RowWorker::summarizeShare(const Summary &summary) {
  return forEachStep(summary.ofNothing(builder, rows),
                     [&](const Columns &at, const Scalars &earlier) {
                       Batch batch{SmallVector<Scalars, 1>(rows), {}};
                       for (auto [column, inside] : at) {
                         batch.inside.push_back(inside);
                         for (int64_t next : llvm::seq(rows))
                           batch.rows[next].push_back(
                               source(row.index + next, column));
                       }
                       Scalars own = summary.of(batch);
                       return holdsRow() ? own : summary.merge(earlier, own);
                     });
}

void RowWorker::finish(const Columns &at, const Scalars &values) {
  // Elements that share their condition can share a store.
  SmallVector<FusionEmitter::Element, 8> elements;
  for (auto [number, column, value] : llvm::enumerate(at, values)) {
    elements.push_back({shape.getOperandIndex(row.index, column.index), value});
    if (number + 1 == at.size() ||
        at[number + 1].inside.getValue() != column.inside.getValue())
      emitter.finish(shape.op, std::exchange(elements, {}),
                     both(row.inside, column.inside));
  }
}

void RowWorker::map(function_ref<Scalar(Scalar)> function) {
  forEachStep({}, [&](const Columns &at, const Scalars &) {
    finish(at, llvm::map_to_vector(at, [&](Bounded column) {
             return function(source(row.index, column.index));
           }));
    return Scalars();
  });
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Each block leaves its numbers in global memory, and the last to arrive
/// merges them in the order of the blocks.
void RowWorker::joinBlocks(const Summary &summary, const Scalars &numbers,
                           function_ref<void(const Scalars &)> finish) {
  Value parts = emitter.getScratch()[0];
  AffineExpr team = builder.getBlockId().floorDiv(split);
  int64_t size = std::ssize(numbers);
  auto locate = [&](AffineExpr part, int64_t number) {
    return ((team * split + part) * size + number) * getSlotCount() +
           getSlot().index;
  };
  SmallVector<Write> writes;
  for (int64_t number : llvm::seq(size))
    writes.push_back(
        {locate(builder.getBlockId() % split, number), numbers[number]});
  store(builder, parts, writes, builder.isBelow(lanes.getLane(), 1));

  Value counters = emitter.getScratch()[1];
  builder.when(isLastToArrive(builder, counters, team, split), [&] {
    Scalars nothing = summary.ofNothing(builder, rows);
    Scalars own = builder.loop(
        divideCeilSigned(split, lanes.getCount()), /*unrollLimit=*/17, nothing,
        [&](AffineExpr step, const Scalars &earlier) {
          Bounded part =
              builder.bound(step * lanes.getCount() + lanes.getLane(), split);
          Scalars next;
          for (auto [number, none] : llvm::enumerate(nothing)) {
            Scalar loaded = load(builder, parts, locate(part.index, number));
            next.push_back(part.inside ? select(part.inside, loaded, none)
                                       : loaded);
          }
          return summary.merge(earlier, next);
        });
    finish(lanes.merge(summary, own, /*forAll=*/false));
  });
}

void RowWorker::reduce(
    const Summary &summary,
    function_ref<Scalars(const Scalars &, int64_t row)> results) {
  auto finish = [&](const Scalars &numbers) {
    SmallVector<FusionEmitter::Element, 8> elements;
    for (int64_t next : llvm::seq(rows))
      for (auto [number, value] : llvm::enumerate(results(numbers, next))) {
        Index index = shape.getReducedIndex(row.index + next);
        if (rankOf(shape.op->getResult(0)) > std::ssize(index))
          index.push_back(builder.index(static_cast<int64_t>(number)));
        elements.push_back({index, value});
      }
    emitter.finish(shape.op, elements,
                   both(row.inside, builder.isBelow(lanes.getLane(), 1)));
  };
  Scalars numbers =
      lanes.merge(summary, summarizeShare(summary), /*forAll=*/false);
  if (split > 1)
    return joinBlocks(summary, numbers, finish);
  finish(numbers);
}

void RowWorker::build(ReduceOp op) {
  reduce(Totals(op.getKind(), elementOf(op)),
         [&](const Scalars &totals, int64_t next) {
           return Scalars{op.getKind() == ReduceKind::Mean
                              ? totals[next] / static_cast<double>(columns)
                              : totals[next]};
         });
}

Spread RowWorker::getSpread() {
  return Spread(llvm::map_to_vector(llvm::seq(rows), [&](int64_t next) {
    return source(row.index + next, builder.index(0));
  }));
}

void RowWorker::build(NormStatisticsOp) {
  Spread spread = getSpread();
  reduce(spread, [&](const Scalars &numbers, int64_t next) {
    return spread.finish(numbers, next);
  });
}

void RowWorker::build(MergeTileMomentsOp) {
  SpreadOfTiles spread(source(row.index + 1, builder.index(0)));
  reduce(spread, [&](const Scalars &numbers, int64_t next) {
    return Scalars{spread.finish(numbers, 0)[next]};
  });
}

void RowWorker::build(SoftmaxStatisticsOp) {
  reduce(Exponentials(), [](const Scalars &numbers, int64_t next) {
    return Scalars{numbers[2 * next], numbers[2 * next + 1]};
  });
}

//===----------------------------------------------------------------------===//
// Softmax and norms
//===----------------------------------------------------------------------===//

// Passes over a row that registers hold are cheaper than a summary's merges.

void RowWorker::build(SoftmaxOp op) {
  Scalar peak;
  Scalar sum;
  if (holdsRow()) {
    peak = summarize(Totals(ReduceKind::Max, elementOf(op))).front();
    if (op.getSafe())
      peak = maximum(peak, std::numeric_limits<float>::lowest());
    sum = summarize(Totals(ReduceKind::Sum, elementOf(op), 1, [&](Scalar x) {
            return Scalars{exp(x - peak)};
          })).front();
  } else {
    Scalars statistics = summarize(Exponentials());
    std::tie(peak, sum) = std::pair(statistics[0], statistics[1]);
  }
  // Any other row's sum has a 1 in it.
  if (op.getSafe())
    sum = maximum(sum, 1);
  Scalar correction = op.getLog() ? log(sum) : 1 / sum;
  map([&](Scalar x) {
    return op.getLog() ? x - peak - correction : exp(x - peak) * correction;
  });
}

void RowWorker::build(NormalizeOp op) {
  double share = 1 / static_cast<double>(columns);
  double epsilon = op.getEpsilon().convertToDouble();
  auto addUp = [&](int64_t count, Totals::Terms terms) {
    return summarize(
        Totals(ReduceKind::Sum, elementOf(op), count, std::move(terms)));
  };
  if (!op.getCentered()) {
    Scalar squares = addUp(1, [](Scalar x) { return Scalars{x * x}; }).front();
    Scalar gain = rsqrt(squares * share + epsilon);
    return map([&](Scalar x) { return x * gain; });
  }
  if (!holdsRow()) {
    Spread spread = getSpread();
    Scalars statistics = spread.finish(summarize(spread), 0);
    Scalar gain = rsqrt(statistics[2] + epsilon);
    return map(
        [&](Scalar x) { return (x - statistics[0] - statistics[1]) * gain; });
  }

  // Two passes, so that a large mean cannot cancel the variance. The second
  // also finds the rounding error of the first, and a true division makes that
  // exact for a constant row.
  Scalar mean = addUp(1, [](Scalar x) { return Scalars{x}; }).front() * share;
  Scalars sums = addUp(2, [&](Scalar x) {
    Scalar deviation = x - mean;
    return Scalars{deviation, deviation * deviation};
  });
  Scalar error = sums[0] / static_cast<double>(columns);
  Scalar gain = rsqrt(maximum(sums[1] * share - error * error, 0) + epsilon);
  map([&](Scalar x) { return (x - mean - error) * gain; });
}

//===----------------------------------------------------------------------===//
// Scans and sorts
//===----------------------------------------------------------------------===//

void RowWorker::build(ScanOp op) {
  ReduceKind kind = op.getKind();
  Scalars nothing = Totals(kind, elementOf(op)).ofNothing(builder, 1);
  builder.loop(iterations, unrollLimit, nothing,
               [&](AffineExpr iteration, const Scalars &earlier) {
                 Columns at = listColumns(iteration);
                 Scalars running;
                 for (auto &[column, inside] : at) {
                   if (op.getReverse())
                     column = columns - 1 - column;
                   Scalar x = selectIf(inside, source(row.index, column),
                                       getNeutralValue(kind));
                   running.push_back(
                       running.empty() ? x : combine(kind, running.back(), x));
                 }
                 auto [before, total] = lanes.scan(kind, running.back());
                 before = combine(kind, earlier.front(), before);
                 for (Scalar &value : running)
                   value = combine(kind, before, value);
                 finish(at, running);
                 return Scalars{combine(kind, earlier.front(), total)};
               });
}

/// Batcher's bitonic network, in the form in which each step leaves the smaller
/// key of a pair in the earlier column.
void RowWorker::build(SortOp op) {
  Columns at = listColumns(builder.index(0));
  Scalars keys = llvm::map_to_vector(at, [&](Bounded column) {
    return selectIf(column.inside, source(row.index, column.index), INFINITY);
  });
  auto compareWith = [&](int64_t mask) {
    Scalars others = lanes.exchange(keys, mask / vector);
    auto bit = static_cast<int64_t>(llvm::bit_floor<uint64_t>(mask));
    Scalar isEarlier;
    if (bit >= vector)
      isEarlier =
          builder.isBelow(lanes.getLane().floorDiv(bit / vector) % 2, 1);
    for (int64_t number : llvm::seq(vector)) {
      Scalar &key = keys[number];
      Scalar other = others[number ^ (mask % vector)];
      if (isEarlier)
        key = select((key < other).apply<arith::XOrIOp>(isEarlier), other, key);
      else if ((number & bit) == 0)
        key = select(key < other, key, other);
      else
        key = select(other < key, key, other);
    }
  };
  int64_t length = lanes.getCount() * vector;
  for (int64_t run = op.getBitonic() ? std::max<int64_t>(length, 2) : 2;
       run <= length; run *= 2) {
    compareWith(op.getBitonic() ? run / 2 : run - 1);
    for (int64_t distance = run / 4; distance > 0; distance /= 2)
      compareWith(distance);
  }
  finish(at, keys);
}

void RowWorker::prefetch(AffineExpr row, int64_t mostElements) {
  Value result = emitter.getAnchors().result;
  if (isa<ReduceOp>(shape.op))
    emitter.advance(shape.op, {shape.getReducedIndex(row), {}}, result);
  else if (!isReduction(shape.op) && iterations * vector <= mostElements)
    for (Bounded column : listColumns(builder.index(0), iterations))
      emitter.advance(shape.op, {shape.getOperandIndex(row, column.index), {}},
                      result);
}

void RowWorker::run(Bounded row, Source source) {
  this->row = {row.index, both(row.inside, getSlot().inside)};
  this->source = source;
  builder.setLoc(shape.op->getLoc());
  TypeSwitch<Operation *>(shape.op)
      .Case<ReduceOp, NormStatisticsOp, MergeTileMomentsOp, SoftmaxStatisticsOp,
            SoftmaxOp, NormalizeOp, ScanOp, SortOp>(
          [&](auto op) { build(op); });
}
