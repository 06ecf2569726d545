//===- WritesInPlace.cpp - Scatters that need no copy of their table ------===//

#include "WritesInPlace.h"

#include "dialects/Net/Dims.h"
#include "dialects/Net/Loops.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static WritesInPlace followBack(OpOperand &next) {
  WritesInPlace writes{next.get(), {}, &next};
  for (Operation *op;
       isa_and_present<ReshapeOp, ScatterOp>(op = writes.table.getDefiningOp());
       writes.table = op->getOperand(0))
    if (auto scatter = dyn_cast<ScatterOp>(op))
      writes.scatters.push_back(scatter);
  std::ranges::reverse(writes.scatters);
  return writes;
}

/// Slices that replace most of a table, as in a shift register, cost less as
/// one concat.
static bool pays(const WritesInPlace &writes) {
  int64_t written = 0;
  for (ScatterOp op : writes.scatters) {
    if (hasDims(op) || !op.getIndices().getDefiningOp<IotaOp>())
      return true;
    written += sizeOf(op.getUpdates());
  }
  return written > 0 && 2 * written <= sizeOf(writes.table);
}

std::vector<WritesInPlace> WritesInPlace::find(func::FuncOp model) {
  LoopNest nest(model.front());
  std::vector<WritesInPlace> found;
  auto consider = [&](const WritesInPlace &writes) {
    if (pays(writes) && llvm::all_of(writes.scatters, [&](Operation *op) {
          return nest.getLoop(op) == nest.getLoop(writes.table);
        }))
      found.push_back(writes);
  };
  for (OpOperand &update :
       model.front().back().getOpOperands().drop_front(countOutputs(model)))
    if (WritesInPlace writes = followBack(update);
        getDeclaredName(writes.table.getDefiningOp()) ==
        getUpdatedName(model, update.getOperandNumber()))
      consider(writes);
  for (LeaveOp end : model.getOps<LeaveOp>())
    for (auto [carried, next] : llvm::zip(
             getLoopOf(end.getIteration()).getCarried(), end->getOpOperands()))
      if (WritesInPlace writes = followBack(next); writes.table == carried)
        consider(writes);
  return found;
}
