//===- Prices.cpp - What each kind of work costs on a target --------------===//

#include "ferrule/Families/Prices.h"

using namespace ferrule;

Prices ferrule::getPrices(const Gpu &gpu) {
  Prices prices;
  // `mma.sync` reaches two thirds of the rate of `wgmma` at best.
  if (!gpu.has(Feature::WarpgroupMma)) {
    prices.tensorMmaFactor = 1.5;
    prices.tensorFragmentFactor = 0.5;
  }
  if (!gpu.has(Feature::TMA))
    prices.tensorCopyLatency = 600;
  if (!gpu.has(Feature::ProgrammaticLaunch))
    prices.launch = 1120;
  return prices;
}
