//===- Cluster.h - The threads that must run together ---------------------===//

#ifndef FERRULE_LIB_SIMULATOR_CLUSTER_H
#define FERRULE_LIB_SIMULATOR_CLUSTER_H

#include "Stacks.h"
#include "ferrule/Runtime/Device.h"

#include <boost/context/fiber.hpp>

#include <functional>
#include <random>

namespace ferrule::sim {

using Entry = void (*)(const DeviceAddress *arguments);
using Random = std::mt19937_64;

inline constexpr uint32_t warpSize = 32;
/// A NaN in every float type.
inline constexpr std::byte poison{0xff};

template <typename T>
T takeAny(std::vector<T> &items, Random &random) {
  std::swap(items[random() % items.size()], items.back());
  T item = std::move(items.back());
  items.pop_back();
  return item;
}

struct HostKernel : Device::Kernel {
  Entry entry = nullptr;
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

/// Work that a thread has started, and that happens by the time it waits.
using Deferred = std::vector<std::function<void()>>;

struct Warp {
  Barrier shuffle{"a shuffle", warpSize};
  /// By phase, so that a fast lane cannot overwrite what a slow one will read.
  std::array<std::array<float, warpSize>, 2> lanes{};
  /// The same for the addresses or the factors that each lane brings to a
  /// matrix op.
  std::array<std::array<const std::byte *, warpSize>, 2> rows{};
  std::array<std::array<std::array<uint32_t, 6>, warpSize>, 2> words{};
  std::vector<Thread *> ready;
};

struct Block {
  bool hasExited() const { return barrier.expected == 0; }

  uint32_t id;
  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<std::byte> shared;
  /// For each 16 bytes of `shared`, the threads' loads and stores that no
  /// fence has followed yet.
  std::vector<uint32_t> unfenced;
  std::map<uint32_t, Barrier> groupBarriers = {};
  /// What each warpgroup has asked for, as registers for a thread.
  std::map<uint32_t, uint32_t> registers = {};
};

struct Thread {
  Warp &getWarp() const { return block->warps[id / warpSize]; }

  Block *block;
  uint32_t id;
  /// The phase in which it arrived at the cluster's barrier, until it waits.
  std::optional<uint64_t> clusterPhase = {};
  bool hasTriggered = false;
  /// What it is waiting for, and for which op of the model.
  const char *obstacle = nullptr, *source = nullptr;
  /// Its entries in the block's `unfenced`.
  std::vector<uint32_t> unfenced = {};
  Deferred bulkStores = {}, copies = {};
  /// What its last load of matrices gave.
  std::array<uint32_t, 4> fragments = {};
  /// Groups of products. The last is still open.
  std::vector<Deferred> products = {{}};
  /// How many groups have been waited for.
  size_t retiredGroups = 0;
  /// The true values of accumulators that the tensor cores hold, and the last
  /// group that adds to them.
  struct Held {
    std::vector<float> values;
    size_t group;
  };
  std::map<float *, Held> heldAccumulators = {};
  bool hasFencedAccumulators = false;
  boost::context::fiber fiber = {}, scheduler = {};
};

/// One cluster, or one block of a kernel without clusters.
///
/// A random warp runs for as long as any of its threads can, in random order,
/// while the others stand still. That is the widest gap that hardware may open
/// between warps. An asynchronous operation lands either at once or only when
/// no thread can move without it.
class Cluster {
public:
  Cluster(const Device::Launch &launch, uint32_t index, Stacks &stacks,
          Random &random);

  struct Conditions {
    /// Whether the launches before this one have finished.
    bool inputsAreReady;
    /// Whether threads stand still after their trigger, until the next run.
    bool stallsAtTrigger;
  };
  /// Runs until it finishes, stalls or must wait for its inputs. Throws on a
  /// fault or a deadlock.
  void run(Conditions conditions);

  size_t getThreadCount() const { return threads.size(); }
  bool hasFinished() const { return barrier.expected == 0; }
  bool hasTriggered() const { return untriggered == 0; }
  bool needsInputs() const { return !atGridWait.empty(); }

  // The rest is for the running thread.

  static Cluster &getCurrent() { return *current; }
  Thread &getThread() const { return *running; }
  std::span<Block> getBlocks() { return blocks; }
  Barrier &getBarrier() { return barrier; }
  const Device::Launch &getLaunch() const { return launch; }
  /// Whether asynchronous work happens as early as it may, or else as late.
  bool isEager() const { return completesAtOnce; }

  /// Returns the phase to wait for the end of.
  uint64_t arrive(Barrier &at);
  void wait(Barrier &at, uint64_t phase, const char *source);
  void openIfComplete(Barrier &at);
  void waitForInputs();
  void trigger();
  /// Stops the whole cluster where it is, so that others may overtake it.
  void stall();
  /// Has `effect` happen now or at any later time.
  void complete(std::function<void()> effect);

  /// The transaction barriers that have been set up, by address.
  std::map<const void *, TransactionBarrier> transactionBarriers;

private:
  void start(Thread &thread);
  void retire(Thread &thread);
  void resume(Thread &thread);
  void suspend();
  void makeReady(Thread *thread);
  void release(std::vector<Thread *> &waiting);
  Thread *chooseThread();
  void checkForDeadlock() const;

  static thread_local Cluster *current;
  const Device::Launch &launch;
  Stacks &stacks;
  Random &random;
  Conditions conditions{};
  bool completesAtOnce, isStalled = false;

  Barrier barrier;
  std::vector<Block> blocks;
  std::vector<Thread> threads;
  size_t untriggered;

  Warp *runningWarp = nullptr;
  Thread *running = nullptr;
  /// The other warps with threads that can run.
  std::vector<Warp *> readyWarps;
  std::vector<Thread *> atGridWait, atTrigger;
  std::vector<std::function<void()>> inFlight;
  std::optional<std::string> fault;
};

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_CLUSTER_H
