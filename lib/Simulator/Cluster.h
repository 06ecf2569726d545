//===- Cluster.h - The threads that must run together ---------------------===//

#ifndef FERRULE_LIB_SIMULATOR_CLUSTER_H
#define FERRULE_LIB_SIMULATOR_CLUSTER_H

#include "ferrule/Runtime/Device.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <random>

namespace ferrule::sim {

using Entry = void (*)(const DeviceAddress *arguments);
using Random = std::mt19937_64;

inline constexpr uint32_t warpSize = 32;
/// A NaN in every float type.
inline constexpr std::byte poison{0xff};

/// Fiber stacks with guard pages, kept for reuse.
class StackPool {
public:
  StackPool() = default;
  StackPool(const StackPool &) = delete;
  StackPool &operator=(const StackPool &) = delete;
  ~StackPool();

  /// The allocator that Boost.Context copies into each fiber.
  struct Handle {
    boost::context::stack_context allocate();
    void deallocate(boost::context::stack_context &stack) const {
      pool->spare.push_back(stack);
    }
    StackPool *pool;
  };

private:
  boost::context::protected_fixedsize_stack source{size_t{512} << 10};
  std::vector<boost::context::stack_context> spare;
};

struct Thread;

/// Opens when all of its threads that are still running have arrived.
struct Barrier {
  const char *name;
  uint32_t expected;
  uint32_t arrived = 0;
  uint64_t phase = 0;
  std::vector<Thread *> waiting = {};
};

/// Opens when its arrivals, and the bytes that they announced, are in.
struct TransactionBarrier {
  Barrier arrivals;
  int64_t pendingBytes = 0;
};

struct Warp {
  Barrier shuffle{"a shuffle", warpSize};
  /// By phase, so that a fast lane cannot overwrite what a slow one will read.
  std::array<std::array<float, warpSize>, 2> lanes{};
};

struct Block {
  uint32_t id;
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<std::byte> shared;
};

struct Thread {
  Block *block;
  uint32_t id;
  /// The phase in which it arrived at the cluster's barrier, until it waits.
  std::optional<uint64_t> clusterPhase = {};
  const Barrier *blockedAt = nullptr;
  boost::context::fiber fiber = {}, scheduler = {};
};

/// Runs one cluster, or one block of a kernel without clusters. A thread runs
/// until it must wait; then a random one that is ready takes over.
class Cluster {
public:
  Cluster(const schema::KernelT &kernel, uint32_t index, StackPool &stacks,
          Random &random);

  void run(Entry entry, const DeviceAddress *arguments);

  /// The cluster whose thread is calling.
  static Cluster &getCurrent() { return *current; }
  Thread &getThread() const { return *running; }
  std::span<Block> getBlocks() { return blocks; }
  Barrier &getBarrier() { return barrier; }

  /// The transaction barriers that have been set up, by address.
  std::map<const void *, TransactionBarrier> transactionBarriers;

  void openIfComplete(Barrier &at);
  /// Returns the phase to wait for the end of.
  uint64_t arrive(Barrier &at);
  void wait(Barrier &at, uint64_t phase);

private:
  void start(Thread &thread, Entry entry, const DeviceAddress *arguments);
  void leave(Barrier &at, bool hasArrived);

  static thread_local Cluster *current;
  StackPool &stacks;
  Random &random;
  Barrier barrier;
  std::vector<Block> blocks;
  std::vector<Thread> threads;
  std::vector<Thread *> ready;
  Thread *running = nullptr;
  std::optional<std::string> fault;
};

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_CLUSTER_H
