//===- StageCost.cpp - The time that one stage of a pipeline takes --------===//

#include "StageCost.h"

using namespace ferrule;
using namespace ferrule::tile;

/// An MMA costs at least half its columns and this many more, since a narrow
/// one waits for A to come from shared memory.
constexpr int64_t mmaLoadColumns = 32;
/// Loading A costs a strict kernel as much as this many columns of FMAs.
constexpr int64_t fmaLoadColumns = 16;
/// Gathered elements that lie further apart than this cost no more.
constexpr int64_t widestSpacing = 4;

/// A gather pays for each load, and for all that lies between the elements.
double ferrule::estimateGather(const StagedOperand &operand, bool isIrregular,
                               const Prices &prices) {
  if (operand.isBulk)
    return 0;
  int64_t bytes = operand.matrix.getBytes();
  if (operand.isAsync)
    return prices.tensorAsyncByte * bytes;
  int64_t spacing =
      operand.source.depthStride == 1
          ? 1
          : std::clamp<int64_t>(operand.source.lineStride, 1, widestSpacing);
  int64_t loads = operand.matrix.getSize() / operand.getRun() / warpSize;
  double load =
      isIrregular ? prices.tensorIrregularLoad : prices.tensorGatherLoad;
  return load * loads + prices.tensorGatherByte * (spacing * bytes);
}

double ferrule::estimateMma(const MmaWork &work, const Prices &prices) {
  if (work.strict)
    return prices.tensorFma * (work.m * (work.n + fmaLoadColumns) * work.k);
  int64_t mmas =
      work.m / wgmmaRows * work.elementBytes * work.k / wgmmaDepthBytes;
  int64_t paidColumns =
      std::max(work.n, mmaLoadColumns * work.groups + work.n / 2);
  return prices.tensorMmaColumn * (mmas * paidColumns) *
         (prices.tensorMmaFactor + prices.tensorFragmentFactor / work.slabs);
}
