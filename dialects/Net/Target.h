//===- Target.h - The GPU that a module is compiled for -------------------===//

#ifndef FERRULE_DIALECTS_NET_TARGET_H
#define FERRULE_DIALECTS_NET_TARGET_H

#include "dialects/Net/Net.h"
#include "mlir/IR/BuiltinOps.h"

#define GET_ATTRDEF_CLASSES
#include "dialects/Net/NetAttrs.h.inc"

namespace ferrule::net {

/// Makes `gpu` the target of `module`.
void setTarget(mlir::ModuleOp module, const Gpu &gpu);

/// Checks the value of an op's `net.target`.
llvm::LogicalResult verifyTarget(mlir::Operation *op, mlir::Attribute target);

/// All that the attribute says of `gpu`, as it is printed.
std::string spell(const Gpu &gpu);

/// A feature as the attribute names it.
llvm::StringRef spell(Feature feature);

/// The target's instruction for operands of `element`, or null. f32 is
/// multiplied as TF32.
const MmaShape *findMma(const Gpu &gpu, MmaScope scope, mlir::Type element);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_TARGET_H
