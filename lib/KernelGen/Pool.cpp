//===- Pool.cpp - A team's results, gathered in one block -----------------===//
//
// In a cluster, blocks send their results into the leader's shared memory, and
// a transaction barrier counts the bytes. Unlike plain stores and a cluster
// barrier, that needs no fence across the GPU.
//
// Otherwise they write to global memory and draw a ticket, and the block with
// the last ticket finishes. No block waits for one that may not have started.
//
//===----------------------------------------------------------------------===//

#include "Pool.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

Pool::Pool(KernelBuilder &builder, const StreamLayout &layout,
           ValueRange scratch)
    : b(builder), layout(layout),
      isGlobal(layout.schedule.getExchange() == Exchange::Global),
      isCluster(layout.cluster > 1),
      elements(isGlobal
                   ? scratch[0]
                   : b.allocateShared(layout.teamElements, b.getF32Type())),
      counters(isGlobal ? scratch[1] : Value()), reader(b, elements, false) {
  if (!isCluster)
    return;
  arrivals = b.allocateShared(1, b.getI64Type());
  b.when(isFirstOfTeam(), [&] { MbarrierInitOp::create(b, arrivals, 1); });
  ClusterArriveOp::create(b);
}

Scalar Pool::isLeader() {
  return b.isBelow(b.getBlockId() % layout.teamBlocks, 1);
}

Scalar Pool::isFirstOfTeam() {
  Scalar leads = isLeader();
  return both(leads, b.isBelow(b.getThreadId(), 1));
}

AffineExpr Pool::place(AffineExpr row, AffineExpr column) const {
  return (isGlobal ? row : row % layout.teamRows) *
             (layout.teamElements / layout.teamRows) +
         column;
}

void Pool::open() {
  if (!isCluster)
    return;
  // From here on, the leader has started and set up its barrier.
  ClusterWaitOp::create(b);
  b.when(isFirstOfTeam(), [&] {
    MbarrierExpectOp::create(b, arrivals, layout.teamElements * sizeof(float));
  });
  remoteElements = b.inBlock(elements, b.index(0));
  remoteArrivals = b.inBlock(arrivals, b.index(0));
}

void Pool::put(AffineExpr row, AffineExpr column, Scalar value,
               Scalar condition) {
  if (!isCluster)
    return store(b, elements, Write{place(row, column), value}, condition);
  b.when(condition, [&] {
    StoreAsyncOp::create(b, value.getValue(), remoteElements,
                         b.materialize(place(row, column)), remoteArrivals);
  });
}

void Pool::close(function_ref<void()> finish) {
  if (isCluster) {
    b.when(isLeader(), [&] {
      MbarrierWaitOp::create(b, arrivals, b.materialize(b.index(0)),
                             /*cluster=*/true);
      finish();
    });
  } else if (layout.teamBlocks > 1) {
    AffineExpr team = b.getBlockId().floorDiv(layout.teamBlocks);
    b.when(isLastToArrive(b, counters, team, layout.teamBlocks), finish);
  } else {
    b.barrier();
    finish();
  }
}

Scalar Pool::get(AffineExpr row, AffineExpr column) {
  return reader.read(place(row, column));
}
