//===- LowerClusterReduce.cpp - Adding up the parts of a split-K sum ------===//
//
// Each warp sends its accumulators to the same warp of the block that owns
// their columns, which adds them up in the order of the ranks. A block exits
// only when all have what it sent.
//
//===----------------------------------------------------------------------===//

#include "BlockLowering.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

/// The sums lie over the pipeline's stages, from byte `start` on.
void BlockLowering::reserve(BlockClusterReduceOp op, PipelineState &pipeline,
                            int64_t start) {
  FuncOp func = b.getFunc();
  int64_t blocks = func.getCluster();
  int64_t size = llvm::product_of(op.getInput().getType().getShape());
  int64_t bytes = size * int64_t{sizeof(float)};
  func.setSharedBytes(
      std::max<int64_t>(func.getSharedBytes(), start + 2 * bytes));
  pipeline.partials = SharedOp::create(
      b, getBufferType(2 * size, b.getF32Type(), Shared), start);
  pipeline.arrivals = b.allocateShared(1, b.getI64Type());
  b.when(b.isBelow(b.getThreadId(), 1), [&] {
    MbarrierInitOp::create(b, pipeline.arrivals, 1);
    MbarrierExpectOp::create(b, pipeline.arrivals,
                             bytes / blocks * (blocks - 1));
  });
}

void BlockLowering::lower(BlockClusterReduceOp op) {
  const PipelineState &pipeline = pipelines.at(op.getPipeline());
  Value partials = pipeline.partials;
  int64_t blocks = b.getFunc().getCluster();
  // A parcel is one warp's sums for one block. The first half of the buffer has
  // those that arrive, by sender, and the second those that leave.
  int64_t share = op.getType().getRegisterCount();
  int64_t parcel = share * warpSize;
  auto locateParcel = [&](AffineExpr slot) {
    return (slot * (team.threads / warpSize) + team.warp) * parcel;
  };
  auto locateSum = [&](AffineExpr slot, int64_t number) {
    return locateParcel(slot) +
           (number / 4 * warpSize + team.thread % warpSize) * 4 + number % 4;
  };

  // The bits of an integer pass for an f32 on the way.
  auto recast = [&](Scalar sum) {
    return op.getType().getElement().isF32() ? sum : sum.reinterpret();
  };

  // After these, first this block and then every other is done with its stages.
  settle();
  if (pipeline.isReadByThreads)
    AsyncFenceOp::create(b);
  syncTeam();
  b.clusterBarrier();
  AffineExpr rank = b.getBlockId() % blocks;
  for (int64_t owner : llvm::seq(blocks)) {
    AffineExpr distance = (rank + blocks - owner) % blocks;
    AffineExpr slot = distance.ceilDiv(blocks) * blocks + owner;
    SmallVector<net::Index> wanted;
    for (const SafeIndex &at : listElements(op.getType()))
      wanted.push_back(
          {at.index[0], at.index[1] + owner * op.getType().getColumns()});
    SmallVector<Write> writes;
    for (Scalar sum : pick(op, op.getInput(), wanted))
      writes.push_back({locateSum(slot, std::ssize(writes)), recast(sum)});
    store(b, partials, writes);
  }
  AsyncFenceOp::create(b);
  WarpBarrierOp::create(b);
  b.inOneLane([&] {
    for (int64_t distance : llvm::seq<int64_t>(1, blocks)) {
      AffineExpr owner = (rank + distance) % blocks;
      Value from = b.slice(partials, locateParcel(owner + blocks), parcel);
      Value to =
          b.inBlock(b.slice(partials, locateParcel(rank), parcel), owner);
      BulkSendOp::create(b, from, to, b.inBlock(pipeline.arrivals, owner));
    }
  });

  MbarrierWaitOp::create(b, pipeline.arrivals, b.materialize(b.index(0)));
  WarpBarrierOp::create(b);
  ClusterArriveOp::create(b);
  Reader reader(b, partials, false);
  Scalars sums;
  for (int64_t number : llvm::seq(share)) {
    Scalar sum = recast(reader.read(locateSum(b.index(0), number)));
    for (int64_t sender : llvm::seq<int64_t>(1, blocks))
      sum = sum + recast(reader.read(locateSum(b.index(sender), number)));
    sums.push_back(sum);
  }
  registerTiles[op] = {sums};
}
