//===- Attention.cpp - The family of attention kernels --------------------===//

#include "StageCost.h"
#include "ferrule/Families/Family.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/AttentionLayout.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

//===----------------------------------------------------------------------===//
// The cost model
//===----------------------------------------------------------------------===//

static bool isRagged(const StagedOperand &operand, int64_t head,
                     const AttentionProblem &problem) {
  return operand.isBulk &&
         head * bytesOf(problem.element) % wgmmaDepthBytes != 0;
}

/// The steps of an average task. Spans are not known yet, so those that differ
/// between queries are taken to be causal.
static double estimateSteps(const AttentionLayout &layout) {
  const AttentionProblem &problem = layout.problem;
  auto steps = static_cast<double>(layout.steps);
  if (!problem.isUneven() || problem.parts > 1)
    return steps;
  double total = 0;
  for (int64_t tile : llvm::seq_inclusive<int64_t>(1, layout.rowTiles))
    total +=
        std::min(steps, std::ceil(static_cast<double>(tile) / layout.rowTiles *
                                  problem.keys / layout.schedule.getKeys()));
  return total / layout.rowTiles;
}

/// The warpgroups of a multiprocessor share its tensor cores and its issue
/// slots, and each also waits for its own results.
static double estimateTime(const AttentionLayout &layout,
                           const Prices &prices) {
  const AttentionProblem &problem = layout.problem;
  AttentionAttr schedule = layout.schedule;
  int64_t rows = schedule.getRows();
  int64_t keys = schedule.getKeys();
  auto multiply = [&](int64_t m, int64_t n, int64_t k) {
    return prices.attentionMmaFactor *
           estimateMma(
               {m, n, k, bytesOf(problem.element), schedule.getStrict()},
               prices);
  };
  auto gather = [&](const StagedOperand &operand) {
    return estimateGather(operand, /*isIrregular=*/false, prices);
  };
  int64_t stepBytes =
      layout.key.matrix.getBytes() + layout.value.matrix.getBytes();
  // A gradient has two products before its weights, and nothing to rescale.
  int64_t depth = problem.isGradient() ? 2 * layout.depth : layout.depth;
  int64_t terms = problem.sums * keys;
  double softmax = rows * (prices.attentionScore * keys +
                           (layout.steps > 1 && !problem.isGradient()
                                ? prices.attentionRescale * layout.width
                                : 0));
  // TMA is slow to fill up a head that ends within a line.
  double copies = prices.attentionRaggedLine * keys *
                  (int{isRagged(layout.key, problem.depth, problem)} +
                   int{isRagged(layout.value, problem.width, problem)});
  // With one stage, a step's copies start only when the last step has ended.
  double stall =
      schedule.getStages() == 1 && layout.steps > 1 ? prices.attentionStall : 0;
  double busyStep = overlap(
      {multiply(rows, keys, depth) + multiply(rows, layout.width, terms),
       softmax + gather(layout.key) + gather(layout.value), copies});
  double serialStep = overlap(
      {multiply(wgmmaRows, keys, depth) +
           (problem.isGradient() ? multiply(wgmmaRows, layout.width, terms)
                                 : 0) +
           prices.attentionBlock + stall +
           prices.attentionSerialScore * (wgmmaRows * keys),
       prices.attentionLatency / schedule.getStages() / schedule.getStages()});
  double ends =
      gather(layout.query) +
      (schedule.getDrain() == Drain::Bulk ? prices.attentionTmaStore
                                          : prices.attentionDirectStore) *
          (std::min(rows, problem.rows) * problem.sums * layout.width);

  // Uneven tasks are dealt out so that all multiprocessors end together.
  double steps = estimateSteps(layout);
  int64_t processors = problem.gpu.multiprocessors;
  auto countRounds = [&](int64_t workers) {
    return problem.isUneven()
               ? std::max(static_cast<double>(layout.tasks) / workers,
                          layout.steps / steps)
               : divideCeilSigned(layout.tasks, workers);
  };
  double busy = (busyStep * steps + ends) * countRounds(processors);
  double serial =
      (serialStep * steps + multiply(wgmmaRows, layout.width, keys) +
       ends / layout.roles.consumers) *
      countRounds(processors * schedule.getResident());
  double cache = prices.attentionCacheByte * layout.tasks *
                 (steps * stepBytes + layout.query.matrix.getBytes());
  return overlap({busy, serial, cache}) +
         prices.attentionFirstByte *
             (layout.query.matrix.getBytes() + layout.key.matrix.getBytes());
}

//===----------------------------------------------------------------------===//
// The schedules
//===----------------------------------------------------------------------===//

/// The round sizes of a step, and those that are the least to cover the keys
/// with so many steps.
static SmallVector<int64_t> listStepSizes(const AttentionProblem &problem) {
  int64_t unit = wgmmaDepthBytes / bytesOf(problem.element);
  int64_t keys = std::min<int64_t>(problem.op.getPart().value_or(problem.keys),
                                   problem.keys);
  SmallVector<int64_t> sizes;
  for (int64_t size = unit; size <= maxBox; size += unit)
    if (size == unit || (size % 64 == 0 && size < keys) ||
        divideCeilSigned(keys, size) < divideCeilSigned(keys, size - unit))
      sizes.push_back(size);
  return sizes;
}

namespace {

class AttentionFamily final : public Family {
public:
  StringRef getName() const override { return "attention"; }
  bool owns(Attribute schedule) const override {
    return isa<AttentionAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Tiled; }

  Fit applies(const Anchors &anchors) const override {
    if (!anchors.attention)
      return {Fit::Never, "it is for an attention", /*isObvious=*/true};
    if (anchors.needsThreads())
      return {Fit::Never, needsThreadsReason};
    if (std::optional<StringRef> fault =
            AttentionProblem(anchors.attention).findFault())
      return {Fit::Never, *fault};
    return {};
  }

  Candidates enumerate(const Anchors &anchors, bool strict) const override {
    AttentionProblem problem(anchors.attention);
    AttentionProblem expected = problem.atExpectedSizes();
    strict = avoidsTF32(anchors.attention, strict);
    Candidates candidates;
    // More stages than steps are of no use, and nor are blocks with no task.
    auto consider = [&](int64_t rows, int64_t keys, Drain drain,
                        int64_t resident) {
      for (int64_t stages : {3, 2, 1})
        for (int64_t producers : {0, 1}) {
          AttentionLayout layout(
              problem, AttentionAttr::get(problem.op.getContext(), rows, keys,
                                          stages, drain, producers, resident,
                                          strict, /*limit=*/0));
          if (stages <= layout.steps *
                            divideCeilSigned(layout.tasks, layout.blocks) &&
              (resident - 1) * problem.gpu.multiprocessors <
                  problem.parts * expected.batches *
                      divideCeilSigned(expected.rows, rows) &&
              !layout.findFault())
            candidates.push_back({layout.schedule});
        }
    };
    for (int64_t rows = wgmmaRows;
         rows <= maxBox && rows < expected.rows + wgmmaRows; rows += wgmmaRows)
      for (int64_t keys : listStepSizes(expected))
        for (Drain drain : {Drain::Bulk, Drain::Direct})
          for (int64_t resident : {1, 2, 3})
            consider(rows, keys, drain, resident);
    return candidates;
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    if (candidates.empty())
      return;
    AttentionProblem problem =
        AttentionProblem(anchors.attention).atExpectedSizes();
    for (Candidate &candidate : candidates)
      candidate.time =
          prices.launch + prices.attentionFixed +
          estimateTime(
              AttentionLayout(problem, cast<AttentionAttr>(candidate.schedule)),
              prices);
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    if (Fit fit = applies(anchors); fit.level == Fit::Never)
      return fit.reason;
    return AttentionLayout(AttentionProblem(anchors.attention),
                           cast<AttentionAttr>(schedule))
        .findFault();
  }

  bool usesTF32(Attribute schedule) const override {
    return !cast<AttentionAttr>(schedule).getStrict();
  }

  LogicalResult generate(FuncOp func, KernelOp kernel) const override {
    auto schedule = cast<AttentionAttr>(kernel.getSchedule());
    return kernel.getOps<AttentionGradientOp>().empty()
               ? ferrule::generate(func, kernel, schedule)
               : generateGradient(func, kernel, schedule);
  }
};

} // namespace

const Family &ferrule::getAttentionFamily() {
  static const AttentionFamily family;
  return family;
}
