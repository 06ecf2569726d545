//===- Passes.h - Passes that ask the kernel families ---------------------===//

#ifndef FERRULE_FAMILIES_PASSES_H
#define FERRULE_FAMILIES_PASSES_H

#include "dialects/Net/Model.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/Families/Passes.h.inc"

/// Lets passes that run alone ask for a `Choice` that no pass has recorded.
void registerFamilies(mlir::DialectRegistry &registry);
} // namespace ferrule

#endif // FERRULE_FAMILIES_PASSES_H
