//===- Fusions.cpp - Building fusions from ops ----------------------------===//

#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;

net::FusionOp ferrule::buildFusion(OpBuilder &builder,
                                   ArrayRef<Operation *> ops, Value result) {
  // The fusion is located at all that it computes, for labels and errors.
  SmallVector<Location> locations;
  for (Operation *op : ops)
    if (!net::isSplat(op))
      locations.push_back(op->getLoc());
  locations.push_back(result.getLoc());
  auto fusion = net::FusionOp::create(builder, builder.getFusedLoc(locations),
                                      result.getType(), ValueRange(), nullptr);

  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&fusion.getRegion());
  IRMapping inside;
  auto import = [&](Value value) {
    if (inside.contains(value))
      return;
    fusion.getInputsMutable().append(value);
    inside.map(value, body->addArgument(value.getType(), value.getLoc()));
  };
  for (Operation *op : ops) {
    llvm::for_each(op->getOperands(), import);
    builder.clone(*op, inside);
  }
  import(result);
  net::YieldOp::create(builder, result.getLoc(), inside.lookup(result));
  return fusion;
}

bool ferrule::hasOwnFusion(OpOperand &output) {
  return output.get().getDefiningOp<net::FusionOp>() &&
         llvm::none_of(output.get().getUses(), [&](OpOperand &use) {
           return isa<net::PreparedOp>(use.getOwner()) ||
                  (use.getOwner() == output.getOwner() &&
                   use.getOperandNumber() < output.getOperandNumber());
         });
}

void ferrule::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
