//===- Model.h - A module seen as one network -----------------------------===//

#ifndef FERRULE_DIALECTS_NET_MODEL_H
#define FERRULE_DIALECTS_NET_MODEL_H

#include "dialects/Net/Net.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::net {

/// Checks what no single op can: that `model` holds only `net` ops, that names
/// are unambiguous, and that nothing prepared depends on an input.
llvm::LogicalResult verifyModel(mlir::func::FuncOp model);

inline constexpr size_t maxModelOps = 100000;

/// Replaces each call by the ops of its function, and erases the *helpers*: the
/// functions that are called or private.
llvm::LogicalResult inlineHelpers(mlir::ModuleOp module);

/// Returns the module's one function, verified. It has no helpers.
mlir::FailureOr<mlir::func::FuncOp> getModel(mlir::ModuleOp module,
                                             size_t maxOps = maxModelOps);

std::string getInputName(mlir::func::FuncOp model, unsigned index);
std::string getOutputName(mlir::func::FuncOp model, unsigned index);

/// How many of the results, from the first, are outputs. The rest update
/// states.
unsigned countOutputs(mlir::func::FuncOp model);
llvm::StringRef getUpdatedName(mlir::func::FuncOp model, unsigned index);
/// The name of a weight or a state, and else nothing.
llvm::StringRef getDeclaredName(mlir::Operation *op);

/// The values that change with the model's inputs or states, or come from a
/// loop. All others follow from weights and constants.
llvm::DenseSet<mlir::Value> findInputDependent(mlir::func::FuncOp model);

/// The functions of a model, each of which serves some of its sizes.
llvm::SmallVector<mlir::func::FuncOp> getBranches(mlir::ModuleOp module);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_MODEL_H
