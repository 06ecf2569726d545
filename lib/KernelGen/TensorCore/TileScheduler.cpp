//===- TileScheduler.cpp - Which tiles of a product a block computes ------===//

#include "TileScheduler.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static Scalar divide(Scalar a, Scalar b) { return a.apply<arith::DivUIOp>(b); }
static Scalar divideUp(Scalar a, Scalar b) { return divide(a + b - 1, b); }

TileScheduler::TileScheduler(BlockBuilder &builder, const GemmLayout &layout)
    : b(builder), layout(layout), tiles(b.index(1)),
      steps(b.index(layout.steps)) {
  b.setGrid(layout.blocks, layout.threads, layout.cluster);
  first = b.getBlockId().floorDiv(layout.cluster);
  if (layout.problem.varies())
    countLiveTiles();
  if (layout.tasksPerBlock == 1)
    return;
  int64_t unit = layout.clusterMultiple * layout.cluster;
  b.getFunc().setPersistent(
      ShapeRef{unit, layout.leastClusters * layout.cluster});
  units = divide({b, tile::GridSizeOp::create(b)}, b.compute(b.index(unit)));
  Scalar tasks = liveTasks ? liveTasks : b.compute(b.index(layout.tasks));
  Scalar count = divideUp(tasks - b.compute(first),
                          units * static_cast<double>(layout.clusterMultiple));
  tiles = b.bind(count.getValue(), layout.mostTasksPerBlock + 1);
}

void TileScheduler::countLiveTiles() {
  const GemmProblem &problem = layout.problem;
  int64_t base = layout.cluster;
  SmallVector<std::pair<Varying, int64_t>> tilings;
  auto measure = [&](Varying live, int64_t tile) {
    Scalar extent = b.getSize(live.dim) * static_cast<double>(live.unit);
    return divideUp(extent, b.compute(b.index(tile)));
  };
  auto count = [&](Varying live, int64_t tile, int64_t most) {
    if (live) {
      tilings.emplace_back(live, tile);
      return measure(live, tile);
    }
    base *= most;
    return b.compute(b.index(most));
  };
  liveRowTasks =
      count(problem.liveRows, layout.schedule.getRows(), layout.rowTasks);
  liveColumnTiles = count(problem.liveColumns, layout.schedule.getColumns(),
                          layout.columnTiles);
  liveTasks = count(problem.liveBatches, 1, problem.batches) * liveRowTasks *
              liveColumnTiles;
  if (problem.liveInner)
    steps = b.bind(
        measure(problem.liveInner, layout.schedule.getDepth()).getValue(),
        layout.steps + 1);
  b.shrinkGrid(base, tilings);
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

  if (liveTasks) {
    Scalar rest = b.compute(task);
    auto keep = [&](Scalar digit, int64_t most) {
      return b.bind((isUrgent ? b.computeNow(digit) : digit).getValue(), most);
    };
    auto takeDigit = [&](Scalar count, int64_t most) {
      Scalar digit = rest.apply<arith::RemUIOp>(count);
      rest = divide(rest, count);
      return keep(digit, most);
    };
    AffineExpr column = takeDigit(liveColumnTiles, layout.columnTiles);
    AffineExpr row = takeDigit(liveRowTasks, layout.rowTasks);
    return {keep(rest, layout.problem.batches), row * schedule.getRows(),
            column * schedule.getColumns(), number};
  }

  int64_t groups =
      layout.problem.hasInterleavedBatches ? layout.problem.batches : 1;
  Index at = delinearize(task, {layout.problem.batches / groups,
                                layout.columnTiles / layout.band,
                                layout.rowTasks, groups, layout.band});
  AffineExpr rowTile = at[2] * schedule.getMulticast() +
                       b.getBlockId() % schedule.getMulticast();
  return {at[0] + at[3], rowTile * schedule.getRows(),
          (at[1] * layout.band + at[4]) * schedule.getColumns(), number};
}

void TileScheduler::forEachTile(bool isConsumer,
                                function_ref<void(const OutputTile &)> body) {
  b.loop(tiles, 1,
         [&](AffineExpr number) { body(locate(number, true, isConsumer)); });
}

AffineExpr TileScheduler::countIterations(AffineExpr number) {
  if (!layout.problem.liveInner || number == 0)
    return number * layout.steps;
  return b.bind((b.compute(number) * b.compute(steps)).getValue(),
                layout.mostTasksPerBlock * layout.steps + 1);
}
