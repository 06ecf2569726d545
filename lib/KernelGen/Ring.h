//===- Ring.h - Stages that producers fill and consumers empty ------------===//

#ifndef FERRULE_LIB_KERNELGEN_RING_H
#define FERRULE_LIB_KERNELGEN_RING_H

#include "Memory.h"

namespace ferrule {

/// The barriers of a ring of stages. *Turns* count a block's steps from its
/// start, and each uses the next stage.
class Ring {
public:
  struct Shape {
    int64_t stages;
    /// Whether consumers release stages.
    bool wraps;
    /// The arrivals that fill a stage, and the warps of a block that read it.
    int64_t writers, readers;
    /// Whether threads read it themselves, and so each release it.
    bool isReadByThreads;
    /// Whether the copy engine writes to it.
    bool hasCopies;
    /// The blocks of the cluster that write to each other's stages.
    int64_t blocks;
  };

  /// The block must pass a barrier before any other use.
  Ring(KernelBuilder &builder, Shape shape);

  AffineExpr getStage(AffineExpr turn) const { return turn % shape.stages; }

  /// For a producer: waits until the stage's last contents have been read.
  void waitUntilEmpty(AffineExpr turn);
  /// The barrier at which the stage's writers and bytes arrive.
  mlir::Value getFullBarrier(AffineExpr turn);

  /// For a consumer's whole warp.
  void waitUntilFull(AffineExpr turn);
  void release(AffineExpr turn);

private:
  mlir::Value getEmptyBarrier(AffineExpr turn);

  KernelBuilder &b;
  Shape shape;
  mlir::Value barriers;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_RING_H
