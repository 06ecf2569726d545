//===- AttentionTasks.h - Which queries and keys a block takes ------------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONTASKS_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONTASKS_H

#include "BlockBuilder.h"
#include "ferrule/Schedule/AttentionLayout.h"

namespace ferrule {

/// A tile of queries, and the steps over the keys that it sees.
struct AttentionTask {
  AffineExpr part, batch, row;
  /// There is always a first step, and `laterSteps` follow it.
  AffineExpr firstStep, laterSteps;
  /// All the queries see all the keys of this range, which may be null.
  Scalar firstClear, endClear;
  /// How many tasks, and how many steps, the block has done before.
  AffineExpr number, iteration;
};

/// Shares out the tasks among as many blocks as run. Producers and consumers
/// each work the same list out.
class AttentionTasks {
public:
  /// Sets the kernel's grid.
  AttentionTasks(BlockBuilder &builder, const AttentionLayout &layout);

  using Body = llvm::function_ref<void(const AttentionTask &)>;
  /// Takes each role of warps through the block's tasks.
  void run(Body produce, Body consume);

private:
  void forEach(Body body);
  Scalar findPlace(Scalar round);
  AttentionTask locate(AffineExpr number);
  void findSteps(AttentionTask &task);

  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  /// The digits of a task's number, and those that the present sizes have.
  net::Boxes digits;
  net::Box tasks;
  /// The blocks that run, and the tasks of this one.
  Scalar grid;
  AffineExpr count;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONTASKS_H
