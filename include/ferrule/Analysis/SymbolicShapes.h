//===- SymbolicShapes.h - The extents of a model's values -----------------===//

#ifndef FERRULE_ANALYSIS_SYMBOLICSHAPES_H
#define FERRULE_ANALYSIS_SYMBOLICSHAPES_H

#include "dialects/Net/Dims.h"

namespace ferrule {

/// The extents of each value of a model as it was written, and the sizes at
/// which its ops fit together.
struct SymbolicShapes {
  /// The model may hold no `net.attention`.
  static mlir::FailureOr<SymbolicShapes> infer(mlir::func::FuncOp model);

  /// Those of a value that is not listed are those of its type.
  Extents get(mlir::Value value) const;
  /// What the op takes its operand's to be, which under the conditions is the
  /// same.
  Extents get(mlir::OpOperand &use) const;

  /// The conditions, after those that narrow `wider` to the model's ranges.
  std::vector<std::string> listConditions(const Ranges &wider) const;
  /// One of those that fails at the sizes of `given`.
  std::optional<std::string> findUnmet(const net::Dims &given) const;

  /// The ranges leave out the sizes at their ends that fail a condition.
  net::Dims dims;
  std::vector<std::string> conditions;
  llvm::DenseMap<mlir::Value, Extents> values;
  llvm::DenseMap<mlir::OpOperand *, Extents> uses;
  /// What each `net.contract` sums over.
  llvm::DenseMap<mlir::Operation *, Extents> sums;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_SYMBOLICSHAPES_H
