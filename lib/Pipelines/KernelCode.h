//===- KernelCode.h - The code of an artifact's kernels -------------------===//

#ifndef FERRULE_LIB_PIPELINES_KERNELCODE_H
#define FERRULE_LIB_PIPELINES_KERNELCODE_H

#include "ferrule/Pipelines/Compiler.h"

namespace ferrule {

/// Compiles `kernels`, which are those of `artifact`.
mlir::FailureOr<Artifact> addCode(Artifact artifact,
                                  llvm::ArrayRef<mlir::Operation *> kernels,
                                  mlir::MLIRContext *context,
                                  const CompileOptions &options);

} // namespace ferrule

#endif // FERRULE_LIB_PIPELINES_KERNELCODE_H
