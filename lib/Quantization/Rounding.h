//===- Rounding.h - Tensors rounded to codes, and dequantised -------------===//

#ifndef FERRULE_LIB_QUANTIZATION_ROUNDING_H
#define FERRULE_LIB_QUANTIZATION_ROUNDING_H

#include "Layers.h"

namespace ferrule {

/// `x` with one scale, for magnitudes up to `peak`.
mlir::Value roundActivations(mlir::Value x, double peak, Scheme scheme);

/// The two operands of a layer whose weights are rounded.
std::array<mlir::Value, 2> roundWeights(const Layer &layer, Scheme scheme);

} // namespace ferrule

#endif // FERRULE_LIB_QUANTIZATION_ROUNDING_H
