//===- TileMoments.h - An image's statistics, from its product ------------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_TILEMOMENTS_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_TILEMOMENTS_H

#include "TileScheduler.h"

namespace ferrule {

/// Stores the `net.tile_moments` of a product. Each warp sums up its share of a
/// strip of columns in shared memory, and the shares are merged once a tile.
class TileMomentWriter {
public:
  /// `piece` is the type of the pieces that will be added.
  TileMomentWriter(BlockBuilder &builder, const GemmLayout &layout,
                   tile::RegistersType piece, mlir::Value result);

  /// Takes the piece at `row` and `column` of `tile`. The pieces of a strip
  /// must come one after another, from the top.
  void add(const OutputTile &tile, mlir::Value piece, int64_t row,
           int64_t column);
  /// `column` is the first of the product's columns that the block has.
  void finish(const OutputTile &tile, AffineExpr column);

private:
  /// Whether `tile` has any rows on that `side`.
  Scalar reaches(const OutputTile &tile, int64_t side);
  /// Which rows of a piece are positions, on that `side` of `tile`.
  mlir::Value buildMask(const OutputTile &tile, int64_t row, int64_t side);
  BlockBuilder::Tiles mergeShares(int64_t side, tile::RegistersType like);

  BlockBuilder &b;
  const GemmLayout &layout;
  net::TileMomentsOp op;
  /// The result by [side, moment, batch, row of tiles, column of tiles].
  mlir::Value target;
  /// The warps' numbers by [side, moment, share, column of tiles].
  mlir::Value shares;
  int64_t shareCount;
  /// The pieces of the present strip, and the columns that have been summed up.
  BlockBuilder::Tiles strip;
  int64_t width = 0;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_TILEMOMENTS_H
