//===- TargetCheck.h - Whether kernels keep to their target ---------------===//

#ifndef FERRULE_LIB_CONVERSION_TARGETCHECK_H
#define FERRULE_LIB_CONVERSION_TARGETCHECK_H

#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// Reports each op in the `tile.func`s of `module` that needs a feature or an
/// MMA shape which the target lacks.
llvm::LogicalResult checkInstructions(mlir::ModuleOp module);

/// Reports each `tile.func` whose blocks or clusters are too large.
llvm::LogicalResult checkLaunchLimits(mlir::ModuleOp module);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_TARGETCHECK_H
