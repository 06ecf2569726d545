//===- Passes.h - Passes that rewrite one dialect into itself -------------===//

#ifndef FERRULE_TRANSFORMS_PASSES_H
#define FERRULE_TRANSFORMS_PASSES_H

#include "dialects/Net/Model.h"
#include "dialects/Plan/Plan.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/Transforms/Passes.h.inc"

/// Writes out as products each attention, and each gradient of one, that
/// `spares` does not hold for.
void decomposeAttention(mlir::func::FuncOp model,
                        llvm::function_ref<bool(net::Attending)> spares = {});
/// What `--net-generalize` does.
void generalizeLayers(mlir::func::FuncOp model,
                      llvm::function_ref<bool(net::Attending)> spares = {});
} // namespace ferrule

#endif // FERRULE_TRANSFORMS_PASSES_H
