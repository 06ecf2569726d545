//===- CacheHints.h - How a kernel should treat the L2 cache --------------===//
//
// These attributes pass from a fusion to its kernel. They change no result.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_ANALYSIS_CACHEHINTS_H
#define FERRULE_ANALYSIS_CACHEHINTS_H

#include "llvm/ADT/StringRef.h"

namespace ferrule {

/// The kernel's first blocks take the last of the work, if its sizes are fixed.
inline constexpr llvm::StringLiteral backwardsAttribute = "tile.backwards";
/// Lists the arguments whose lines should be the first to leave L2.
inline constexpr llvm::StringLiteral evictFirstAttribute = "tile.evict_first";

} // namespace ferrule

#endif // FERRULE_ANALYSIS_CACHEHINTS_H
