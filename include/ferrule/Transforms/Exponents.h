//===- Exponents.h - Values that end up in an exponential -----------------===//

#ifndef FERRULE_TRANSFORMS_EXPONENTS_H
#define FERRULE_TRANSFORMS_EXPONENTS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// The floats of `block`, and of its fusions, that reach a softmax or an `exp`
/// through pointwise ops and reductions alone. Attention's scores are such.
///
/// An exponential turns an absolute error into a relative one, so these values
/// cannot be stored in 16 bits: bf16 moves a score of 100 by up to 0.25, and
/// its share by 28%.
llvm::DenseSet<mlir::Value> findExponents(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_TRANSFORMS_EXPONENTS_H
