//===- TensorCore.cpp - The family of tiled matrix products ---------------===//

#include "Generic.h"
#include "StageCost.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Family.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/GemmLayout.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

//===----------------------------------------------------------------------===//
// The cost model
//===----------------------------------------------------------------------===//

/// An epilogue of up to this many instructions hides behind its stores.
constexpr int64_t hiddenInstructions = 12;

/// The part of a stage's latency that the pipeline does not hide, for each
/// iteration.
static double estimateLatency(const GemmLayout &layout, double gather,
                              const Prices &prices) {
  GemmAttr schedule = layout.schedule;
  auto holdsLoads = [](const StagedOperand &operand) {
    return !operand.isBulk && !operand.isAsync;
  };
  if (holdsLoads(layout.lhs) || holdsLoads(layout.rhs))
    return (prices.tensorGatherLatency + prices.tensorGatherShare * gather) /
           schedule.getProducers();
  // A stage with all taps takes long to arrive, and one stage is always in use.
  if (schedule.getSlide() && !layout.keepsWeights())
    return (prices.tensorPatchLatency +
            prices.tensorPatchByte * layout.getStageBytes()) /
           std::max<int64_t>(schedule.getStages() - 1, 1);
  return prices.tensorCopyLatency / schedule.getStages();
}

/// The time of one tile's epilogue.
static double estimateEpilogue(const GemmLayout &layout, const Prices &prices) {
  const GemmProblem &problem = layout.problem;
  GemmAttr schedule = layout.schedule;
  bool isRagged =
      schedule.getSlide() || (problem.resultRun == 1 && !problem.isRowsLast);
  double element =
      isRagged ? prices.tensorRaggedStore : prices.tensorDirectStore;
  if (schedule.getDrain() != Drain::Direct)
    element = schedule.getDrain() == Drain::Bulk ? prices.tensorTmaStore
                                                 : prices.tensorStagedStore;
  // A run along M needs a draw for each element.
  if (problem.isEpilogueRandom && problem.isRowsLast &&
      schedule.getDrain() == Drain::Staged)
    element += prices.tensorRandomDraw;
  // A long epilogue waits for its own results, unless more warps share it.
  element += prices.tensorEpilogueInstruction *
             std::max<int64_t>(problem.epilogueLength - hiddenInstructions, 0) /
             (schedule.getConsumers() * schedule.getResident());
  element /= static_cast<double>(problem.thinning);
  bool reduces = problem.hasRowOp || problem.moments;
  if (reduces)
    element += prices.tensorRowOpElement;
  if (TileMomentsOp op = problem.tileMoments)
    element +=
        prices.tensorSummaryElement +
        prices.tensorSummaryRun / (op.getTileRows() * op.getTileColumns());
  return (reduces ? prices.tensorRowOpTile : 0) +
         prices.tensorReadMoment *
             (schedule.getRows() * problem.countReadMoments()) +
         element * (schedule.getRows() * layout.ownColumns) +
         prices.tensorSplitElement *
             (schedule.getRows() * (schedule.getColumns() - layout.ownColumns));
}

/// The lines of a stage that come from the left operand. TMA leaves out those
/// that a matrix shorter than a tile does not have.
static int64_t countLeftLines(const GemmLayout &layout) {
  const StagedOperand &lhs = layout.lhs;
  int64_t lines = lhs.matrix.panels * lhs.matrix.height;
  if (!lhs.isBulk || lhs.isTransposed || layout.problem.hasTaps())
    return lines;
  return std::min(lines, 8 * divideCeilSigned(lhs.source.countLines(), 8));
}

/// The time that the L2 cache needs for the whole grid.
static double estimateTraffic(const GemmLayout &layout, const Prices &prices) {
  const GemmProblem &problem = layout.problem;
  int64_t weights = layout.keepsWeights() ? 0
                                          : layout.rhs.matrix.getSize() /
                                                layout.schedule.getMulticast();
  auto fetch = [&](int64_t elements, bool isShared) {
    return (isShared ? prices.tensorSharedByte : prices.tensorOwnByte) *
           (layout.tasks * layout.cluster * layout.steps * elements *
            bytesOf(problem.element));
  };
  // Blocks that are not in clusters share more of their requests, but not those
  // for a group's channels that only one of them reads.
  bool shares = layout.cluster == 1;
  bool ownsGroup = problem.copiesGroups() && layout.columnTiles == 1;
  int64_t stored =
      problem.batches * problem.rows * problem.columns / problem.thinning;
  return fetch(countLeftLines(layout) * layout.lhs.matrix.width,
               shares && !ownsGroup) +
         fetch(weights, shares) +
         prices.tensorResultByte *
             (stored * bytesOf(elementOf(problem.result)));
}

/// The kernel's time, apart from what no schedule changes.
static double estimateTime(const GemmLayout &layout, const Prices &prices) {
  GemmAttr schedule = layout.schedule;
  double gather =
      estimateGather(layout.lhs, layout.isIrregular(layout.lhs), prices) +
      estimateGather(layout.rhs, layout.isIrregular(layout.rhs), prices);
  // A transposed tile has more lines, the narrower its panels must be.
  const SharedMatrix &rhs = layout.rhs.matrix;
  int64_t copiedLines =
      (layout.lhs.isBulk ? countLeftLines(layout) : 0) +
      (layout.rhs.isBulk && !layout.keepsWeights() ? rhs.panels * rhs.height
                                                   : 0);
  MmaWork work{schedule.getRows(),   schedule.getColumns(),
               schedule.getDepth(),  layout.lhs.matrix.elementBytes,
               schedule.getStrict(), layout.slabs,
               layout.problem.bundle};
  double iteration =
      overlap({estimateMma(work, prices) * layout.problem.getOuterPerStep(),
               prices.tensorStageByte * layout.getStageBytes() + gather,
               prices.tensorTmaLine * copiedLines});
  double waiting = overlap({iteration, estimateLatency(layout, gather, prices),
                            prices.tensorIteration});
  // The tensor cores rest while a lone warpgroup loads its words.
  if (layout.lhs.passesRegisters() && schedule.getConsumers() == 1)
    waiting += prices.tensorIteration;

  // Or while it adds a run of 8-bit floats to its totals.
  if (layout.runSteps > 0 && layout.problem.element.isFloat(8) &&
      schedule.getConsumers() == 1)
    waiting += 2 * prices.tensorIteration / layout.runSteps;

  // The busiest multiprocessor has all this work, and each block its waits.
  int64_t tiles =
      divideCeilSigned(layout.tasks * layout.cluster,
                       layout.problem.gpu.countUsable(layout.cluster));
  double epilogue = estimateEpilogue(layout, prices);
  double busy = (iteration * layout.steps + epilogue) * tiles;
  double serial = (waiting * layout.steps + epilogue) *
                  divideCeilSigned(tiles, schedule.getResident());
  double cluster =
      schedule.getSplit() > 1 ? prices.tensorSplit : prices.tensorMulticast;
  double idle =
      std::max(static_cast<double>(layout.problem.gpu.multiprocessors) /
                       (layout.tasks * layout.cluster) -
                   1,
               0.0);
  double traffic =
      estimateTraffic(layout, prices) * (1 + prices.tensorIdleShare * idle);
  return overlap({busy, serial, traffic}) + (layout.cluster > 1 ? cluster : 0) +
         prices.tensorThread * layout.threads;
}

/// What a kernel loses in a chain of launches, whose blocks compete for room.
static double estimateChainedLoss(const GemmLayout &layout,
                                  const Prices &prices) {
  constexpr int64_t maxResident = 3;
  return prices.tensorChainedBlock *
         std::min(layout.blocks,
                  maxResident * layout.problem.gpu.multiprocessors);
}

/// The time that no schedule changes. An MMA has 64 rows, and a kernel with
/// fewer takes longer over its weights than one that fills them.
static double estimateFixedTime(const GemmProblem &problem,
                                const Prices &prices) {
  int64_t weightBytes = problem.batches * problem.columns * problem.outer *
                        problem.inner * bytesOf(problem.element);
  int64_t rows = problem.patches
                     ? problem.shape.positions.expectSize(problem.shape.op)
                     : problem.rows;
  return prices.launch + prices.tensorFixed +
         prices.tensorShortTileByte * weightBytes *
             std::max<int64_t>(wgmmaRows - rows, 0) / wgmmaRows;
}

//===----------------------------------------------------------------------===//
// The schedules
//===----------------------------------------------------------------------===//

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

/// The longest tile of K, and any shorter one that pads K much less. With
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
  Drain epilogue;
};

} // namespace

static SmallVector<Supply> listSupplies(const GemmProblem &problem) {
  if (!problem.lhs.bulk || !problem.rhs.bulk || !problem.gpu.has(Feature::TMA))
    return {{1, false}, {2, false}, {3, false}, {4, false}};
  // Threads start to load sooner than TMA, which only a short
  // kernel notices.
  if (problem.batches * (problem.rows + problem.columns) * problem.outer *
          problem.inner >
      1 << 22)
    return {{0, false}};
  return {{0, false}, {1, true}, {2, true}, {4, true}};
}

static SmallVector<Teamwork> listTeamwork() {
  SmallVector<Teamwork> list;
  for (Drain epilogue : {Drain::Bulk, Drain::Staged, Drain::Direct}) {
    for (int64_t split : {1, 2, 3, 4, 8})
      list.push_back({1, split, epilogue});
    list.push_back({2, 1, epilogue});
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
                        stages, consumers, team.epilogue, supply.producers,
                        resident, team.multicast, team.split, supply.gather,
                        strict, /*limit=*/0, problem.patches.has_value()));
    };
    // Leave out blocks, and clusters, that would have nothing to do.
    GemmLayout draft = withStages(4);
    int64_t stages = std::min({draft.countStagesThatFit(),
                               draft.tasksPerBlock * draft.steps, int64_t{8}});
    if (stages < std::max<int64_t>(supply.producers,
                                   std::min<int64_t>(draft.tasksPerBlock, 2)) ||
        (resident - 1) * problem.gpu.multiprocessors >=
            draft.tasks * draft.cluster ||
        (team.multicast > 1 && problem.rows <= rows) ||
        (team.split > 1 && draft.blocks > 3 * problem.gpu.multiprocessors))
      return;
    // A block keeps its weights if a tile's iterations divide the stages.
    int64_t tilesHeld =
        draft.repeatsWeights()
            ? std::min<int64_t>(draft.countStagesThatFit(), 10) / draft.steps
            : 0;
    if (tilesHeld > 0 &&
        tilesHeld * draft.steps >=
            std::max<int64_t>({supply.producers, stages - 2, 2}))
      stages = tilesHeld * draft.steps;
    if (team.multicast > 1 && supply.producers > 0)
      stages -= stages % supply.producers;
    if (GemmLayout layout = withStages(stages); !layout.findFault())
      candidates.push_back({layout.schedule});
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

static void listForProblem(const GemmProblem &problem, bool strict,
                           Candidates &candidates) {
  if (!problem.varies())
    return listForOneSize(problem, strict, candidates);
  Candidates expected;
  listForOneSize(problem.atExpectedSizes(), strict, expected);
  llvm::copy_if(expected, std::back_inserter(candidates), [&](Candidate each) {
    return !GemmLayout(problem, cast<GemmAttr>(each.schedule)).findFault();
  });
}

/// Why threads gather `operand`, which TMA or `cp.async` would fetch otherwise.
static StringRef explainGather(const GemmLayout &layout,
                               const StagedOperand &operand) {
  if (const auto &gpu = layout.problem.gpu; operand.source.bulk)
    return gpu.has(Feature::TMA)
               ? "threads start sooner than TMA, and the kernel is short"
           : gpu.has(Feature::WarpgroupMma)
               ? "the target has wgmma, but no TMA"
               : "cp.async needs aligned runs of 16 bytes";
  if (!isa<BlockArgument>(skipViews(operand.source.value)))
    return "the kernel computes it, so it is not in memory";
  return operand.source.depthStride != 1
             ? "K is not contiguous in it"
             : "it is not a strided matrix with rows of whole 16 bytes";
}

/// Why no schedule can serve the fusion.
static std::optional<StringRef> findFault(const Anchors &anchors) {
  if (!anchors.contraction || anchors.earlier)
    return "it is for one contraction";
  if (anchors.needsThreads())
    return needsThreadsReason;
  return std::nullopt;
}

namespace {

class TensorCoreFamily final : public Family {
public:
  StringRef getName() const override { return "tensor"; }
  StringRef getKernelKind(const Anchors &anchors,
                          Attribute schedule) const override {
    if (!usesTF32(schedule))
      return "tiled";
    return ContractOp(anchors.contraction).getPrecision() == Precision::Split
               ? "split"
               : "tensor";
  }
  bool owns(Attribute schedule) const override {
    return isa<GemmAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Tiled; }

  Fit applies(const Anchors &anchors) const override {
    // The smallest MMA has this N, and this K in TF32.
    constexpr int64_t leastExtent = 8;
    if (std::optional<StringRef> fault = findFault(anchors))
      return {Fit::Never, *fault};
    if (getGemvFamily().applies(anchors).level == Fit::Applies)
      return {Fit::LastResort, "the gemv family takes so few rows"};
    Contraction shape(anchors.contraction);
    if (shape.siblings < leastExtent && !hasFewFilters(shape))
      return {Fit::Never, "N is below 8"};
    if (shape.depth.getSize() * shape.taps.getSize() < leastExtent)
      return {Fit::Never, "K is below 8"};
    if (anchors.rowOp || anchors.needsTiles())
      if (std::optional<StringRef> fault = GemmProblem(anchors).fault)
        return {Fit::Never, *fault};
    return {};
  }

  Candidates enumerate(const Anchors &anchors, bool strict) const override {
    strict = avoidsTF32(anchors.contraction, strict);
    Candidates candidates;
    GemmProblem problem(anchors);
    listForProblem(problem, strict, candidates);
    if (GemmProblem sliding(anchors, /*slide=*/true);
        sliding.patches && sliding.rows <= 2 * problem.rows)
      listForProblem(sliding, strict, candidates);
    llvm::erase_if(candidates, [&](Candidate candidate) {
      return strict &&
             problem.outer * problem.inner >
                 maxStrictTerms * cast<GemmAttr>(candidate.schedule).getSplit();
    });
    return candidates;
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    bool isOverlapped = overlapsLaunch(anchors.contraction);
    for (bool slide : {false, true}) {
      auto own = llvm::make_filter_range(candidates, [&](Candidate each) {
        return cast<GemmAttr>(each.schedule).getSlide() == slide;
      });
      if (own.empty())
        continue;
      GemmProblem problem = GemmProblem(anchors, slide).atExpectedSizes();
      double fixed = estimateFixedTime(problem, prices);
      for (Candidate &candidate : own) {
        GemmLayout layout(problem, cast<GemmAttr>(candidate.schedule));
        candidate.unseen =
            isOverlapped ? estimateChainedLoss(layout, prices) : 0;
        candidate.time =
            fixed + estimateTime(layout, prices) + candidate.unseen;
      }
    }
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    if (std::optional<StringRef> fault = findFault(anchors))
      return fault;
    auto gemm = cast<GemmAttr>(schedule);
    return GemmLayout(GemmProblem(anchors, gemm.getSlide()), gemm).findFault();
  }

  bool usesTF32(Attribute schedule) const override {
    return !cast<GemmAttr>(schedule).getStrict();
  }

  void explain(const Anchors &anchors, Attribute schedule) const override {
    auto gemm = cast<GemmAttr>(schedule);
    GemmProblem problem(anchors, gemm.getSlide());
    GemmLayout layout(problem, gemm);
    for (auto [name, operand] :
         {std::pair{"first", &layout.lhs}, {"second", &layout.rhs}})
      if (!operand->isBulk && !operand->isAsync)
        remark::missed(anchors.contraction->getLoc(), aboutLayout)
            << remark::add("threads gather the {0} operand, since {1}", name,
                           explainGather(layout, *operand));
  }

  LogicalResult generate(FuncOp func, KernelOp kernel) const override {
    return ferrule::generate(func, kernel,
                             cast<GemmAttr>(kernel.getSchedule()));
  }
};

} // namespace

const Family &ferrule::getTensorCoreFamily() {
  static const TensorCoreFamily family;
  return family;
}
