//===- Describe.h - IR in the terms that users and the runtime know -------===//

#ifndef FERRULE_ANALYSIS_DESCRIBE_H
#define FERRULE_ANALYSIS_DESCRIBE_H

#include "ferrule/Support/Tensor.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Location.h"

namespace ferrule {

/// The layer names in `loc` or, if it has none, "model.mlir:12,13".
std::string describe(mlir::Location loc);

DType toDType(mlir::Type element);
/// The host's view of a tensor or memref type.
TensorType toTensorType(mlir::Type type);

/// The elements of `constant`, bit for bit.
Tensor toTensor(mlir::ElementsAttr constant);

/// The part of a training step that `loc` names: backward, optimiser or loss,
/// and else forward.
llvm::StringRef findPhase(mlir::Location loc);

} // namespace ferrule

#endif // FERRULE_ANALYSIS_DESCRIBE_H
