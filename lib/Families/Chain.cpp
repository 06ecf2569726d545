//===- Chain.cpp - The family of two products in one kernel ---------------===//

#include "StageCost.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/ChainLayout.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

/// The time of one iteration that multiplies `work` from a stage of `operands`.
static double estimateIteration(const MmaWork &work,
                                ArrayRef<const StagedOperand *> operands,
                                bool hasTaps, int64_t stages,
                                const Prices &prices) {
  double gather = 0;
  double latency = prices.tensorCopyLatency / stages;
  int64_t bytes = 0;
  int64_t lines = 0;
  for (const StagedOperand *operand : operands) {
    gather += estimateGather(*operand, hasTaps, prices);
    int64_t own = operand->matrix.getBytes();
    bytes += own;
    if (operand->isBulk)
      lines += own / operand->matrix.getSwizzleBytes();
    else if (!operand->isAsync)
      latency = prices.tensorGatherLatency + prices.tensorGatherShare * gather;
  }
  return overlap(
      {estimateMma(work, prices), prices.tensorStageByte * bytes + gather,
       prices.tensorTmaLine * lines, latency, prices.tensorIteration});
}

/// A block does one thing after another, and has its multiprocessor to itself.
static double estimateTime(const ChainLayout &layout, const Prices &prices) {
  const auto &[first, second] = layout.problem;
  ChainAttr schedule = layout.schedule;
  int64_t rows = schedule.getRows();
  int64_t middle = schedule.getMiddle();
  double front = estimateIteration(
      {rows, middle, schedule.getDepth(), bytesOf(first.element),
       layout.isStrict(first)},
      {&layout.x, &layout.w1}, first.hasTaps(), schedule.getStages(), prices);
  double back = estimateIteration(
      {rows, schedule.getColumns(), middle, bytesOf(second.element),
       layout.isStrict(second)},
      &layout.w2, /*hasTaps=*/false, layout.backStages, prices);
  double handOver = prices.chainPart + (prices.chainMiddleElement +
                                        prices.tensorEpilogueInstruction *
                                            layout.problem.countMiddleOps() /
                                            layout.roles.consumers) *
                                           (rows * middle);
  double block = layout.parts * (layout.steps * front + handOver + back) +
                 prices.chainResultElement * (rows * schedule.getColumns());

  int64_t fetched =
      layout.blocks * layout.parts *
      (layout.steps * (layout.x.matrix.getSize() + layout.w1.matrix.getSize()) *
           bytesOf(first.element) +
       layout.w2.matrix.getSize() * bytesOf(second.element));
  int64_t stored =
      second.batches * second.rows * second.columns * bytesOf(second.element);
  return overlap(
      {block * llvm::divideCeilSigned(layout.blocks, first.gpu.multiprocessors),
       prices.tensorSharedByte * fetched + prices.tensorResultByte * stored});
}

/// The round sizes below `extent`, and the least size that covers it.
static SmallVector<int64_t> listSizes(int64_t extent, int64_t unit,
                                      int64_t most) {
  SmallVector<int64_t> sizes;
  for (int64_t size = std::max<int64_t>(unit, 32);
       size < extent && size <= most; size *= 2)
    sizes.push_back(size);
  if (int64_t whole = llvm::divideCeilSigned(extent, unit) * unit;
      whole <= most)
    sizes.push_back(whole);
  return sizes;
}

namespace {

class ChainFamily final : public Family {
public:
  StringRef getName() const override { return "chain"; }
  bool owns(Attribute schedule) const override {
    return isa<ChainAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Tiled; }

  Fit applies(const Anchors &anchors) const override {
    if (!anchors.earlier || anchors.rowOp)
      return {Fit::Never, "it is for two contractions alone",
              /*isObvious=*/true};
    if (anchors.needsTiles())
      return {Fit::Never, needsTilesReason};
    if (anchors.needsThreads())
      return {Fit::Never, needsThreadsReason};
    if (std::optional<StringRef> fault = ChainProblem(anchors).findFault())
      return {Fit::Never, *fault};
    return {};
  }

  Candidates enumerate(const Anchors &anchors, bool strict) const override {
    ChainProblem problem(anchors);
    const auto &[first, second] = problem;
    strict = avoidsTF32(anchors.earlier, strict) ||
             avoidsTF32(anchors.contraction, strict);
    if (strict &&
        std::max(first.outer * first.inner, second.inner) > maxStrictTerms)
      return {};
    Candidates candidates;
    auto consider = [&](int64_t rows, int64_t middle, int64_t columns,
                        int64_t depth) {
      for (int64_t stages : {6, 4, 3, 2})
        for (int64_t producers : {0, 1})
          if (auto schedule =
                  ChainAttr::get(first.element.getContext(), rows, middle,
                                 columns, depth, stages, producers, strict);
              !ChainLayout(problem, schedule).findFault())
            return candidates.push_back({schedule});
    };
    for (int64_t rows : listSizes(first.rows, wgmmaRows, 2 * wgmmaRows))
      for (int64_t middle : listSizes(first.columns, 16, maxBox / 2))
        for (int64_t columns : listSizes(second.columns, 16, maxBox))
          for (int64_t bytes = swizzleBytes; bytes >= wgmmaDepthBytes;
               bytes /= 2)
            consider(rows, middle, columns, bytes / bytesOf(first.element));
    return candidates;
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    ChainProblem problem(anchors);
    for (Candidate &candidate : candidates)
      candidate.time =
          prices.launch + prices.chainFixed +
          estimateTime(
              ChainLayout(problem, cast<ChainAttr>(candidate.schedule)),
              prices);
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    if (Fit fit = applies(anchors); fit.level == Fit::Never)
      return fit.reason;
    return ChainLayout(ChainProblem(anchors), cast<ChainAttr>(schedule))
        .findFault();
  }

  bool usesTF32(Attribute schedule) const override {
    return !cast<ChainAttr>(schedule).getStrict();
  }

  LogicalResult generate(FuncOp func, KernelOp kernel) const override {
    return ferrule::generate(func, kernel,
                             cast<ChainAttr>(kernel.getSchedule()));
  }
};

} // namespace

const Family &ferrule::getChainFamily() {
  static const ChainFamily family;
  return family;
}
