//===- Reference.h - What a model means, in float64 -----------------------===//

#ifndef FERRULE_REFERENCE_REFERENCE_H
#define FERRULE_REFERENCE_REFERENCE_H

#include "ferrule/Support/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule {

/// Interprets a verified model in the plainest way, and returns its outputs as
/// f64 or, for conditions, i1. Only `net.cast` rounds.
///
/// It shares no arithmetic with the compiler, so that the two cannot be wrong
/// together.
std::vector<Tensor> interpret(mlir::func::FuncOp model,
                              const NamedTensors &inputs,
                              const NamedTensors &weights);

} // namespace ferrule

#endif // FERRULE_REFERENCE_REFERENCE_H
