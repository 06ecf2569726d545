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
  // On an H100, a launch takes 1.12 us over a full edge and 0.76 us with PDL.
  if (!gpu.has(Feature::ProgrammaticLaunch))
    prices.launch += 360;
  return prices;
}
