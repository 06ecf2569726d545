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

#include "AttentionTasks.h"
#include "OperandTiles.h"
#include "TileEpilogue.h"
#include "ferrule/KernelGen/Generators.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

constexpr double infinity = std::numeric_limits<double>::infinity();

namespace {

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

  Value multiplyKeys(const AttentionTask &task, Value queries, AffineExpr step);
  Value addValues(const AttentionTask &task, const Progress &progress,
                  AffineExpr step);
  Step prepare(const AttentionTask &task, AffineExpr number);
  Value hideKeys(const AttentionTask &task, const Step &step, Value scores);
  Value modify(const AttentionTask &task, const Step &step, Value scores);
  Value exponentiate(Value scores, Value peak);
  Value handOver(Value powers);
  Progress start(const AttentionTask &task, Value queries, const Step &step);
  Progress advance(const AttentionTask &task, Value queries, const Step &step,
                   const Progress &before);
  void finish(const AttentionTask &task, const Progress &progress);
  void consume(const AttentionTask &task);

  Value viewByScores(Value tensor);
  Value viewByResult(Value member, Value tensor);

  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  AttentionAttr schedule;
  AttentionOp op;
  RegistersType scoresType;
  AttentionTasks tasks;
  OperandTiles query, key, value;
  Value queryStages, keyStages, valueStages;
  /// Where f32 weights pass through shared memory.
  Value sharedWeights;
  /// The ops on the scores, and those after the attention.
  TileEpilogue scoreOps;
  std::optional<TileEpilogue> epilogue;
  /// Views of the mask and of each result, and TMA's of the first.
  Value mask, logSumExp, descriptor, staging;
  SmallVector<Value> results;
};

} // namespace

Value Attention::viewByScores(Value tensor) {
  return b.view(tensor, {problem.batches, problem.rows, problem.keys},
                Outside::Never, [&](IndexSpace &, IndexRef at) {
                  return unbroadcast(problem.getIndex(at[0], at[1], at[2]),
                                     shapeOf(tensor));
                });
}

Value Attention::viewByResult(Value member, Value tensor) {
  Value anchor = member == op.getLogSumExp() ? member : op.getResult();
  return viewByAnchor(
      b, anchor, member, tensor,
      {problem.parts * problem.batches, problem.rows, shapeOf(anchor).back()},
      [&](IndexRef at) { return problem.getResultIndex(at[0], at[1], at[2]); });
}

Attention::Attention(BlockBuilder &builder, const AttentionLayout &layout,
                     const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem),
      schedule(layout.schedule), op(problem.op),
      scoresType(RegistersType::get(
          {schedule.getRows(), schedule.getKeys()}, b.getF32Type(),
          MmaLayoutAttr::get(b.getContext(), layout.roles.consumers))),
      tasks(b, layout), query(b, layout.query, schedule.getStrict()),
      key(b, layout.key, schedule.getStrict()),
      value(b, layout.value, schedule.getStrict()),
      scoreOps(b, op.getScores(), problem.unscaled,
               [&](Value, Value tensor) { return viewByScores(tensor); }) {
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
  if (op.getMask())
    mask = viewByScores(b.getTensor(op.getMask()));

  SmallVector<Value> ends;
  for (auto [number, result] : llvm::enumerate(anchors.results)) {
    Value view = viewByResult(result, b.getResult(number));
    if (result == op.getLogSumExp()) {
      logSumExp = view;
      continue;
    }
    ends.push_back(result);
    results.push_back(view);
  }
  epilogue.emplace(b, op.getResult(), ends, [&](Value member, Value tensor) {
    return viewByResult(member, tensor);
  });
  if (schedule.getDrain() == Drain::Bulk)
    std::tie(descriptor, staging) = b.prepareBulkStores(
        *problem.bulkResult,
        {layout.pieces, schedule.getRows(), layout.pieceColumns});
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
  Value zeros = BlockZerosOp::create(b, scoresType);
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
  AffineExpr own = task.firstStep + number;
  if (!b.getSpace().getRange(own).isWithin(layout.allSteps))
    own = b.bind(b.materialize(own), layout.allSteps);
  Index corner{task.batch, task.row, own * schedule.getKeys()};
  return {number, corner, scoreOps.loadInputs(corner, scoresType),
          mask && !task.firstClear ? b.load(mask, corner, scoresType)
                                   : Value()};
}

/// Most steps lie within the range that all queries see, and need no mask.
Value Attention::hideKeys(const AttentionTask &task, const Step &step,
                          Value scores) {
  IndexRef corner = step.corner;
  auto hide = [&] {
    Value visible = scores;
    if (mask)
      visible = b.map(
          {scores, step.seen ? step.seen : b.load(mask, corner, scoresType)},
          [](const Scalars &v) { return selectIf(v[1], v[0], -infinity); });
    return b.maskColumns(visible, corner.back(), problem.liveKeys, -infinity);
  };
  AffineExpr end = corner.back() + schedule.getKeys();
  Scalar isClear;
  if (task.firstClear)
    isClear = both(task.firstClear < b.compute(corner.back() + 1),
                   b.compute(end - 1) < task.endClear);
  else if (!mask && layout.allSteps > 1 && problem.liveKeys != problem.keys)
    isClear = b.compute(end - 1) < b.getSize(problem.liveKeys);
  else if (!mask && layout.allSteps > 1 &&
           problem.keys % schedule.getKeys() != 0)
    isClear = b.isBelow(end, problem.keys + 1);
  else if (!mask && layout.allSteps > 1)
    return scores;
  return isClear ? b.choose(isClear, scores, hide) : hide();
}

Value Attention::modify(const AttentionTask &task, const Step &step,
                        Value scores) {
  return hideKeys(task, step, scoreOps.apply(scores, step.inputs).front());
}

/// The difference is taken first. Scaled first, a large peak would be rounded
/// by more than an exponential can take.
Value Attention::exponentiate(Value scores, Value peak) {
  // While a row has seen no key, all its exponentials must be zero.
  Value finite = b.map(peak, [](const Scalars &v) {
    return maximum(v[0], std::numeric_limits<float>::lowest());
  });
  return b.map({scores, finite}, [&](const Scalars &v) {
    return quickExp2((v[0] - v[1]) * (problem.scale * std::numbers::log2e));
  });
}

/// Makes a left operand of `powers`, and gives its registers if it has any.
Value Attention::handOver(Value powers) {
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
          handOver(powers)};
}

Progress Attention::advance(const AttentionTask &task, Value queries,
                            const Step &step, const Progress &before) {
  Value scores = multiplyKeys(task, queries, step.number);
  Value output = addValues(task, before, step.number - 1);

  scores = modify(task, step, scores);
  Value peak = b.map({before.peak, b.reduce(Combiner::Max, scores, 1)},
                     [](const Scalars &v) { return maximum(v[0], v[1]); });
  Value powers = exponentiate(scores, peak);
  Value shrink = exponentiate(before.peak, peak);
  return {peak,
          b.map({before.total, shrink, b.reduce(Combiner::Sum, powers, 1)},
                [](const Scalars &v) { return fma(v[0], v[1], v[2]); }),
          b.map({output, shrink}, [](const Scalars &v) { return v[0] * v[1]; }),
          handOver(powers)};
}

void Attention::finish(const AttentionTask &task, const Progress &progress) {
  Value output = addValues(task, progress, task.laterSteps);
  // A total is at least 1, unless it is NaN or its row has seen no key.
  Value share = b.map(progress.total, [&](const Scalars &v) {
    if (op.getSafe())
      return quickReciprocal(maximum(v[0], 1));
    // A sum over no keys at all is zero.
    return selectIf(problem.mayLackKeys ? b.getSize(problem.liveKeys) > 0
                                        : Scalar(),
                    quickReciprocal(v[0]), 0);
  });
  AffineExpr batch = task.part * problem.batches + task.batch;
  if (logSumExp)
    b.store(b.map({progress.peak, progress.total},
                  [&](const Scalars &v) {
                    return v[0] * problem.scale + log(v[1]);
                  }),
            logSumExp, {batch, task.row, b.index(0)});

  int64_t pieces = llvm::divideCeilSigned(problem.width, layout.pieceColumns);
  for (int64_t number : llvm::seq(pieces)) {
    Index corner{batch, task.row, b.index(number * layout.pieceColumns)};
    Value piece = b.extract(output, {0, number * layout.pieceColumns},
                            {schedule.getRows(), layout.pieceColumns});
    piece = b.map({piece, share, progress.total}, [&](const Scalars &v) {
      return selectIf(op.getClearsNan() ? v[2] > 0 : Scalar(), v[0] * v[1], 0);
    });
    SmallVector<Value> finished = epilogue->apply(
        piece, epilogue->loadInputs(corner, registersOf(piece)));
    for (auto [index, tile, result] : llvm::enumerate(finished, results))
      if (index == 0 && descriptor)
        b.bulkStore(tile, descriptor, corner, staging,
                    task.number * pieces + number);
      else
        b.store(tile, result, corner);
  }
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
  b.specialize(
      layout.roles, /*main=*/true,
      [&] { tasks.forEach([&](const AttentionTask &task) { consume(task); }); },
      [&](AffineExpr) {
        tasks.forEach([&](const AttentionTask &task) { produce(task); });
      });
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
