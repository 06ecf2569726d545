//===- Gemm.cpp - Contractions whose cost is arithmetic -------------------===//
//
// The block's warps are specialised, and meet only in a pipeline:
//
//   producers  fill a stage with a slice of both operands along K
//   consumers  multiply stage after stage, and then run the epilogue
//
// Blocks are persistent, so the producers fetch the next tile while the
// consumers finish the last.
//
//===----------------------------------------------------------------------===//

#include "GemmEpilogue.h"
#include "OperandTiles.h"
#include "ferrule/KernelGen/Generators.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace {

class Gemm {
public:
  Gemm(BlockBuilder &builder, const GemmLayout &layout, const Anchors &anchors)
      : b(builder), layout(layout), problem(layout.problem),
        schedule(layout.schedule), scheduler(b, layout),
        lhs(b, layout.lhs, schedule.getStrict()),
        rhs(b, layout.rhs, schedule.getStrict(), schedule.getMulticast()),
        pipeline(b.pipeline(schedule.getStages(),
                            {lhs.getType(), rhs.getType()},
                            /*once=*/!layout.reusesStages())),
        epilogue(b, layout, anchors) {
    // A few are enough, and more would hold the activations up.
    if (rhs.canStartEarly() && problem.liveInner.isWhole())
      earlySteps = std::min({schedule.getStages(), layout.steps, int64_t{4}});
  }

  void generate();

private:
  Index getCorner(const OutputTile &tile, AffineExpr line, AffineExpr step);
  void ifOwn(AffineExpr team, AffineExpr iteration, function_ref<void()> body);
  void fetchEarly(AffineExpr team);
  void fetch(const OutputTile &tile, AffineExpr step, AffineExpr iteration);
  void produce(AffineExpr team);
  Value multiply(ValueRange stage, Value accumulators);
  Value getZeros();
  Value addUp(AffineExpr first, AffineExpr count);
  Value addUpRuns(AffineExpr first);
  void consume();

  BlockBuilder &b;
  const GemmLayout &layout;
  const GemmProblem &problem;
  GemmAttr schedule;
  TileScheduler scheduler;
  OperandTiles lhs, rhs;
  Value pipeline;
  GemmEpilogue epilogue;
  /// The steps whose weights are fetched before the wait for earlier launches.
  int64_t earlySteps = 0;
};

} // namespace

Index Gemm::getCorner(const OutputTile &tile, AffineExpr line,
                      AffineExpr step) {
  Index at = delinearize(
      b.getBlockId() % schedule.getSplit() * layout.steps + step,
      {problem.outer / problem.getOuterPerStep(), layout.innerSteps});
  return {tile.batch, at[0], line, at[1] * schedule.getDepth()};
}

/// The teams of producers take the iterations in turn.
void Gemm::ifOwn(AffineExpr team, AffineExpr iteration,
                 function_ref<void()> body) {
  int64_t teams = std::max<int64_t>(schedule.getProducers(), 1);
  b.when(b.isBelow((iteration + team * (teams - 1)) % teams, 1), body);
}

void Gemm::fetchEarly(AffineExpr team) {
  OutputTile tile = scheduler.find(0);
  b.loop(earlySteps, 1, [&](AffineExpr step) {
    ifOwn(team, step, [&] {
      auto weights = rhs.request(getCorner(tile, tile.column, step));
      b.produce(
          pipeline, step,
          [&](ValueRange stage) { rhs.fill(stage[1], weights); },
          /*early=*/true);
    });
  });
}

void Gemm::fetch(const OutputTile &tile, AffineExpr step,
                 AffineExpr iteration) {
  auto rows = lhs.request(getCorner(tile, tile.row, step));
  auto weights = rhs.request(getCorner(tile, tile.column, step));
  b.produce(pipeline, iteration, [&](ValueRange stage) {
    auto fillWeights = [&] {
      // They may be on their way already, or still there from the last tile.
      int64_t end = layout.keepsWeights()
                        ? schedule.getStages()
                        : layout.mostTasksPerBlock * layout.steps;
      if (earlySteps < end)
        b.when(
            both(b.isAtLeast(iteration, earlySteps),
                 layout.keepsWeights() ? b.isBelow(iteration, end) : Scalar()),
            [&] { rhs.fill(stage[1], weights); });
    };
    // TMA starts first, since it works in the background.
    if (layout.rhs.isBulk)
      fillWeights();
    lhs.fill(stage[0], rows);
    if (!layout.rhs.isBulk)
      fillWeights();
  });
}

void Gemm::produce(AffineExpr team) {
  bool unrolls = schedule.getProducers() > 0 && layout.unrollsGathers();
  scheduler.forEachTile(/*isConsumer=*/false, [&](const OutputTile &tile) {
    AffineExpr first = scheduler.countIterations(tile.number);
    b.loop(
        scheduler.getSteps(), unrolls ? layout.steps : 1, [&](AffineExpr step) {
          ifOwn(team, first + step, [&] { fetch(tile, step, first + step); });
        });
  });
  // A block must not exit while another's releases are on their way to it, so
  // it waits for each stage once more.
  if (schedule.getMulticast() > 1)
    b.loop(schedule.getStages(), 1, [&](AffineExpr ahead) {
      AffineExpr iteration = scheduler.countAllIterations() + ahead;
      ifOwn(team, iteration,
            [&] { b.produce(pipeline, iteration, [](ValueRange) {}); });
    });
}

Value Gemm::multiply(ValueRange stage, Value accumulators) {
  if (!problem.patches)
    return b.mma(stage[0], stage[1], accumulators, schedule.getStrict(),
                 problem.bundle);
  // Each tap has its own weights, and starts further into the same patch.
  ShapeRef weightShape = rhs.getType().getShape();
  for (auto [tap, shift] : llvm::enumerate(problem.patches->shifts)) {
    Value rows = b.window(stage[0], {b.index(shift), b.index(0)},
                          {schedule.getRows(), lhs.getType().getColumns()});
    Value weights = b.window(stage[1], {b.index(tap), b.index(0), b.index(0)},
                             weightShape.take_back(2));
    accumulators =
        b.mma(rows, weights, accumulators, /*strict=*/false, problem.bundle);
  }
  return accumulators;
}

Value Gemm::getZeros() {
  return b.zeros(schedule.getRows(), schedule.getColumns(),
                 schedule.getConsumers(), getComputeType(problem.element));
}

Value Gemm::addUp(AffineExpr first, AffineExpr count) {
  return b.consume(
      pipeline, first, count, getZeros(),
      [&](ValueRange stage, Value addend) { return multiply(stage, addend); });
}

/// The tensor cores cut digits off their accumulators where an addition would
/// round, so a long sum drifts towards zero. Here they only add up short runs.
Value Gemm::addUpRuns(AffineExpr first) {
  int64_t runs = (layout.steps - 1) / layout.runSteps;
  int64_t odd = layout.steps - runs * layout.runSteps;
  auto addRun = [&](Value total, AffineExpr start, int64_t count) {
    return b.map({total, addUp(first + start, b.index(count))},
                 [](const Scalars &x) { return x[0] + x[1]; });
  };
  Value total = addRun(getZeros(), b.index(0), odd);
  return b
      .fold(b.index(runs), total,
            [&](AffineExpr run, ValueRange totals) {
              return BlockBuilder::Tiles{addRun(totals.front(),
                                                run * layout.runSteps + odd,
                                                layout.runSteps)};
            })
      .front();
}

void Gemm::consume() {
  if (!epilogue.hasEarlyColumns())
    epilogue.preloadColumns(scheduler);
  scheduler.forEachTile(/*isConsumer=*/true, [&](const OutputTile &tile) {
    epilogue.prepare(tile);
    AffineExpr first = scheduler.countIterations(tile.number);
    Value sum = layout.runSteps > 0 ? addUpRuns(first)
                                    : addUp(first, scheduler.getSteps());
    if (schedule.getSplit() > 1)
      sum = BlockClusterReduceOp::create(
          b,
          RegistersType::get({schedule.getRows(), layout.ownColumns},
                             registersOf(sum).getElement(),
                             registersOf(sum).getLayout()),
          sum, pipeline);
    epilogue.finish(tile, sum);
  });
}

void Gemm::generate() {
  bool hasEarlyColumns = epilogue.hasEarlyColumns() &&
                         layout.preloadsColumns() &&
                         !problem.columnValues.empty();
  if (hasEarlyColumns || earlySteps > 0)
    b.specialize(
        layout.roles, /*main=*/false,
        [&] {
          if (hasEarlyColumns)
            epilogue.preloadColumns(scheduler);
        },
        [&](AffineExpr team) { fetchEarly(team); });
  BlockWaitOp::create(b);
  b.specialize(
      layout.roles, /*main=*/true, [&] { consume(); },
      [&](AffineExpr team) { produce(team); });
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                GemmAttr schedule) {
  Anchors anchors(*kernel.getBody());
  GemmProblem problem(anchors, schedule.getSlide());
  GemmLayout layout(problem, schedule);
  func.setResident(schedule.getResident());
  BlockBuilder builder(func, kernel);
  Gemm(builder, layout, anchors).generate();
  return builder.finish();
}
