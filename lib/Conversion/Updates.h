//===- Updates.h - States and carried values that are updated in place ----===//

#ifndef FERRULE_LIB_CONVERSION_UPDATES_H
#define FERRULE_LIB_CONVERSION_UPDATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule {

/// Arranges a fused `model` so that the fusion that gives a state, or a value
/// that is carried in place, its next value can write straight into it: that
/// fusion comes after all other readers, and itself reads only the elements
/// that it writes. Where this cannot be, a copy keeps the two values apart.
llvm::LogicalResult arrangeUpdates(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_UPDATES_H
