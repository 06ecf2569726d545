//===- Rounding.h - How far rounding can move a result --------------------===//

#ifndef FERRULE_LIB_REFERENCE_ROUNDING_H
#define FERRULE_LIB_REFERENCE_ROUNDING_H

#include "Array.h"

namespace ferrule::reference {

/// Sets the radii of `result`, which is `op` applied to `operands`, for
/// arithmetic in f32. The operands have their radii.
void boundArithmetic(mlir::Operation *op, llvm::ArrayRef<Array> operands,
                     Array &result, bool hasTensorCores);

/// Widens the radii of `array` by what storing it as `element` can add.
void boundStorage(mlir::Type element, Array &array);

/// Widens the radii of `array` for its use as a factor on the tensor cores.
void boundFactor(mlir::Type element, Array &array);

} // namespace ferrule::reference

#endif // FERRULE_LIB_REFERENCE_ROUNDING_H
