//===- Fusions.h - Building fusions from ops ------------------------------===//

#ifndef FERRULE_TRANSFORMS_FUSIONS_H
#define FERRULE_TRANSFORMS_FUSIONS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// Builds a fusion that computes `result` with copies of `ops`, which are in
/// program order. Whatever else they read becomes its inputs.
net::FusionOp buildFusion(mlir::OpBuilder &builder,
                          llvm::ArrayRef<mlir::Operation *> ops,
                          mlir::Value result);

/// Whether a fusion can write `output`, an operand of the return, in place:
/// no earlier output and no prepared value needs the same result.
bool hasOwnFusion(mlir::OpOperand &output);

/// Erases the ops of `block` whose results are not used.
void eraseDeadOps(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_TRANSFORMS_FUSIONS_H
