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
// A conditional loop has only full edges, and runs as one move.
//
//===----------------------------------------------------------------------===//

#include "Machine.h"

#include "ferrule/Support/Error.h"

#include <bit>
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
  bool hasStarted() const { return unstarted.empty() && !isPendingLoop; }
  bool hasFinished() const { return hasStarted() && resident.empty(); }
  bool hasTriggered() const {
    return hasStarted() &&
           std::ranges::all_of(resident, &Cluster::hasTriggered);
  }

  const Device::Launch *launch;
  std::span<const schema::Edge> edges;
  std::vector<uint32_t> unstarted;
  std::vector<std::unique_ptr<Cluster>> resident;
  bool hasEarlyFollower = false, isPendingLoop = false;
};

class Machine {
public:
  /// The edges of `launches` count the first of them as `origin`.
  Machine(std::span<const Device::Launch> launches, size_t origin,
          Stacks &stacks, Random &random);
  void run();

private:
  const Node &getSource(schema::Edge edge) const {
    return nodes[edge.launch() - origin];
  }
  bool areInputsReady(const Node &node) const;
  bool tryToLoop(Node &node);
  bool tryToStart(Node &node);
  bool tryToResume(Node &node);
  void advance(Node &node, std::unique_ptr<Cluster> cluster);

  size_t origin;
  Stacks &stacks;
  Random &random;
  std::vector<Node> nodes;
  /// The unfinished nodes, best priority first.
  std::vector<Node *> queue;
  size_t residentThreads = 0;
};

} // namespace

Machine::Machine(std::span<const Device::Launch> launches, size_t origin,
                 Stacks &stacks, Random &random)
    : origin(origin), stacks(stacks), random(random), nodes(launches.size()) {
  for (size_t index = 0; index < nodes.size();
       index += launches[index].body + 1) {
    Node &node = nodes[index];
    node.launch = &launches[index];
    queue.push_back(&node);
    if (launches.size() > 1)
      node.edges = node.launch->edges;
    for (schema::Edge edge : node.edges)
      nodes[edge.launch() - origin].hasEarlyFollower |= edge.early();
    node.isPendingLoop = !node.launch->kernel;
    if (node.isPendingLoop)
      continue;
    node.unstarted.resize(node.launch->blocks /
                          node.launch->kernel->info->cluster);
    std::iota(node.unstarted.begin(), node.unstarted.end(), 0);
  }
  std::ranges::shuffle(queue, random);
}

/// Like the hardware's wait, this covers direct predecessors only.
bool Machine::areInputsReady(const Node &node) const {
  return std::ranges::all_of(node.edges, [&](schema::Edge edge) {
    return getSource(edge).hasFinished();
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
    const Node &before = getSource(edge);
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

bool Machine::tryToLoop(Node &node) {
  if (!node.isPendingLoop || !areInputsReady(node))
    return false;
  const auto *condition =
      std::bit_cast<const uint8_t *>(node.launch->arguments.front());
  while (*condition != 0) {
    if (*condition != 1)
      throw Error(FERRULE_DEVICE_ERROR, "the condition of the loop at ",
                  node.launch->info->label, " has not been written");
    Machine({node.launch + 1, node.launch->body},
            origin + (&node - nodes.data()) + 1, stacks, random)
        .run();
  }
  node.isPendingLoop = false;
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
    return tryToLoop(*node) || tryToStart(*node) || tryToResume(*node);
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
  Machine(launches, 0, stacks, random).run();
}
