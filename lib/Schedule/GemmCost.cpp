//===- GemmCost.cpp - Tensor-core schedules, and their estimated times ----===//

#include "Prices.h"
#include "ferrule/Schedule/Schedules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

/// The time for which one step's gather of `operand` keeps a multiprocessor
/// busy. It pays for each load, and for all that lies between the elements.
static double estimateGather(const GemmLayout &layout,
                             const StagedOperand &operand) {
  if (operand.isBulk)
    return 0;
  if (operand.isAsync)
    return at(0.00317, operand.matrix.getSize() * operand.matrix.elementBytes);
  int64_t spacing = operand.source.depthStride == 1
                        ? 1
                        : std::clamp<int64_t>(operand.source.lineStride, 1, 4);
  return at(layout.isIrregular(operand) ? 0.926 : 0.0483,
            operand.matrix.getSize() / operand.getRun() / warpSize) +
         at(0.0118,
            spacing * operand.matrix.getSize() * operand.matrix.elementBytes);
}

static double estimateDrain(const GemmLayout &layout) {
  GemmAttr schedule = layout.schedule;
  bool isRagged = schedule.getSlide() ||
                  (layout.problem.resultRun == 1 && !layout.problem.isRowsLast);
  double price = isRagged ? 0.439 : 0.191;
  if (schedule.getDrain() != Drain::Direct)
    price = schedule.getDrain() == Drain::Bulk ? 0.0789 : 0.149;
  // A run along the rows needs a draw for each element.
  if (layout.problem.isEpilogueRandom && layout.problem.isRowsLast &&
      schedule.getDrain() == Drain::Staged)
    price += 0.35;
  // A long epilogue waits for its own results, unless more warps share it.
  price +=
      at(0.03, std::max<int64_t>(layout.problem.epilogueLength - 12, 0)) /
      static_cast<double>(schedule.getConsumers() * schedule.getResident());
  return at(price, schedule.getRows() * layout.ownColumns) +
         at(0.187,
            schedule.getRows() * (schedule.getColumns() - layout.ownColumns));
}

/// The time that the L2 cache needs for the whole grid.
static double estimateTraffic(const GemmLayout &layout) {
  const GemmProblem &problem = layout.problem;
  int64_t weights = layout.keepsWeights() ? 0
                                          : layout.rhs.matrix.getSize() /
                                                layout.schedule.getMulticast();
  auto fetch = [&](int64_t elements, bool isShared) {
    return at(isShared ? 6.71e-5 : 1.15e-4, layout.tasks * layout.cluster *
                                                layout.steps * elements *
                                                bytesOf(problem.element));
  };
  // Blocks that are not in clusters share more of their requests, but not those
  // for a group's channels that only one of them reads.
  bool shares = layout.cluster == 1;
  bool ownsGroup = problem.copiesGroups() && layout.columnTiles == 1;
  return fetch(layout.lhs.matrix.getSize(), shares && !ownsGroup) +
         fetch(weights, shares) +
         at(3.35e-4, problem.batches * problem.rows * problem.columns *
                         bytesOf(elementOf(problem.result)));
}

/// The kernel's time in nanoseconds, apart from what no schedule changes.
///
/// Each term is a quantity times its price. The prices are a least-squares fit
/// to timings on an H100; docs/performance.md has the method.
static double estimateTime(const GemmLayout &layout) {
  GemmAttr schedule = layout.schedule;
  int64_t rows = schedule.getRows();
  int64_t columns = schedule.getColumns();
  int64_t products = rows / wgmmaRows * layout.lhs.matrix.elementBytes *
                     schedule.getDepth() / wgmmaDepthBytes *
                     layout.problem.getOuterPerStep();
  // A narrow product waits for shared memory. The price of FMAs is not fitted,
  // but follows from their peak rate.
  double multiply =
      schedule.getStrict()
          ? at(0.0045, rows * (columns + 16) * schedule.getDepth())
          : at(0.206, products * std::max(columns, 32 * layout.problem.bundle +
                                                       columns / 2));
  // Single warps load their own fragments, and reach two thirds of the rate.
  if (!layout.problem.gpu.has(Feature::WarpgroupMma) && !schedule.getStrict())
    multiply *= 1.5 + 0.5 / static_cast<double>(layout.slabs);
  double gather =
      estimateGather(layout, layout.lhs) + estimateGather(layout, layout.rhs);
  int64_t copiedLines =
      (layout.lhs.isBulk ? std::max(rows, layout.lhs.matrix.height) : 0) +
      (layout.rhs.isBulk && !layout.keepsWeights()
           ? columns * layout.problem.getOuterPerStep()
           : 0);
  double step = overlap({multiply, at(0.00317, layout.getStageBytes()) + gather,
                         at(0.659, copiedLines)});
  bool holdsLoads = llvm::any_of(std::array{&layout.lhs, &layout.rhs},
                                 [](const StagedOperand *operand) {
                                   return !operand->isBulk && !operand->isAsync;
                                 });
  double latency = holdsLoads
                       ? (300 + 0.483 * gather) /
                             static_cast<double>(schedule.getProducers())
                       : (layout.problem.gpu.has(Feature::TMA) ? 89.8 : 600) /
                             static_cast<double>(schedule.getStages());

  // A stage with all taps takes long to arrive, and one stage is always in use.
  if (schedule.getSlide() && !holdsLoads && !layout.keepsWeights())
    latency =
        (700 + at(0.015, layout.getStageBytes())) /
        static_cast<double>(std::max<int64_t>(schedule.getStages() - 1, 1));

  // The busiest multiprocessor has all this work, and each block its waits.
  int64_t tiles =
      divideCeilSigned(layout.tasks * layout.cluster,
                       layout.problem.gpu.countUsable(layout.cluster));
  double drain = estimateDrain(layout);
  double busy = at(at(step, layout.steps) + drain, tiles);
  double serial = at(at(overlap({step, latency, 81.5}), layout.steps) + drain,
                     divideCeilSigned(tiles, schedule.getResident()));
  double cluster = schedule.getSplit() > 1 ? 323 : 232;
  return overlap({busy, serial, estimateTraffic(layout)}) +
         (layout.cluster > 1 ? cluster : 0) + at(0.084, layout.threads);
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

/// The longest step, and any shorter one that pads the depth much less. With
/// all taps in a stage, or with less shared memory, only a shorter one may fit.
static SmallVector<int64_t> listDepths(const GemmProblem &problem) {
  SmallVector<int64_t> depths;
  uint64_t leastPadded = UINT64_MAX / 8;
  for (int64_t bytes = swizzleBytes; bytes >= wgmmaDepthBytes; bytes /= 2) {
    int64_t depth = bytes / bytesOf(problem.element);
    if (problem.copiesGroups() && problem.inner % depth != 0)
      continue;
    if (uint64_t padded = llvm::alignTo(problem.inner, depth);
        padded * 8 < leastPadded * 7 ||
        ((problem.patches || !problem.gpu.has(Feature::TMA)) &&
         padded <= leastPadded)) {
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
  if (!problem.lhs.bulk || !problem.rhs.bulk || !problem.gpu.has(Feature::TMA))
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

static void listForOneSize(const GemmProblem &problem, bool strict,
                           Candidates &candidates) {
  auto consider = [&](int64_t rows, int64_t columns, int64_t depth,
                      int64_t consumers, int64_t resident, Supply supply,
                      Teamwork team) {
    auto withStages = [&](int64_t stages) {
      return GemmLayout(
          problem,
          GemmAttr::get(problem.element.getContext(), rows, columns, depth,
                        stages, consumers, team.drain, supply.producers,
                        resident, team.multicast, team.split, supply.gather,
                        strict, /*limit=*/0, problem.patches.has_value()));
    };
    // Leave out blocks, and clusters, that would have nothing to do.
    GemmLayout draft = withStages(4);
    int64_t stages = std::min(
        {draft.countStagesThatFit(), draft.passes * draft.steps, int64_t{8}});
    if (stages < std::max<int64_t>(supply.producers,
                                   std::min<int64_t>(draft.passes, 2)) ||
        (resident - 1) * problem.gpu.multiprocessors >=
            draft.tasks * draft.cluster ||
        (team.multicast > 1 && problem.rows <= rows) ||
        (team.split > 1 && draft.blocks > 3 * problem.gpu.multiprocessors))
      return;
    // Whole laps of stages let a block keep its weights.
    int64_t laps =
        draft.repeatsWeights()
            ? std::min<int64_t>(draft.countStagesThatFit(), 10) / draft.steps
            : 0;
    if (laps > 0 && laps * draft.steps >=
                        std::max<int64_t>({supply.producers, stages - 2, 2}))
      stages = laps * draft.steps;
    if (team.multicast > 1 && supply.producers > 0)
      stages -= stages % supply.producers;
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

void ferrule::listGemmSchedules(const GemmProblem &problem, bool strict,
                                Candidates &candidates) {
  if (!problem.varies())
    return listForOneSize(problem, strict, candidates);
  // A schedule should suit the written sizes, and not fall behind on larger.
  Dims dims = getDims(problem.shape.op);
  auto scale = [&](int64_t factor) {
    return problem.atSizes(llvm::map_to_vector(dims, [&](const Dim &dim) {
      return std::min(factor * dim.written, dim.most);
    }));
  };
  GemmProblem written = scale(1);
  Candidates larger;
  listForOneSize(scale(2), strict, larger);
  for (auto [schedule, time, unseen] : larger)
    if (auto gemm = cast<GemmAttr>(schedule);
        !GemmLayout(problem, gemm).findFault())
      candidates.push_back(
          {schedule,
           std::sqrt(time * estimateTime(GemmLayout(written, gemm)))});
}
