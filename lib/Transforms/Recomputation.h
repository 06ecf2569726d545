//===- Recomputation.h - Values that are cheaper to make than to keep -----===//

#ifndef FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H
#define FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// The large values that a few cheap ops make of small ones, and of at most one
/// large one which is stored anyway and is no wider. A norm's result is one,
/// given its statistics. Each reader can make such a value for itself, and
/// reads no more by that.
///
/// The map gives how often a reader may evaluate each element.
llvm::DenseMap<mlir::Value, int64_t> findRecomputable(mlir::Block &block);

/// The values whose elements are compared with those of another tensor. A
/// maximum that was rounded would equal nothing that it was taken from, and its
/// gradient would be lost.
llvm::DenseSet<mlir::Value> findCompared(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_RECOMPUTATION_H
