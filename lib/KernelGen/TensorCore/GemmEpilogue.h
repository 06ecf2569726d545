//===- GemmEpilogue.h - From a tile's accumulators to stored results ------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H

#include "Moments.h"
#include "TileEpilogue.h"
#include "TileMoments.h"

namespace ferrule {

/// The consumers' work on a tile, apart from its products. If blocks split K,
/// each has a share of the tile's columns.
class GemmEpilogue {
public:
  GemmEpilogue(BlockBuilder &builder, const GemmLayout &layout,
               const Anchors &anchors);

  /// Whether the column values are invariant.
  bool hasEarlyColumns() const;
  /// Works out the column values of all the block's tiles, if it keeps them.
  void preloadColumns(TileScheduler &scheduler);
  /// Starts what needs no accumulators, ahead of the main loop.
  void prepare(const OutputTile &tile);
  void finish(const OutputTile &tile, mlir::Value accumulators);

private:
  using Loaded = llvm::DenseMap<mlir::OpOperand *, mlir::Value>;

  net::Index getCorner(const OutputTile &tile, int64_t row, int64_t column);
  mlir::Value findView(mlir::OpOperand *input) const;
  /// A tile's part of the shared memory for one column value.
  mlir::Value getColumns(const OutputTile &tile, int64_t value, int64_t first,
                         int64_t count);
  void loadColumns(const OutputTile &tile);
  void publishColumns();
  /// How a piece is laid out when the epilogue runs on it.
  tile::RegistersType getPieceType();
  /// Starts to load the element values of all pieces before `end`.
  void requestPieces(const OutputTile &tile, size_t end);
  /// Runs `ops` on `parts`, the tiles of their starts from `row` and `column`
  /// on. Their element values are `loaded`, unless the whole tile's are
  /// preloaded.
  BlockBuilder::Tiles apply(TileEpilogue &ops, const OutputTile &tile,
                            int64_t row, int64_t column,
                            BlockBuilder::Tiles parts, Loaded loaded);
  /// Runs the epilogue through its row op or its swap, and gives the whole tile
  /// of each value from which the rest starts.
  BlockBuilder::Tiles turn(const OutputTile &tile, mlir::Value accumulators);
  void finishPiece(const OutputTile &tile, mlir::ValueRange starts,
                   size_t number);
  void storeResult(int64_t number, mlir::Value piece, net::Index corner,
                   AffineExpr use);

  BlockBuilder &b;
  const GemmLayout &layout;
  const GemmProblem &problem;
  const Anchors &anchors;
  /// The ops as far as the row op or the swap, if there is one, and those that
  /// are left.
  std::optional<TileEpilogue> front;
  TileEpilogue back;
  std::optional<MomentWriter> moments;
  std::optional<MomentReader> statistics;
  std::optional<TileMomentWriter> tileMoments;
  /// The scale and the mean of the tile's rows, once they are known.
  BlockBuilder::Tiles rowValues;
  /// A view of each result but the moments, and TMA's of those that it stores.
  llvm::SmallVector<mlir::Value> results, descriptors;
  mlir::Value staging, columnValues;
  /// The tile's element values, if they are loaded ahead of its main loop.
  Loaded preloaded;
  /// Each piece's first row and column, and the element values of those that
  /// have been requested.
  llvm::SmallVector<std::pair<int64_t, int64_t>> corners;
  llvm::SmallVector<Loaded, 0> requested;
  /// Column values that have been loaded, and where each is to go.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> unpublished;
};

/// A softmax or a norm of the rows of `tile`, which are `length` long.
mlir::Value applyRowOp(BlockBuilder &builder, net::RowOp op, mlir::Value tile,
                       int64_t length);

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H
