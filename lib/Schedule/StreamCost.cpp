//===- StreamCost.cpp - The search for a weight-streaming schedule --------===//

#include "ferrule/Schedule/Gpu.h"
#include "ferrule/Schedule/Schedules.h"

using namespace mlir;
using namespace ferrule;
using llvm::divideCeilSigned;
using tile::Exchange;
using tile::StreamAttr;
using tile::warpSize;

static SmallVector<int64_t> divisorsUpTo(int64_t number, int64_t most) {
  return llvm::filter_to_vector(
      llvm::seq_inclusive<int64_t>(1, most),
      [&](int64_t divisor) { return number % divisor == 0; });
}

static int64_t estimateRegisters(const StreamLayout &layout) {
  StreamAttr schedule = layout.schedule;
  int64_t taps = layout.problem.contraction.taps.getSize();
  int64_t perStep =
      schedule.getChannels() * taps + schedule.getPositions() + taps - 1;
  int64_t chunksHeld = layout.steps > schedule.getUnroll() ? 2 : 1;
  return 24 + layout.tileSize + chunksHeld * schedule.getUnroll() * perStep;
}

/// The kernel's time in cycles, apart from the launch.
static double estimateCycles(const StreamLayout &layout) {
  StreamAttr schedule = layout.schedule;
  const Contraction &shape = layout.problem.contraction;
  auto real = [](int64_t count) { return static_cast<double>(count); };
  double taps = real(shape.taps.getSize());
  double waves = real(divideCeilSigned(layout.blocks, hopper.multiprocessors));
  double bytes = real(schedule.getGroups() * schedule.getChannels() *
                      shape.depth.getSize() *
                      net::bytesOf(net::elementOf(shape.op->getResult(0)))) *
                 taps;
  double streaming =
      std::max(waves * bytes / 48, real(layout.blocks) * bytes / 3000);
  double latency = 300 * real(layout.steps / schedule.getUnroll());
  double perStep = real(layout.tileSize) * taps +
                   real(schedule.getChannels()) * taps / 2 +
                   2 * real(schedule.getPositions());
  double issue = std::max(1.5, waves * real(layout.threads / warpSize) / 4);
  double arithmetic = real(layout.steps) * perStep * issue;
  double reduction =
      schedule.getLanes() > 1 ? 4 * real(layout.tileSize) * issue : 0;
  double exchange = 0;
  if (schedule.getExchange() == Exchange::Global)
    exchange = 2000;
  else if (layout.cluster > 1)
    exchange = 600;
  if (layout.problem.rows)
    exchange +=
        60 * real(divideCeilSigned(layout.teamElements, layout.threads));
  return std::max(streaming, latency) + arithmetic + reduction + exchange;
}

StreamAttr ferrule::chooseStreamSchedule(const StreamProblem &problem) {
  const Contraction &shape = problem.contraction;
  MLIRContext *context = shape.op->getContext();
  SmallVector<Exchange> exchanges{Exchange::None};
  if (problem.rows)
    exchanges = {Exchange::Cluster, Exchange::Global};

  StreamAttr best;
  double bestCycles = std::numeric_limits<double>::infinity();
  auto consider = [&](StreamAttr schedule) {
    StreamLayout layout(problem, schedule);
    int64_t registerBudget = std::min<int64_t>(200, 56000 / layout.threads);
    if (layout.findFault() || estimateRegisters(layout) > registerBudget)
      return;
    if (double cycles = estimateCycles(layout); cycles < bestCycles)
      std::tie(best, bestCycles) = std::pair(schedule, cycles);
  };

  int64_t depth = shape.depth.getSize();
  for (int64_t channels : divisorsUpTo(shape.siblings, 16))
    for (int64_t positions : divisorsUpTo(shape.positions.getSize(), 32))
      for (int64_t lanes = 1; lanes < 2 * depth && lanes <= 512; lanes *= 2)
        for (int64_t groups : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128}) {
          if (groups * lanes * shape.positions.getSize() / positions > 512)
            break;
          for (int64_t unroll : divisorsUpTo(divideCeilSigned(depth, lanes), 8))
            for (Exchange exchange : exchanges)
              consider(StreamAttr::get(context, channels, positions, lanes,
                                       groups, unroll, exchange));
        }
  return best;
}
