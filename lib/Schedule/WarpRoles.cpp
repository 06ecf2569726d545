//===- WarpRoles.cpp - The warps of a specialised block -------------------===//

#include "ferrule/Schedule/WarpRoles.h"

#include "dialects/Tile/Tile.h"

using namespace ferrule;
using tile::warpgroupSize;
using tile::warpSize;

void WarpRoles::plan(const Gpu &gpu, int64_t resident, int64_t consumerWants,
                     int64_t producerNeeds) {
  constexpr int64_t mostAtStart = 248, mostWhenShared = 232;
  // A multiprocessor has four register files, and each warp lives in one.
  auto shareEvenly = [&] {
    int64_t warpsPerFile =
        llvm::divideCeilSigned(threads / warpSize * resident, 4);
    consumerRegisters = producerRegisters = registers = std::min(
        gpu.maxRegisters / 4 / warpSize / warpsPerFile / 8 * 8, mostAtStart);
  };
  threads = consumers * warpgroupSize +
            (producers > 0 ? producers * warpgroupSize : warpSize);
  shareEvenly();
  if (registers >= std::min(consumerWants, mostWhenShared) ||
      registers <= producerNeeds || !gpu.has(Feature::RegisterSharing))
    return;

  // Only whole warpgroups can pass registers on.
  int64_t givers = std::max<int64_t>(producers, 1);
  int64_t total = gpu.maxRegisters / warpgroupSize / resident /
                  (consumers + givers) / 8 * 8 * (consumers + givers);
  int64_t taken = std::min((total - givers * producerNeeds) / consumers / 8 * 8,
                           mostWhenShared);
  if (taken <= registers)
    return;
  threads = (consumers + givers) * warpgroupSize;
  shareEvenly();
  consumerRegisters = taken;
  producerRegisters = producerNeeds;
}
