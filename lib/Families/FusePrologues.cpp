//===- FusePrologues.cpp - Small launches into the products after them ----===//

#include "Trial.h"

#include "dialects/Net/Epilogue.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Prices.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILEFUSEPROLOGUES
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// A thread has the code of each op once for every element that it holds.
constexpr size_t maxOps = 256;

static bool canBePrologue(FusionOp fusion) {
  Anchors anchors(*fusion.getBody());
  auto norm = dyn_cast_if_present<NormalizeOp>(anchors.getLast());
  bool isAlongLast =
      norm && norm.getAxes().size() == 1 &&
      resolveAxis(norm.getAxes().front(), rankOf(norm)) + 1 == rankOf(norm);
  return !fusion.getScheduleAttr() && fusion.getNumResults() == 1 &&
         fusion.getBody()->getOperations().size() <= maxOps &&
         !anchors.contraction && !anchors.overwrites &&
         (!anchors.getLast() || isAlongLast);
}

static bool canTakePrologue(OpOperand &use) {
  auto reader = dyn_cast<FusionOp>(use.getOwner());
  if (!reader || reader.getScheduleAttr())
    return false;
  Anchors anchors(*reader.getBody());
  return anchors.contraction && !anchors.prenorm &&
         Choice::of(anchors.contraction).reading == Reading::Lines &&
         isPrologue(reader.getBody()->getArgument(use.getOperandNumber()));
}

/// A fusion before `reader` with the ops of both.
static FusionOp join(FusionOp prologue, FusionOp reader) {
  FusionOp joined =
      joinFusions(prologue, reader, /*keepsMade=*/false).release();
  OpBuilder(reader).insert(joined);
  if (Anchors(*prologue.getBody()).rowOp) {
    NormalizeOp norm = *joined.getOps<NormalizeOp>().begin();
    replaceOp(norm,
              TensorBuilder(norm).make<PrenormalizeOp>(
                  norm.getInput(), norm.getEpsilon(), norm.getCentered()));
  }
  return joined;
}

namespace {
struct TileFusePrologues
    : ModelPass<ferrule::impl::TileFuseProloguesBase<TileFusePrologues>> {
  void runOnModel(func::FuncOp model) override;

private:
  void fuse(FusionOp prologue);

  FusionPrices prices;
};
} // namespace

void TileFusePrologues::fuse(FusionOp prologue) {
  SetVector<Operation *> readers(llvm::from_range, prologue->getUsers());
  // So small a launch is all latency, which its own price leaves out.
  double apart = prices.get(prologue, /*strict=*/true) +
                 getPrices(getTarget(prologue)).joinOfParts;
  double together = 0;
  SmallVector<FusionOp> drafts;
  for (Operation *reader : readers) {
    apart += prices.get(cast<FusionOp>(reader), /*strict=*/true);
    drafts.push_back(join(prologue, cast<FusionOp>(reader)));
    together += prices.get(drafts.back(), /*strict=*/true);
  }
  if (together < apart)
    remark::passed(prologue.getLoc(), aboutFusion) << remark::add(
        "it becomes the prologue of the products that read it; that is "
        "estimated at {0}, and a launch before them at {1}",
        spellTime(together), spellTime(apart));
  for (auto [reader, draft] : llvm::zip_equal(readers, drafts)) {
    if (together < apart)
      reader->replaceAllUsesWith(draft);
    (together < apart ? reader : draft.getOperation())->erase();
  }
}

void TileFusePrologues::runOnModel(func::FuncOp model) {
  prices = {};
  Block &body = model.front();
  LoopNest nest(body);
  auto prologues =
      llvm::filter_to_vector(body.getOps<FusionOp>(), [&](FusionOp fusion) {
        return canBePrologue(fusion) &&
               llvm::all_of(fusion->getUses(), [&](OpOperand &use) {
                 return canTakePrologue(use) &&
                        nest.getLoop(use.getOwner()) == nest.getLoop(fusion);
               });
      });
  // A reader may have taken another one since.
  for (FusionOp prologue : prologues)
    if (llvm::all_of(prologue->getUses(), canTakePrologue))
      fuse(prologue);
  eraseDeadOps(body);
}
