//===- PartialSums.h - Sums whose terms a block's threads share -----------===//

#ifndef FERRULE_LIB_KERNELGEN_PARTIALSUMS_H
#define FERRULE_LIB_KERNELGEN_PARTIALSUMS_H

#include "Memory.h"

namespace ferrule {

/// A block computes `tiles` tiles of sums, and adjacent `lanes` share the terms
/// of each. This adds those up, in a fixed order. The whole block takes part.
class PartialSums {
public:
  /// `sums` are this thread's shares of the sums of its `tile`.
  PartialSums(KernelBuilder &builder, Scalars sums, int64_t lanes,
              const Bounded &tile, int64_t tiles);

  /// Any of the block's sums, which are numbered tile after tile.
  Scalar get(AffineExpr number) const;

private:
  KernelBuilder &b;
  int64_t count, warps;
  /// Holds each warp's part of all the sums.
  mlir::Value shared;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_PARTIALSUMS_H
