//===- Inline.cpp - Helpers in the place of their calls -------------------===//

#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETINLINE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

struct NetInline : ferrule::impl::NetInlineBase<NetInline> {
  void runOnOperation() override {
    if (failed(inlineHelpers(getOperation())))
      signalPassFailure();
  }
};

} // namespace
