//===- Cluster.cpp - The threads that must run together -------------------===//

#include "Cluster.h"

#include "ferrule/Support/Error.h"

using namespace ferrule;
using namespace ferrule::sim;
namespace context = boost::context;

thread_local Cluster *Cluster::current = nullptr;

StackPool::~StackPool() {
  for (context::stack_context &stack : spare)
    source.deallocate(stack);
}

context::stack_context StackPool::Handle::allocate() {
  if (pool->spare.empty())
    return pool->source.allocate();
  context::stack_context stack = pool->spare.back();
  pool->spare.pop_back();
  return stack;
}

Cluster::Cluster(const schema::KernelT &kernel, uint32_t index,
                 StackPool &stacks, Random &random)
    : stacks(stacks), random(random),
      barrier{"the cluster's barrier", kernel.cluster * kernel.threads} {
  for (uint32_t rank = 0; rank < kernel.cluster; ++rank)
    blocks.push_back(
        {index * kernel.cluster + rank,
         {"the block's barrier", kernel.threads},
         std::vector<Warp>((kernel.threads + warpSize - 1) / warpSize),
         std::vector<std::byte>(kernel.shared_bytes, poison)});
  threads.reserve(barrier.expected);
  for (Block &block : blocks)
    for (uint32_t id = 0; id < kernel.threads; ++id)
      ready.push_back(&threads.emplace_back(Thread{&block, id}));
}

void Cluster::start(Thread &thread, Entry entry,
                    const DeviceAddress *arguments) {
  thread.fiber = context::fiber(
      std::allocator_arg, StackPool::Handle{&stacks},
      [this, &thread, entry, arguments](context::fiber &&scheduler) {
        thread.scheduler = std::move(scheduler);
        try {
          entry(arguments);
        } catch (const Error &error) {
          fault = error.what();
        }
        leave(thread.block->barrier, false);
        leave(barrier, thread.clusterPhase == barrier.phase);
        return std::move(thread.scheduler);
      });
}

void Cluster::run(Entry entry, const DeviceAddress *arguments) {
  auto fail = [](const Thread &thread, const std::string &what) {
    return Error(FERRULE_DEVICE_ERROR, "thread ", thread.id, " of block ",
                 thread.block->id, " ", what);
  };
  current = this;
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    running = ready.back();
    ready.pop_back();
    if (!running->fiber)
      start(*running, entry, arguments);
    running->fiber = std::move(running->fiber).resume();
    if (fault)
      throw fail(*running, *fault);
  }
  for (const Thread &thread : threads)
    if (thread.blockedAt)
      throw fail(thread, concat("is deadlocked at ", thread.blockedAt->name));
}

void Cluster::openIfComplete(Barrier &at) {
  if (at.arrived < at.expected)
    return;
  at.arrived = 0;
  ++at.phase;
  ready.insert(ready.end(), at.waiting.begin(), at.waiting.end());
  at.waiting.clear();
}

void Cluster::leave(Barrier &at, bool hasArrived) {
  --at.expected;
  if (hasArrived)
    --at.arrived;
  else
    openIfComplete(at);
}

uint64_t Cluster::arrive(Barrier &at) {
  uint64_t phase = at.phase;
  ++at.arrived;
  openIfComplete(at);
  return phase;
}

void Cluster::wait(Barrier &at, uint64_t phase) {
  Thread &thread = *running;
  // Even a thread that need not wait gives way, or the last to arrive would
  // always be the first to leave.
  (at.phase == phase ? at.waiting : ready).push_back(&thread);
  thread.blockedAt = &at;
  thread.scheduler = std::move(thread.scheduler).resume();
  thread.blockedAt = nullptr;
}
