//===- AttentionTasks.cpp - Which queries and keys a block takes ----------===//
//
// Under a causal mask, later queries take longer. So the tasks are listed with
// the last queries first, and dealt out to the blocks forwards and backwards in
// turn. That evens the blocks out with no counter in global memory.
//
//===----------------------------------------------------------------------===//

#include "AttentionTasks.h"

#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The most batches that divide all, and whose keys and values fit in L2.
static int64_t countCachedBatches(const AttentionProblem &problem) {
  int64_t bytes = (sizeOf(skipViews(problem.key.value)) +
                   sizeOf(skipViews(problem.value.value))) *
                  bytesOf(problem.element);
  bytes = std::min(bytes / problem.batches,
                   problem.keys * (problem.depth + problem.width) *
                       bytesOf(problem.element));
  int64_t batches = std::clamp<int64_t>(
      surelyCachedBytes / std::max<int64_t>(bytes, 1), 1, problem.batches);
  while (problem.batches % batches != 0)
    --batches;
  return batches;
}

AttentionTasks::AttentionTasks(BlockBuilder &builder,
                               const AttentionLayout &layout)
    : b(builder), layout(layout), problem(layout.problem), count(b.index(1)) {
  b.setGrid(layout.blocks, layout.roles.threads);
  // Tasks that run together should share keys. Where their lengths differ, the
  // longest of several batches come first.
  int64_t together = problem.isUneven() && problem.liveBatches.isWhole()
                         ? countCachedBatches(problem)
                         : 1;
  digits = {problem.liveBatches.inRuns(together), Box(problem.parts),
            b.avoidEmpty(problem.liveRows.inRuns(layout.schedule.getRows())),
            Box(together)};
  tasks = b.avoidEmpty(Box::join(digits));
  b.shrinkGrid(tasks.getSize());
  if (layout.blocks == layout.tasks)
    return;
  b.getFunc().setPersistent(ShapeRef{1, layout.leastBlocks});
  grid = {b, tile::GridSizeOp::create(b)};
  Scalar all = tasks.isWhole() ? b.compute(b.index(layout.tasks))
                               : b.getSize(tasks.getSize());
  Scalar rounds = divideUnsigned(all, grid);
  Scalar hasLast = rounds * grid + findPlace(rounds) < all;
  count = b.bind(select(hasLast, rounds + 1, rounds).getValue(),
                 layout.mostTasksPerBlock + 1);
}

/// The block's place among those that take the tasks of one `round`.
Scalar AttentionTasks::findPlace(Scalar round) {
  Scalar own = b.compute(b.getBlockId());
  if (!problem.isUneven())
    return own;
  return select(round.apply<arith::AndIOp>(round.like(1)) > 0, grid - 1 - own,
                own);
}

AttentionTask AttentionTasks::locate(AffineExpr number) {
  AffineExpr task = b.getBlockId();
  if (grid) {
    Scalar round = b.compute(number);
    task = b.bind((round * grid + findPlace(round)).getValue(), layout.tasks);
  }
  int64_t together = digits[3].getCapacity();
  Index at =
      delinearize(b.findIndex(tasks, task).index,
                  llvm::map_to_vector(digits, std::mem_fn(&Box::getCapacity)));
  AffineExpr tile = at[2];
  // For the gradient of keys, it is the first that take longest.
  if (problem.isUneven() && problem.sums == 1)
    tile = digits[2].isWhole()
               ? layout.rowTiles - 1 - tile
               : b.bind((b.getSize(digits[2].getSize() - 1) - b.compute(tile))
                            .getValue(),
                        layout.rowTiles);
  AttentionTask found{};
  found.part = at[1];
  found.batch = at[0] * together + at[3];
  found.row = tile * layout.schedule.getRows();
  found.number = number;
  return found;
}

void AttentionTasks::findSteps(AttentionTask &task) {
  Value spans = problem.op.getSpans();
  task.firstStep = task.part * layout.steps;
  task.laterSteps = b.index(layout.steps - 1);
  bool areKeysFixed = problem.liveKeys == problem.keys;
  if (!spans && areKeysFixed && layout.allSteps % layout.steps == 0)
    return;

  Scalar first = b.compute(task.firstStep);
  Scalar last = minimum(b.compute(task.firstStep + task.laterSteps),
                        static_cast<double>(layout.allSteps - 1));
  if (!areKeysFixed)
    last = maximum(minimum(last, b.getSize(problem.liveKeys.ceilDiv(
                                               layout.schedule.getKeys()) -
                                           1)),
                   first);
  if (spans) {
    // Packed heads have fewer queries than one entry is for.
    int64_t entries = problem.isUneven() ? layout.roles.consumers : 1;
    Index index = problem.getIndex(task.batch, b.index(0), b.index(0));
    auto combine = [&](int64_t field, Scalar (*choose)(Scalar, Scalar)) {
      Scalar chosen;
      for (int64_t entry : llvm::seq(entries)) {
        Scalar own = minimum(
            b.compute(task.row.floorDiv(Attending::spanQueries) + entry),
            static_cast<double>(shapeOf(spans).end()[-2] - 1));
        index.end()[-2] = b.bind(own.getValue(), shapeOf(spans).end()[-2]);
        index.back() = b.index(field);
        Scalar read =
            b.read(b.getTensor(spans), unbroadcast(index, shapeOf(spans)));
        chosen = chosen ? choose(chosen, read) : read;
      }
      return chosen;
    };
    Scalar keys = b.compute(b.index(layout.schedule.getKeys()));
    Scalar firstSeen = divideUnsigned(combine(0, minimum), keys);
    Scalar lastSeen = divideUnsigned(maximum(combine(1, maximum) - 1, 0), keys);
    task.firstClear = combine(2, maximum);
    task.endClear = minimum(combine(3, minimum), b.getSize(problem.liveKeys));
    first = minimum(maximum(first, firstSeen), last);
    last = maximum(minimum(last, lastSeen), first);
    task.firstStep = b.bind(first.getValue(), layout.allSteps);
  }
  task.laterSteps = b.bind((last - first).getValue(), layout.steps);
}

void AttentionTasks::forEach(Body body) {
  b.loop(count, {b.compute(b.index(0))},
         [&](AffineExpr number, const Scalars &done) {
           AttentionTask task = locate(number);
           findSteps(task);
           task.iteration =
               isa<AffineConstantExpr>(task.laterSteps) || number == 0
                   ? number * layout.steps
                   : b.bind(done.front().getValue(),
                            layout.mostTasksPerBlock * layout.steps);
           body(task);
           return Scalars{done.front() + b.compute(task.laterSteps + 1)};
         });
}

void AttentionTasks::run(Body produce, Body consume) {
  b.specialize(
      layout.roles, /*main=*/true, [&] { forEach(consume); },
      [&](AffineExpr) { forEach(produce); });
}
