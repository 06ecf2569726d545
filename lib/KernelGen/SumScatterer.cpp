//===- SumScatterer.cpp - Adding up the parts of a split sum --------------===//
//
// Each warp sends its sums to the same warp of the block that owns their
// columns, which adds them up in the order of the ranks. A block exits only
// when all have what it sent.
//
//===----------------------------------------------------------------------===//

#include "GemmParts.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

SumScatterer::SumScatterer(KernelBuilder &builder, const GemmLayout &layout)
    : b(builder), layout(layout) {
  if (layout.schedule.getSplit() == 1)
    return;
  FuncOp func = b.getFunc();
  int64_t bytes = layout.getPartialBytes();
  func.setSharedBytes(std::max<int64_t>(func.getSharedBytes(), bytes));
  partials = SharedOp::create(
      b, getBufferType(bytes / int64_t{sizeof(float)}, b.getF32Type(), Shared),
      0);
  arrivals = b.allocateShared(1, b.getI64Type());
  b.when(b.isBelow(b.getThreadId(), 1), [&] {
    MbarrierInitOp::create(b, arrivals, 1);
    MbarrierExpectOp::create(b, arrivals,
                             bytes / 2 / layout.cluster * (layout.cluster - 1));
  });
}

void SumScatterer::run(Multiplier &sums, GemmThread thread) {
  if (!partials)
    return;
  // A parcel is one warp's sums for one block. The first half of the buffer
  // has those that arrive, by sender, and the second those that leave.
  int64_t share = layout.ownColumns / 2;
  int64_t parcel = layout.slabs * share * warpSize;
  int64_t warps = 4 * layout.schedule.getConsumers();
  auto locateParcel = [&](AffineExpr slot) {
    return (slot * warps + thread.warp) * parcel;
  };
  auto locate = [&](AffineExpr slot, int64_t slab, int64_t number) {
    return locateParcel(slot) +
           ((slab * share + number) / 4 * warpSize + thread.lane) * 4 +
           number % 4;
  };

  // After these, first this block and then every other is done with its stages.
  if (!layout.multipliesAsync())
    AsyncFenceOp::create(b);
  GroupBarrierOp::create(b, b.materialize(b.index(1)), warps * warpSize);
  b.clusterBarrier();
  AffineExpr rank = b.getBlockId() % layout.cluster;
  auto getDistance = [&](int64_t owner) {
    return (rank + layout.cluster - owner) % layout.cluster;
  };
  for (int64_t owner : llvm::seq(layout.cluster)) {
    AffineExpr slot =
        getDistance(owner).ceilDiv(layout.cluster) * layout.cluster + owner;
    SmallVector<Write> writes;
    for (int64_t slab : llvm::seq(layout.slabs))
      for (int64_t number : llvm::seq(share))
        writes.push_back({locate(slot, slab, number),
                          sums.get(slab, owner * share + number)});
    store(b, partials, writes);
  }
  AsyncFenceOp::create(b);
  WarpBarrierOp::create(b);
  b.inOneLane([&] {
    for (int64_t distance : llvm::seq<int64_t>(1, layout.cluster)) {
      AffineExpr owner = (rank + distance) % layout.cluster;
      Value source =
          b.slice(partials, locateParcel(owner + layout.cluster), parcel);
      Value target =
          b.inBlock(b.slice(partials, locateParcel(rank), parcel), owner);
      BulkSendOp::create(b, source, target, b.inBlock(arrivals, owner));
    }
  });

  MbarrierWaitOp::create(b, arrivals, b.materialize(b.index(0)));
  WarpBarrierOp::create(b);
  ClusterArriveOp::create(b);
  Reader reader(b, partials, false);
  for (int64_t slab : llvm::seq(layout.slabs))
    for (int64_t number : llvm::seq(share)) {
      Scalar sum = reader.read(locate(b.index(0), slab, number));
      for (int64_t sender : llvm::seq<int64_t>(1, layout.cluster))
        sum = sum + reader.read(locate(b.index(sender), slab, number));
      sums.set(slab, number, sum);
    }
}

void SumScatterer::finish() {
  if (!partials)
    return;
  WarpBarrierOp::create(b);
  ClusterWaitOp::create(b);
}
