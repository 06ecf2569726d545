//===- SplitRows.cpp - Few, long rows over many blocks --------------------===//

#include "Recomputation.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETSPLITROWS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// The longest row that one block holds in its registers.
constexpr int64_t heldColumns = 16384;

/// Whether one block a row would leave most of the GPU idle for longer than
/// further launches take.
static bool hasFewLongRows(RowOp op) {
  RowShape shape(op);
  return shape.columns.getSize() > heldColumns && shape.rows.getSize() < 128;
}

//===----------------------------------------------------------------------===//
// Softmax and norms
//===----------------------------------------------------------------------===//

/// The distance, in what `x` is made of, between elements that will be
/// adjacent. The tensor cores store their channels last, and other contractions
/// do if that is how they get them.
static int64_t predictStep(Value x) {
  IndexSpace space(x.getContext());
  auto maker = traceElement(space, x, space.addDims(shapeOf(x)))
                   .tensor.getDefiningOp<ContractOp>();
  if (!maker)
    return 1;
  FlatDims channels = Contraction(maker).channels;
  bool getsChannelsLast =
      findAdjacentAxis(measureOperandStrides(maker.getLhs())) !=
      rankOf(maker.getLhs()) - 1;
  if (channels.getSize() == 1 ||
      (Choice::of(maker).reading != Reading::Tiled && !getsChannelsLast))
    return 1;
  return computeSuffixProduct(shapeOf(maker))[channels.getDims().back()];
}

/// Whether a long row has less than a sector in each place where it lies, as a
/// group's channels do if they are last. A block that took it alone would waste
/// most of what it reads.
static bool isScattered(RowOp op) {
  constexpr int64_t sectorBytes = 32;
  Value x = op->getOperand(0);
  FlatDims columns = RowShape(op).columns;
  if (columns.getSize() < 2048 || sizeOf(x) < 1 << 17)
    return false;
  int64_t step = predictStep(x);
  Shape strides = measureOperandStrides(x);
  const auto *adjacent = llvm::find(strides, step);
  if (adjacent == strides.end())
    return false;
  int64_t axis = adjacent - strides.begin();
  return !llvm::is_contained(columns.getDims(), axis) ||
         shapeOf(x)[axis] * bytesOf(elementOf(x)) < sectorBytes;
}

/// Whether the result is large and is read again, as a gradient reads it. With
/// the statistics, each reader can make it of the operand instead.
static bool isReadAgain(Operation *op) {
  return isLarge(op->getResult(0)) && !op->hasOneUse() && !sizesVary(op);
}

static Value split(TensorBuilder &b, SoftmaxOp op) {
  if (!hasFewLongRows(op) && !isScattered(op) &&
      !(op.getLog() && isReadAgain(op)))
    return nullptr;
  Value statistics = b.make<SoftmaxStatisticsOp>(op.getInput(), op.getAxes());
  Value x =
      b.make<SubOp>(b.widen(op.getInput()), b.takeStatistic(statistics, 0));
  Value sum = b.takeStatistic(statistics, 1);
  if (op.getSafe())
    sum = b.make<MaxOp>(sum, b.scalar(1));
  x = op.getLog() ? b.make<SubOp>(x, b.make<LogOp>(sum))
                  : b.make<MulOp>(b.make<ExpOp>(x), b.make<ReciprocalOp>(sum));
  return b.convert(x, elementOf(op));
}

static Value split(TensorBuilder &b, NormalizeOp op) {
  // However many such rows there are, an image's do not stay in the cache.
  bool isImage =
      op.getAxes().size() > 1 && RowShape(op).columns.getSize() > heldColumns;
  bool isRecomputed = isReadAgain(op) && !op.getInput().hasOneUse();
  if (!isImage && !hasFewLongRows(op) && !isScattered(op) && !isRecomputed)
    return nullptr;
  Value x = b.widen(op.getInput());
  Value variance;
  if (op.getCentered()) {
    Value statistics = b.make<NormStatisticsOp>(op.getInput(), op.getAxes());
    x = b.make<SubOp>(x, b.takeStatistic(statistics, 0));
    // Beside 16-bit elements, an f32 mean has digits to spare.
    if (elementOf(op).isF32())
      x = b.make<SubOp>(x, b.takeStatistic(statistics, 1));
    variance = b.takeStatistic(statistics, 2);
  } else {
    variance = b.make<ReduceOp>(ReduceKind::Mean, b.make<MulOp>(x, x),
                                op.getAxes(), /*keep_dims=*/true);
  }
  Value scale = b.make<RsqrtOp>(
      b.make<AddOp>(variance, b.scalar(op.getEpsilon().convertToDouble())));
  return b.convert(b.make<MulOp>(x, scale), elementOf(op));
}

//===----------------------------------------------------------------------===//
// Scans and sorts
//===----------------------------------------------------------------------===//

/// Pads `axis` of `x` with `filler`, and cuts it into `chunks` of `length`.
static Value cut(TensorBuilder &b, Value x, int64_t axis, int64_t chunks,
                 int64_t length, double filler) {
  x = b.pad(x, axis, 0, chunks * length - shapeOf(x)[axis], filler);
  return b.reshapeAxis(x, axis, {chunks, length});
}

/// Undoes `cut`, for a tensor `like` the one that was cut.
static Value join(TensorBuilder &b, Value chunked, int64_t axis, Value like) {
  Shape shape(shapeOf(like));
  shape[axis] = shapeOf(chunked)[axis] * shapeOf(chunked)[axis + 1];
  return b.slice(b.reshape(chunked, shape), axis, 0, shapeOf(like)[axis]);
}

static Value split(TensorBuilder &b, ScanOp op) {
  int64_t axis = resolveAxis(op.getAxes().front(), rankOf(op));
  // A block goes through a shorter row before two more launches would end.
  if (!hasFewLongRows(op) || shapeOf(op)[axis] <= 2 * heldColumns)
    return nullptr;
  constexpr int64_t length = 8192;
  int64_t chunks = llvm::divideCeilSigned(shapeOf(op)[axis], length);
  ReduceKind kind = op.getKind();
  double neutral = getNeutralValue(kind);
  Value x = b.promote(cut(b, op.getInput(), axis, chunks, length, neutral));
  Value totals = b.make<ReduceOp>(kind, x, ShapeRef(axis + 1), true);
  int64_t shift = op.getReverse() ? -1 : 1;
  Value before =
      b.make<ScanOp>(kind, b.pad(totals, axis, shift, -shift, neutral),
                     ShapeRef(axis), op.getReverse());
  x = b.make<ScanOp>(kind, x, ShapeRef(axis + 1), op.getReverse());
  return join(b, b.convert(b.combine(kind, before, x), elementOf(op)), axis,
              op);
}

/// A step of the bitonic network, in runs of `length` along `axis`. Each
/// element of a run's first half meets one of the second: its mirror image if
/// `mirrors`.
static Value compareHalves(TensorBuilder &b, Value x, int64_t axis,
                           int64_t length, bool mirrors) {
  int64_t total = shapeOf(x)[axis] * shapeOf(x)[axis + 1];
  Shape shape(shapeOf(x));
  shape[axis] = total / length;
  shape[axis + 1] = length;
  Value own = b.reshapeAxis(b.reshape(x, shape), axis + 1, {2, length / 2});
  Shape start(rankOf(own));
  Shape step(rankOf(own), 1);
  for (int64_t flipped : llvm::seq(axis + 1, axis + (mirrors ? 3 : 2))) {
    start[flipped] = shapeOf(own)[flipped] - 1;
    step[flipped] = -1;
  }
  Value other =
      b.make<SliceOp>(own.getType(), own, start, b.getDenseI64ArrayAttr(step));
  Value isSecond = b.convert(b.count(2), b.getI1Type());
  Value kept =
      b.make<SelectOp>(b.alongAxis(isSecond, axis + 1, rankOf(own)),
                       b.make<MaxOp>(own, other), b.make<MinOp>(own, other));
  return b.reshape(kept, shapeOf(x));
}

static Value split(TensorBuilder &b, SortOp op) {
  int64_t axis = resolveAxis(op.getAxes().front(), rankOf(op));
  if (shapeOf(op)[axis] <= SortOp::maxLength)
    return nullptr;
  constexpr int64_t length = SortOp::maxLength / 2;
  auto total = static_cast<int64_t>(llvm::PowerOf2Ceil(shapeOf(op)[axis]));
  Value x = cut(b, op.getInput(), axis, total / length, length, INFINITY);
  x = b.make<SortOp>(x, ShapeRef(axis + 1));
  for (int64_t run = 2 * length; run <= total; run *= 2) {
    for (int64_t part = run; part > length; part /= 2)
      x = compareHalves(b, x, axis, part, /*mirrors=*/part == run);
    x = b.make<SortOp>(x, ShapeRef(axis + 1), /*bitonic=*/true);
  }
  return join(b, x, axis, op);
}

namespace {
struct NetSplitRows : ferrule::impl::NetSplitRowsBase<NetSplitRows> {
  void runOnOperation() override {
    for (RowOp op : llvm::to_vector(getOperation().getOps<RowOp>())) {
      // There must be room for the axes that splitting adds.
      Shape larger(shapeOf(op->getOperand(0)));
      larger.append({1, 1});
      if (!isWithinLimits(larger))
        continue;
      TensorBuilder b(op);
      if (Value parts = TypeSwitch<Operation *, Value>(op)
                            .Case<SoftmaxOp, NormalizeOp, ScanOp, SortOp>(
                                [&](auto rowOp) { return split(b, rowOp); })
                            .Default(Value()))
        replaceOp(op, parts);
    }
  }
};
} // namespace
