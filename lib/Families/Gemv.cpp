//===- Gemv.cpp - The family for a few rows and long lines of weights -----===//

#include "ferrule/Families/Family.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/GemvLayout.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;
using tile::GemvAttr;
using tile::warpSize;

/// Shorter lines, or fewer weights, are better packed and streamed.
constexpr int64_t leastDepth = 256;
constexpr int64_t leastWeightBytes = 1 << 17;
/// The vectors of weights and of activations that leave a thread registers for
/// all else.
constexpr int64_t maxHeldVectors = 20;
/// A larger block leaves no registers for those of the next launch.
constexpr int64_t maxSharedThreads = 384;
/// The instructions of a thread's start and end, and those that add up one sum.
constexpr int64_t baseInstructions = 60;
constexpr int64_t instructionsPerSum = 4;

namespace {

/// What it takes to compute the first operand once.
struct Prologue {
  explicit Prologue(ContractOp op);

  int64_t bytes = 0;
  /// For each element.
  int64_t instructions = 1;
};

} // namespace

Prologue::Prologue(ContractOp op) {
  SetVector<Value> values(llvm::from_range, ValueRange(op.getLhs()));
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    Operation *maker = value.getDefiningOp();
    if (!maker) {
      bytes += sizeInBytes(value);
      continue;
    }
    if (!isa<View>(maker) && sizeOf(value) >= sizeOf(op.getLhs()))
      ++instructions;
    values.insert_range(maker->getOperands());
  }
}

static double estimateTime(const GemvLayout &layout, const Prologue &prologue,
                           const Prices &prices) {
  const GemvProblem &problem = layout.problem;
  int64_t channels = layout.schedule.getChannels();
  int64_t conversions = problem.isQuantized()     ? 2
                        : problem.weightBits < 32 ? 1
                                                  : 0;
  int64_t instructions = baseInstructions +
                         instructionsPerSum * channels * problem.rows +
                         layout.steps * problem.vector *
                             (channels * (problem.rows + conversions) +
                              problem.rows * prologue.instructions);
  int64_t blocks = divideCeilSigned(layout.blocks,
                                    problem.shape.getTarget().multiprocessors);
  int64_t weightBytes =
      problem.getWeightBytes() / problem.columns * layout.blockChannels;
  int64_t groups = layout.schedule.getGroups();
  int64_t warps = blocks * layout.threads / warpSize;
  // The room of a large block is idle for longer before the next has its loads
  // under way.
  double handover = blocks > 1 ? prices.gemvLoadByte * weightBytes : 0;
  return overlap({prices.gemvMemoryByte * problem.getWeightBytes(),
                  prices.gemvCacheByte *
                      (layout.blocks * (weightBytes + prologue.bytes)),
                  prices.gemvLoadByte *
                      (blocks * (weightBytes + groups * prologue.bytes)),
                  prices.gemvIssue * (warps * instructions)}) +
         prices.gemvBlock * blocks + prices.gemvSerialIssue * instructions +
         handover;
}

namespace {

class GemvFamily final : public Family {
public:
  StringRef getName() const override { return "gemv"; }
  bool owns(Attribute schedule) const override {
    return isa<GemvAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Lines; }

  Fit applies(const Anchors &anchors) const override {
    if (std::optional<StringRef> fault = GemvProblem::findFault(anchors))
      return {Fit::Never, *fault, /*isObvious=*/true};
    GemvProblem problem(anchors);
    ContractOp op = anchors.contraction;
    if (!(findStoredWeights(op) || findUnpacking(op.getRhs())) ||
        problem.depth < leastDepth ||
        (!problem.isQuantized() &&
         problem.getWeightBytes() < leastWeightBytes) ||
        listSchedules(problem).empty())
      return {Fit::Never, "it is for large, constant weights",
              /*isObvious=*/true};
    return {};
  }

  Candidates enumerate(const Anchors &anchors, bool /*strict*/) const override {
    return listSchedules(GemvProblem(anchors));
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    GemvProblem problem(anchors);
    Prologue prologue(anchors.contraction);
    double fixed = prices.launch + prices.gemvFixed +
                   (anchors.prenorm ? prices.gemvNorm : 0);
    for (Candidate &candidate : candidates)
      candidate.time =
          fixed + estimateTime({problem, cast<GemvAttr>(candidate.schedule)},
                               prologue, prices);
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    if (std::optional<StringRef> fault = GemvProblem::findFault(anchors))
      return fault;
    return GemvLayout(GemvProblem(anchors), cast<GemvAttr>(schedule))
        .findFault();
  }

  LogicalResult generate(tile::FuncOp func,
                         tile::KernelOp kernel) const override {
    return ferrule::generate(func, kernel,
                             cast<GemvAttr>(kernel.getSchedule()));
  }

private:
  /// The family was chosen before the weights were quantised, and so must have
  /// a schedule for them, even if that is short of registers.
  static Candidates listSchedules(const GemvProblem &problem) {
    Candidates candidates = listSchedules(problem, maxHeldVectors);
    return candidates.empty() && problem.isQuantized()
               ? listSchedules(problem, INT64_MAX)
               : candidates;
  }

  static Candidates listSchedules(const GemvProblem &problem,
                                  int64_t mostHeld) {
    Candidates candidates;
    for (int64_t lanes : {16, 32, 64, 96, 128, 160, 192, 224, 256, 512})
      for (int64_t groups : {1, 2, 4, 8})
        for (int64_t channels : {1, 2, 4, 8, 16}) {
          GemvLayout layout(problem,
                            GemvAttr::get(problem.shape.op->getContext(),
                                          channels, lanes, groups));
          if (!layout.findFault() &&
              (groups == 1 || layout.threads <= maxSharedThreads) &&
              (lanes - warpSize) * problem.vector < problem.depth &&
              layout.steps *
                      (channels +
                       problem.rows * problem.countActivationVectors()) <=
                  mostHeld)
            candidates.push_back({layout.schedule});
        }
    return candidates;
  }
};

} // namespace

const Family &ferrule::getGemvFamily() {
  static const GemvFamily family;
  return family;
}
