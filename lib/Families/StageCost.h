//===- StageCost.h - The time that one stage of a pipeline takes ----------===//

#ifndef FERRULE_LIB_FAMILIES_STAGECOST_H
#define FERRULE_LIB_FAMILIES_STAGECOST_H

#include "ferrule/Families/Prices.h"
#include "ferrule/Schedule/StagedOperand.h"

namespace ferrule {

/// In true f32, a thread adds its terms one after another. The error of so many
/// is about 5e-6, and a longer sum is left to kernels that add it up in parts.
inline constexpr int64_t maxStrictTerms = 65536;

/// The time for which the gather of one tile keeps a multiprocessor busy.
double estimateGather(const StagedOperand &operand, bool isIrregular,
                      const Prices &prices);

/// One `tile.block.mma`, whose warps each have so many `slabs` of rows.
struct MmaWork {
  int64_t m, n, k, elementBytes;
  bool strict;
  int64_t slabs = 1, groups = 1;
};
double estimateMma(const MmaWork &work, const Prices &prices);

} // namespace ferrule

#endif // FERRULE_LIB_FAMILIES_STAGECOST_H
