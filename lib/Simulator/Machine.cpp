//===- Machine.cpp - Launches in the worst order that their edges allow ---===//
//
// Each launch draws a priority, and the best one that can move does. A launch
// with a low one thus starves until nothing else is left, however deep other
// branches have gone by then, which is what exposes a missing edge.
//
// A launch with a programmatic edge (PDL) starts the moment that it may, while
// the last blocks before it stand still at their triggers with nothing yet
// stored.
//
//===----------------------------------------------------------------------===//

#include "Machine.h"

#include "ferrule/Support/Error.h"

#include <numeric>

using namespace ferrule;
using namespace ferrule::sim;

/// Each thread that has started and not finished holds a stack.
constexpr size_t maxResidentThreads = 4096;

namespace {

struct Node {
  size_t getClusterThreads() const {
    return size_t{launch->kernel->info->threads} *
           launch->kernel->info->cluster;
  }
  bool hasFinished() const { return unstarted.empty() && resident.empty(); }
  bool hasTriggered() const {
    return unstarted.empty() &&
           std::ranges::all_of(resident, &Cluster::hasTriggered);
  }

  const Device::Launch *launch;
  std::span<const schema::Edge> edges;
  std::vector<uint32_t> unstarted;
  std::vector<std::unique_ptr<Cluster>> resident;
  bool hasEarlyFollower = false;
};

class Machine {
public:
  Machine(std::span<const Device::Launch> launches, Stacks &stacks,
          Random &random);
  void run();

private:
  bool areInputsReady(const Node &node) const;
  bool tryToStart(Node &node);
  bool tryToResume(Node &node);
  void advance(Node &node, std::unique_ptr<Cluster> cluster);

  Stacks &stacks;
  Random &random;
  std::vector<Node> nodes;
  /// The unfinished nodes, best priority first.
  std::vector<Node *> queue;
  size_t residentThreads = 0;
};

} // namespace

Machine::Machine(std::span<const Device::Launch> launches, Stacks &stacks,
                 Random &random)
    : stacks(stacks), random(random), nodes(launches.size()) {
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node &node = nodes[index];
    node.launch = &launches[index];
    if (launches.size() > 1)
      node.edges = node.launch->edges;
    for (schema::Edge edge : node.edges)
      nodes[edge.launch()].hasEarlyFollower |= edge.early();
    const schema::KernelT &kernel = *node.launch->kernel->info;
    node.unstarted.resize(node.launch->blocks / kernel.cluster);
    std::iota(node.unstarted.begin(), node.unstarted.end(), 0);
    queue.push_back(&node);
  }
  std::ranges::shuffle(queue, random);
}

/// Like the hardware's wait, this covers direct predecessors only.
bool Machine::areInputsReady(const Node &node) const {
  return std::ranges::all_of(node.edges, [&](schema::Edge edge) {
    return nodes[edge.launch()].hasFinished();
  });
}

void Machine::advance(Node &node, std::unique_ptr<Cluster> cluster) {
  bool inputsAreReady = areInputsReady(node);
  bool isInLastWave =
      node.unstarted.size() * node.getClusterThreads() < maxResidentThreads / 2;
  try {
    cluster->run({inputsAreReady,
                  inputsAreReady && isInLastWave && node.hasEarlyFollower});
  } catch (const Error &error) {
    throw Error(error.getCode(), "in kernel '", node.launch->kernel->info->name,
                "' (", node.launch->info->label, "), ", error.what());
  }
  if (cluster->hasFinished())
    residentThreads -= cluster->getThreadCount();
  else
    node.resident.push_back(std::move(cluster));
}

bool Machine::tryToStart(Node &node) {
  auto allows = [&](schema::Edge edge) {
    const Node &before = nodes[edge.launch()];
    return edge.early() ? before.hasTriggered() : before.hasFinished();
  };
  if (node.unstarted.empty() || residentThreads >= maxResidentThreads ||
      !std::ranges::all_of(node.edges, allows))
    return false;
  residentThreads += node.getClusterThreads();
  uint32_t index = takeAny(node.unstarted, random);
  advance(node, std::make_unique<Cluster>(*node.launch, index, stacks, random));
  return true;
}

bool Machine::tryToResume(Node &node) {
  if (node.resident.empty())
    return false;
  if (!areInputsReady(node) &&
      std::ranges::any_of(node.resident, &Cluster::needsInputs))
    return false;
  // Those that have yet to trigger go first, so that followers start earlier.
  auto behind = std::ranges::find(node.resident, false, &Cluster::hasTriggered);
  if (behind == node.resident.end()) {
    advance(node, takeAny(node.resident, random));
    return true;
  }
  std::unique_ptr<Cluster> cluster = std::move(*behind);
  node.resident.erase(behind);
  advance(node, std::move(cluster));
  return true;
}

void Machine::run() {
  auto startsEarly = [&](Node *node) {
    return !areInputsReady(*node) && tryToStart(*node);
  };
  auto moves = [&](Node *node) {
    return tryToStart(*node) || tryToResume(*node);
  };
  while (!queue.empty()) {
    if (std::ranges::none_of(queue, startsEarly) &&
        std::ranges::none_of(queue, moves))
      throw Error(FERRULE_DEVICE_ERROR, "the graph is deadlocked");
    std::erase_if(queue, std::mem_fn(&Node::hasFinished));
  }
}

void sim::runLaunches(std::span<const Device::Launch> launches, Stacks &stacks,
                      Random &random) {
  Machine(launches, stacks, random).run();
}
