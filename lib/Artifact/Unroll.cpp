//===- Unroll.cpp - A sequence with its counted loops written out ---------===//

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Gpu.h"

#include <algorithm>

using namespace ferrule;

namespace {

class Unroller {
public:
  explicit Unroller(const schema::SequenceT &sequence)
      : sequence(sequence), iterations(sequence.loops.size()),
        latest(sequence.launches.size()) {}

  /// Adds the launches from `first` to before `end`. The loops among them are
  /// listed from `loop` on.
  void addRange(uint32_t first, uint32_t end, size_t loop);

  std::vector<Step> steps;

private:
  void add(uint32_t index);
  void addEdge(uint32_t from, bool isEarly);
  void addConditional(size_t loop, uint32_t condition);

  const schema::SequenceT &sequence;
  std::vector<uint32_t> iterations;
  /// Each launch's last step so far, or the head of a loop that has ended.
  std::vector<std::optional<uint32_t>> latest;
  /// The heads of the loops that have not.
  std::vector<uint32_t> heads;
};

} // namespace

void Unroller::add(uint32_t index) {
  const schema::LaunchT &launch = *sequence.launches[index];
  Step step{index, std::vector<uint64_t>(launch.arguments.size()), {}};
  for (const schema::Slot &slot : launch.slots) {
    uint64_t iteration = slot.loop() < 0 ? 0 : iterations[slot.loop()];
    step.offsets[slot.argument()] +=
        (iteration + slot.shift()) % slot.rows() * slot.row_bytes();
  }
  steps.push_back(std::move(step));
  // What the launch has waited for in an earlier iteration is implied.
  for (schema::Edge edge : launch.edges)
    if (std::optional<uint32_t> before = latest[edge.launch()];
        before && before >= latest[index])
      addEdge(*before, edge.early());
  latest[index] = steps.size() - 1;
}

/// The edge goes to the last step, or to the outermost head that lies between.
void Unroller::addEdge(uint32_t from, bool isEarly) {
  auto head = std::ranges::upper_bound(heads, from);
  std::vector<schema::Edge> &edges =
      head == heads.end() ? steps.back().edges : steps[*head].edges;
  if (std::ranges::count(edges, from, &schema::Edge::launch) == 0)
    edges.emplace_back(from,
                       isEarly && head == heads.end() && steps[from].body == 0);
}

void Unroller::addConditional(size_t loop, uint32_t condition) {
  uint32_t first = sequence.loops[loop].first();
  uint32_t end = sequence.loops[loop].end();
  uint32_t head = heads.emplace_back(steps.size());
  steps.push_back({first, {}, {}, 0, condition});
  addRange(first, end, loop + 1);
  steps[head].body = steps.size() - head - 1;
  std::fill(latest.begin() + first, latest.begin() + end, head);
  heads.pop_back();
}

void Unroller::addRange(uint32_t first, uint32_t end, size_t loop) {
  const std::vector<schema::Loop> &loops = sequence.loops;
  while (first < end) {
    while (loop < loops.size() && loops[loop].first() < first)
      ++loop;
    if (loop == loops.size() || loops[loop].first() > first) {
      add(first++);
      continue;
    }
    if (auto condition = std::ranges::find(sequence.conditions, loop,
                                           &schema::Condition::loop);
        condition != sequence.conditions.end())
      addConditional(loop, condition->buffer());
    else
      for (iterations[loop] = 0; iterations[loop] < loops[loop].count();
           ++iterations[loop])
        addRange(first, loops[loop].end(), loop + 1);
    first = loops[loop].end();
  }
}

std::vector<Step> ferrule::unroll(const schema::SequenceT &sequence) {
  Unroller unroller(sequence);
  unroller.addRange(0, sequence.launches.size(), 0);
  return std::move(unroller.steps);
}

uint64_t ferrule::countIterations(const schema::SequenceT &sequence,
                                  size_t launch) {
  uint64_t iterations = 1;
  // An unchecked program's count must not wrap around.
  for (const schema::Loop &loop : sequence.loops)
    if (loop.first() <= launch && launch < loop.end())
      iterations =
          std::min<uint64_t>(iterations * loop.count(), maxGraphNodes + 1);
  return iterations;
}
