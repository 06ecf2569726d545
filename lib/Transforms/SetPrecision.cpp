//===- SetPrecision.cpp - Which contractions may use TF32 -----------------===//

#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETSETPRECISION
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {
struct NetSetPrecision : ferrule::impl::NetSetPrecisionBase<NetSetPrecision> {
  using NetSetPrecisionBase::NetSetPrecisionBase;

  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      auto fusion = dyn_cast<FusionOp>(op->getParentOp());
      if (fusion && fusion.getScheduleAttr())
        return;
      bool allowsTF32 = isa<ConvOp>(op) ? tf32Convs : tf32Products;
      TypeSwitch<Operation *>(op)
          .Case<ConvOp, MatmulOp, LinearOp, ContractOp, AttentionOp>(
              [&](auto product) {
                if (!product.getPrecision() &&
                    elementOf(op->getOperand(0)).isF32())
                  product.setPrecision(allowsTF32 ? Precision::TF32
                                                  : Precision::F32);
              });
    });
  }
};
} // namespace
