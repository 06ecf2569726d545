//===- LowerPipelines.cpp - Roles, stages and their barriers --------------===//
//
// Each stage has a full barrier, at which its writers and their bytes arrive,
// and an empty barrier, at which its readers do. The parity of a barrier's
// phase tells one round of the stages from the next.
//
//===----------------------------------------------------------------------===//

#include "BlockLowering.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

/// Named barriers: the consumers' and then one for each of their warpgroups,
/// and the same pair for each team of producers.
constexpr int64_t consumersBarrier = 1;
constexpr int64_t lastBarrier = 15;

template <typename Op>
static bool contains(Region &region, function_ref<bool(Op)> matches = {}) {
  return region
      .walk([&](Op op) {
        return !matches || matches(op) ? WalkResult::interrupt()
                                       : WalkResult::advance();
      })
      .wasInterrupted();
}

static int64_t countStages(const PipelineState &pipeline) {
  return PipelineOp(pipeline.op).getType().getStages();
}

static bool reusesStages(const PipelineState &pipeline) {
  return !PipelineOp(pipeline.op).getOnce();
}

static Value getFullBarrier(KernelBuilder &b, const PipelineState &pipeline,
                            AffineExpr iteration) {
  return b.slice(pipeline.barriers, iteration % countStages(pipeline), 1);
}

static Value getEmptyBarrier(KernelBuilder &b, const PipelineState &pipeline,
                             AffineExpr iteration) {
  int64_t stages = countStages(pipeline);
  return b.slice(pipeline.barriers, iteration % stages + stages, 1);
}

void BlockLowering::lower(PipelineOp op) {
  PipelineState &pipeline = pipelines[op] = {op};
  int64_t stages = op.getType().getStages();
  int64_t start = b.getFunc().getSharedBytes();
  for (Type type : op.getType().getTiles()) {
    auto tile = cast<SharedType>(type);
    pipeline.tiles.push_back(b.allocateShared(
        stages * tile.getSize(), tile.getStorage(), tile.getAlignment()));
  }

  int64_t readingWarps = 1;
  for (Operation *user : op->getUsers()) {
    if (auto reduce = dyn_cast<BlockClusterReduceOp>(user))
      reserve(reduce, pipeline, start);
    if (isa<ConsumeOp, TakeOp>(user)) {
      readingWarps =
          4 * int64_t{user->getParentOfType<SpecializeOp>().getConsumers()};
      pipeline.isReadByThreads |=
          contains<BlockMmaOp>(user->getRegion(0),
                               [&](BlockMmaOp mma) { return !isAsync(mma); }) ||
          contains<BlockLoadOp>(user->getRegion(0), [](BlockLoadOp load) {
            return isa<SharedType>(load.getSource().getType());
          });
    }
    if (auto produce = dyn_cast<ProduceOp>(user)) {
      pipeline.hasStores |= contains<BlockStoreOp>(produce.getRegion());
      produce.walk([&](BlockCopyOp copy) {
        (copy.isBulk()     ? pipeline.hasBulkCopies
         : copy.getAsync() ? pipeline.hasAsyncCopies
                           : pipeline.hasStores) = true;
        pipeline.blocks = std::max<int64_t>(pipeline.blocks, copy.getBlocks());
      });
    }
  }

  // Each thread that writes arrives for itself. One lane could arrive for its
  // warp, but compute-sanitizer's racecheck does not follow that.
  int64_t writers = (pipeline.hasLoneArrival() ? 1 : 0) +
                    (pipeline.hasStores ? warpgroupSize : 0) +
                    (pipeline.hasAsyncCopies ? warpgroupSize : 0);
  int64_t readerCount = readingWarps * pipeline.blocks *
                        (pipeline.isReadByThreads ? warpSize : 1);
  pipeline.barriers = b.allocateShared(2 * stages, b.getI64Type());
  b.when(b.isBelow(b.getThreadId(), 1), [&] {
    for (int64_t stage : llvm::seq(stages)) {
      MbarrierInitOp::create(b, getFullBarrier(b, pipeline, b.index(stage)),
                             writers);
      if (reusesStages(pipeline))
        MbarrierInitOp::create(b, getEmptyBarrier(b, pipeline, b.index(stage)),
                               readerCount);
    }
  });
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

void BlockLowering::lowerConsumers(SpecializeOp op) {
  int64_t warps = 4 * int64_t{op.getConsumers()};
  AffineExpr own = b.bind(b.materialize(warp), warps);
  llvm::SaveAndRestore role(team, {warps * warpSize,
                                   own * warpSize + b.getThreadId() % warpSize,
                                   own, b.index(consumersBarrier)});
  if (op.getRegisters())
    SetRegistersOp::create(b, op.getRegisters()->front(), /*grow=*/true);
  Region &body = op.getConsumerRole();
  lowerBody(body.front());
  settle();
  // The block's shared memory must outlast the copies that read it.
  if (contains<BlockBulkStoreOp>(body))
    b.inOneLane([&] { BulkWaitOp::create(b, 0); });
  if (contains<BlockClusterReduceOp>(body)) {
    WarpBarrierOp::create(b);
    ClusterWaitOp::create(b);
  }
}

void BlockLowering::lowerProducers(SpecializeOp op) {
  int64_t before = 4 * int64_t{op.getConsumers()};
  AffineExpr own =
      b.bind(b.materialize(warp - before), team.threads / warpSize - before);
  llvm::SaveAndRestore role(team, {warpgroupSize,
                                   b.getThreadId() % warpgroupSize, own % 4,
                                   own.floorDiv(4) * -2 + (lastBarrier - 1)});
  if (op.getRegisters())
    SetRegistersOp::create(b, op.getRegisters()->back(), /*grow=*/false);
  Region &body = op.getProducerRole();
  indices[body.getArgument(0)] = own.floorDiv(4);
  if (op.getProducers() > 0)
    lowerBody(body.front());
  else
    inOneThread([&] {
      team = {1, b.index(0), b.index(0), team.barrier};
      lowerBody(body.front());
    });
  if (contains<BlockCopyOp>(body,
                            [](BlockCopyOp copy) { return copy.getAsync(); }))
    CopyWaitOp::create(b);
  // The cluster's barriers count every thread.
  if (contains<BlockClusterReduceOp>(op.getConsumerRole())) {
    b.clusterBarrier();
    b.clusterBarrier();
  }
}

void BlockLowering::lower(SpecializeOp op) {
  if (op.getRegisters() && !gpu.has(Feature::RegisterSharing)) {
    fail(op) << "cannot share out registers on " << gpu.name;
    return;
  }
  settle();
  b.when(
      b.isBelow(warp, 4 * int64_t{op.getConsumers()}),
      [&] { lowerConsumers(op); }, [&] { lowerProducers(op); });
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

void BlockLowering::enterStage(const PipelineState &pipeline,
                               AffineExpr iteration, ValueRange tiles) {
  AffineExpr stage = iteration % countStages(pipeline);
  for (auto [tile, all] : llvm::zip_equal(tiles, pipeline.tiles)) {
    auto type = cast<SharedType>(tile.getType());
    sharedTiles[tile] =
        wrap(b.slice(all, stage * type.getSize(), type.getSize()), type);
  }
}

/// Threads that do not arrive at a stage must not wait for it either. They
/// could fall a whole round behind, and then wait for a phase that is over.
void BlockLowering::lower(ProduceOp op) {
  if (!pipelines.at(op.getPipeline()).hasLoneArrival())
    return fillStage(op);
  inOneThread([&] {
    llvm::SaveAndRestore alone(team, {1, b.index(0), b.index(0), team.barrier});
    fillStage(op);
  });
}

void BlockLowering::fillStage(ProduceOp op) {
  const PipelineState &pipeline = pipelines.at(op.getPipeline());
  AffineExpr iteration = getIndex(op.getIteration());
  // A new barrier counts as having ended an odd phase, so the first round is
  // free.
  if (reusesStages(pipeline) && !op.getEarly())
    MbarrierWaitOp::create(
        b, getEmptyBarrier(b, pipeline, iteration),
        b.materialize((iteration.floorDiv(countStages(pipeline)) + 1) % 2));
  enterStage(pipeline, iteration, op.getBody()->getArguments());

  fullBarrier = getFullBarrier(b, pipeline, iteration);
  lowerBody(*op.getBody());
  if (op.getEarly())
    return;
  if (int64_t bytes = std::exchange(bytesToAnnounce, 0))
    MbarrierExpectOp::create(b, fullBarrier, bytes);
  else if (pipeline.hasLoneArrival())
    MbarrierArriveOp::create(b, fullBarrier);
  if (pipeline.hasAsyncCopies)
    CopyArriveOp::create(b, fullBarrier);
  // `wgmma` reads the stage through the async proxy, and a cluster's reduction
  // later writes over it that way.
  if (pipeline.hasStores &&
      (gpu.has(Feature::WarpgroupMma) || pipeline.partials))
    AsyncFenceOp::create(b);
  if (pipeline.hasStores)
    MbarrierArriveOp::create(b, fullBarrier);
}

void BlockLowering::release(const PipelineState &pipeline,
                            AffineExpr iteration) {
  if (!reusesStages(pipeline))
    return;
  AffineExpr lane = b.getThreadId() % warpSize;
  Value barrier = getEmptyBarrier(b, pipeline, iteration);
  auto arriveAt = [&](AffineExpr rank) {
    MbarrierArriveOp::create(b, pipeline.blocks > 1 ? b.inBlock(barrier, rank)
                                                    : barrier);
  };
  // An arrival does not wait for the thread's loads, so TMA's next copy could
  // overtake them.
  if (pipeline.isReadByThreads && pipeline.hasBulkCopies)
    AsyncFenceOp::create(b);
  if (pipeline.isReadByThreads)
    b.loop(pipeline.blocks, pipeline.blocks, arriveAt);
  else
    b.when(b.isBelow(lane, pipeline.blocks), [&] { arriveAt(lane); });
}

void BlockLowering::awaitStage(const PipelineState &pipeline,
                               AffineExpr iteration, ValueRange tiles) {
  MbarrierWaitOp::create(
      b, getFullBarrier(b, pipeline, iteration),
      b.materialize(iteration.floorDiv(countStages(pipeline)) % 2));
  enterStage(pipeline, iteration, tiles);
}

void BlockLowering::lower(TakeOp op) {
  const PipelineState &pipeline = pipelines.at(op.getPipeline());
  AffineExpr iteration = getIndex(op.getIteration());
  commitProducts();
  awaitStage(pipeline, iteration, op.getBody()->getArguments());
  lowerBody(*op.getBody());
  if (hasFailed)
    return;
  for (auto [result, tile] :
       llvm::zip_equal(op.getResults(), op.getBody()->back().getOperands())) {
    // A tile that lives on elsewhere must not be changed through the result.
    RegisterTile own = tile.hasOneUse() && tile.getParentBlock() == op.getBody()
                           ? registerTiles.at(tile)
                           : RegisterTile{read(tile)};
    registerTiles[result] = std::move(own);
  }
  commitProducts();
  if (inFlight.empty())
    release(pipeline, iteration);
  else
    inFlight.back().stages.emplace_back(&pipeline, iteration);
}

void BlockLowering::lower(ConsumeOp op) {
  const PipelineState &pipeline = pipelines.at(op.getPipeline());
  AffineExpr first = getIndex(op.getFirst());
  AffineExpr count = getIndex(op.getCount());
  Block &body = *op.getBody();
  ValueRange carried = body.getArguments().take_back(op.getNumResults());
  ValueRange next = body.back().getOperands();
  settle();
  startCarrying(op.getCarriedMutable(), carried, op.getResults());
  if (hasFailed)
    return;

  // Products that end a step run on into the next, and a stage is released only
  // a step later. That takes a second stage.
  SmallVector<Value, 2> overlapping;
  for (auto [tile, argument] : llvm::zip_equal(next, carried))
    if (auto mma = tile.getDefiningOp<BlockMmaOp>();
        mma && mma->getBlock() == &body && isAsync(mma) &&
        !pipeline.isReadByThreads && countStages(pipeline) > 1)
      overlapping.push_back(registerTiles.at(argument).buffer);

  auto mayRunOn = [&](const ProductGroup &group) {
    return group.stages.empty() &&
           llvm::all_of(group.accumulators, [&](Value buffer) {
             return llvm::is_contained(overlapping, buffer);
           });
  };
  bool lags = false;
  auto lowerStep = [&](AffineExpr step) {
    AffineExpr iteration = first + step;
    indices[body.getArgument(0)] = step;
    awaitStage(pipeline, iteration,
               body.getArguments().slice(1, pipeline.tiles.size()));
    if (!overlapping.empty())
      inFlight.push_back({overlapping});
    lowerBody(body);
    if (hasFailed)
      return;
    carry(next, carried);
    commitProducts();
    lags = !inFlight.empty() && llvm::all_of(inFlight, mayRunOn);
    waitForProducts(lags ? 1 : 0);
    if (!lags)
      release(pipeline, iteration);
    else if (b.getSpace().getRange(step).max > 0)
      b.when(b.isAtLeast(step, 1), [&] { release(pipeline, iteration - 1); });
  };
  repeat(count, {}, [&](AffineExpr step, const Scalars &) {
    lowerStep(step);
    return Scalars();
  });
  settle();
  if (!lags)
    return;
  Interval range = b.getSpace().getRange(count);
  release(pipeline, first + (range.min > 0 ? count - 1
                                           : b.bind(b.materialize(count - 1),
                                                    range.max)));
}
