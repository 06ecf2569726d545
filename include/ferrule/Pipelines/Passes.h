//===- Passes.h - Passes that bring in what a compile is given ------------===//

#ifndef FERRULE_PIPELINES_PASSES_H
#define FERRULE_PIPELINES_PASSES_H

#include "ferrule/Pipelines/Pipelines.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/Pipelines/Passes.h.inc"

std::unique_ptr<mlir::Pass> createTileApplyTunings(schema::Precision precision,
                                                   const TuningSource &source);
} // namespace ferrule

#endif // FERRULE_PIPELINES_PASSES_H
