//===- Recomputation.h - Values that are cheaper to make than to keep -----===//

#ifndef FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H
#define FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// A smaller tensor stays in L2, where it costs little to keep or to read
/// again.
inline bool isLarge(mlir::Value value) { return net::sizeOf(value) >= 1 << 20; }

/// The large values that a few cheap ops make of small ones, and of at most one
/// large one which is stored anyway and is no wider. A norm's result is one,
/// given its statistics. Each reader can make such a value for itself, and
/// reads no more by that.
///
/// The map gives how often a reader may evaluate each element.
llvm::DenseMap<mlir::Value, int64_t> findRecomputable(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H
