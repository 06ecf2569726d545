//===- SumScatterer.cpp - Adding up the parts of a split sum --------------===//
//
// Each thread sends its sums to the same thread of the block that owns their
// columns, which adds them up in the order of the ranks. Only the receiver
// waits, and it cannot exit before all that is bound for it has landed.
//
//===----------------------------------------------------------------------===//

#include "GemmParts.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

/// The sums in one message.
constexpr int64_t width = 4;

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
    MbarrierExpectOp::create(b, arrivals, bytes);
  });
}

void SumScatterer::run(Multiplier &sums, GemmThread thread) {
  if (!partials)
    return;
  int64_t share = layout.ownColumns / 2;
  int64_t threads = layout.schedule.getConsumers() * warpgroupSize;
  auto locate = [&](AffineExpr sender, int64_t slab, int64_t number) {
    return (((sender * layout.slabs + slab) * (share / width) +
             number / width) *
                threads +
            thread.getId()) *
               width +
           number % width;
  };

  // After this, every block is done with its stages.
  b.clusterBarrier();
  for (int64_t owner : llvm::seq(layout.cluster)) {
    Value buffer = b.inBlock(partials, b.index(owner));
    Value barrier = b.inBlock(arrivals, b.index(owner));
    for (int64_t slab : llvm::seq(layout.slabs))
      for (int64_t first = 0; first < share; first += width) {
        auto values = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
          return sums.get(slab, owner * share + first + lane).getValue();
        });
        StoreAsyncOp::create(
            b, values, buffer,
            b.materialize(locate(b.getBlockId() % layout.cluster, slab, first)),
            barrier);
      }
  }

  MbarrierWaitOp::create(b, arrivals, b.materialize(b.index(0)),
                         /*cluster=*/true);
  Reader reader(b, partials, false);
  for (int64_t slab : llvm::seq(layout.slabs))
    for (int64_t number : llvm::seq(share)) {
      Scalar sum = reader.read(locate(b.index(0), slab, number));
      for (int64_t sender : llvm::seq<int64_t>(1, layout.cluster))
        sum = sum + reader.read(locate(b.index(sender), slab, number));
      sums.set(slab, number, sum);
    }
}
