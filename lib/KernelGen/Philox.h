//===- Philox.h - Random bits from a counter ------------------------------===//

#ifndef FERRULE_LIB_KERNELGEN_PHILOX_H
#define FERRULE_LIB_KERNELGEN_PHILOX_H

#include "KernelBuilder.h"

namespace ferrule {

/// Philox4x32-10 (Salmon et al., 2011) of the counter `[block, stream, step]`.
/// `seed` and `step` are i64, and the others and the results i32.
std::array<Scalar, 4> buildPhilox(KernelBuilder &builder, Scalar seed,
                                  Scalar step, Scalar stream, Scalar block);

/// The top 24 bits of `word`, as a number from 0 to below 1.
Scalar toUniform(KernelBuilder &builder, Scalar word);

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_PHILOX_H
