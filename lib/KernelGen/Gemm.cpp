//===- Gemm.cpp - Contractions whose cost is arithmetic -------------------===//
//
// A block's warps have two roles, which meet only in a ring of stages:
//
//   producers  fill a stage with both operands, by bulk copies or gathers
//   consumers  multiply stage after stage, and then drain the tile
//
// Blocks stay for tile after tile, so the producers fetch the next one while
// the consumers finish the last.
//
//===----------------------------------------------------------------------===//

#include "GemmParts.h"
#include "Generators.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

static Ring::Shape getRingShape(const GemmLayout &layout) {
  bool hasCopies = layout.lhs.isBulk || layout.rhs.isBulk;
  return {.stages = layout.schedule.getStages(),
          .wraps = layout.reusesStages() || layout.schedule.getMulticast() > 1,
          .writers =
              (hasCopies ? 1 : 0) +
              (layout.schedule.getProducers() > 0 ? warpgroupSize : 0) +
              (layout.lhs.isAsync || layout.rhs.isAsync ? warpgroupSize : 0),
          .readers = 4 * layout.schedule.getConsumers(),
          .isReadByThreads = !layout.multipliesAsync(),
          .hasCopies = hasCopies,
          .blocks = layout.schedule.getMulticast()};
}

namespace {

class GemmGenerator {
public:
  GemmGenerator(KernelContext kernel, const GemmLayout &layout)
      : b(kernel.builder), layout(layout), schedule(layout.schedule),
        lhs(b, kernel.emitter, layout, layout.lhs, 1),
        rhs(b, kernel.emitter, layout, layout.rhs, schedule.getMulticast()),
        scatterer(b, layout), drainer(b, kernel.emitter, layout),
        ring(b, getRingShape(layout)) {
    // A few are enough, and more would hold the activations up.
    if (layout.rhs.isBulk && !layout.problem.liveInner &&
        kernel.emitter.isInvariant(layout.problem.rhs.value))
      earlyTurns = std::min({schedule.getStages(), layout.steps, int64_t{4}});
  }

  void generate();

private:
  std::pair<GemmTile, Scalar> findTile(AffineExpr pass);
  void withTile(AffineExpr pass, function_ref<void(const GemmTile &)> body);
  void forEachTile(function_ref<void(const GemmTile &)> body);
  void countLiveTiles();
  GemmTile findLiveTile(AffineExpr pass);
  /// Calls `body` with each step of `tile`, and its turn.
  void forEachStep(const GemmTile &tile, int64_t unrollLimit,
                   function_ref<void(AffineExpr, AffineExpr)> body);
  AffineExpr getTurn(const GemmTile &tile, AffineExpr step);
  Index getCorner(const GemmTile &tile, AffineExpr line, AffineExpr step);
  void copyWeights(const GemmTile &tile, AffineExpr step, AffineExpr turn);
  void copy(const GemmTile &tile, AffineExpr step, AffineExpr turn);
  void gather(const GemmTile &tile, AffineExpr step, AffineExpr turn,
              AffineExpr warp);
  /// Runs `body` in one thread of `warp`'s warpgroup.
  void inOneThread(AffineExpr warp, function_ref<void()> body) {
    b.when(b.isBelow(warp % 4, 1), [&] { b.inOneLane(body); });
  }
  void produce(AffineExpr warp);
  GemmThread getConsumer(AffineExpr warp);
  GemmTile getShare(GemmTile tile);
  void preloadColumns(GemmThread thread);
  void consume(GemmThread thread);

  KernelBuilder &b;
  const GemmLayout &layout;
  GemmAttr schedule;
  OperandLoader lhs, rhs;
  SumScatterer scatterer;
  Drainer drainer;
  Ring ring;
  /// The turns whose weights are fetched before the wait for earlier launches.
  int64_t earlyTurns = 0;
  /// If sizes vary, what a run has in place of the layout's counts.
  Scalar liveRowTasks, liveColumnTiles, liveTasks, liveSteps;
  /// Whether the consumers' code is being built.
  bool isConsumer = false;
};

} // namespace

static Scalar divide(Scalar a, Scalar b) { return a.apply<arith::DivUIOp>(b); }
static Scalar countTiles(Scalar extent, int64_t tile) {
  Scalar length = extent.like(static_cast<double>(tile));
  return divide(extent + length - 1, length);
}

void GemmGenerator::countLiveTiles() {
  const GemmProblem &problem = layout.problem;
  int64_t base = layout.cluster;
  SmallVector<std::pair<Varying, int64_t>> tilings;
  auto measure = [&](Varying live, int64_t tile) {
    return countTiles(b.getSize(live.dim) * static_cast<double>(live.unit),
                      tile);
  };
  auto count = [&](Varying live, int64_t tile, int64_t most) {
    if (live) {
      tilings.emplace_back(live, tile);
      return measure(live, tile);
    }
    base *= most;
    return Scalar(b, b.materialize(b.index(most)));
  };
  liveRowTasks = count(problem.liveRows, schedule.getRows(), layout.rowTasks);
  liveColumnTiles =
      count(problem.liveColumns, schedule.getColumns(), layout.columnTiles);
  liveTasks = count(problem.liveBatches, 1, problem.batches) * liveRowTasks *
              liveColumnTiles;
  if (problem.liveInner)
    liveSteps = measure(problem.liveInner, schedule.getDepth());
  b.shrinkGrid(base, tilings);
}

/// Only blocks with a tile run, and only for as many passes as they have one.
GemmTile GemmGenerator::findLiveTile(AffineExpr pass) {
  Scalar task(b, b.materialize(pass * (layout.blocks / layout.cluster) +
                               b.getBlockId().floorDiv(layout.cluster)));
  // A consumer would otherwise divide only when it has a tile to store.
  auto keep = [&](Scalar digit, int64_t most) {
    return b.bind((isConsumer ? b.computeNow(digit) : digit).getValue(), most);
  };
  auto takeDigit = [&](Scalar count, int64_t most) {
    Scalar digit = task.apply<arith::RemUIOp>(count);
    task = divide(task, count);
    return keep(digit, most);
  };
  AffineExpr column = takeDigit(liveColumnTiles, layout.columnTiles);
  AffineExpr row = takeDigit(liveRowTasks, layout.rowTasks);
  return {keep(task, layout.problem.batches), row * schedule.getRows(),
          column * schedule.getColumns(), pass};
}

/// A pass beyond the block's last gets some other tile, and a false condition.
std::pair<GemmTile, Scalar> GemmGenerator::findTile(AffineExpr pass) {
  if (liveTasks)
    return {findLiveTile(pass), {}};
  Bounded task = b.bound(pass * (layout.blocks / layout.cluster) +
                             b.getBlockId().floorDiv(layout.cluster),
                         layout.tasks);
  int64_t groups =
      layout.problem.hasInterleavedBatches ? layout.problem.batches : 1;
  Index at = delinearize(task.index, {layout.problem.batches / groups,
                                      layout.columnTiles / layout.band,
                                      layout.rowTasks, groups, layout.band});
  AffineExpr rowTile = at[2] * schedule.getMulticast() +
                       b.getBlockId() % schedule.getMulticast();
  return {{at[0] + at[3], rowTile * schedule.getRows(),
           (at[1] * layout.band + at[4]) * schedule.getColumns(), pass},
          task.inside};
}

void GemmGenerator::withTile(AffineExpr pass,
                             function_ref<void(const GemmTile &)> body) {
  auto [tile, exists] = findTile(pass);
  b.when(exists, [&] { body(tile); });
}

void GemmGenerator::forEachTile(function_ref<void(const GemmTile &)> body) {
  auto run = [&](AffineExpr pass) { withTile(pass, body); };
  if (!liveTasks || layout.passes == 1)
    return b.loop(layout.passes, 1, run);
  Scalar first(b, b.materialize(b.getBlockId().floorDiv(layout.cluster)));
  b.loop(countTiles(liveTasks - first, layout.blocks / layout.cluster),
         layout.passes, run);
}

AffineExpr GemmGenerator::getTurn(const GemmTile &tile, AffineExpr step) {
  if (!liveSteps)
    return tile.pass * layout.steps + step;
  Scalar first = Scalar(b, b.materialize(tile.pass)) * liveSteps;
  return b.bind(first.getValue(), (layout.passes - 1) * layout.steps + 1) +
         step;
}

void GemmGenerator::forEachStep(
    const GemmTile &tile, int64_t unrollLimit,
    function_ref<void(AffineExpr, AffineExpr)> body) {
  AffineExpr first = getTurn(tile, b.index(0));
  auto run = [&](AffineExpr step) { body(step, first + step); };
  liveSteps ? b.loop(liveSteps, layout.steps, run)
            : b.loop(layout.steps, unrollLimit, run);
}

Index GemmGenerator::getCorner(const GemmTile &tile, AffineExpr line,
                               AffineExpr step) {
  Index at =
      delinearize(b.getBlockId() % schedule.getSplit() * layout.steps + step,
                  {layout.problem.outer / layout.problem.getOuterPerStep(),
                   layout.innerSteps});
  return {tile.batch, line, at[0], at[1] * schedule.getDepth()};
}

void GemmGenerator::copyWeights(const GemmTile &tile, AffineExpr step,
                                AffineExpr turn) {
  Value barrier = ring.getFullBarrier(turn);
  MbarrierExpectOp::create(b, barrier, lhs.getBulkBytes() + rhs.getBulkBytes());
  rhs.copy(getCorner(tile, tile.column, step), ring.getStage(turn), barrier);
}

/// The weights of the first turns may be on their way already.
void GemmGenerator::copy(const GemmTile &tile, AffineExpr step,
                         AffineExpr turn) {
  int64_t turns = layout.passes * layout.steps;
  auto fetchWeights = [&] {
    if (earlyTurns < turns)
      b.when(b.isAtLeast(turn, earlyTurns),
             [&] { copyWeights(tile, step, turn); });
  };
  if (layout.keepsWeights())
    b.when(b.isBelow(turn, schedule.getStages()), fetchWeights, [&] {
      MbarrierExpectOp::create(b, ring.getFullBarrier(turn),
                               lhs.getBulkBytes());
    });
  else
    fetchWeights();
  lhs.copy(getCorner(tile, tile.row, step), ring.getStage(turn),
           ring.getFullBarrier(turn));
}

/// The loads start before the stage is free, and wait in registers.
void GemmGenerator::gather(const GemmTile &tile, AffineExpr step,
                           AffineExpr turn, AffineExpr warp) {
  AffineExpr thread = b.getThreadId() % warpgroupSize;
  auto storeLhs = lhs.gather(getCorner(tile, tile.row, step), thread);
  auto storeRhs = rhs.gather(getCorner(tile, tile.column, step), thread);
  ring.waitUntilEmpty(turn);
  if (layout.lhs.isBulk || layout.rhs.isBulk)
    inOneThread(warp, [&] { copy(tile, step, turn); });
  storeLhs(ring.getStage(turn));
  storeRhs(ring.getStage(turn));
  if (layout.lhs.isAsync || layout.rhs.isAsync)
    CopyArriveOp::create(b, ring.getFullBarrier(turn));
  if (layout.problem.gpu.has(Feature::WarpgroupMma))
    AsyncFenceOp::create(b);
  MbarrierArriveOp::create(b, ring.getFullBarrier(turn));
}

void GemmGenerator::produce(AffineExpr warp) {
  int64_t producers = std::max<int64_t>(schedule.getProducers(), 1);
  auto onOwnTurn = [&](AffineExpr turn, function_ref<void()> body) {
    b.when(
        b.isBelow((turn + warp.floorDiv(4) * (producers - 1)) % producers, 1),
        body);
  };
  auto forEachOwnStep = [&](int64_t unrollLimit, auto body) {
    forEachTile([&](const GemmTile &tile) {
      forEachStep(tile, unrollLimit, [&](AffineExpr step, AffineExpr turn) {
        onOwnTurn(turn, [&] { body(tile, step, turn); });
      });
    });
  };

  if (schedule.getProducers() > 0)
    forEachOwnStep(layout.unrollsGathers() ? layout.steps : 1,
                   [&](const GemmTile &tile, AffineExpr step, AffineExpr turn) {
                     gather(tile, step, turn, warp);
                   });
  if (layout.lhs.isAsync || layout.rhs.isAsync)
    CopyWaitOp::create(b);
  inOneThread(warp, [&] {
    if (schedule.getProducers() == 0)
      forEachOwnStep(
          1, [&](const GemmTile &tile, AffineExpr step, AffineExpr turn) {
            ring.waitUntilEmpty(turn);
            copy(tile, step, turn);
          });
    if (schedule.getMulticast() == 1)
      return;
    // A block must not exit while another's releases are on their way to it,
    // so it waits for each stage once more.
    AffineExpr tiles = (layout.tasks - b.getBlockId().floorDiv(layout.cluster))
                           .ceilDiv(layout.blocks / layout.cluster);
    b.loop(schedule.getStages(), 1, [&](AffineExpr ahead) {
      AffineExpr turn = tiles * layout.steps + ahead;
      onOwnTurn(turn, [&] { ring.waitUntilEmpty(turn); });
    });
  });
}

GemmThread GemmGenerator::getConsumer(AffineExpr warp) {
  return {b.bind(b.materialize(warp), 4 * schedule.getConsumers()),
          b.getThreadId() % warpSize};
}

/// The part of a tile that this block finishes.
GemmTile GemmGenerator::getShare(GemmTile tile) {
  tile.column =
      tile.column + b.getBlockId() % schedule.getSplit() * layout.ownColumns;
  return tile;
}

void GemmGenerator::preloadColumns(GemmThread thread) {
  if (!layout.preloadsColumns() || layout.problem.columnValues.empty())
    return;
  SmallVector<GemmTile> tiles;
  for (int64_t pass : llvm::seq(layout.columnSets))
    tiles.push_back(getShare(findTile(b.index(pass)).first));
  drainer.preloadColumns(tiles, thread);
}

void GemmGenerator::consume(GemmThread thread) {
  llvm::SaveAndRestore role(isConsumer, true);
  Multiplier sums(b, layout, thread);
  if (!drainer.hasEarlyColumns())
    preloadColumns(thread);
  forEachTile([&](const GemmTile &tile) {
    drainer.prepare(getShare(tile), thread);
    sums.clear();
    forEachStep(tile, 1, [&](AffineExpr step, AffineExpr turn) {
      ring.waitUntilFull(turn);
      Value rows = lhs.getBuffer(ring.getStage(turn));
      sums.add(rows, rhs.getBuffer(ring.getStage(turn)));
      if (!layout.multipliesAsync())
        ring.release(turn);
      else if (layout.steps > 1)
        b.when(b.isAtLeast(step, 1), [&] { ring.release(turn - 1); });
    });
    sums.finish();
    if (layout.multipliesAsync())
      ring.release(getTurn(
          tile, liveSteps ? b.bind((liveSteps - 1).getValue(), layout.steps)
                          : b.index(layout.steps - 1)));
    scatterer.run(sums, thread);
    drainer.drain(sums);
  });
  drainer.finish();
  scatterer.finish();
}

void GemmGenerator::generate() {
  int64_t warps = layout.threads / warpSize;
  int64_t consumerWarps = 4 * schedule.getConsumers();
  AffineExpr warp = b.bind(WarpIdOp::create(b), warps);
  auto inLastWarp = [&](function_ref<void()> body) {
    b.when(b.isAtLeast(warp, warps - 1), [&] { b.inOneLane(body); });
  };
  inLastWarp([&] {
    for (uint32_t map : llvm::seq(b.getFunc().getTensorMaps().size()))
      PrefetchMapOp::create(b, map);
  });
  if (layout.problem.varies())
    countLiveTiles();
  b.barrier();
  if (schedule.getMulticast() > 1)
    b.clusterBarrier();
  if (earlyTurns > 0)
    inLastWarp([&] {
      withTile(b.index(0), [&](const GemmTile &tile) {
        b.loop(earlyTurns, 1,
               [&](AffineExpr step) { copyWeights(tile, step, step); });
      });
    });
  if (drainer.hasEarlyColumns())
    b.when(b.isBelow(warp, consumerWarps),
           [&] { preloadColumns(getConsumer(warp)); });
  b.waitForInputs();

  bool sharesRegisters = layout.consumerRegisters != layout.registers;
  b.when(
      b.isBelow(warp, consumerWarps),
      [&] {
        if (sharesRegisters)
          SetRegistersOp::create(b, layout.consumerRegisters, /*grow=*/true);
        consume(getConsumer(warp));
      },
      [&] {
        if (sharesRegisters)
          SetRegistersOp::create(b, layout.producerRegisters, /*grow=*/false);
        produce(
            b.bind(b.materialize(warp - consumerWarps), warps - consumerWarps));
        for (int barrier = 0; barrier < 2 && schedule.getSplit() > 1; ++barrier)
          b.clusterBarrier();
      });
}

void ferrule::generate(KernelContext kernel, GemmAttr schedule) {
  GemmProblem problem(kernel.emitter.getAnchors(), schedule.getSlide());
  GemmLayout layout(problem, schedule);
  kernel.builder.setGrid(layout.blocks, layout.threads, layout.cluster);
  kernel.builder.getFunc().setResident(schedule.getResident());
  GemmGenerator(kernel, layout).generate();
}
