//===- Epilogue.h - Which ops may follow an anchor in one kernel ----------===//

#ifndef FERRULE_DIALECTS_NET_EPILOGUE_H
#define FERRULE_DIALECTS_NET_EPILOGUE_H

#include "dialects/Net/Net.h"
#include "llvm/ADT/SetVector.h"

namespace ferrule::net {

/// An anchor and ops downstream of it, in program order.
///
/// The thread that holds one element of the anchor must be able to compute one
/// element of each op from it. That holds as long as all values still in use
/// list their elements in the same order. So a transpose or a row op, which
/// change that order, may join only while a single use is open.
class Epilogue {
public:
  explicit Epilogue(mlir::Operation *anchor) { append(anchor); }

  /// Whether `op` reads a member's result.
  bool feeds(mlir::Operation *op) const;
  /// Whether `op`, the first such reader that is not a member, may become one.
  bool accepts(mlir::Operation *op) const;
  void append(mlir::Operation *op);

  /// Whether only the last member's result is used outside.
  bool isClosed() const;
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops.getArrayRef(); }

private:
  bool holds(mlir::Value value) const;

  llvm::SmallSetVector<mlir::Operation *, 8> ops;
  int64_t openUses = 0;
  bool hasRowOp = false;
};

/// Checks that `body` can become one kernel with the given signature.
llvm::LogicalResult verifyFusedBody(mlir::Operation *owner, mlir::Block &body,
                                    mlir::TypeRange inputs, mlir::Type result);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_EPILOGUE_H
