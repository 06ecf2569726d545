//===- Cluster.cpp - The threads that must run together -------------------===//

#include "Cluster.h"

#include "ferrule/Support/Error.h"

#include <utility>

using namespace ferrule;
using namespace ferrule::sim;
using boost::context::fiber;

thread_local Cluster *Cluster::current = nullptr;

static Error blame(const Thread &thread, const std::string &what) {
  return Error(FERRULE_DEVICE_ERROR, "thread ", thread.id, " of block ",
               thread.block->id, " ", what);
}

Cluster::Cluster(const Device::Launch &launch, uint32_t index, Stacks &stacks,
                 Random &random)
    : launch(launch), stacks(stacks), random(random),
      completesAtOnce(random() % 4 == 0),
      barrier{"the cluster's barrier",
              launch.kernel->info->cluster * launch.kernel->info->threads},
      untriggered(barrier.expected) {
  const schema::KernelT &kernel = *launch.kernel->info;
  for (uint32_t rank = 0; rank < kernel.cluster; ++rank)
    blocks.push_back(
        {index * kernel.cluster + rank,
         {"the block's barrier", kernel.threads},
         std::vector<Warp>((kernel.threads + warpSize - 1) / warpSize),
         std::vector<std::byte>(kernel.shared_bytes, poison),
         std::vector<uint32_t>((kernel.shared_bytes + 15) / 16)});
  threads.reserve(barrier.expected);
  for (Block &block : blocks)
    for (uint32_t id = 0; id < kernel.threads; ++id)
      makeReady(&threads.emplace_back(Thread{&block, id}));
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

void Cluster::makeReady(Thread *thread) {
  Warp &warp = thread->getWarp();
  if (warp.ready.empty() && &warp != runningWarp)
    readyWarps.push_back(&warp);
  warp.ready.push_back(thread);
}

void Cluster::release(std::vector<Thread *> &waiting) {
  for (Thread *thread : waiting)
    makeReady(thread);
  waiting.clear();
}

Thread *Cluster::chooseThread() {
  while (!runningWarp || runningWarp->ready.empty()) {
    runningWarp = nullptr;
    if (!readyWarps.empty())
      runningWarp = takeAny(readyWarps, random);
    else if (!inFlight.empty())
      takeAny(inFlight, random)();
    else
      return nullptr;
  }
  return takeAny(runningWarp->ready, random);
}

void Cluster::start(Thread &thread) {
  thread.fiber = fiber(
      std::allocator_arg, Stacks::Handle{&stacks},
      [this, &thread](fiber &&scheduler) {
        thread.scheduler = std::move(scheduler);
        try {
          static_cast<const HostKernel *>(launch.kernel)
              ->entry(launch.arguments.data());
          if (!thread.bulkStores.empty())
            fault = "exits while a bulk store may still read its shared memory";
        } catch (const Error &error) {
          fault = error.what();
        }
        retire(thread);
        return std::move(thread.scheduler);
      });
}

/// Barriers, and the trigger, do not wait for a thread that has exited.
void Cluster::retire(Thread &thread) {
  if (!std::exchange(thread.hasTriggered, true))
    --untriggered;
  if (thread.clusterPhase == barrier.phase)
    --barrier.arrived;
  for (Barrier *shared : {&barrier, &thread.block->barrier}) {
    --shared->expected;
    openIfComplete(*shared);
  }
}

void Cluster::resume(Thread &thread) {
  running = &thread;
  if (!thread.fiber)
    start(thread);
  thread.fiber = std::move(thread.fiber).resume();
  if (fault)
    throw blame(thread, *fault);
}

void Cluster::suspend() {
  Thread &thread = *running;
  thread.scheduler = std::move(thread.scheduler).resume();
}

void Cluster::checkForDeadlock() const {
  if (!atGridWait.empty() || !atTrigger.empty())
    return;
  for (const Thread &thread : threads)
    if (thread.obstacle)
      throw blame(thread, concat("is deadlocked at ", thread.obstacle, ", for ",
                                 thread.source));
}

void Cluster::run(Conditions now) {
  current = this;
  conditions = now;
  release(atTrigger);
  if (conditions.inputsAreReady)
    release(atGridWait);
  while (Thread *thread = chooseThread()) {
    resume(*thread);
    if (std::exchange(isStalled, false))
      return;
  }
  checkForDeadlock();
}

//===----------------------------------------------------------------------===//
// What threads do
//===----------------------------------------------------------------------===//

void Cluster::openIfComplete(Barrier &at) {
  if (at.arrived < at.expected)
    return;
  at.arrived = 0;
  ++at.phase;
  release(at.waiting);
}

uint64_t Cluster::arrive(Barrier &at) {
  uint64_t phase = at.phase;
  ++at.arrived;
  openIfComplete(at);
  return phase;
}

void Cluster::wait(Barrier &at, uint64_t phase, const char *source) {
  Thread &thread = *running;
  if (at.phase == phase) {
    at.waiting.push_back(&thread);
  } else {
    // Give way anyway, or the last to arrive would always be the first to
    // leave.
    makeReady(&thread);
    if (&at != &thread.getWarp().shuffle)
      readyWarps.push_back(std::exchange(runningWarp, nullptr));
  }
  thread.obstacle = at.name;
  thread.source = source;
  suspend();
  thread.obstacle = nullptr;
}

void Cluster::waitForInputs() {
  if (conditions.inputsAreReady)
    return;
  atGridWait.push_back(running);
  suspend();
}

void Cluster::trigger() {
  if (std::exchange(running->hasTriggered, true))
    return;
  --untriggered;
  if (!conditions.stallsAtTrigger)
    return;
  atTrigger.push_back(running);
  suspend();
}

void Cluster::stall() {
  isStalled = true;
  makeReady(running);
  suspend();
}

void Cluster::complete(std::function<void()> effect) {
  if (completesAtOnce)
    effect();
  else
    inFlight.push_back(std::move(effect));
}
