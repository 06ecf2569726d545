//===- ChainProducts.cpp - Two products in one fusion, where that pays ----===//

#include "Trial.h"

#include "dialects/Net/Epilogue.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILECHAINPRODUCTS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// Whether `fusion` has no schedule yet, and one contraction for its anchor.
static bool isOpenProduct(FusionOp fusion) {
  Anchors anchors(*fusion.getBody());
  return !fusion.getScheduleAttr() && anchors.contraction && !anchors.earlier &&
         !anchors.rowOp &&
         anchors.contraction.getPrecision() != Precision::Split;
}

/// The product whose only result only `reader` reads, as its first operand.
static FusionOp findMaker(FusionOp reader) {
  auto argument = dyn_cast<BlockArgument>(
      skipViews(Anchors(*reader.getBody()).contraction.getLhs()));
  auto maker =
      argument
          ? reader.getOperand(argument.getArgNumber()).getDefiningOp<FusionOp>()
          : nullptr;
  return maker && maker->hasOneUse() && maker.getNumResults() == 1 &&
                 isOpenProduct(maker)
             ? maker
             : nullptr;
}

namespace {
struct TileChainProducts
    : ModelPass<ferrule::impl::TileChainProductsBase<TileChainProducts>> {
  using ModelPass::ModelPass;
  void runOnModel(func::FuncOp model) override;

private:
  double price(FusionOp fusion) { return prices.get(fusion, strict); }
  void chain(FusionOp maker, FusionOp reader);

  FusionPrices prices;
};
} // namespace

/// Replaces both fusions by one, if a family runs that in less time.
void TileChainProducts::chain(FusionOp maker, FusionOp reader) {
  OwningOpRef<FusionOp> draft = joinFusions(maker, reader, /*keepsMade=*/false);
  if (findStrayOp(*draft->getBody()))
    return;
  // A family finds the target, and what is invariant, around the fusion.
  OpBuilder(reader).insert(*draft);
  double joined = price(*draft);
  if (std::isinf(joined))
    return;
  double apart = price(maker) + price(reader);
  Location loc = Anchors(*reader.getBody()).contraction.getLoc();
  if (joined >= apart) {
    remark::missed(loc, aboutFusion)
        << remark::add("it is not chained to the product before it, since one "
                       "kernel is estimated at {0}, and two at {1}",
                       spellTime(joined), spellTime(apart));
    return;
  }
  reader.replaceAllUsesWith(draft.release());
  // They are erased last, so that no new op takes the address of a known one.
  reader->dropAllReferences();
  maker->dropAllReferences();
}

void TileChainProducts::runOnModel(func::FuncOp model) {
  prices = {};
  Block &body = model.front();
  LoopNest nest(body);
  for (FusionOp reader : llvm::to_vector(body.getOps<FusionOp>()))
    if (FusionOp maker = isOpenProduct(reader) ? findMaker(reader) : nullptr;
        maker && nest.getLoop(maker) == nest.getLoop(reader))
      chain(maker, reader);
  eraseDeadOps(body);
}
