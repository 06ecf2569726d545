//===- ResolveKernels.cpp - A custom kernel, or else its body -------------===//

#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETRESOLVEKERNELS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static LogicalResult keepBody(CustomKernelOp op) {
  if (op.getDefinition().empty())
    return emitError(op.getLoc(), op.explainUndefined("the simulator"));
  OpBuilder builder(op);
  op.replaceAllUsesWith(
      inlineBody(builder, op.getDefinition().front(), op.getInputs()));
  op.erase();
  return success();
}

namespace {

struct NetResolveKernels
    : ferrule::impl::NetResolveKernelsBase<NetResolveKernels> {
  using NetResolveKernelsBase::NetResolveKernelsBase;

  void runOnOperation() override {
    // A body's own kernels come first.
    WalkResult result = getOperation().walk([&](CustomKernelOp op) {
      if (bodies)
        return WalkResult(keepBody(op));
      op.getDefinition().dropAllReferences();
      op.getDefinition().getBlocks().clear();
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
