//===- AttentionResults.h - From a task's sums to the kernel's results ----===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONRESULTS_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONRESULTS_H

#include "AttentionTasks.h"
#include "TileEpilogue.h"

namespace ferrule {

class AttentionResults {
public:
  /// Allocates any shared memory that TMA stores from.
  AttentionResults(BlockBuilder &builder, const AttentionLayout &layout,
                   const Anchors &anchors);

  /// Takes the task's `sum` of that `number` through `finish` and the epilogue,
  /// a few columns at a time.
  void store(const AttentionTask &task, int64_t number, mlir::Value sum,
             llvm::function_ref<mlir::Value(mlir::Value)> finish);
  /// A view of the attention's second result by [batch, row, term], or null.
  mlir::Value getLogSumExp() const { return logSumExp; }

private:
  mlir::Value view(mlir::Value member, mlir::Value tensor);

  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  std::optional<TileEpilogue> epilogue;
  /// Views of each result, and TMA's of the first.
  llvm::SmallVector<mlir::Value> results;
  mlir::Value logSumExp, descriptor, staging;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONRESULTS_H
