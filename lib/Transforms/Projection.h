//===- Projection.h - Products whose channels can be rearranged -----------===//

#ifndef FERRULE_LIB_TRANSFORMS_PROJECTION_H
#define FERRULE_LIB_TRANSFORMS_PROJECTION_H

#include "dialects/Net/Model.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/TensorBuilder.h"

namespace ferrule {

/// A contraction of an input with constant weights, one dimension of which
/// holds the result's last. Channels can then be joined or reordered at load.
struct Projection {
  /// `dependent` are the values that need an input.
  static std::optional<Projection>
  find(net::ContractOp op, const llvm::DenseSet<mlir::Value> &dependent);

  /// Whether the two differ only in their channels.
  bool isLike(Projection other);
  /// Builds the same product with other `weights`.
  net::ContractOp rebuild(TensorBuilder &b, mlir::Value weights);

  net::ContractOp op;
  /// The dimension of the weights that holds the channels.
  int64_t dim;
};

/// Runs of `first` and of `second` in turn, along `axis`.
mlir::Value interleave(TensorBuilder &b, mlir::Value first, mlir::Value second,
                       int64_t axis, int64_t run = swappedRun);

/// Moves what follows from weights alone to the top of the model.
void raiseWeights(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_PROJECTION_H
