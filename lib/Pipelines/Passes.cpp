//===- Passes.cpp - Passes that bring in what a compile is given ----------===//

#include "ferrule/Pipelines/Passes.h"

#include "Variants.h"
#include "dialects/Net/Model.h"
#include "dialects/Net/Target.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Pipelines/Tunings.h"

using namespace mlir;
using namespace ferrule;

namespace ferrule {
#define GEN_PASS_DEF_NETKEEPVARIANT
#define GEN_PASS_DEF_NETSETTARGET
#define GEN_PASS_DEF_TILEAPPLYTUNINGS
#include "ferrule/Pipelines/Passes.h.inc"
} // namespace ferrule

namespace {

struct NetSetTarget : ferrule::impl::NetSetTargetBase<NetSetTarget> {
  using NetSetTargetBase::NetSetTargetBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(
            net::verifyTarget(module, StringAttr::get(&getContext(), target))))
      return signalPassFailure();
    net::setTarget(module, *findTarget(target.getValue()));
  }
};

struct NetKeepVariant : ferrule::impl::NetKeepVariantBase<NetKeepVariant> {
  using NetKeepVariantBase::NetKeepVariantBase;

  void runOnOperation() override {
    if (failed(net::getModel(getOperation())))
      return signalPassFailure();
    FailureOr<Variants> variants = Variants::find(getOperation(), sizes);
    if (failed(variants))
      return signalPassFailure();
    if (variants->list.empty())
      return;
    variants->keepDefault();
    getOperation().getRegion().takeBody(
        variants->list.back().module->getRegion());
  }
};

struct TileApplyTunings
    : ferrule::impl::TileApplyTuningsBase<TileApplyTunings> {
  using TileApplyTuningsBase::TileApplyTuningsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::unique_ptr<Cache> opened;
    if (!source.cache)
      if (llvm::Error error = Cache::open().moveInto(opened)) {
        emitError(module.getLoc(), llvm::toString(std::move(error)));
        return signalPassFailure();
      }
    auto getGpuName = [&] {
      return gpu.empty() && source.findGpuName ? source.findGpuName()
                                               : gpu.getValue();
    };
    applyTunings(module, {.precision = precision,
                          .target = &net::getTarget(module),
                          .cache = source.cache ? source.cache : opened.get(),
                          .getGpuName = getGpuName});
  }

  TuningSource source;
};

} // namespace

std::unique_ptr<Pass>
ferrule::createTileApplyTunings(schema::Precision precision,
                                const TuningSource &source) {
  auto pass = std::make_unique<TileApplyTunings>(
      TileApplyTuningsOptions{.precision = precision, .gpu = source.gpu});
  pass->source = source;
  return pass;
}
