//===- Updates.h - States that are updated in place -----------------------===//

#ifndef FERRULE_LIB_CONVERSION_UPDATES_H
#define FERRULE_LIB_CONVERSION_UPDATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule {

/// Arranges a fused `model` so that the fusion that gives a state its next
/// value can write straight into it: that fusion comes after all other readers,
/// and itself reads only the elements that it writes. Where this cannot be, a
/// copy at the end does the update.
void arrangeUpdates(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_UPDATES_H
