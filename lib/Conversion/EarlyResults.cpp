//===- EarlyResults.cpp - Results as soon as their operands exist ---------===//

#include "EarlyResults.h"

#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Moves `fusion` to just after the last tensor that is computed for it, along
/// with the states and the scalars that it needs.
static void moveUp(Operation *fusion) {
  Operation *last = nullptr;
  SetVector<Operation *> moved(llvm::from_range, ArrayRef(fusion));
  for (size_t next = 0; next < moved.size(); ++next)
    for (Value operand : moved[next]->getOperands()) {
      Operation *op = operand.getDefiningOp();
      if (!op)
        continue;
      if (op->getNumOperands() == 0 ||
          (isa<FusionOp, PreparedOp>(op) && sizeOf(operand) == 1))
        moved.insert(op);
      else if (!last || last->isBeforeInBlock(op))
        last = op;
    }
  if (!last)
    return;
  SmallVector<Operation *> ops = moved.takeVector();
  sortInProgramOrder(ops);
  for (Operation *op : ops)
    if (last->isBeforeInBlock(op))
      op->moveAfter(std::exchange(last, op));
}

static bool shrinks(FusionOp fusion) {
  int64_t bytes = 0;
  for (Value input : fusion.getInputs())
    if (isa_and_present<FusionOp, OverlayOp>(input.getDefiningOp()))
      bytes += sizeInBytes(input);
  for (Value result : fusion.getResults())
    bytes -= sizeInBytes(result);
  return bytes > 0;
}

void ferrule::hastenResults(func::FuncOp model) {
  auto fusions = llvm::to_vector(model.getOps<FusionOp>());
  SetVector<Operation *> hastened;
  for (FusionOp fusion : llvm::reverse(fusions)) {
    auto isEnd = llvm::IsaPred<func::ReturnOp>;
    if (llvm::none_of(fusion->getResults(), findOverwritten) &&
        (llvm::any_of(fusion->getUsers(), isEnd) ||
         (shrinks(fusion) &&
          llvm::all_of(fusion->getUsers(), [&](Operation *user) {
            return hastened.contains(user);
          }))))
      hastened.insert(fusion);
  }
  llvm::for_each(llvm::reverse(hastened), moveUp);
}
