//===- Dependents.h - Which of a kernel's values follow from which --------===//

#ifndef FERRULE_ANALYSIS_DEPENDENTS_H
#define FERRULE_ANALYSIS_DEPENDENTS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// `roots`, and all that is computed from them in `body`.
inline llvm::DenseSet<mlir::Value> findDependents(mlir::Block &body,
                                                  mlir::ValueRange roots) {
  llvm::DenseSet<mlir::Value> found(llvm::from_range, roots);
  body.walk([&](mlir::Operation *op) {
    if (llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
          return found.contains(operand);
        }))
      found.insert_range(op->getResults());
  });
  return found;
}

/// The values that need an argument which is not `invariant`.
inline llvm::DenseSet<mlir::Value> findVariant(mlir::Block &body,
                                               net::ShapeRef invariant) {
  llvm::SmallVector<mlir::Value> roots;
  for (mlir::BlockArgument argument : body.getArguments())
    if (!llvm::is_contained(invariant, argument.getArgNumber()))
      roots.push_back(argument);
  return findDependents(body, roots);
}

/// The results of anchors, statistics, and all that follows from them.
inline llvm::DenseSet<mlir::Value> findEpilogue(mlir::Block &body) {
  llvm::SmallVector<mlir::Value> roots;
  for (mlir::Operation &op : body)
    if (net::isAnchor(&op) || llvm::isa<net::MergeMomentsOp>(op))
      llvm::append_range(roots, op.getResults());
  return findDependents(body, roots);
}

} // namespace ferrule

#endif // FERRULE_ANALYSIS_DEPENDENTS_H
