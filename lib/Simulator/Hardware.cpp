//===- Hardware.cpp - What simulated kernels call -------------------------===//

#include "Hardware.h"

#include "Emulation.h"

#include "ferrule/Support/Gpu.h"

#include <cmath>
#include <utility>

using namespace ferrule;
using namespace ferrule::sim;

static uint32_t threadId() { return self().id; }
static uint32_t blockId() { return self().block->id; }

static std::byte *shared(uint32_t offset) {
  return self().block->shared.data() + offset;
}

static std::byte *clusterMap(const std::byte *local, uint32_t rank) {
  std::span<Block> blocks = Cluster::getCurrent().getBlocks();
  if (rank >= blocks.size())
    fault("maps block ", rank, " of a cluster of ", blocks.size());
  return blocks[rank].shared.data() + (local - shared(0));
}

/// Checks an access to `width` elements at `index` in a buffer of `size`.
static void checkAccess(int64_t index, int32_t width, int64_t size,
                        const char *source) {
  if (index < 0 || index > size - width)
    fault("accesses element ", index, " of a buffer of ", size,
          ", out of bounds, for ", source);
  if ((index & (width - 1)) != 0)
    fault("accesses ", width, " elements at ", index, ", misaligned, for ",
          source);
}

static uint32_t ticket(uint32_t *counters, uint32_t index, uint32_t count) {
  uint32_t drawn = counters[index];
  counters[index] = drawn >= count - 1 ? 0 : drawn + 1;
  // Whoever draws the last ticket may go on before this block does.
  Cluster::getCurrent().stall();
  return drawn;
}

void sim::synchronize(Barrier &barrier, const char *source) {
  Cluster &cluster = Cluster::getCurrent();
  cluster.wait(barrier, cluster.arrive(barrier), source);
}

static float shuffle(float value, uint32_t mask, const char *source) {
  uint32_t lane = self().id % warpSize;
  Warp &warp = self().getWarp();
  std::array<float, warpSize> &lanes = warp.lanes[warp.shuffle.phase % 2];
  lanes[lane] = value;
  synchronize(warp.shuffle, source);
  return lanes[lane ^ mask];
}

static void barrier(const char *source) {
  synchronize(self().block->barrier, source);
}

static void warpBarrier(const char *source) {
  synchronize(self().getWarp().shuffle, source);
}

static void groupBarrier(uint32_t id, uint32_t threads, const char *source) {
  if (id < 1 || id > 15)
    fault("uses barrier ", id, ", for ", source);
  Barrier &barrier = self()
                         .block->groupBarriers
                         .try_emplace(id, Barrier{"a group's barrier", threads})
                         .first->second;
  if (std::exchange(barrier.expected, threads) != threads &&
      barrier.arrived > 0)
    fault("disagrees with others on the size of barrier ", id, ", for ",
          source);
  synchronize(barrier, source);
}

static void clusterArrive(const char *source) {
  Cluster &cluster = Cluster::getCurrent();
  if (self().clusterPhase)
    fault("arrives at the cluster's barrier twice without waiting, for ",
          source);
  self().clusterPhase = cluster.arrive(cluster.getBarrier());
}

static void clusterWait(const char *source) {
  Cluster &cluster = Cluster::getCurrent();
  std::optional<uint64_t> phase = std::exchange(self().clusterPhase, {});
  if (!phase)
    fault("waits at the cluster's barrier without arriving, for ", source);
  cluster.wait(cluster.getBarrier(), *phase, source);
}

static void mbarrierInit(const void *address, uint32_t count) {
  Cluster::getCurrent().transactionBarriers[address] = {
      {"a transaction barrier", count}};
}

TransactionBarrier &sim::findMbarrier(const void *address, const char *source) {
  auto &barriers = Cluster::getCurrent().transactionBarriers;
  auto found = barriers.find(address);
  if (found == barriers.end())
    fault("uses a transaction barrier before it is set up, for ", source);
  return found->second;
}

void sim::countBytes(TransactionBarrier &barrier, int64_t announced) {
  barrier.pendingBytes += announced;
  if (barrier.pendingBytes == 0)
    Cluster::getCurrent().openIfComplete(barrier.arrivals);
}

static void mbarrierExpect(const void *address, uint32_t bytes,
                           const char *source) {
  TransactionBarrier &barrier = findMbarrier(address, source);
  ++barrier.arrivals.arrived;
  countBytes(barrier, bytes);
}

static void mbarrierWait(const void *address, uint32_t parity,
                         const char *source) {
  Barrier &arrivals = findMbarrier(address, source).arrivals;
  if (arrivals.phase % 2 == parity)
    Cluster::getCurrent().wait(arrivals, arrivals.phase, source);
}

const Block &sim::findOwner(const void *address, const char *source) {
  for (const Block &block : Cluster::getCurrent().getBlocks())
    if (std::less_equal<const void *>()(block.shared.data(), address) &&
        std::less<const void *>()(address,
                                  block.shared.data() + block.shared.size()))
      return block;
  fault("sends to memory that is not the cluster's shared memory, for ",
        source);
}

static void mbarrierArrive(const void *address, const char *source) {
  const Block &owner = findOwner(address, source);
  TransactionBarrier &barrier = findMbarrier(address, source);
  auto land = [=, &barrier, &owner] {
    if (owner.hasExited())
      fault("an arrival reaches block ", owner.id, " after it has exited, for ",
            source);
    ++barrier.arrivals.arrived;
    countBytes(barrier, 0);
  };
  if (&owner == self().block)
    land();
  else
    Cluster::getCurrent().complete(land);
}

static void storeAsync(float *place, float value, const void *address,
                       const char *source) {
  TransactionBarrier &barrier = findMbarrier(address, source);
  const Block &owner = findOwner(place, source);
  Cluster::getCurrent().complete([=, &barrier, &owner] {
    if (owner.hasExited())
      fault("a store reaches block ", owner.id, " after it has exited, for ",
            source);
    *place = value;
    countBytes(barrier, -int64_t{sizeof value});
  });
}

static void sharedAccess(const std::byte *address) {
  auto chunk = static_cast<uint32_t>((address - shared(0)) / 16);
  ++self().block->unfenced[chunk];
  self().unfenced.push_back(chunk);
}

static void asyncFence() {
  for (uint32_t chunk : std::exchange(self().unfenced, {}))
    --self().block->unfenced[chunk];
}

/// On the GPU, a warpgroup that asks for more than the others leave waits for
/// ever.
static void setRegisters(uint32_t count, const char *source) {
  constexpr uint32_t warpgroupSize = 4 * warpSize;
  std::map<uint32_t, uint32_t> &shares = self().block->registers;
  shares[self().id / warpgroupSize] = count;
  int64_t total = 0;
  for (auto [warpgroup, share] : shares)
    total += int64_t{share} * warpgroupSize;
  if (total > hopper.maxRegisters)
    fault("asks for more registers than a block has, for ", source);
}

static void gridWait() { Cluster::getCurrent().waitForInputs(); }
static void gridTrigger() { Cluster::getCurrent().trigger(); }

template <DType type>
static void defineFloat8(Functions &functions) {
  functions.define(
      concat("to_", getName(type)),
      +[](float x) -> uint32_t { return floatToF8(type, x); });
  functions.define(
      concat("from_", getName(type)),
      +[](uint32_t bits) { return f8ToFloat(type, bits); });
}

std::map<std::string, void *> sim::getHardwareFunctions() {
  Functions functions;
  defineTma(functions);
  defineTensorCores(functions);
  defineWarpOps(functions);
  functions.define("prefetch", +[](const void *) {});
  functions.define("thread_id", threadId);
  functions.define(
      "size", +[](uint32_t dim) {
        return Cluster::getCurrent().getLaunch().sizes.at(dim);
      });
  functions.define("warp_id", +[] { return self().id / warpSize; });
  functions.define("elect", +[] { return self().id % warpSize == 0; });
  functions.define("shared_load", sharedAccess);
  functions.define("shared_store", sharedAccess);
  functions.define("async_fence", asyncFence);
  functions.define("set_registers", setRegisters);
  functions.define("warp_barrier", warpBarrier);
  functions.define("group_barrier", groupBarrier);

  functions.define("mbarrier_arrive", mbarrierArrive);
  functions.define("block_id", blockId);
  functions.define(
      "grid_size", +[] { return Cluster::getCurrent().getLaunch().blocks; });
  functions.define("shared", shared);
  functions.define("cluster_map", clusterMap);
  functions.define("access", checkAccess);
  functions.define("ticket", ticket);
  functions.define("shuffle", shuffle);
  functions.define("barrier", barrier);
  functions.define("cluster_arrive", clusterArrive);
  functions.define("cluster_wait", clusterWait);
  functions.define("mbarrier_init", mbarrierInit);
  functions.define("mbarrier_expect", mbarrierExpect);
  functions.define(
      "mbarrier_announce",
      +[](const void *address, uint32_t bytes, const char *source) {
        countBytes(findMbarrier(address, source), bytes);
      });
  functions.define("mbarrier_wait", mbarrierWait);
  functions.define("store_async", storeAsync);
  functions.define("grid_wait", gridWait);
  functions.define("grid_trigger", gridTrigger);
  functions.define(
      "to_f16", +[](float x) -> uint32_t { return floatToF16(x); });
  functions.define(
      "to_bf16", +[](float x) -> uint32_t { return floatToBF16(x); });
  functions.define("from_f16", +[](uint32_t bits) { return f16ToFloat(bits); });
  functions.define(
      "from_bf16", +[](uint32_t bits) { return bf16ToFloat(bits); });
  defineFloat8<DType::F8E4M3>(functions);
  defineFloat8<DType::F8E5M2>(functions);

  // The host's maths library stands in for libdevice. Both are accurate to a
  // few units in the last place, but not to the same bits.
  std::initializer_list<std::pair<const char *, float (*)(float)>> unary{
      {"expf", expf},
      {"expm1f", expm1f},
      {"logf", logf},
      {"log1pf", log1pf},
      {"sinf", sinf},
      {"cosf", cosf},
      {"tanf", tanf},
      {"tanhf", tanhf},
      {"erff", erff},
      {"erfcf", erfcf},
      {"rsqrtf", [](float x) { return 1 / std::sqrt(x); }}};
  for (auto [name, function] : unary)
    functions.symbols[concat("__nv_", name)] =
        reinterpret_cast<void *>(function);
  functions.symbols["__nv_fmodf"] = reinterpret_cast<void *>(fmodf);
  functions.symbols["__nv_powf"] = reinterpret_cast<void *>(powf);
  return functions.symbols;
}
