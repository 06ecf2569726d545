//===- Variants.h - The ranges of sizes that get kernels of their own -----===//

#ifndef FERRULE_LIB_PIPELINES_VARIANTS_H
#define FERRULE_LIB_PIPELINES_VARIANTS_H

#include "ferrule/Target/Link.h"

namespace ferrule {

struct Variants {
  /// Splits `model`, whose default `sizes` are each NAME=SIZE. A model without
  /// named dimensions has no variants.
  static mlir::FailureOr<Variants> find(mlir::ModuleOp model,
                                        llvm::ArrayRef<std::string> sizes);
  /// Drops those that the default sizes do not run. One with a module stays.
  void keepDefault();

  Signature signature;
  /// The first whose conditions hold runs. The modules are yet to be compiled.
  std::vector<Variant> list;
};

} // namespace ferrule

#endif // FERRULE_LIB_PIPELINES_VARIANTS_H
