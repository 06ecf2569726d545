//===- Compared.h - Values whose every bit matters ------------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_COMPARED_H
#define FERRULE_LIB_TRANSFORMS_COMPARED_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// The values whose elements are compared with those of another tensor. A
/// maximum that was rounded would equal nothing that it was taken from, and its
/// gradient would be lost.
llvm::DenseSet<mlir::Value> findCompared(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_COMPARED_H
