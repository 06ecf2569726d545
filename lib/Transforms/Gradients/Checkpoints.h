//===- Checkpoints.h - Ops that a gradient computes again -----------------===//

#ifndef FERRULE_LIB_TRANSFORMS_GRADIENTS_CHECKPOINTS_H
#define FERRULE_LIB_TRANSFORMS_GRADIENTS_CHECKPOINTS_H

#include "dialects/Net/Net.h"
#include "llvm/ADT/DenseMap.h"

namespace ferrule {

/// The ops whose locations have the same `net.checkpoint` make up a checkpoint.
/// A gradient uses copies of them, so only what they read is kept until then.
/// That changes no value, which is why a location can say it: rewrites hand
/// those on.
class Checkpoints {
public:
  /// `ops` are those of a model before its gradient.
  explicit Checkpoints(llvm::ArrayRef<mlir::Operation *> ops);

  /// The op whose values the rule for `op` is to use. The first time that a
  /// checkpoint is needed, `builder` copies all of it.
  mlir::Operation *find(mlir::OpBuilder &builder, mlir::Operation *op);

private:
  void copy(mlir::OpBuilder &builder, mlir::Attribute checkpoint);

  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::Operation *>> members;
  llvm::DenseMap<mlir::Operation *, mlir::Operation *> copies;
  /// What follows from the model's inputs.
  llvm::DenseSet<mlir::Value> activations;
};

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_GRADIENTS_CHECKPOINTS_H
