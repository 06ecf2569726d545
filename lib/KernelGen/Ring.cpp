//===- Ring.cpp - Stages that producers fill and consumers empty ----------===//

#include "Ring.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

Ring::Ring(KernelBuilder &builder, Shape shape)
    : b(builder), shape(shape),
      barriers(b.allocateShared(2 * shape.stages, b.getI64Type())) {
  b.when(b.isBelow(b.getThreadId(), 1), [&] {
    for (int64_t stage : llvm::seq(shape.stages)) {
      MbarrierInitOp::create(b, getFullBarrier(b.index(stage)), shape.writers);
      if (shape.wraps)
        MbarrierInitOp::create(b, getEmptyBarrier(b.index(stage)),
                               shape.readers * shape.blocks *
                                   (shape.isReadByThreads ? warpSize : 1));
    }
  });
}

Value Ring::getFullBarrier(AffineExpr turn) {
  return b.slice(barriers, getStage(turn), 1);
}

Value Ring::getEmptyBarrier(AffineExpr turn) {
  return b.slice(barriers, getStage(turn) + shape.stages, 1);
}

void Ring::waitUntilEmpty(AffineExpr turn) {
  // A new barrier counts as having ended an odd phase, so the first lap is
  // free.
  if (shape.wraps)
    MbarrierWaitOp::create(
        b, getEmptyBarrier(turn),
        b.materialize((turn.floorDiv(shape.stages) + 1) % 2));
}

void Ring::waitUntilFull(AffineExpr turn) {
  MbarrierWaitOp::create(b, getFullBarrier(turn),
                         b.materialize(turn.floorDiv(shape.stages) % 2));
}

void Ring::release(AffineExpr turn) {
  if (!shape.wraps)
    return;
  AffineExpr lane = b.getThreadId() % warpSize;
  Value barrier = getEmptyBarrier(turn);
  auto arriveAt = [&](AffineExpr rank) {
    MbarrierArriveOp::create(b, shape.blocks > 1 ? b.inBlock(barrier, rank)
                                                 : barrier);
  };
  // An arrival does not wait for the thread's loads, so the engine's next copy
  // could overtake them.
  if (shape.isReadByThreads && shape.hasCopies)
    AsyncFenceOp::create(b);
  if (shape.isReadByThreads)
    b.loop(shape.blocks, shape.blocks, arriveAt);
  else
    b.when(b.isBelow(lane, shape.blocks), [&] { arriveAt(lane); });
}
