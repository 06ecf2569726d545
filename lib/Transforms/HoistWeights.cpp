//===- HoistWeights.cpp - Weight-only work into the prepare plan ----------===//

#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETHOISTWEIGHTS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {
struct NetHoistWeights
    : ferrule::ModelPass<ferrule::impl::NetHoistWeightsBase<NetHoistWeights>> {
  void runOnModel(func::FuncOp model) override {
    Block &body = model.front();
    DenseSet<Value> dependent = findInputDependent(model);
    // For each value that takes work to compute, how a run gets it for free.
    IRMapping atRunTime;

    for (Operation &op : llvm::make_early_inc_range(body)) {
      // Packed weights must stay so.
      if (!isa<View>(op) && ferrule::unpacksWeights(&op))
        dependent.insert(op.getResult(0));
      // A part of a buffer is written whenever the rest is.
      if (op.getNumResults() != 1 || dependent.contains(op.getResult(0)) ||
          findPlace(op.getResult(0))) {
        for (OpOperand &operand : op.getOpOperands())
          operand.set(atRunTime.lookupOrDefault(operand.get()));
        continue;
      }
      OpBuilder builder(&getContext());
      builder.setInsertionPointAfter(&op);
      Value result = op.getResult(0);
      if (isa<View>(op)) {
        if (atRunTime.contains(op.getOperand(0)))
          builder.clone(op, atRunTime);
      } else if (!isa<WeightOp, ConstantOp, IotaOp, PreparedOp>(op)) {
        atRunTime.map(result, PreparedOp::create(builder, op.getLoc(), result));
      }
    }
    ferrule::eraseDeadOps(body);
  }
};
} // namespace
