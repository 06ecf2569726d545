//===- Moments.h - A norm's statistics, from one kernel to the next -------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_MOMENTS_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_MOMENTS_H

#include "BlockBuilder.h"
#include "ferrule/Schedule/GemmLayout.h"

namespace ferrule {

/// Stores the `net.moments` of a product's rows, as their pieces are finished.
class MomentWriter {
public:
  MomentWriter(BlockBuilder &builder, const GemmProblem &problem,
               mlir::Value result);

  /// The pieces of a slab must come from left to right. `corner` is the first
  /// [batch, row, column] of this one.
  void add(mlir::Value piece, net::IndexRef corner);

private:
  void store(llvm::SmallVector<mlir::Value> slices, net::IndexRef corner);

  BlockBuilder &b;
  net::MomentsOp op;
  int64_t length;
  /// A view of each moment by [batch, row, part].
  llvm::SmallVector<mlir::Value, 2> targets;
  /// By a slab's first row, equal slices of the part that it has begun.
  llvm::DenseMap<AffineExpr, llvm::SmallVector<mlir::Value>> begun;
};

/// Computes the `net.merge_moments` of a tile's rows.
class MomentReader {
public:
  MomentReader(BlockBuilder &builder, const GemmLayout &layout);

  /// Starts to load the moments of the rows from `row` on.
  void load(AffineExpr row);
  /// Gives a column of scales, and one of means.
  llvm::SmallVector<mlir::Value> merge();

private:
  mlir::Value average(mlir::Value tile);

  BlockBuilder &b;
  const GemmLayout &layout;
  int64_t parts;
  llvm::SmallVector<mlir::Value, 2> sources, loaded;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_MOMENTS_H
