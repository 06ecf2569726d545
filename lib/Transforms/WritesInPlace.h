//===- WritesInPlace.h - Scatters that need no copy of their table --------===//

#ifndef FERRULE_LIB_TRANSFORMS_WRITESINPLACE_H
#define FERRULE_LIB_TRANSFORMS_WRITESINPLACE_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// Scatters that lead, with only reshapes between them, from a state or a
/// carried value to its `next` value.
struct WritesInPlace {
  static std::vector<WritesInPlace> find(mlir::func::FuncOp model);

  mlir::Value table;
  llvm::SmallVector<net::ScatterOp> scatters;
  mlir::OpOperand *next;
};

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_WRITESINPLACE_H
