//===- Gpu.h - The targets, and their limits ------------------------------===//

#ifndef FERRULE_SUPPORT_GPU_H
#define FERRULE_SUPPORT_GPU_H

#include <cstdint>
#include <string_view>

namespace ferrule {

/// The most launches in one run, with each pass of a loop counted.
inline constexpr int64_t maxGraphNodes = 1 << 20;

/// What a target has beyond `cp.async`, `ldmatrix` and `mma.sync`.
enum class Feature : uint8_t {
  /// The Tensor Memory Accelerator, which copies boxes of tensors.
  TMA,
  /// `wgmma`: asynchronous products of a warpgroup.
  WarpgroupMma,
  /// `setmaxnreg`: warpgroups pass registers on to each other.
  RegisterSharing,
  /// Programmatic dependent launch (PDL).
  ProgrammaticLaunch,
};

template <typename... Features>
constexpr uint32_t toMask(Features... features) {
  return (0 | ... | (1U << static_cast<unsigned>(features)));
}

struct Gpu {
  constexpr bool has(Feature feature) const {
    return (features & toMask(feature)) != 0;
  }
  /// The multiprocessors that clusters of this size can fill. A cluster lies
  /// within one group of them, and only seven groups are sure to have sixteen.
  constexpr int64_t countUsable(int64_t cluster) const {
    return cluster <= 2 ? multiprocessors : 7 * (16 / cluster) * cluster;
  }
  std::string_view name;
  /// The lowest version of PTX that has all the kernels' instructions, so that
  /// old toolkits and drivers take them.
  std::string_view ptxFeature;
  /// Compute capability, as 10 * major + minor.
  int capability;
  /// For cost estimates only: no kernel's result depends on it.
  int64_t multiprocessors;
  // What one block, or one cluster, may have.
  int64_t maxThreads, maxRegisters, maxSharedBytes, maxCluster;
  uint32_t features;
  /// The data sheet's peaks for a second, which profiles compare with: bytes,
  /// f32 operations, and 16-bit ones on the tensor cores. TF32 has half of
  /// those.
  double peakBytes, peakFlops, peakTensorFlops;
};

inline constexpr Gpu hopper{
    .name = "sm_90a",
    .ptxFeature = "+ptx81",
    .capability = 90,
    .multiprocessors = 132,
    .maxThreads = 1024,
    .maxRegisters = 65536,
    .maxSharedBytes = 232448,
    .maxCluster = 16,
    .features = toMask(Feature::TMA, Feature::WarpgroupMma,
                       Feature::RegisterSharing, Feature::ProgrammaticLaunch),
    .peakBytes = 3.35e12,
    .peakFlops = 67e12,
    .peakTensorFlops = 989e12};

/// Ampere and Ada, with the least shared memory that any of them has. The other
/// figures are an A100's.
inline constexpr Gpu ampere{.name = "sm_80",
                            .ptxFeature = "+ptx71",
                            .capability = 80,
                            .multiprocessors = 108,
                            .maxThreads = 1024,
                            .maxRegisters = 65536,
                            .maxSharedBytes = 101376,
                            .maxCluster = 1,
                            .features = 0,
                            .peakBytes = 2.04e12,
                            .peakFlops = 19.5e12,
                            .peakTensorFlops = 312e12};

/// The target of that name, or null.
constexpr const Gpu *findTarget(std::string_view name) {
  if (name == hopper.name)
    return &hopper;
  return name == ampere.name ? &ampere : nullptr;
}

} // namespace ferrule

#endif // FERRULE_SUPPORT_GPU_H
