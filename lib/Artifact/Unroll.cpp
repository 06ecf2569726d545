//===- Unroll.cpp - A sequence with its loops written out -----------------===//

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Gpu.h"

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

  const schema::SequenceT &sequence;
  std::vector<uint32_t> iterations;
  /// Each launch's last step so far.
  std::vector<std::optional<uint32_t>> latest;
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
  // What the launch has waited for in an earlier iteration is implied.
  for (schema::Edge edge : launch.edges)
    if (std::optional<uint32_t> before = latest[edge.launch()];
        before && before >= latest[index])
      step.edges.emplace_back(*before, edge.early());
  latest[index] = steps.size();
  steps.push_back(std::move(step));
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
