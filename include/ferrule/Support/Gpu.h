//===- Gpu.h - The targets: their features, MMA shapes and limits ---------===//

#ifndef FERRULE_SUPPORT_GPU_H
#define FERRULE_SUPPORT_GPU_H

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ferrule {

/// The most launches in one run, with each iteration of a loop counted.
inline constexpr int64_t maxGraphNodes = 1 << 20;

/// Where buffers start: as CUDA's own allocations do, on a whole cache line.
inline constexpr int64_t bufferAlignment = 256;

/// How much is sure to stay in L2. An H100's has 50 MB in two halves, and a
/// line that multiprocessors on both sides use is in both.
inline constexpr int64_t surelyCachedBytes = 24 << 20;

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
  /// `cp.async.bulk` with no tensor map, and the fence of the async proxy.
  BulkCopy,
  /// An `mbarrier` can count bytes, and `try_wait` can sleep on it.
  TransactionBarriers,
  /// `elect.sync`, after which ptxas knows that one lane runs.
  Elect,
  /// `cvt.rn.tf32.f32`: one instruction rounds to TF32, with ties to even.
  RoundToEvenTF32,
  /// Conversions to and from e4m3 and e5m2.
  FP8,
};

template <typename... Features>
constexpr uint32_t toMask(Features... features) {
  return (0 | ... | (1U << static_cast<unsigned>(features)));
}

/// The threads that multiply together: `mma.sync` or `wgmma`.
enum class MmaScope : uint8_t { Warp, Warpgroup };
enum class MmaType : uint8_t { TF32, F16, BF16, I8, FP8 };

/// A tensor-core instruction, which adds the product of an M by K and a K by N
/// matrix to 32-bit accumulators. `wgmma` takes any multiple of 8 up to `n`,
/// but beyond 32 only every other one for integers.
struct MmaShape {
  bool operator==(const MmaShape &) const = default;

  MmaScope scope;
  MmaType type;
  int64_t m, n, k;
};

struct Gpu {
  constexpr bool has(Feature feature) const {
    return (features & toMask(feature)) != 0;
  }
  /// The instruction for operands of `type`, or null.
  constexpr const MmaShape *findMma(MmaScope scope, MmaType type) const {
    for (const MmaShape &shape : mmaShapes)
      if (shape.scope == scope && shape.type == type)
        return &shape;
    return nullptr;
  }
  /// Whether its code runs on one compute capability only, and on no later one.
  constexpr bool isArchitectureSpecific() const { return name.ends_with('a'); }
  constexpr bool runsOn(int device) const {
    return isArchitectureSpecific() ? device == capability
                                    : device >= capability;
  }
  /// The multiprocessors that clusters of this size can fill. A cluster lies
  /// within one group of them, and only seven groups are sure to have sixteen.
  constexpr int64_t countUsable(int64_t cluster) const {
    return cluster <= 2 ? multiprocessors : 7 * (16 / cluster) * cluster;
  }
  /// The PTX version, the capability and the peaks follow from the name.
  constexpr bool operator==(const Gpu &other) const {
    return name == other.name && features == other.features &&
           std::ranges::equal(mmaShapes, other.mmaShapes) &&
           multiprocessors == other.multiprocessors &&
           maxThreads == other.maxThreads &&
           maxRegisters == other.maxRegisters &&
           maxSharedBytes == other.maxSharedBytes &&
           maxCluster == other.maxCluster;
  }

  /// The architecture, as ptxas and the artifact name it.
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
  std::span<const MmaShape> mmaShapes;
  /// The data sheet's peaks for a second, which profiles compare with: bytes,
  /// f32 operations, and 16-bit ones on the tensor cores. TF32 has half of
  /// those, and 8-bit types twice as many.
  double peakBytes, peakFlops, peakTensorFlops;
};

/// Every instruction that Ferrule can emit, with those of `mma.sync` first.
inline constexpr std::array<MmaShape, 10> allMmaShapes{{
    {MmaScope::Warp, MmaType::TF32, 16, 8, 8},
    {MmaScope::Warp, MmaType::F16, 16, 8, 16},
    {MmaScope::Warp, MmaType::BF16, 16, 8, 16},
    {MmaScope::Warp, MmaType::I8, 16, 8, 32},
    {MmaScope::Warp, MmaType::FP8, 16, 8, 32},
    {MmaScope::Warpgroup, MmaType::TF32, 64, 256, 8},
    {MmaScope::Warpgroup, MmaType::F16, 64, 256, 16},
    {MmaScope::Warpgroup, MmaType::BF16, 64, 256, 16},
    {MmaScope::Warpgroup, MmaType::I8, 64, 256, 32},
    {MmaScope::Warpgroup, MmaType::FP8, 64, 256, 32},
}};
inline constexpr auto warpMmaShapes = std::span(allMmaShapes).first<5>();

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
                       Feature::RegisterSharing, Feature::ProgrammaticLaunch,
                       Feature::BulkCopy, Feature::TransactionBarriers,
                       Feature::Elect, Feature::RoundToEvenTF32, Feature::FP8),
    .mmaShapes = allMmaShapes,
    .peakBytes = 3.35e12,
    .peakFlops = 67e12,
    .peakTensorFlops = 989e12};

/// Hopper and all that follow, with the least shared memory that any of them
/// has (an RTX 50's), and CUDA's portable cluster size. The other figures are
/// an H100's.
inline constexpr Gpu portable{
    .name = "sm_90",
    .ptxFeature = "+ptx81",
    .capability = 90,
    .multiprocessors = 132,
    .maxThreads = 1024,
    .maxRegisters = 65536,
    .maxSharedBytes = 101376,
    .maxCluster = 8,
    .features = toMask(Feature::ProgrammaticLaunch, Feature::BulkCopy,
                       Feature::TransactionBarriers, Feature::Elect,
                       Feature::RoundToEvenTF32, Feature::FP8),
    .mmaShapes = warpMmaShapes,
    .peakBytes = hopper.peakBytes,
    .peakFlops = hopper.peakFlops,
    .peakTensorFlops = hopper.peakTensorFlops};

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
                            .mmaShapes = warpMmaShapes.first<4>(),
                            .peakBytes = 2.04e12,
                            .peakFlops = 19.5e12,
                            .peakTensorFlops = 312e12};

/// The targets that have names. A GPU is fastest with the first that it runs.
inline constexpr std::array allTargets{&hopper, &portable, &ampere};

/// The target of that name, or null.
constexpr const Gpu *findTarget(std::string_view name) {
  for (const Gpu *target : allTargets)
    if (target->name == name)
      return target;
  return nullptr;
}

/// The best target for a compute capability, or null if that is too old.
constexpr const Gpu *findTargetFor(int capability) {
  for (const Gpu *target : allTargets)
    if (target->runsOn(capability))
      return target;
  return nullptr;
}

/// The targets' names, for a message.
inline std::string listTargets() {
  std::string text;
  for (const Gpu *target : allTargets) {
    if (!text.empty())
      text += target == allTargets.back() ? " and " : ", ";
    text += target->name;
  }
  return text;
}

} // namespace ferrule

#endif // FERRULE_SUPPORT_GPU_H
