//===- PackWeights.cpp - Weights in the order of their use ----------------===//

#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILEPACKWEIGHTS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// The prepared result of `packer` or, where layers share a weight, of an
/// earlier fusion that packs it alike.
static Value getPacked(OpBuilder &builder, FusionOp packer) {
  for (Operation *other : packer.getOperand(0).getUsers())
    if (other != packer &&
        OperationEquivalence::isEquivalentTo(
            other, packer, OperationEquivalence::IgnoreLocations))
      for (Operation *user : other->getUsers())
        if (isa<PreparedOp>(user) && user->isBeforeInBlock(packer))
          return user->getResult(0);
  return PreparedOp::create(builder, packer.getLoc(), packer.getResult(0));
}

static void pack(FusionOp fusion, ContractOp op, const Packing &packing) {
  Value weight = findStoredWeights(op);
  if (!weight) {
    remark::missed(op.getLoc(), aboutLayout)
        << "the weights are read as they lie, since they are not constant";
    return;
  }
  remark::passed(op.getLoc(), aboutLayout)
      << "the weights are repacked at load, so that adjacent threads read "
         "adjacent vectors";
  SmallVector<Operation *> views;
  Value source = op.getRhs();
  for (; source.getDefiningOp<View>(); source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());

  OpBuilder builder(fusion);
  IRMapping outside;
  outside.map(source, skipPrepared(weight));
  SmallVector<Operation *> ops;
  for (Operation *view : llvm::reverse(views))
    ops.push_back(builder.clone(*view, outside));
  auto unpack =
      AffineMap::get(packing.shape.size(), 0, packing.source, op.getContext());
  auto remap = RemapOp::create(builder, op.getLoc(),
                               typeOf(op.getRhs()).clone(packing.shape),
                               outside.lookup(op.getRhs()),
                               op.getRhsMap().compose(unpack), APFloat(0.0));
  ops.push_back(remap);
  FusionOp packer = buildFusion(builder, ops, remap.getResult());
  packer.setScheduleAttr(chooseGenericSchedule(Anchors(*packer.getBody())));

  op.getRhsMutable().assign(addInput(fusion, getPacked(builder, packer)));
  op.setRhsMap(AffineMap::get(op.getRhsMap().getNumDims(), 0, packing.read,
                              op.getContext()));
  dropUnusedInputs(fusion);
}

namespace {
struct TilePackWeights : ferrule::impl::TilePackWeightsBase<TilePackWeights> {
  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Attribute schedule = fusion.getScheduleAttr();
      if (failed(verifySchedule(fusion, *fusion.getBody(), schedule)))
        return signalPassFailure();
      Anchors anchors(*fusion.getBody());
      if (std::optional<Packing> packing =
              findFamily(schedule)->getPacking(anchors, schedule))
        pack(fusion, anchors.contraction, *packing);
    }
    for (Block &block : getOperation())
      eraseDeadOps(block);
  }
};
} // namespace
