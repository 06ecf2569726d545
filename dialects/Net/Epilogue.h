//===- Epilogue.h - Which ops may follow an anchor in one kernel ----------===//

#ifndef FERRULE_DIALECTS_NET_EPILOGUE_H
#define FERRULE_DIALECTS_NET_EPILOGUE_H

#include "dialects/Net/Net.h"
#include "llvm/ADT/SetVector.h"

namespace ferrule::net {

/// An anchor and ops downstream of it, in program order.
///
/// The thread that holds one element of the anchor must be able to compute one
/// element of each op from it, or none after a slice. So the members that meet
/// in an op must list their elements in the same order. A row op needs all the
/// elements, and may join only while a single use is open.
///
/// A thread of a tensor-core kernel also has the element that a `net.swap` asks
/// for, and its row's statistics. An op that reads those is a member too.
class Epilogue {
public:
  explicit Epilogue(mlir::Operation *anchor) { append(anchor); }

  bool holds(mlir::Value value) const;
  /// Whether `op` reads a member's result, or statistics.
  bool feeds(mlir::Operation *op) const;
  /// Whether `op`, the first such reader that is not a member, may become one.
  bool accepts(mlir::Operation *op) const;
  /// Whether `op` is a contraction whose first operand is all that is used of
  /// the epilogue, and so may start another in the same kernel.
  bool leadsInto(mlir::Operation *op) const;
  void append(mlir::Operation *op);

  /// Whether only the last member's result is used outside.
  bool isClosed() const;
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops.getArrayRef(); }

private:
  /// Whether `value` is a member that has the shape and the order of the
  /// anchor, a contraction with its channels last.
  bool liesLikeProduct(mlir::Value value) const;
  /// Whether all that is used of the epilogue could start another.
  bool canBeFollowed() const {
    return openUses == 1 && !hasRowOp && !hasSlice && !needsTiles;
  }

  llvm::SmallSetVector<mlir::Operation *, 8> ops;
  int64_t openUses = 0;
  /// For each member, the last op before it that changed the order.
  llvm::DenseMap<mlir::Operation *, mlir::Operation *> orders;
  bool hasRowOp = false, hasSlice = false, needsTiles = false;
};

/// Whether `op` reads a result of `net.merge_moments`.
bool readsStatistics(mlir::Operation *op);

/// Whether `value` leads only to the first operands of contractions.
bool isPrologue(mlir::Value value);

/// The first op of a fusion's `body` that cannot follow its anchors, or null.
mlir::Operation *findStrayOp(mlir::Block &body);

/// Checks that `body` can become one kernel with the given signature.
llvm::LogicalResult verifyFusedBody(mlir::Operation *owner, mlir::Block &body,
                                    mlir::TypeRange inputs,
                                    mlir::TypeRange results);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_EPILOGUE_H
