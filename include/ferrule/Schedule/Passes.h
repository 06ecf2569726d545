//===- Passes.h - Passes that lay tensors out -----------------------------===//

#ifndef FERRULE_SCHEDULE_PASSES_H
#define FERRULE_SCHEDULE_PASSES_H

#include "dialects/Net/Model.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {
#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

#endif // FERRULE_SCHEDULE_PASSES_H
