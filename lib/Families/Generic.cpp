//===- Generic.cpp - The family that gives every op a kernel --------------===//

#include "Generic.h"

#include "ferrule/Analysis/Strides.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/KernelGen/Generators.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

/// Threads that need more registers than this are not all resident.
constexpr int64_t residentRegisters = 128;

/// The dimension of a pointwise `result` along which its main input is
/// contiguous: the input that its largest operands lead back to.
static std::optional<int64_t> findContiguousDim(Value result) {
  IndexSpace space(result.getContext());
  Index dims = space.addDims(shapeOf(result));
  Place place = traceElement(space, result, dims);
  if (place.tensor.getDefiningOp() || 3 * sizeOf(place.tensor) < sizeOf(result))
    return std::nullopt;
  for (auto [atom, factor] : space.decompose(place.offset).terms)
    if (factor == 1 && llvm::is_contained(dims, atom->expr))
      return llvm::find(dims, atom->expr) - dims.begin();
  return std::nullopt;
}

/// Several lines a thread, if it would load more that is the same in each line,
/// such as a norm's statistics and gains, than it has elements of its own. Far
/// from the cache, one load a thread would also leave memory idle. But a load
/// behind a branch waits for the line before it.
static int64_t chooseLines(Value result, int64_t vector) {
  int64_t size = sizeOf(result);
  int64_t length = rankOf(result) > 1 ? shapeOf(result).back() : 1;
  bool branches =
      llvm::any_of(result.getParentBlock()->getOps<ConcatOp>(),
                   [](ConcatOp op) { return branchesAmong(op.getInputs()); });
  if (length % vector != 0 || length < 4 * vector || branches)
    return 1;
  int64_t repeated = 0;
  int64_t own = 0;
  for (Value input : result.getParentBlock()->getArguments())
    if (sizeOf(input) > size / 16)
      own += bytesOf(elementOf(input));
    else if (sizeOf(input) >= length)
      repeated += bytesOf(elementOf(input));
  bool isStarved = own * vector <= vectorBytes && own * size >= 32 << 20;
  int64_t lines =
      std::gcd(size / length, repeated > bytesOf(elementOf(result)) ? 4
                              : isStarved                           ? 2
                                                                    : 1);
  while (lines > 1 && size / vector / lines < 2 * enoughThreads)
    lines /= 2;
  return lines;
}

/// Whether each line of the result has indices of its own, one for each
/// element. It is then those that a thread should load in one vector.
static bool picksElements(GatherOp op) {
  int64_t rank = rankOf(op.getOperand(0));
  return resolveAxis(op.getAxis(), rank) + 1 == rank &&
         rankOf(op.getIndices()) > 0 &&
         sizeOf(op.getIndices()) > shapeOf(op).back();
}

static Attribute choosePointwise(const Anchors &anchors) {
  Value result = anchors.result;
  Box work = Box::join(anchors.getWork());
  int64_t size = expectSize(anchors.getOwner(), work);
  ShapeRef shape = shapeOf(result);
  std::optional<int64_t> dim =
      size >= enoughThreads ? findContiguousDim(result) : std::nullopt;
  if (dim && *dim + 1 < rankOf(result) &&
      std::min(shape[*dim], shape.back()) >= 16) {
    // A block should not reach far beyond the tensor.
    int64_t vector = widestVector(result, shape.back());
    while (vector > 1 && (12 * vector > shape.back() ||
                          12 * std::gcd(vector, shape[*dim]) > shape[*dim]))
      vector /= 2;
    return TransposingAttr::get(result.getContext(), *dim, vector);
  }
  int64_t run = work.isWhole() ? size : work.getParts().back().stride;
  int64_t vector = size >= 1024 ? widestVector(result, run) : 1;
  for (GatherOp op : result.getParentBlock()->getOps<GatherOp>())
    if (sizeOf(op) == sizeOf(result) && picksElements(op))
      vector =
          std::min(vector, vectorBytes / bytesOf(elementOf(op.getIndices())));
  return PointwiseAttr::get(result.getContext(), blockSizeFor(size / vector),
                            vector,
                            work.isWhole() ? chooseLines(result, vector) : 1);
}

Attribute ferrule::chooseGenericSchedule(const Anchors &anchors) {
  return anchors.rowOp ? chooseRows(anchors.rowOp) : choosePointwise(anchors);
}

/// The time of a direct kernel's instructions. A larger tile loads less for
/// each product, but leaves fewer threads, and spreads their accesses.
static double estimateDirect(const Contraction &shape, DirectAttr schedule,
                             bool isChannelsLast, int64_t results,
                             const Prices &prices) {
  int64_t channels = schedule.getChannels();
  int64_t positions = schedule.getPositions();
  int64_t lines = schedule.getLines();
  int64_t taps = shape.taps.getSize();
  int64_t width = taps > 1 ? shape.taps.getExtents().back() : 1;
  int64_t groups = llvm::divideCeilSigned(channels, shape.siblings);

  int64_t accumulators = channels * positions * lines;
  int64_t activations =
      groups * (taps / width + lines - 1) * (positions + width - 1);
  int64_t vector = widestVector(shape.op->getResult(0),
                                isChannelsLast ? channels : positions);
  int64_t spread = (isChannelsLast ? channels : positions) / vector;
  int64_t registers = accumulators + activations + channels * taps;
  int64_t tiles = results / accumulators;

  double loads =
      (activations * (prices.directActivation + spread) +
       channels * taps * (isChannelsLast ? prices.directWeight : vector)) /
      vector;
  double instructions =
      shape.depth.getSize() *
          (prices.directLoad * loads + (accumulators * taps + activations)) +
      prices.directThread;
  return instructions *
         (std::max(tiles, enoughThreads) *
          std::max(registers, residentRegisters)) /
         (enoughThreads * residentRegisters) * prices.directInstruction;
}

static int64_t expectResults(const Contraction &shape) {
  return shape.channels.expectSize(shape.op) *
         shape.positions.expectSize(shape.op);
}

/// The share of its largest work that a fusion is expected to have.
static double expectShare(const Anchors &anchors) {
  Box work = Box::join(anchors.getWork());
  return static_cast<double>(expectSize(anchors.getOwner(), work)) /
         static_cast<double>(work.getCapacity());
}

/// The time of a launch that only moves the fusion's operands and results.
static double estimateMemory(const Anchors &anchors, const Prices &prices) {
  double bytes = 0;
  ValueRange operands = anchors.getOwner()->getRegion(0).getArguments();
  for (ValueRange values : {operands, ValueRange(anchors.results)})
    for (Value value : values)
      bytes += sizeInBytes(value);
  return prices.launch + prices.genericByte * bytes * expectShare(anchors);
}

static Candidates listDirectSchedules(const Contraction &shape) {
  Candidates candidates;
  bool isChannelsLast = areChannelsLast(shape);
  // Windows overlap within an image.
  int64_t length = shape.getLineLength();
  ShapeRef extents = shape.positions.getExtents();
  // A tile of several lines would have to take them whole.
  Box work = shape.positions.getWork(shape.op);
  bool areLinesWhole =
      work.isWhole() || work.getParts().back().stride % length == 0;
  int64_t results = expectResults(shape);
  int64_t height = extents.size() > 1 && extents.back() == length &&
                           areLinesWhole && shape.taps.getDims().size() > 1
                       ? extents[extents.size() - 2]
                       : 1;
  for (int64_t channels : llvm::seq_inclusive<int64_t>(1, 8))
    for (int64_t positions : llvm::seq_inclusive<int64_t>(1, 8))
      for (int64_t lines : {1, 2, 4, 7}) {
        int64_t accumulators = channels * positions * lines;
        if (!shape.isTiledBy(channels) || length % positions != 0 ||
            height % lines != 0 ||
            accumulators >
                (shape.depth.getSize() > 1 && isChannelsLast ? 32 : 64))
          continue;
        int64_t tiles = std::max<int64_t>(results / accumulators, 1);
        candidates.push_back({DirectAttr::get(
            shape.op->getContext(), std::min<int64_t>(blockSizeFor(tiles), 128),
            channels, positions, lines)});
      }
  return candidates;
}

static Fault findFault(const Anchors &anchors, PointwiseAttr schedule) {
  if (anchors.getLast())
    return "it is for fusions with no anchor";
  if (sizeOf(anchors.result) % schedule.getVector() != 0)
    return "'vector' must divide the number of elements";
  ShapeRef shape = shapeOf(anchors.result);
  if (schedule.getLines() > 1 &&
      (shape.empty() || shape.back() % schedule.getVector() != 0 ||
       llvm::product_of(shape.drop_back()) % schedule.getLines() != 0))
    return "'lines' must divide the lines, and 'vector' their length";
  return std::nullopt;
}

static Fault findFault(const Anchors &anchors, TransposingAttr schedule) {
  ShapeRef shape = shapeOf(anchors.result);
  int64_t dim = schedule.getDim();
  if (anchors.getLast())
    return "it is for fusions with no anchor";
  if (dim < 0 || dim + 1 >= std::ssize(shape))
    return "'dim' must be a dimension of the result before the last";
  if (shape.back() % schedule.getVector() != 0)
    return "'vector' must divide the last dimension";
  return std::nullopt;
}

static Fault findFault(const Anchors &anchors, DirectAttr schedule) {
  if (!anchors.contraction || anchors.rowOp || anchors.earlier ||
      anchors.prenorm || anchors.needsTiles())
    return "it is for a contraction alone";
  Contraction shape(anchors.contraction);
  int64_t positions = shape.positions.getSize();
  if (!shape.isTiledBy(schedule.getChannels()) ||
      positions % schedule.getPositions() != 0 ||
      (schedule.getLines() > 1 &&
       (shape.getLineLength() % schedule.getPositions() != 0 ||
        positions / shape.getLineLength() % schedule.getLines() != 0)))
    return "its tile must divide a group's channels and the positions";
  return std::nullopt;
}

/// Calls `function` with `schedule` as its own type.
template <typename Result, typename Function>
static Result dispatch(Attribute schedule, Function function) {
  return TypeSwitch<Attribute, Result>(schedule)
      .template Case<PointwiseAttr, TransposingAttr, RowsAttr, DirectAttr>(
          function);
}

namespace {

class GenericFamily final : public Family {
public:
  StringRef getName() const override { return "generic"; }
  bool owns(Attribute schedule) const override {
    return isa<PointwiseAttr, TransposingAttr, RowsAttr, DirectAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Direct; }

  Fit applies(const Anchors &anchors) const override {
    if (anchors.attention)
      return {Fit::Never, "it takes no attention"};
    if (!anchors.contraction)
      return {};
    if (anchors.rowOp || anchors.earlier || anchors.prenorm)
      return {Fit::Never, "it is for one anchor at most"};
    if (anchors.needsTiles())
      return {Fit::Never, needsTilesReason};
    if (hasFewFilters(Contraction(anchors.contraction)))
      return {};
    return {Fit::LastResort, "its threads share no operands"};
  }

  Candidates enumerate(const Anchors &anchors, bool /*strict*/) const override {
    if (anchors.contraction)
      return listDirectSchedules(Contraction(anchors.contraction));
    return {{chooseGenericSchedule(anchors)}};
  }

  void price(const Anchors &anchors, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    double time = estimateMemory(anchors, prices);
    if (anchors.rowOp)
      time += prices.rowsFixed + prices.rowsElement *
                                     sizeOf(anchors.rowOp->getOperand(0)) *
                                     expectShare(anchors);
    for (Candidate &candidate : candidates) {
      auto rows = dyn_cast<RowsAttr>(candidate.schedule);
      candidate.time =
          time + (rows && rows.getSplit() > 1 ? prices.rowsSplit : 0);
    }
    if (!anchors.contraction)
      return;
    Contraction shape(anchors.contraction);
    bool isChannelsLast = areChannelsLast(shape);
    int64_t results = expectResults(shape);
    for (Candidate &candidate : candidates)
      candidate.time +=
          estimateDirect(shape, cast<DirectAttr>(candidate.schedule),
                         isChannelsLast, results, prices);
  }

  Fault verify(const Anchors &anchors, Attribute schedule) const override {
    return dispatch<Fault>(schedule,
                           [&](auto own) { return findFault(anchors, own); });
  }

  std::optional<Packing> getPacking(const Anchors &anchors,
                                    Attribute schedule) const override {
    if (!isa<DirectAttr>(schedule))
      return std::nullopt;
    return packChannelsLast(Contraction(anchors.contraction));
  }

  SmallVector<Scratch> getScratch(const Anchors &anchors,
                                  Attribute schedule) const override {
    auto rows = dyn_cast<RowsAttr>(schedule);
    return rows ? listScratch(anchors.rowOp, rows) : SmallVector<Scratch>();
  }

  LogicalResult generate(FuncOp func, KernelOp kernel) const override {
    return dispatch<LogicalResult>(kernel.getSchedule(), [&](auto own) {
      return ferrule::generate(func, kernel, own);
    });
  }
};

} // namespace

const Family &ferrule::getGenericFamily() {
  static const GenericFamily family;
  return family;
}
