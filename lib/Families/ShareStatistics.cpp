//===- ShareStatistics.cpp - Statistics from products, where that pays ----===//

#include "Trial.h"

#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Schedule/ImageStatistics.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILESHARESTATISTICS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

namespace {
struct TileShareStatistics
    : ModelPass<ferrule::impl::TileShareStatisticsBase<TileShareStatistics>> {
  using ModelPass::ModelPass;
  void runOnModel(func::FuncOp model) override;

private:
  void share(FusionOp fusion, ImageStatistics &statistics);

  FusionPrices prices;
};
} // namespace

/// The tiles stay those that the maker would have had without the moments.
void TileShareStatistics::share(FusionOp fusion, ImageStatistics &statistics) {
  FusionOp oldMaker = statistics.getMaker();
  Candidate alone = prices.choose(oldMaker, strict);
  auto schedule = dyn_cast_if_present<tile::GemmAttr>(alone.schedule);
  FusionOp maker =
      schedule ? statistics.buildMaker(schedule.getRows(), schedule.getSlide())
               : nullptr;
  if (!maker)
    return;
  FusionOp merge = statistics.buildMerge(maker);
  double apart = alone.time + prices.get(fusion, strict);
  double joined = prices.get(maker, strict) + prices.get(merge, strict);
  Location loc = Anchors(*fusion.getBody()).rowOp.getLoc();
  if (always ? std::isinf(joined) : joined >= apart) {
    remark::missed(loc, aboutFusion) << remark::add(
        "its statistics do not come from the product before it, since that is "
        "estimated at {0}, and reading the result again at {1}",
        spellTime(joined), spellTime(apart));
    merge.erase();
    return maker.erase();
  }
  remark::passed(loc, aboutFusion) << remark::add(
      "its statistics come from the product before it; that is estimated at "
      "{0}, and reading the result again at {1}",
      spellTime(joined), spellTime(apart));
  fusion->replaceAllUsesWith(merge);
  fusion.erase();
  oldMaker.replaceAllUsesWith(maker.getResults().drop_back());
  oldMaker.erase();
}

void TileShareStatistics::runOnModel(func::FuncOp model) {
  if (sizesVary(model))
    return;
  prices = {};
  // What `share` erases comes no later than its fusion.
  for (FusionOp fusion : llvm::to_vector(model.getOps<FusionOp>()))
    if (std::optional<ImageStatistics> found = ImageStatistics::find(fusion))
      share(fusion, *found);
}
