//===- Translate.h - From IR to what an artifact holds --------------------===//

#ifndef FERRULE_TARGET_TRANSLATE_H
#define FERRULE_TARGET_TRANSLATE_H

#include "dialects/Net/Dims.h"
#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Gpu.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

void registerTranslations(mlir::DialectRegistry &registry);

/// Optimises a module of NVVM kernels, and prints it as PTX.
mlir::FailureOr<std::string> translateToPTX(mlir::ModuleOp module,
                                            const Gpu &gpu);

/// Stores a module of simulator functions as LLVM bitcode.
mlir::FailureOr<std::vector<uint8_t>> translateToBitcode(mlir::ModuleOp module);

/// Each `tile.func` and each `plan.external` of `module`, in order.
llvm::SmallVector<mlir::Operation *> listKernels(mlir::ModuleOp module);

/// Describes a module of such kernels and an allocated plan. The kernels have
/// no code yet, and the weights are zero.
Artifact translatePlan(mlir::ModuleOp module);

/// Lists `dims` in `program`, with their sizes as the defaults.
void declareDims(Program &program, const net::Dims &dims);

} // namespace ferrule

#endif // FERRULE_TARGET_TRANSLATE_H
