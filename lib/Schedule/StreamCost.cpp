//===- StreamCost.cpp - The search for a weight-streaming schedule --------===//

#include "Prices.h"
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

/// Pairs of `unroll` and `stashed`. A stash pays where it leaves nothing to
/// load after the wait.
static SmallVector<std::pair<int64_t, int64_t>> listChunkings(int64_t steps,
                                                              bool mayStash) {
  constexpr int64_t most = 8;
  SmallVector<std::pair<int64_t, int64_t>> chunkings;
  for (int64_t unroll :
       llvm::seq_inclusive<int64_t>(1, std::min(steps, most))) {
    if (steps % unroll == 0)
      chunkings.emplace_back(unroll, 0);
    if (int64_t rest = steps - unroll; mayStash && rest > 0 && rest <= most)
      chunkings.emplace_back(unroll, rest);
  }
  return chunkings;
}

/// The distinct activations that a thread loads in one step, if it is a window
/// that slides by one.
static int64_t countActivations(const StreamLayout &layout) {
  int64_t halo = layout.problem.contraction.taps.getSize() - 1;
  return layout.schedule.getPositions() + (layout.positionTiles > 1 ? halo : 0);
}

static int64_t estimateRegisters(const StreamLayout &layout) {
  StreamAttr schedule = layout.schedule;
  int64_t taps = layout.problem.contraction.taps.getSize();
  int64_t perStep = schedule.getChannels() * taps + countActivations(layout);
  int64_t chunksHeld = std::min<int64_t>(layout.chunks, 2);
  return 24 + layout.tileSize + chunksHeld * schedule.getUnroll() * perStep +
         schedule.getStashed() * countActivations(layout);
}

/// The kernel's time in nanoseconds, apart from what no schedule changes.
///
/// Each term is a quantity times its price. The prices are a least-squares fit
/// to timings on an H100; docs/performance.md has the method.
static double estimateTime(const StreamLayout &layout) {
  StreamAttr schedule = layout.schedule;
  const Contraction &shape = layout.problem.contraction;
  int64_t width = net::bytesOf(net::elementOf(shape.op->getResult(0)));
  int64_t taps = shape.taps.getSize();
  int64_t weights = schedule.getChannels() * taps;
  int64_t activations = countActivations(layout);
  int64_t waves = divideCeilSigned(
      layout.blocks, shape.getTarget().countUsable(layout.cluster));
  int64_t warps = waves * layout.threads / warpSize;
  int64_t blockBytes =
      schedule.getGroups() * weights * shape.depth.getSize() * width;
  int64_t loadedBytes =
      warps * warpSize * layout.steps * (weights + activations) * width;
  int64_t conversions = width < 4 ? weights + activations : 0;
  int64_t perStep = layout.tileSize * taps + conversions + 2 * activations +
                    weights * width / 8;
  int64_t codeSize =
      (std::min<int64_t>(layout.chunks, 2) * schedule.getUnroll() +
       schedule.getStashed()) *
      perStep;
  int64_t shuffles = schedule.getLanes() > 1 ? layout.tileSize + 5 : 0;

  // The L2 cache and the busiest multiprocessor work side by side.
  double cache = at(1.39e-4, layout.blocks * blockBytes);
  double multiprocessor = at(3e-3, loadedBytes) + at(48, layout.chunks) +
                          at(0.124, warps * layout.steps * perStep) +
                          at(0.044, layout.steps * perStep);
  double time = overlap({cache, multiprocessor});
  time += at(5.6, warps) + at(0.52, codeSize) + at(0.8, warps * shuffles) +
          at(20, schedule.getStashed());
  if (layout.problem.rows)
    time += at(7.5, divideCeilSigned(layout.teamElements, layout.threads));
  if (layout.problem.rows && layout.teamBlocks > 1)
    time += schedule.getExchange() == Exchange::Global ? 1320 : 410;
  return time;
}

/// Whether the blocks find room beside the launch before, which is taken to be
/// as large.
static bool startsEarly(const StreamLayout &layout) {
  // A larger cluster needs nearly a whole group of multiprocessors.
  constexpr int64_t largestCluster = 8;
  const Gpu &gpu = layout.problem.contraction.getTarget();
  // A cluster or two may start late, unless their stashes are so large that
  // filling them holds up the rest.
  int64_t byRegisters = gpu.maxRegisters /
                        (estimateRegisters(layout) * layout.threads) *
                        gpu.multiprocessors;
  int64_t byShared =
      gpu.maxSharedBytes / layout.sharedBytes * gpu.countUsable(layout.cluster);
  return layout.cluster <= largestCluster &&
         2 * layout.blocks <= std::min(byRegisters, byShared);
}

/// What a kernel loses in a chain of launches, where its weights have to come
/// from memory, and the next kernel's keep memory busy during its exchange.
static double estimateChainedLoss(const StreamLayout &layout) {
  double loss = layout.schedule.getExchange() == Exchange::Global ? 550 : 0;
  if (layout.chunks == 1 && startsEarly(layout))
    return loss;
  // Requesting only some weights early earns nothing: the gain is smaller than
  // the other terms' errors.
  const Contraction &shape = layout.problem.contraction;
  int64_t bytes = shape.channels.getSize() / layout.schedule.getChannels() *
                  shape.depth.getSize() * layout.slabBytes;
  return loss + 300 + at(8e-5, bytes);
}

void ferrule::listStreamSchedules(const StreamProblem &problem,
                                  Candidates &candidates) {
  const Contraction &shape = problem.contraction;
  MLIRContext *context = shape.op->getContext();
  SmallVector<Exchange> exchanges{Exchange::None};
  if (problem.rows)
    exchanges = {Exchange::Cluster, Exchange::Global};

  auto consider = [&](StreamAttr schedule) {
    StreamLayout layout(problem, schedule);
    int64_t registerBudget = std::min<int64_t>(216, 56000 / layout.threads);
    if (layout.findFault() || estimateRegisters(layout) > registerBudget)
      return;
    double loss = problem.isOverlapped ? estimateChainedLoss(layout) : 0;
    candidates.push_back({schedule, estimateTime(layout) + loss, loss});
  };

  int64_t depth = shape.depth.getSize();
  for (int64_t channels : divisorsUpTo(shape.siblings, 16))
    for (int64_t positions : divisorsUpTo(shape.positions.getSize(), 32))
      for (int64_t lanes = 1; lanes < 2 * depth && lanes <= 512; lanes *= 2)
        for (int64_t groups : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128}) {
          if (groups * lanes * shape.positions.getSize() / positions > 512)
            break;
          for (auto [unroll, stashed] : listChunkings(
                   divideCeilSigned(depth, lanes), problem.isOverlapped))
            for (Exchange exchange : exchanges)
              consider(StreamAttr::get(context, channels, positions, lanes,
                                       groups, unroll, exchange, stashed));
        }
}
