//===- OwnElements.h - Whether a fusion may write over an input -----------===//

#ifndef FERRULE_LIB_CONVERSION_OWNELEMENTS_H
#define FERRULE_LIB_CONVERSION_OWNELEMENTS_H

#include "mlir/IR/ValueRange.h"

namespace ferrule {

/// Whether the thread that writes an element of a fusion's `result` is the only
/// one to use that element of the memory whose `old` values are given.
bool readsOnlyOwnElements(mlir::OpResult result, mlir::ValueRange old);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_OWNELEMENTS_H
