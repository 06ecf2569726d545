//===- Passes.h - The pass that writes each thread's program --------------===//

#ifndef FERRULE_KERNELGEN_PASSES_H
#define FERRULE_KERNELGEN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/KernelGen/Passes.h.inc"
} // namespace ferrule

#endif // FERRULE_KERNELGEN_PASSES_H
