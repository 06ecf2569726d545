//===- Gpu.h - The targets, and their limits ------------------------------===//

#ifndef FERRULE_SUPPORT_GPU_H
#define FERRULE_SUPPORT_GPU_H

#include <cstdint>
#include <string_view>

namespace ferrule {

struct Gpu {
  /// The multiprocessors that clusters of this size can fill. A cluster lies
  /// within one group of them, and only seven groups are sure to have sixteen.
  constexpr int64_t countUsable(int64_t cluster) const {
    return cluster <= 2 ? multiprocessors : 7 * (16 / cluster) * cluster;
  }
  std::string_view name;
  std::string_view ptxFeature;
  /// Compute capability, as 10 * major + minor.
  int capability;
  /// For cost estimates only: no kernel's result depends on it.
  int64_t multiprocessors;
  // What one block, or one cluster, may have.
  int64_t maxThreads, maxRegisters, maxSharedBytes, maxCluster;
};

inline constexpr Gpu hopper{.name = "sm_90a",
                            .ptxFeature = "+ptx86",
                            .capability = 90,
                            .multiprocessors = 132,
                            .maxThreads = 1024,
                            .maxRegisters = 65536,
                            .maxSharedBytes = 232448,
                            .maxCluster = 16};

} // namespace ferrule

#endif // FERRULE_SUPPORT_GPU_H
