//===- Gpu.h - What schedules need to know about the target ---------------===//

#ifndef FERRULE_SCHEDULE_GPU_H
#define FERRULE_SCHEDULE_GPU_H

#include "llvm/ADT/StringRef.h"

namespace ferrule {

struct Gpu {
  llvm::StringLiteral name;
  llvm::StringLiteral ptxFeature;
  /// Compute capability, as 10 * major + minor.
  int capability;
  /// For cost estimates only: no kernel's result depends on it.
  int64_t multiprocessors;
  int64_t maxSharedBytes;
  int64_t maxCluster;
};

inline constexpr Gpu hopper{"sm_90a", "+ptx86", 90, 132, 232448, 16};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_GPU_H
