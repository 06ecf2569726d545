//===- Scaling.h - Constant factors, multiplied together at load ----------===//

#ifndef FERRULE_LIB_TRANSFORMS_QUANTIZED_SCALING_H
#define FERRULE_LIB_TRANSFORMS_QUANTIZED_SCALING_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// Shortens the way from each product of bytes to the next `net.quantize`. The
/// scales on both sides and a batch norm's gain become one factor, so that a
/// convolution's usual epilogue is a conversion, an FMA and a conversion.
void foldScales(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_QUANTIZED_SCALING_H
