//===- GemmCost.cpp - Tensor-core schedules, and their estimated times ----===//

#include "ferrule/Schedule/Schedules.h"
#include "ferrule/Support/Gpu.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

static double at(double price, int64_t quantity) {
  return price * static_cast<double>(quantity);
}

/// The time of units that work side by side: the slowest counts, and the others
/// a little.
static double overlap(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, 4);
  return std::pow(sum, 0.25);
}

/// The loads that warps issue to gather `operand`'s part of a stage.
static int64_t countGathers(const StagedOperand &operand) {
  return operand.isBulk
             ? 0
             : operand.matrix.getSize() / operand.getRun() / warpSize;
}

/// The kernel's time in nanoseconds, apart from what no schedule changes.
static double estimateTime(const GemmLayout &layout) {
  GemmAttr schedule = layout.schedule;
  const GemmProblem &problem = layout.problem;
  int64_t bytes = bytesOf(problem.element);
  int64_t tile = schedule.getRows() * schedule.getColumns();
  int64_t products = schedule.getRows() / wgmmaRows * schedule.getDepth() *
                     bytes / wgmmaDepthBytes;
  int64_t fetched = (layout.lhs.matrix.getSize() +
                     layout.rhs.matrix.getSize() / schedule.getMulticast() / 2 +
                     layout.rhs.matrix.getSize() / 2) *
                    bytes;
  int64_t gathers = countGathers(layout.lhs) + countGathers(layout.rhs);
  int64_t usable = layout.cluster <= 2
                       ? hopper.multiprocessors
                       : 7 * (16 / layout.cluster) * layout.cluster;
  int64_t tiles = divideCeilSigned(layout.tasks * layout.cluster, usable);
  int64_t together = std::min(schedule.getResident(), tiles);

  double multiply =
      schedule.getStrict()
          ? at(0.006, tile * schedule.getDepth())
          : at(0.3,
               products * std::max<int64_t>(schedule.getColumns(),
                                            32 + schedule.getColumns() / 2));
  double step =
      overlap({multiply, at(0.012, layout.getStageBytes()), at(2, gathers)});
  double latency = gathers > 0
                       ? 600.0 / static_cast<double>(schedule.getProducers())
                       : 700.0 / static_cast<double>(schedule.getStages());
  int64_t resultBytes = bytesOf(elementOf(problem.result));
  double perElement = schedule.getDrain() == Drain::Bulk ? 0.04 : 0.07;
  double drain = at(perElement, tile / schedule.getSplit()) +
                 at(0.04, layout.getPartialBytes());
  double busy = at(at(step, layout.steps) + drain / 2, tiles);
  double serial =
      at(at(overlap({step, latency, 60}), layout.steps) + drain + 150,
         divideCeilSigned(tiles, together));
  double cache =
      at(1.5e-4, layout.tasks * layout.cluster * layout.steps * fetched) +
      at(3e-4, sizeOf(problem.result) * resultBytes);
  return overlap({busy, serial, cache}) + (schedule.getSplit() > 1 ? 600
                                           : layout.cluster > 1    ? 400
                                                                   : 0);
}

/// The sizes up to `most`, in steps of `unit`, that are the least to cover
/// `extent` with so many tiles, and the round ones.
static SmallVector<int64_t> listTileSizes(int64_t extent, int64_t unit,
                                          int64_t least) {
  SmallVector<int64_t> sizes;
  for (int64_t size = unit; size <= maxBox; size += unit) {
    bool isTight = size == unit || divideCeilSigned(extent, size) <
                                       divideCeilSigned(extent, size - unit);
    bool isRound = size % 32 == 0 || size >= extent || extent % size == 0;
    if ((isTight || (llvm::isPowerOf2_64(size) && size < 2 * extent)) &&
        isRound && size >= std::min(least, extent))
      sizes.push_back(size);
  }
  return sizes;
}

/// The longest step, and any shorter one that pads the depth much less.
static SmallVector<int64_t> listDepths(const GemmProblem &problem) {
  SmallVector<int64_t> depths;
  uint64_t leastPadded = UINT64_MAX / 8;
  for (int64_t bytes = swizzleBytes; bytes >= wgmmaDepthBytes; bytes /= 2) {
    int64_t depth = bytes / bytesOf(problem.element);
    if (uint64_t padded = llvm::alignTo(problem.inner, depth);
        padded * 8 < leastPadded * 7) {
      leastPadded = padded;
      depths.push_back(depth);
    }
  }
  return depths;
}

namespace {

/// How a block fetches operands.
struct Supply {
  int64_t producers;
  bool gather;
};

/// How the blocks of a cluster work together, and then finish.
struct Teamwork {
  int64_t multicast, split;
  Drain drain;
};

} // namespace

static SmallVector<Supply> listSupplies(const GemmProblem &problem) {
  if (!problem.lhs.bulk || !problem.rhs.bulk)
    return {{1, false}, {2, false}, {3, false}, {4, false}};
  // Threads start to load sooner than the copy engine, which only a short
  // kernel notices.
  if (problem.batches * (problem.rows + problem.columns) * problem.outer *
          problem.inner >
      1 << 22)
    return {{0, false}};
  return {{0, false}, {1, true}, {2, true}, {4, true}};
}

static SmallVector<Teamwork> listTeamwork() {
  SmallVector<Teamwork> list;
  for (Drain drain : {Drain::Bulk, Drain::Staged, Drain::Direct}) {
    for (int64_t split : {1, 2, 3, 4, 8})
      list.push_back({1, split, drain});
    list.push_back({2, 1, drain});
  }
  return list;
}

void ferrule::listGemmSchedules(const GemmProblem &problem, bool strict,
                                Candidates &candidates) {
  auto consider = [&](int64_t rows, int64_t columns, int64_t depth,
                      int64_t consumers, int64_t resident, Supply supply,
                      Teamwork team) {
    auto withStages = [&](int64_t stages) {
      return GemmLayout(
          problem, GemmAttr::get(problem.element.getContext(), rows, columns,
                                 depth, stages, consumers, team.drain,
                                 supply.producers, resident, team.multicast,
                                 team.split, supply.gather, strict));
    };
    // Leave out blocks, and clusters, that would have nothing to do.
    GemmLayout draft = withStages(4);
    int64_t stages = std::min(
        {draft.countStagesThatFit(), draft.passes * draft.steps, int64_t{8}});
    if (stages < std::max<int64_t>(supply.producers, 1) ||
        (resident - 1) * hopper.multiprocessors >=
            draft.tasks * draft.cluster ||
        (team.multicast > 1 && problem.rows <= rows) ||
        (team.split > 1 && draft.blocks > 3 * hopper.multiprocessors))
      return;
    if (GemmLayout layout = withStages(stages); !layout.findFault())
      candidates.push_back({layout.schedule, estimateTime(layout)});
  };

  for (int64_t rows : listTileSizes(problem.rows, wgmmaRows, wgmmaRows))
    for (int64_t columns : listTileSizes(
             problem.columns,
             problem.columns <= 8 && problem.element.isF32() ? 8 : 16, 16))
      for (int64_t depth : listDepths(problem))
        for (int64_t consumers = 1; consumers <= 4; ++consumers)
          if (rows == consumers * wgmmaRows ||
              rows == 2 * consumers * wgmmaRows)
            for (int64_t resident : {1, 2, 3})
              for (Supply supply : listSupplies(problem))
                for (Teamwork team : listTeamwork())
                  consider(rows, columns, depth, consumers, resident, supply,
                           team);
}
