//===- GemmEpilogue.h - From a tile's accumulators to stored results ------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H

#include "TileEpilogue.h"
#include "TileScheduler.h"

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
  net::Index getCorner(const OutputTile &tile, int64_t row, int64_t column);
  mlir::Value findView(mlir::OpOperand *input) const;
  /// A tile's part of the shared memory for one column value.
  mlir::Value getColumns(const OutputTile &tile, int64_t value, int64_t first,
                         int64_t count);
  void loadColumns(const OutputTile &tile);
  void publishColumns();
  /// Runs `ops` on the part of a tile from `row` and `column` on. `getPart`
  /// gives that, laid out `like` this, once the loads from global memory are
  /// under way.
  llvm::SmallVector<mlir::Value>
  apply(TileEpilogue &ops, const OutputTile &tile, int64_t row, int64_t column,
        tile::RegistersType like, llvm::function_ref<mlir::Value()> getPart);
  void finishPiece(const OutputTile &tile, mlir::Value accumulators,
                   int64_t row, int64_t column, AffineExpr use);

  BlockBuilder &b;
  const GemmLayout &layout;
  const GemmProblem &problem;
  net::RowOp rowOp;
  /// The ops as far as the row op, if there is one, and those that are left.
  std::optional<TileEpilogue> front;
  TileEpilogue back;
  /// A view of each result, and TMA's of the first.
  llvm::SmallVector<mlir::Value> results;
  mlir::Value descriptor;
  mlir::Value staging, columnValues;
  /// The tile's element values, if they are loaded ahead of its main loop.
  llvm::DenseMap<mlir::OpOperand *, mlir::Value> preloaded;
  /// Column values that have been loaded, and where each is to go.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> unpublished;
};

/// A softmax or a norm of the rows of `tile`, which are `length` long.
mlir::Value applyRowOp(BlockBuilder &builder, net::RowOp op, mlir::Value tile,
                       int64_t length);

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_GEMMEPILOGUE_H
