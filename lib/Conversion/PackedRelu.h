//===- PackedRelu.h - A clamp at zero that costs no instruction -----------===//

#ifndef FERRULE_LIB_CONVERSION_PACKEDRELU_H
#define FERRULE_LIB_CONVERSION_PACKEDRELU_H

#include "mlir/IR/Operation.h"

namespace ferrule {

/// Where a vector of 16-bit floats is made of f32 values that were clamped at
/// zero, clamps and rounds each pair with one NVVM op.
void foldReluIntoRounding(mlir::Operation *root);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_PACKEDRELU_H
