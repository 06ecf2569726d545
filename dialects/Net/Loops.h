//===- Loops.h - Which loop an op is in -----------------------------------===//

#ifndef FERRULE_DIALECTS_NET_LOOPS_H
#define FERRULE_DIALECTS_NET_LOOPS_H

#include "dialects/Net/Net.h"

namespace ferrule::net {

/// Whether `op` is a loop or a branch as people write it, with regions.
inline bool isControlFlow(mlir::Operation *op) {
  return llvm::isa<LoopOp, WhileOp, IfOp>(op);
}

/// The loop whose iterations `iteration` counts, or null.
EnterOp getLoopOf(mlir::Value iteration);
/// The loop around `loop`, or null.
EnterOp getParent(EnterOp loop);
/// The op that ends the iterations of `loop`. Only a dead loop has none.
LeaveOp getEnd(EnterOp loop);

/// How a loop hands a carried value from one iteration to the next.
enum class Carrying : uint8_t {
  /// An iteration reads one of two rows, and writes the other.
  InTurns,
  /// It writes where it has read, since nothing counts a conditional loop's
  /// iterations, and an overwrite keeps most of what was there.
  InPlace,
  /// The value only ties its readers to the loop, and lies where it started.
  Unchanged,
};
Carrying getCarrying(EnterOp loop, size_t number);

/// A launch can be given any address that is a multiple of this.
inline constexpr int64_t rowAlignment = 16;
/// A matrix with one aligned `row` for each iteration.
mlir::RankedTensorType getTableType(EnterOp loop, mlir::RankedTensorType row);
/// The operands that are stacked. Each has the result of its own number.
llvm::MutableArrayRef<mlir::OpOperand> getStacked(LeaveOp leave);

/// The loops of a block with `net.enter` and `net.leave`. An op is in the
/// innermost loop that it depends on, so whatever need not be in a loop is not.
/// A null loop stands for the top level.
class LoopNest {
public:
  explicit LoopNest(mlir::Block &block);

  /// The loop in whose iterations `value` changes.
  EnterOp getLoop(mlir::Value value) const { return loops.lookup(value); }
  /// The same for an op with results.
  EnterOp getLoop(mlir::Operation *op) const {
    return getLoop(op->getResult(0));
  }

  /// Notes the loop of an op that was made later.
  void add(mlir::Operation *op, EnterOp loop) {
    for (mlir::Value result : op->getResults())
      loops[result] = loop;
  }

  /// Checks that values leave a loop only through its `net.leave`.
  llvm::LogicalResult verify() const;

private:
  mlir::Block &block;
  llvm::DenseMap<mlir::Value, EnterOp> loops;
};

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_LOOPS_H
