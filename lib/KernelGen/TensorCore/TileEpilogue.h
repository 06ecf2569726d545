//===- TileEpilogue.h - The ops after a product, on its tiles -------------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_TILEEPILOGUE_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_TILEEPILOGUE_H

#include "BlockBuilder.h"
#include "ferrule/Schedule/GemmProblem.h"

namespace ferrule {

/// A view of `shape` of `tensor`, which is indexed like `member` or broadcast
/// to it. `member` is in the epilogue of `anchor`, whose index `indexOf` gives.
mlir::Value viewByAnchor(BlockBuilder &builder, mlir::Value anchor,
                         mlir::Value member, mlir::Value tensor,
                         net::ShapeRef shape,
                         llvm::function_ref<net::Index(net::IndexRef)> indexOf);
/// The same, by the [batch, row, column] of `product`.
mlir::Value viewByProduct(BlockBuilder &builder, const GemmOperands &product,
                          mlir::Value member, mlir::Value tensor);

/// The elementwise ops from some values in an epilogue, whose tiles the
/// generator has, to some later ones. Reshapes and transposes among them move
/// no element out of its tile, and only change the views through which other
/// tensors are seen.
class TileEpilogue {
public:
  /// `viewBy` sees a tensor that one of the ops reads as the tiles do.
  TileEpilogue(
      BlockBuilder &builder, mlir::ValueRange starts, mlir::ValueRange ends,
      llvm::function_ref<mlir::Value(mlir::Value member, mlir::Value tensor)>
          viewBy);
  TileEpilogue(BlockBuilder &builder, const GemmOperands &product,
               mlir::ValueRange starts, mlir::ValueRange ends)
      : TileEpilogue(builder, starts, ends,
                     [&](mlir::Value member, mlir::Value tensor) {
                       return viewByProduct(builder, product, member, tensor);
                     }) {}

  /// For ends that are rounded to 16 bits, and so lose nothing by it.
  void approximateExponentials() { isApproximate = true; }

  /// What the ops read from outside the epilogue, and a view of each.
  const llvm::MapVector<mlir::OpOperand *, mlir::Value> &getInputs() const {
    return inputs;
  }
  /// Loads each of those for the tile at `corner`.
  llvm::SmallVector<mlir::Value> loadInputs(net::IndexRef corner,
                                            tile::RegistersType like);
  /// Gives a tile of each end, from one of each start and of each input.
  llvm::SmallVector<mlir::Value> apply(mlir::ValueRange tiles,
                                       mlir::ValueRange loaded);

private:
  Scalars compute(const Scalars &elements);

  BlockBuilder &b;
  llvm::SmallVector<mlir::Value> starts, ends;
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::MapVector<mlir::OpOperand *, mlir::Value> inputs;
  bool isApproximate = false;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_TILEEPILOGUE_H
