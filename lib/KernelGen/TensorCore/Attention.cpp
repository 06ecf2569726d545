//===- Attention.cpp - Attention with an online softmax -------------------===//
//
// A block takes a tile of queries, and goes through their keys a step at a
// time. It keeps each row's largest score so far, the sum of the exponentials
// below that, and the sum of the values that those weigh. When the largest
// score rises, both sums shrink to match (Dao et al., FlashAttention).
//
// The loop is skewed: the tensor cores weigh the values of the step before
// while the threads take this step's exponentials.
//
//===----------------------------------------------------------------------===//

#include "AttentionResults.h"
#include "AttentionScores.h"
#include "OperandTiles.h"
#include "ferrule/KernelGen/Generators.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

constexpr double infinity = std::numeric_limits<double>::infinity();

namespace {

/// The line that takes a row's scores to powers of two, in one FMA each.
///
/// Its offset is rounded, so it misses zero at the row's peak by `atPeak`. All
/// weights of the row share that factor, and the division by their total
/// cancels it. Where it could grow beyond what f16 holds, the slope becomes a
/// power of two, which rounds nothing. Neighbouring scores are then a factor of
/// 2^8 or more apart in weight, at either slope.
struct Exponent {
  static constexpr double maxRoundedOffset = 0x1p27, leastTotal = 0x1p-8;

  Exponent(Scalar rowPeak, double scale)
      // While a row has seen no key, all its exponentials must be zero.
      : peak(maximum(rowPeak, std::numeric_limits<float>::lowest())) {
    double exact = scale * std::numbers::log2e;
    double coarse = std::min(std::exp2(std::ceil(std::log2(exact))), 1.0);
    slope = select(peak.apply<math::AbsFOp>() < maxRoundedOffset / exact,
                   peak.like(exact), peak.like(coarse));
    offset = -(peak * slope);
    atPeak = fma(peak, slope, offset);
  }

  Scalar peak, slope, offset, atPeak;
};

/// What a tile has made of the keys so far.
struct Progress {
  static Progress of(ValueRange tiles) {
    return {tiles[0], tiles[1], tiles[2],
            tiles.size() > 3 ? tiles[3] : Value()};
  }
  SmallVector<Value> getTiles() const {
    return llvm::filter_to_vector(std::array{peak, total, output, weights},
                                  [](Value tile) { return tile != nullptr; });
  }

  /// Each row's largest score, and the sum of its exponentials.
  Value peak, total;
  /// The weighted values of all steps but the last, and the weights of that if
  /// they are in registers.
  Value output, weights;
};

/// A step's place among the scores, and what has been loaded for it.
struct Step {
  AffineExpr number;
  Index corner;
  /// The inputs of the ops on the scores, and the mask if every step needs it.
  SmallVector<Value> inputs;
  Value seen;
};

class Attention {
public:
  Attention(BlockBuilder &builder, const AttentionLayout &layout,
            const Anchors &anchors);
  void generate();

private:
  void produce(const AttentionTask &task);

  double getRate() {
    return op.getDropout().value_or(APFloat(0.0)).convertToDouble();
  }

  Value multiplyKeys(const AttentionTask &task, Value queries, AffineExpr step);
  Value addValues(const AttentionTask &task, const Progress &progress,
                  AffineExpr step);
  Step prepare(const AttentionTask &task, AffineExpr number);
  Value modify(const AttentionTask &task, const Step &step, Value scores);
  Value exponentiate(Value scores, Value peak);
  Value handOver(const Step &step, Value powers);
  Progress start(const AttentionTask &task, Value queries, const Step &step);
  Progress advance(const AttentionTask &task, Value queries, const Step &step,
                   const Progress &before);
  void storeLogSumExp(const AttentionTask &task, const Progress &progress);
  Value roundTotals(const Progress &progress);
  void finish(const AttentionTask &task, const Progress &progress);
  void consume(const AttentionTask &task);

  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  AttentionAttr schedule;
  AttentionOp op;
  AttentionTasks tasks;
  AttentionScores scoreTiles;
  OperandTiles query, key, value;
  Value queryStages, keyStages, valueStages;
  /// Where f32 weights pass through shared memory.
  Value sharedWeights;
  TileEpilogue scoreOps;
  /// A view of what dropout draws.
  Value draws;
  std::optional<AttentionResults> results;
};

} // namespace

Attention::Attention(BlockBuilder &builder, const AttentionLayout &layout,
                     const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem),
      schedule(layout.schedule), op(cast<AttentionOp>(problem.op)),
      tasks(b, layout), scoreTiles(b, layout),
      query(b, layout.query, schedule.getStrict()),
      key(b, layout.key, schedule.getStrict()),
      value(b, layout.value, schedule.getStrict()),
      scoreOps(b, op.getScores(), problem.unscaled,
               [&](Value, Value tensor) { return scoreTiles.view(tensor); }) {
  auto pipeline = [&](int64_t stages, OperandTiles &tiles, int64_t perTask) {
    return b.pipeline(stages, tiles.getType(),
                      /*once=*/layout.mostTasksPerBlock * perTask <= stages);
  };
  queryStages = pipeline(layout.queryStages, query, 1);
  keyStages = pipeline(schedule.getStages(), key, layout.steps);
  valueStages = pipeline(schedule.getStages(), value, layout.steps);
  if (problem.element.isF32())
    sharedWeights = b.alloc(
        SharedType::get({schedule.getRows(), schedule.getKeys()},
                        schedule.getStrict() ? b.getF32Type() : b.getTF32Type(),
                        value.getType().getLayout()));
  if (op.getDropout())
    draws = scoreTiles.view(b.getTensor(op.getDraws()));
  results.emplace(b, layout, anchors);
}

//===----------------------------------------------------------------------===//
// Producers
//===----------------------------------------------------------------------===//

void Attention::produce(const AttentionTask &task) {
  AffineExpr zero = b.index(0);
  auto fetch = [&](Value stages, AffineExpr iteration, OperandTiles &tiles,
                   AffineExpr line, AffineExpr inner) {
    auto request = tiles.request({task.batch, zero, line, inner});
    b.produce(stages, iteration,
              [&](ValueRange stage) { tiles.fill(stage[0], request); });
  };
  auto fetchKeys = [&](AffineExpr step) {
    fetch(keyStages, task.iteration + step, key,
          (task.firstStep + step) * schedule.getKeys(), zero);
  };
  auto fetchValues = [&](AffineExpr step) {
    fetch(valueStages, task.iteration + step, value, zero,
          (task.firstStep + step) * schedule.getKeys());
  };
  // The last task's queries may still be in use when its keys no longer are.
  fetchKeys(zero);
  fetch(queryStages, task.number, query, task.row, zero);
  b.loop(task.laterSteps, 1, [&](AffineExpr step) {
    fetchKeys(step + 1);
    fetchValues(step);
  });
  fetchValues(task.laterSteps);
}

//===----------------------------------------------------------------------===//
// Consumers
//===----------------------------------------------------------------------===//

Value Attention::multiplyKeys(const AttentionTask &task, Value queries,
                              AffineExpr step) {
  Index origin(2, b.index(0));
  Value zeros = BlockZerosOp::create(b, scoreTiles.getType());
  return b.take(keyStages, task.iteration + step, [&](Value keys) {
    return b.mma(b.window(queries, origin, {schedule.getRows(), layout.depth}),
                 b.window(keys, origin, {schedule.getKeys(), layout.depth}),
                 zeros, schedule.getStrict());
  });
}

Value Attention::addValues(const AttentionTask &task, const Progress &progress,
                           AffineExpr step) {
  Index origin(2, b.index(0));
  return b.take(valueStages, task.iteration + step, [&](Value values) {
    return b.mma(sharedWeights ? sharedWeights : progress.weights,
                 b.window(values, origin, {layout.width, schedule.getKeys()}),
                 progress.output, schedule.getStrict());
  });
}

/// Starts a step's loads, so that they overlap the wait for its products.
Step Attention::prepare(const AttentionTask &task, AffineExpr number) {
  Index corner = scoreTiles.locate(task, number);
  return {number, corner, scoreOps.loadInputs(corner, scoreTiles.getType()),
          scoreTiles.requestMask(task, corner)};
}

Value Attention::modify(const AttentionTask &task, const Step &step,
                        Value scores) {
  return scoreTiles
      .hide(task, step.corner, step.seen, scoreOps.apply(scores, step.inputs),
            -infinity)
      .front();
}

Value Attention::exponentiate(Value scores, Value peak) {
  SmallVector<Value> line = b.mapAll(peak, [&](IndexRef, const Scalars &v) {
    Exponent exponent(v[0], problem.scale);
    return Scalars{exponent.slope, exponent.offset};
  });
  return b.map({scores, line[0], line[1]}, [](const Scalars &v) {
    return quickExp2(fma(v[0], v[1], v[2]));
  });
}

/// Makes a left operand of `powers`, and gives its registers if it has any.
Value Attention::handOver(const Step &step, Value powers) {
  // What dropout keeps is scaled up at the end.
  if (draws)
    powers = b.map({powers, b.load(draws, step.corner, scoreTiles.getType())},
                   [&](const Scalars &v) {
                     return select(v[1] < getRate(), v[0].like(0), v[0]);
                   });
  if (!sharedWeights)
    return b.pack(powers, problem.element);
  b.sync(); // The last step's may still be in use.
  b.store(powers, sharedWeights);
  b.sync();
  return nullptr;
}

Progress Attention::start(const AttentionTask &task, Value queries,
                          const Step &step) {
  Value scores = modify(task, step, multiplyKeys(task, queries, step.number));
  Value peak = b.reduce(Combiner::Max, scores, 1);
  Value powers = exponentiate(scores, peak);
  return {peak, b.reduce(Combiner::Sum, powers, 1),
          b.zeros(schedule.getRows(), layout.width, layout.roles.consumers),
          handOver(step, powers)};
}

Progress Attention::advance(const AttentionTask &task, Value queries,
                            const Step &step, const Progress &before) {
  Value scores = multiplyKeys(task, queries, step.number);
  Value output = addValues(task, before, step.number - 1);

  scores = modify(task, step, scores);
  Value peak = b.map({before.peak, b.reduce(Combiner::Max, scores, 1)},
                     [](const Scalars &v) { return maximum(v[0], v[1]); });
  Value powers = exponentiate(scores, peak);
  Value shrink = b.map({before.peak, peak}, [&](const Scalars &v) {
    Exponent old(v[0], problem.scale);
    Exponent now(v[1], problem.scale);
    return quickExp2(fma(v[0] - now.peak, now.slope, now.atPeak - old.atPeak));
  });
  return {peak,
          b.map({before.total, shrink, b.reduce(Combiner::Sum, powers, 1)},
                [](const Scalars &v) { return fma(v[0], v[1], v[2]); }),
          b.map({output, shrink}, [](const Scalars &v) { return v[0] * v[1]; }),
          handOver(step, powers)};
}

void Attention::storeLogSumExp(const AttentionTask &task,
                               const Progress &progress) {
  SmallVector<Value> terms = b.mapAll(
      {progress.peak, progress.total}, [&](IndexRef, const Scalars &v) {
        Scalar peak = v[0] * problem.scale;
        Scalar rest = log(v[1]) -
                      Exponent(v[0], problem.scale).atPeak * std::numbers::ln2;
        if (!op.keepsPeaks())
          return Scalars{peak + rest};
        return Scalars{maximum(peak, std::numeric_limits<float>::lowest()),
                       maximum(rest, 0)};
      });
  for (auto [number, term] : llvm::enumerate(terms))
    b.store(term, results->getLogSumExp(),
            {task.part * problem.batches + task.batch, task.row,
             b.index(static_cast<int64_t>(number))});
}

/// The totals as if the weight at each peak were what the tensor cores get. So
/// keys that have all the weight give the mean of their values exactly.
Value Attention::roundTotals(const Progress &progress) {
  if (schedule.getStrict())
    return progress.total;
  // TF32 has the digits of f16.
  Type rounded = problem.element.isF32() ? b.getF16Type() : problem.element;
  return b.map({progress.total, progress.peak}, [&](const Scalars &v) {
    Scalar weight = quickExp2(Exponent(v[1], problem.scale).atPeak);
    return v[0] * weight.convertTo(rounded) * quickReciprocal(weight);
  });
}

void Attention::finish(const AttentionTask &task, const Progress &progress) {
  Value output = addValues(task, progress, task.laterSteps);
  // Only a row that has seen no key has less than the least total.
  Value share = b.map(roundTotals(progress), [&](const Scalars &v) {
    if (op.getSafe())
      return quickReciprocal(maximum(v[0], Exponent::leastTotal));
    // A sum over no keys at all is zero.
    return selectIf(problem.mayLackKeys ? b.getSize(problem.liveKeys) > 0
                                        : Scalar(),
                    quickReciprocal(v[0]), 0);
  });
  if (draws)
    share = b.map(
        share, [&](const Scalars &v) { return v[0] * (1 / (1 - getRate())); });
  if (results->getLogSumExp())
    storeLogSumExp(task, progress);
  results->store(task, 0, output, [&](Value piece) {
    return b.map({piece, share, progress.total}, [&](const Scalars &v) {
      return selectIf(op.getClearsNan() ? v[2] > 0 : Scalar(), v[0] * v[1], 0);
    });
  });
}

void Attention::consume(const AttentionTask &task) {
  Step first = prepare(task, b.index(0));
  auto attend = [&](ValueRange stage) {
    return b.fold(task.laterSteps, start(task, stage[0], first).getTiles(),
                  [&](AffineExpr step, ValueRange tiles) {
                    return advance(task, stage[0], prepare(task, step + 1),
                                   Progress::of(tiles))
                        .getTiles();
                  });
  };
  finish(task, Progress::of(b.takeAll(queryStages, task.number, attend)));
}

void Attention::generate() {
  tasks.run([&](const AttentionTask &task) { produce(task); },
            [&](const AttentionTask &task) { consume(task); });
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                AttentionAttr schedule) {
  Anchors anchors(*kernel.getBody());
  AttentionProblem problem(anchors.attention);
  AttentionLayout layout(problem, schedule);
  func.setResident(schedule.getResident());
  BlockBuilder builder(func, kernel);
  Attention(builder, layout, anchors).generate();
  return builder.finish();
}
