//===- Pipelines.h - The order of the passes ------------------------------===//

#ifndef FERRULE_PIPELINES_PIPELINES_H
#define FERRULE_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"

namespace ferrule {

/// How far a model has been lowered.
enum class Stage : uint8_t {
  Net,    ///< General forms, with weight-only work marked.
  Fused,  ///< Fusions.
  Tile,   ///< Kernels with schedules, and their launches.
  Plan,   ///< The same, with offsets and edges.
  Thread, ///< Each kernel as the program of one thread.
  NVVM,   ///< Each kernel in the LLVM and NVVM dialects.
  PTX,    ///< No longer IR: passes stop at NVVM.
};

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass, and the pipeline `ferrule-lower`, known by name.
void registerPasses();

/// Adds the passes that lead to `stage` from the one before.
void buildStage(mlir::OpPassManager &passes, Stage stage, bool fuse = true);
/// Adds the passes that take a model as written to the stage `last`.
void buildPipeline(mlir::OpPassManager &passes, Stage last, bool fuse = true);

} // namespace ferrule

#endif // FERRULE_PIPELINES_PIPELINES_H
