//===- FoldNorms.cpp - Norms with no launch, where that pays --------------===//

#include "Trial.h"

#include "dialects/Net/Epilogue.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Schedule/FoldedNorm.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILEFOLDNORMS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// A reader's threads hold all the moments of their rows at once.
constexpr int64_t maxMoments = 128;
/// Folded weights take memory, which a gain below this share is not worth.
constexpr double leastGain = 0.01;
constexpr double never = std::numeric_limits<double>::infinity();

namespace {
struct TileFoldNorms
    : ModelPass<ferrule::impl::TileFoldNormsBase<TileFoldNorms>> {
  using ModelPass::ModelPass;
  void runOnModel(func::FuncOp model) override;

private:
  double price(ArrayRef<FusionOp> fusions);
  SmallVector<int64_t> listParts(FoldedNorm &norm);
  void fold(FusionOp fusion, FoldedNorm &norm);

  FusionPrices prices;
  FoldedNorm::Folds folds;
};
} // namespace

double TileFoldNorms::price(ArrayRef<FusionOp> fusions) {
  double time = 0;
  for (FusionOp fusion : fusions)
    time += findStrayOp(*fusion.getBody()) ? never : prices.get(fusion, strict);
  return time;
}

/// The lengths of parts to try: the shortest two, of those that the maker's
/// blocks could have as they are or with some more columns.
SmallVector<int64_t> TileFoldNorms::listParts(FoldedNorm &norm) {
  auto schedule = dyn_cast_if_present<tile::GemmAttr>(
      prices.choose(norm.getMaker(), strict).schedule);
  if (!schedule || norm.getLength() % 8 != 0)
    return {};
  SmallVector<int64_t> parts;
  for (int64_t part = std::gcd(norm.getLength(),
                               schedule.getColumns() / schedule.getSplit());
       part <= tile::maxBox && parts.size() < 2; part += 8)
    if (norm.getLength() % part == 0 && norm.countMoments(part) <= maxMoments)
      parts.push_back(part);
  return parts;
}

/// Erases fusions that only later ones among them use.
static void erase(ArrayRef<FusionOp> fusions) {
  for (FusionOp fusion : llvm::reverse(fusions))
    fusion.erase();
}

void TileFoldNorms::fold(FusionOp fusion, FoldedNorm &norm) {
  SmallVector<FusionOp> old{norm.getMaker(), fusion};
  llvm::append_range(old, norm.getReaders());
  double apart = price(old);
  double least = never;
  SmallVector<FusionOp> best;
  for (int64_t part : listParts(norm)) {
    SmallVector<FusionOp> draft{norm.buildMaker(part)};
    for (FusionOp reader : norm.getReaders())
      draft.push_back(norm.buildReader(reader, draft.front(), folds));
    if (double time = price(draft); time < least) {
      least = time;
      std::swap(best, draft);
    }
    erase(draft);
  }
  if (best.empty())
    return;
  Location loc = Anchors(*fusion.getBody()).rowOp.getLoc();
  if (least >= (1 - leastGain) * apart) {
    remark::missed(loc, aboutFusion) << remark::add(
        "it is not shared among the products around it, since that is "
        "estimated at {0}, and a launch between them at {1}",
        spellTime(least), spellTime(apart));
    return erase(best);
  }
  remark::passed(loc, aboutFusion) << remark::add(
      "it is shared among the products around it; that is estimated at {0}, "
      "and a launch between them at {1}",
      spellTime(least), spellTime(apart));
  old.front().replaceAllUsesWith(best.front().getResults().drop_back());
  for (auto [reader, copy] :
       llvm::zip_equal(norm.getReaders(), llvm::drop_begin(best)))
    reader->replaceAllUsesWith(copy);
  for (FusionOp each : old)
    each->dropAllReferences();
  erase(old);
}

void TileFoldNorms::runOnModel(func::FuncOp model) {
  // Folded weights would be a copy for only some of the sizes.
  if (sharesWeights(model))
    return;
  prices = {};
  folds = {};
  Block &body = model.front();
  auto norms =
      llvm::filter_to_vector(body.getOps<FusionOp>(), [](FusionOp fusion) {
        return FoldedNorm::find(fusion).has_value();
      });
  // Folding one replaces fusions that the next may have for its maker.
  for (FusionOp fusion : norms)
    if (std::optional<FoldedNorm> norm = FoldedNorm::find(fusion))
      fold(fusion, *norm);
  if (!norms.empty() && failed(fuseOps(body)))
    signalPassFailure();
}
