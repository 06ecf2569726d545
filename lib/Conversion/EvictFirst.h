//===- EvictFirst.h - Loads whose lines should leave L2 first -------------===//

#ifndef FERRULE_LIB_CONVERSION_EVICTFIRST_H
#define FERRULE_LIB_CONVERSION_EVICTFIRST_H

#include "ThreadLowering.h"

namespace ferrule {

/// Passes each kernel's `tile.evict_first` on to the ops that read the
/// arguments in it.
void markEvictFirst(mlir::ModuleOp module);
/// The operand of `.L2::cache_hint` for an op that was marked, or else null.
mlir::Value buildCachePolicy(mlir::ImplicitLocOpBuilder &b,
                             mlir::Operation *op);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_EVICTFIRST_H
