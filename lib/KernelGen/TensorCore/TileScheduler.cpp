//===- TileScheduler.cpp - Which tiles of a product a block computes ------===//

#include "TileScheduler.h"

#include "ferrule/Analysis/CacheHints.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static Scalar divideUp(Scalar a, Scalar b) {
  return divideUnsigned(a + b - 1, b);
}

TileScheduler::TileScheduler(BlockBuilder &builder, const GemmLayout &layout)
    : b(builder), layout(layout), tiles(b.index(1)),
      steps(b.index(layout.steps)) {
  b.setGrid(layout.blocks, layout.threads, layout.cluster);
  first = b.getBlockId().floorDiv(layout.cluster);
  const GemmProblem &problem = layout.problem;
  tile::GemmAttr schedule = layout.schedule;
  bool interleaves =
      problem.hasInterleavedBatches && problem.liveBatches.isWhole();
  Box columns = problem.liveColumns.inRuns(schedule.getColumns());
  int64_t band = columns.isWhole() ? layout.band : 1;
  Boxes digits{interleaves ? Box() : problem.liveBatches, columns.inRuns(band),
               Box(problem.rows, problem.liveRows.getSize())
                   .inRuns(schedule.getRows() * schedule.getMulticast()),
               Box(interleaves ? problem.batches : 1), Box(band)};
  order = llvm::map_to_vector(digits, std::mem_fn(&Box::getCapacity));
  tasks = b.avoidEmpty(Box::join(digits));
  b.shrinkGrid(tasks.getSize() * layout.cluster);
  if (!problem.liveInner.isWhole())
    steps = b.bind(
        b.getSize(
             problem.liveInner.getEnd().ceilDiv(schedule.getDepth()).max(1))
            .getValue(),
        layout.steps + 1);
  if (layout.tasksPerBlock == 1)
    return;
  int64_t unit = layout.clusterMultiple * layout.cluster;
  b.getFunc().setPersistent(
      ShapeRef{unit, layout.leastClusters * layout.cluster});
  units = divideUnsigned({b, tile::GridSizeOp::create(b)},
                         b.compute(b.index(unit)));
  Scalar all = tasks.isWhole() ? b.compute(b.index(layout.tasks))
                               : b.getSize(tasks.getSize());
  Scalar count = divideUp(all - b.compute(first),
                          units * static_cast<double>(layout.clusterMultiple));
  tiles = b.bind(count.getValue(), layout.mostTasksPerBlock + 1);
}

OutputTile TileScheduler::locate(AffineExpr number, bool exists,
                                 bool isUrgent) {
  tile::GemmAttr schedule = layout.schedule;
  // The clusters are a multiple of what keeps a block in its columns, and this
  // form shows that to the index simplifier.
  AffineExpr task = first;
  if (int64_t multiple = layout.clusterMultiple; number != 0) {
    Scalar unit =
        b.compute(number) * units + b.compute(first.floorDiv(multiple));
    int64_t limit = layout.tasks / multiple;
    if (!exists)
      unit = minimum(unit, static_cast<double>(limit - 1));
    task = b.bind(unit.getValue(), limit) * multiple + first % multiple;
  }

  Index at = delinearize(b.findIndex(tasks, task).index, order);
  // The columns keep their order, so that a block still stays in its own.
  if (b.getFunc()->hasAttr(backwardsAttribute) && !hasDims(b.getFunc()))
    for (size_t digit : {0, 2})
      if (order[digit] > 1)
        at[digit] =
            b.bind(b.materialize(order[digit] - 1 - at[digit]), order[digit]);
  if (isUrgent && !tasks.isPrefix())
    for (auto [digit, most] : llvm::drop_end(llvm::zip_equal(at, order), 2))
      digit = b.bind(b.computeNow(b.compute(digit)).getValue(), most);
  AffineExpr rowTile = at[2] * schedule.getMulticast() +
                       b.getBlockId() % schedule.getMulticast();
  return {at[0] + at[3], rowTile * schedule.getRows(),
          (at[1] * order.back() + at[4]) * schedule.getColumns(), number};
}

void TileScheduler::forEachTile(bool isConsumer,
                                function_ref<void(const OutputTile &)> body) {
  b.loop(tiles, 1,
         [&](AffineExpr number) { body(locate(number, true, isConsumer)); });
}

AffineExpr TileScheduler::countIterations(AffineExpr number) {
  if (layout.problem.liveInner.isWhole() || number == 0)
    return number * layout.steps;
  return b.bind((b.compute(number) * b.compute(steps)).getValue(),
                layout.mostTasksPerBlock * layout.steps + 1);
}
