//===- ByteConversions.h - Floats to bytes and back, in PTX ---------------===//

#ifndef FERRULE_LIB_CONVERSION_BYTECONVERSIONS_H
#define FERRULE_LIB_CONVERSION_BYTECONVERSIONS_H

#include "mlir/IR/Operation.h"

namespace ferrule {

/// Replaces the `arith` ops that quantise, unpack or convert 8-bit floats by
/// single instructions. Neighbours in a vector share one.
void selectByteConversions(mlir::Operation *root);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_BYTECONVERSIONS_H
