//===- Pool.h - A team's results, gathered in one block -------------------===//

#ifndef FERRULE_LIB_KERNELGEN_POOL_H
#define FERRULE_LIB_KERNELGEN_POOL_H

#include "Memory.h"
#include "ferrule/Schedule/StreamLayout.h"

namespace ferrule {

/// Brings the rows that a team of blocks computes together in one of them.
/// Every thread of the team must run the code of each step, in this order.
class Pool {
public:
  /// Belongs at the very start of the kernel.
  Pool(KernelBuilder &builder, const StreamLayout &layout,
       mlir::ValueRange scratch);

  void open();
  /// Each element of the team's rows must be put exactly once.
  void put(AffineExpr row, AffineExpr column, Scalar value, Scalar condition);
  /// Builds `finish` for the one block that gets the rows. It may call `get`.
  void close(llvm::function_ref<void()> finish);
  Scalar get(AffineExpr row, AffineExpr column);

private:
  AffineExpr place(AffineExpr row, AffineExpr column) const;
  Scalar isLeader();
  Scalar isFirstOfTeam();

  KernelBuilder &b;
  const StreamLayout &layout;
  bool isGlobal, isCluster;
  mlir::Value elements, counters, arrivals;
  /// The leader's `elements` and `arrivals`, seen from anywhere in the cluster.
  mlir::Value remoteElements, remoteArrivals;
  Reader reader;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_POOL_H
