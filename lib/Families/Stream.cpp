//===- Stream.cpp - The family that streams weights -----------------------===//

#include "ferrule/Analysis/Strides.h"
#include "ferrule/Families/Family.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/StreamLayout.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using llvm::divideCeilSigned;
using tile::Exchange;
using tile::StreamAttr;
using tile::warpSize;

/// The registers that a thread needs beside its accumulators and operands, and
/// the most that it, and its block, can have without spilling.
constexpr int64_t baseRegisters = 24;
constexpr int64_t maxThreadRegisters = 216;
constexpr int64_t maxBlockRegisters = 56000;
/// The margin in those limits that a kernel with no loop can do without.
constexpr int64_t loopRegisters = 24;
/// The instructions for loading an activation, the bytes of weights that one
/// instruction loads, and the shuffles that a warp needs beside its tile's.
constexpr int64_t activationInstructions = 2;
constexpr int64_t weightBytesPerInstruction = 8;
constexpr int64_t baseShuffles = 5;
/// The elements of a row op that one block finishes at no extra cost, and the
/// most that it should finish at all.
constexpr int64_t freePooledElements = 4096;
constexpr int64_t maxPooledElements = 16384;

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
  return baseRegisters + layout.tileSize +
         chunksHeld * schedule.getUnroll() * perStep +
         schedule.getStashed() * countActivations(layout);
}

/// The kernel's time, apart from what no schedule changes.
static double estimateTime(const StreamLayout &layout, const Prices &prices) {
  StreamAttr schedule = layout.schedule;
  const Contraction &shape = layout.problem.contraction;
  int64_t width = net::bytesOf(net::elementOf(shape.op->getOperand(1)));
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
  int64_t perStep = layout.tileSize * taps + conversions +
                    activationInstructions * activations +
                    weights * width / weightBytesPerInstruction;
  int64_t codeSize =
      (std::min<int64_t>(layout.chunks, 2) * schedule.getUnroll() +
       schedule.getStashed()) *
      perStep;
  int64_t shuffles =
      schedule.getLanes() > 1 ? layout.tileSize + baseShuffles : 0;

  // The L2 cache and the busiest multiprocessor work side by side.
  double cache = prices.streamCacheByte * (layout.blocks * blockBytes);
  double multiprocessor =
      prices.streamLoadByte * loadedBytes + prices.streamChunk * layout.chunks +
      prices.streamIssue * (warps * layout.steps * perStep) +
      prices.streamSerialIssue * (layout.steps * perStep);
  double time = overlap({cache, multiprocessor});
  time += prices.streamWarp * warps + prices.streamCode * codeSize +
          prices.streamShuffle * (warps * shuffles) +
          prices.streamStash * schedule.getStashed();
  if (layout.problem.rows)
    time += prices.streamRowElement *
            divideCeilSigned(layout.teamElements, layout.threads);
  if (layout.problem.rows && layout.teamBlocks > 1)
    time += schedule.getExchange() == Exchange::Global
                ? prices.streamGlobalExchange
                : prices.streamClusterExchange;
  return time;
}

/// The results that must meet in one block for the row op.
static int64_t countPooled(const StreamProblem &problem) {
  return problem.rowChannels * problem.contraction.positions.getSize();
}

/// Whether lanes, which take adjacent terms of K, find their weights far apart.
static bool hasScatteredWeights(const Contraction &shape) {
  net::ContractOp op = shape.op;
  if (findStoredWeights(op))
    return false;
  AffineExpr zero = getAffineConstantExpr(0, op.getContext());
  net::Shape strides =
      measureStrides(op.getContext(), shape.depth.getSize(),
                     [&](IndexSpace &space, net::IndexRef at) {
                       net::Index index =
                           shape.getIndex(zero, zero, at[0], zero);
                       return traceElement(space, op.getRhs(),
                                           space.apply(op.getRhsMap(), index))
                           .offset;
                     });
  return strides.front() > shape.taps.getSize();
}

/// The time that no schedule changes.
static double estimateFixedTime(const StreamProblem &problem,
                                const Prices &prices) {
  net::ContractOp op = problem.contraction.op;
  double time = prices.launch + prices.streamFixed +
                prices.streamRow * problem.contraction.positions.getSize();
  if (hasScatteredWeights(problem.contraction))
    time += prices.streamUnpackedByte * net::sizeInBytes(op.getRhs());
  if (problem.rows)
    time += prices.streamPooledElement *
            std::max<int64_t>(countPooled(problem) - freePooledElements, 0);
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

static int64_t countWeightBytes(const StreamLayout &layout) {
  const Contraction &shape = layout.problem.contraction;
  return shape.channels.getSize() / layout.schedule.getChannels() *
         shape.depth.getSize() * layout.slabBytes;
}

/// Whether the next launch's requests keep memory busy for all of its time.
static bool isHeavy(const StreamLayout &layout) {
  constexpr int64_t leastBytes = 16 << 20;
  return layout.problem.isOverlapped && countWeightBytes(layout) >= leastBytes;
}

/// Whether a heavy kernel holds all its weights on half of the multiprocessors.
/// The next one then has the others, and its requests do not queue ahead of
/// this one's loads. A cluster might find no room there.
static bool takesTurns(const StreamLayout &layout) {
  const Gpu &gpu = layout.problem.contraction.getTarget();
  return isHeavy(layout) && layout.chunks == 1 && layout.cluster == 1 &&
         2 * layout.blocks <= gpu.multiprocessors;
}

/// What a kernel loses in a chain of launches, where its weights have to come
/// from memory, and the next kernel's keep memory busy during its exchange.
static double estimateChainedLoss(const StreamLayout &layout,
                                  const Prices &prices) {
  double loss = layout.schedule.getExchange() == Exchange::Global
                    ? prices.streamChainedExchange
                    : 0;
  if (takesTurns(layout))
    return loss + prices.streamBusyRowElement *
                      divideCeilSigned(layout.teamElements, layout.threads);
  if (isHeavy(layout))
    loss += prices.streamQueuedLoads;
  if (layout.chunks == 1 && startsEarly(layout))
    return loss;
  // Requesting only some weights early earns nothing: the gain is smaller than
  // the other terms' errors.
  return loss + prices.streamLateWeights +
         prices.streamLateByte * countWeightBytes(layout);
}

static Candidates listStreamSchedules(const StreamProblem &problem) {
  Candidates candidates;
  const Contraction &shape = problem.contraction;
  MLIRContext *context = shape.op->getContext();
  SmallVector<Exchange> exchanges{Exchange::None};
  if (problem.rows)
    exchanges = {Exchange::Cluster, Exchange::Global};

  auto consider = [&](StreamAttr schedule) {
    StreamLayout layout(problem, schedule);
    int64_t registerBudget = std::min<int64_t>(
        maxThreadRegisters, maxBlockRegisters / layout.threads);
    if (takesTurns(layout))
      registerBudget += loopRegisters;
    if (!layout.findFault() && estimateRegisters(layout) <= registerBudget)
      candidates.push_back({schedule});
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
  return candidates;
}

/// Streaming spreads a few products over the GPU. A large batch needs no such
/// help, and its many waves of blocks take far longer than the prices say.
static bool fillsGpuWithTiles(const Contraction &shape) {
  // The least M and N that make fair use of an MMA.
  constexpr int64_t leastRows = 24, leastColumns = 8;
  return shape.positions.getSize() >= leastRows &&
         shape.siblings >= leastColumns &&
         shape.channels.getSize() / shape.siblings >=
             shape.getTarget().multiprocessors;
}

/// Why no schedule can serve the fusion.
static std::optional<StringRef> findFault(const Anchors &anchors) {
  if (!anchors.contraction || anchors.earlier)
    return "it is for one contraction";
  if (anchors.needsTiles())
    return needsTilesReason;
  if (anchors.prenorm)
    return prenormReason;
  return std::nullopt;
}

namespace {

class StreamFamily final : public Family {
public:
  StringRef getName() const override { return "stream"; }
  bool owns(Attribute schedule) const override {
    return isa<StreamAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Streamed; }

  Fit applies(const Anchors &anchors) const override {
    if (std::optional<StringRef> fault = findFault(anchors))
      return {Fit::Never, *fault};
    Contraction shape(anchors.contraction);
    if (shape.positions.getSize() > maxStreamedRows)
      return {anchors.rowOp ? Fit::LastResort : Fit::Never, "M is above 64"};
    if (getGemvFamily().applies(anchors).level == Fit::Applies)
      return {Fit::LastResort, "the gemv family takes so few rows"};
    if (net::sharesWeights(shape.op) && findStoredWeights(shape.op))
      return {Fit::LastResort,
              "it would need a copy of the weights of its own"};
    if (fillsGpuWithTiles(shape))
      return {Fit::LastResort, "the batch has a tile for each multiprocessor"};
    if (anchors.rowOp &&
        countPooled(StreamProblem(anchors)) > maxPooledElements)
      return {Fit::LastResort,
              "one block would have to finish more than 16,384 results"};
    return {};
  }

  Candidates enumerate(const Anchors &anchors, bool /*strict*/) const override {
    return listStreamSchedules(StreamProblem(anchors));
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    StreamProblem problem(anchors);
    double fixed = estimateFixedTime(problem, prices);
    double share = problem.rows ? prices.streamRowOpShare : 1;
    for (Candidate &candidate : candidates) {
      StreamLayout layout(problem, cast<StreamAttr>(candidate.schedule));
      double loss =
          problem.isOverlapped ? estimateChainedLoss(layout, prices) : 0;
      candidate.unseen = share * loss;
      candidate.time = fixed + share * (estimateTime(layout, prices) + loss);
    }
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    if (std::optional<StringRef> fault = findFault(anchors))
      return fault;
    return StreamLayout(StreamProblem(anchors), cast<StreamAttr>(schedule))
        .findFault();
  }

  std::optional<Packing> getPacking(const Anchors &anchors,
                                    Attribute schedule) const override {
    auto stream = cast<StreamAttr>(schedule);
    return packInSlabs(Contraction(anchors.contraction), stream.getChannels(),
                       stream.getLanes());
  }

  SmallVector<Scratch> getScratch(const Anchors &anchors,
                                  Attribute schedule) const override {
    auto stream = cast<StreamAttr>(schedule);
    if (stream.getExchange() != Exchange::Global)
      return {};
    StreamProblem problem(anchors);
    StreamLayout layout(problem, stream);
    int64_t teams = layout.blocks / layout.teamBlocks;
    Builder b(schedule.getContext());
    return {
        {MemRefType::get(teams * layout.teamElements, b.getF32Type()), false},
        {MemRefType::get(teams, b.getI32Type()), true}};
  }

  LogicalResult generate(tile::FuncOp func,
                         tile::KernelOp kernel) const override {
    return ferrule::generate(func, kernel,
                             cast<StreamAttr>(kernel.getSchedule()));
  }
};

} // namespace

const Family &ferrule::getStreamFamily() {
  static const StreamFamily family;
  return family;
}
