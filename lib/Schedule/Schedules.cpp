//===- Schedules.cpp - Choosing and checking schedules --------------------===//

#include "ferrule/Schedule/Schedules.h"

#include "ferrule/Schedule/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILESCHEDULE
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// About as many threads as hide memory latency on the whole GPU.
constexpr int64_t enoughThreads = 32768;

/// The most elements of `value` that fit one access and divide `count`.
static int64_t widestVector(Value value, int64_t count) {
  return std::gcd(count, vectorBytes /
                             std::max<int64_t>(bytesOf(elementOf(value)), 2));
}

/// A block size for `needed` threads in all. Small blocks spread a small
/// kernel over more multiprocessors.
static int64_t blockSizeFor(int64_t needed) {
  if (needed >= enoughThreads)
    return 256;
  return std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(needed)),
                             warpSize, 128);
}

/// The dimension of a pointwise `result` along which its main input is
/// contiguous: the input that its largest operands lead back to.
static std::optional<int64_t> findContiguousDim(Value result) {
  IndexSpace space(result.getContext());
  Index dims = space.addDims(shapeOf(result));
  Index index = dims;
  Value value = result;
  for (Operation *op; (op = value.getDefiningOp());) {
    if (!isa<View, Elementwise>(op))
      return std::nullopt;
    value = *llvm::max_element(op->getOperands(), [](Value a, Value b) {
      return sizeOf(a) < sizeOf(b);
    });
    auto view = dyn_cast<View>(op);
    index = view ? space.apply(view.getIndexMap(), index)
                 : unbroadcast(index, shapeOf(value));
  }
  if (2 * sizeOf(value) < sizeOf(result))
    return std::nullopt;
  for (auto [atom, factor] :
       space.decompose(linearize(result.getContext(), index, shapeOf(value)))
           .terms)
    if (factor == 1 && llvm::is_contained(dims, atom->expr))
      return llvm::find(dims, atom->expr) - dims.begin();
  return std::nullopt;
}

static Attribute choosePointwise(Value result) {
  int64_t size = sizeOf(result);
  ShapeRef shape = shapeOf(result);
  std::optional<int64_t> dim =
      size >= enoughThreads ? findContiguousDim(result) : std::nullopt;
  if (dim && *dim + 1 < rankOf(result) &&
      std::min(shape[*dim], shape.back()) >= 16) {
    // A block should not reach far beyond the tensor.
    int64_t vector = widestVector(result, std::gcd(shape[*dim], shape.back()));
    while (vector > 1 && 12 * vector > std::min(shape[*dim], shape.back()))
      vector /= 2;
    return TransposingAttr::get(result.getContext(), *dim, vector);
  }
  int64_t vector = size >= 1024 ? widestVector(result, size) : 1;
  return PointwiseAttr::get(result.getContext(), blockSizeFor(size / vector),
                            vector);
}

static Attribute chooseRows(const RowShape &shape) {
  Value input = shape.op->getOperand(0);
  int64_t rows = shape.rows.getSize();
  int64_t columns = shape.columns.getSize();
  ShapeRef sizes = shapeOf(input);
  while (!sizes.empty() && sizes.back() == 1)
    sizes = sizes.drop_back();
  bool isContiguous =
      llvm::is_contained(shape.columns.getDims(), sizes.size() - 1);
  int64_t vector = isContiguous ? widestVector(input, sizes.back()) : 1;
  // Adjacent threads should read adjacent elements, even if those lie in
  // different rows. Eight rows fill a sector.
  bool across = !isContiguous && !sizes.empty() && sizes.back() >= 8;

  // More lanes, until registers hold a thread's share and the GPU is full.
  int64_t lanes = 1;
  while (lanes < (across ? warpSize : maxThreads) &&
         columns >= std::max(2 * lanes * vector, 4 * lanes + 1) &&
         (columns > 16 * lanes || rows * lanes < enoughThreads))
    lanes *= 2;
  int64_t threads =
      std::max(lanes * (across ? 16 : 1), blockSizeFor(rows * lanes));
  return RowsAttr::get(input.getContext(), threads, lanes, vector, across);
}

static Attribute chooseDirect(const Contraction &shape) {
  int64_t tiles = shape.channels.getSize() * shape.positions.getSize();
  // A larger tile loads less for each product, but leaves fewer threads.
  auto takeUpTo = [&](int64_t most, int64_t extent) {
    while (most > 1 && (extent % most != 0 || tiles / most < enoughThreads / 8))
      --most;
    tiles /= most;
    return most;
  };
  int64_t channels = takeUpTo(4, shape.siblings);
  int64_t positions = takeUpTo(4, shape.positions.getSize());
  return DirectAttr::get(shape.op->getContext(),
                         std::min<int64_t>(blockSizeFor(tiles), 128), channels,
                         positions);
}

Attribute ferrule::chooseSchedule(Block &body) {
  Anchors anchors(body);
  if (!anchors.contraction)
    return anchors.rowOp ? chooseRows(RowShape(anchors.rowOp))
                         : choosePointwise(anchors.result);
  StreamProblem problem(anchors);
  if (problem.contraction.hasFewPositions() || anchors.rowOp)
    if (StreamAttr schedule = chooseStreamSchedule(problem))
      return schedule;
  return chooseDirect(problem.contraction);
}

std::optional<StringRef> ferrule::findScheduleFault(const Anchors &anchors,
                                                    Attribute schedule) {
  using Fault = std::optional<StringRef>;
  return TypeSwitch<Attribute, Fault>(schedule)
      .Case([&](PointwiseAttr pointwise) -> Fault {
        if (anchors.contraction || anchors.rowOp)
          return "it is for fusions with no anchor";
        if (sizeOf(anchors.result) % pointwise.getVector() != 0)
          return "'vector' must divide the number of elements";
        return std::nullopt;
      })
      .Case([&](TransposingAttr transposing) -> Fault {
        ShapeRef shape = shapeOf(anchors.result);
        int64_t dim = transposing.getDim();
        if (anchors.contraction || anchors.rowOp)
          return "it is for fusions with no anchor";
        if (dim < 0 || dim + 1 >= std::ssize(shape))
          return "'dim' must be a dimension of the result before the last";
        if (std::gcd(shape[dim], shape.back()) % transposing.getVector() != 0)
          return "'vector' must divide both dimensions";
        return std::nullopt;
      })
      .Case([&](RowsAttr rows) -> Fault {
        if (anchors.contraction || !anchors.rowOp)
          return "it is for a row op alone";
        if (RowShape(anchors.rowOp).columns.getSize() % rows.getVector() != 0)
          return "'vector' must divide the length of a row";
        return std::nullopt;
      })
      .Case([&](DirectAttr direct) -> Fault {
        if (!anchors.contraction || anchors.rowOp)
          return "it is for a contraction alone";
        Contraction shape(anchors.contraction);
        if (shape.siblings % direct.getChannels() != 0 ||
            shape.positions.getSize() % direct.getPositions() != 0)
          return "its tile must divide a group's channels and the positions";
        return std::nullopt;
      })
      .Case([&](StreamAttr stream) -> Fault {
        if (!anchors.contraction)
          return "it is for a contraction";
        return StreamLayout(StreamProblem(anchors), stream).findFault();
      })
      .Default(Fault("it is not a schedule"));
}

LogicalResult ferrule::verifySchedule(Operation *owner, Block &body,
                                      Attribute schedule) {
  if (!schedule)
    return owner->emitOpError("has no schedule; run --tile-schedule first");
  if (std::optional<StringRef> fault =
          findScheduleFault(Anchors(body), schedule))
    return emitError(owner->getLoc(), "cannot use ")
           << schedule << " here: " << *fault;
  return success();
}

SmallVector<Scratch> ferrule::getScratch(Block &body, Attribute schedule) {
  auto stream = dyn_cast<StreamAttr>(schedule);
  if (!stream || stream.getExchange() != Exchange::Global)
    return {};
  StreamProblem problem{Anchors(body)};
  StreamLayout layout(problem, stream);
  int64_t teams = layout.blocks / layout.teamBlocks;
  Builder builder(schedule.getContext());
  return {{MemRefType::get(teams * layout.teamElements, builder.getF32Type()),
           false},
          {MemRefType::get(teams, builder.getI32Type()), true}};
}

namespace {
struct TileSchedule : ferrule::impl::TileScheduleBase<TileSchedule> {
  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Block &body = *fusion.getBody();
      if (!fusion.getScheduleAttr())
        fusion.setScheduleAttr(chooseSchedule(body));
      if (failed(verifySchedule(fusion, body, fusion.getScheduleAttr())))
        return signalPassFailure();
    }
  }
};
} // namespace
