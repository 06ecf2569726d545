//===- TileScheduler.h - Which tiles of a product a block computes --------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_TILESCHEDULER_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_TILESCHEDULER_H

#include "BlockBuilder.h"
#include "ferrule/Schedule/GemmLayout.h"

namespace ferrule {

/// A tile of the result, by its first row and column.
struct OutputTile {
  AffineExpr batch, row, column;
  /// How many tiles the block has done before.
  AffineExpr number;
};

/// Shares out the tiles among as many blocks as run, and counts the iterations
/// of a block's pipeline.
class TileScheduler {
public:
  /// Sets the kernel's grid.
  TileScheduler(BlockBuilder &builder, const GemmLayout &layout);

  /// Beyond the block's last tile, this gives some other tile.
  OutputTile find(int64_t number) {
    return locate(b.index(number), false, false);
  }
  /// A consumer works out its tile before the main loop, not when it stores.
  void forEachTile(bool isConsumer,
                   llvm::function_ref<void(const OutputTile &)> body);

  /// The iterations of one tile.
  AffineExpr getSteps() const { return steps; }
  /// The iterations before the block's tile of that `number`.
  AffineExpr countIterations(AffineExpr number);
  AffineExpr countAllIterations() { return countIterations(tiles); }

private:
  OutputTile locate(AffineExpr number, bool exists, bool isUrgent);

  BlockBuilder &b;
  const GemmLayout &layout;
  /// The number of the block's cluster, and how many tiles the block has.
  AffineExpr first, tiles, steps;
  /// The clusters that run, in units of `GemmLayout::clusterMultiple`.
  Scalar units;
  /// The digits of a task's number, and those that the present sizes have.
  net::Shape order;
  net::Box tasks;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_TILESCHEDULER_H
