//===- Link.h - The variants of a model as one program --------------------===//

#ifndef FERRULE_TARGET_LINK_H
#define FERRULE_TARGET_LINK_H

#include "dialects/Net/Dims.h"
#include "ferrule/Artifact/Artifact.h"

namespace ferrule {

/// A model compiled for some of its sizes.
struct Variant {
  /// Its conditions, beyond the model's ranges.
  std::vector<std::string> when;
  /// Null if there is nothing to compute at those sizes.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Those that it is scheduled for.
  net::Dims dims;
};

/// What the variants of a model have in common.
struct Signature {
  net::Dims dims;
  /// The inputs, and then the outputs.
  std::vector<Extents> ports;
};

/// Describes variants at `Stage::Thread` as `translatePlan` does one module.
/// They share their weights, and whatever they prepare in the same way. `funcs`
/// gets the artifact's kernels, as `listKernels` gives them.
Artifact link(const Signature &signature, llvm::ArrayRef<Variant> variants,
              llvm::SmallVectorImpl<mlir::Operation *> &funcs);

} // namespace ferrule

#endif // FERRULE_TARGET_LINK_H
