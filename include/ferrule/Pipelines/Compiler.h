//===- Compiler.h - From a model to an artifact ---------------------------===//

#ifndef FERRULE_PIPELINES_COMPILER_H
#define FERRULE_PIPELINES_COMPILER_H

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Pipelines/Pipelines.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

struct CompileOptions {
  schema::Precision precision = schema::Precision::TF32;
  bool fuse = true;

  enum class GpuCode : uint8_t { None, PTX, Cubin };
  GpuCode gpuCode = GpuCode::Cubin;
  bool forSimulator = true;
};

/// A copy of `model` at `stage`. Errors are diagnostics.
mlir::OwningOpRef<mlir::ModuleOp> lower(mlir::ModuleOp model, Stage stage,
                                        const CompileOptions &options);

/// Compiles the kernels of a module at `Stage::Thread`, and adds its plan.
mlir::FailureOr<Artifact> emitArtifact(mlir::ModuleOp module,
                                       const CompileOptions &options);

/// Compiles `model`. The artifact has its constants, and weights of zero.
mlir::FailureOr<Artifact> compile(mlir::ModuleOp model,
                                  const CompileOptions &options);

} // namespace ferrule

#endif // FERRULE_PIPELINES_COMPILER_H
