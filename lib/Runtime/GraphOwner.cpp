//===- GraphOwner.cpp - Objects that live as long as a CUDA graph ---------===//

#include "GraphOwner.h"

#include <atomic>

using namespace ferrule;

namespace {
struct Held {
  std::shared_ptr<void> object;
  Held *next = nullptr;
};
} // namespace

/// A list with no destructor, since graphs may end while the process exits.
static std::atomic<Held *> orphans;

static void orphan(void *pointer) {
  auto *held = static_cast<Held *>(pointer);
  while (!orphans.compare_exchange_weak(held->next, held))
    ;
}

void cuda::giveToGraph(CUgraph graph, const std::shared_ptr<void> &object) {
  auto held = std::make_unique<Held>(object);
  CUuserObject handle = nullptr;
  getDriver().cuUserObjectCreate(&handle, held.get(), orphan, 1,
                                 CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  std::ignore = held.release();
  getDriver().cuGraphRetainUserObject(graph, handle, 1,
                                      CU_GRAPH_USER_OBJECT_MOVE);
}

void cuda::releaseOrphans() {
  for (std::unique_ptr<Held> held(orphans.exchange(nullptr)); held;)
    held.reset(held->next);
}
