//===- Passes.h - Passes from one dialect to the next ---------------------===//

#ifndef FERRULE_CONVERSION_PASSES_H
#define FERRULE_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/Conversion/Passes.h.inc"
} // namespace ferrule

#endif // FERRULE_CONVERSION_PASSES_H
