//===- PadLayers.cpp - Products, windows and rows of padded tensors -------===//

#include "Padder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

//===----------------------------------------------------------------------===//
// Products and windows
//===----------------------------------------------------------------------===//

/// Both factors must be zero beyond a sum, since either might be NaN there.
Value Padder::rewrite(ContractOp op, const Extents &own) {
  Extents domain = own;
  llvm::append_range(domain, simplify(shapes.sums.at(op)));
  Shape capacity = getCapacity(domain);
  for (auto [use, map] : llvm::zip_equal(
           op->getOpOperands(), std::array{op.getLhsMap(), op.getRhsMap()})) {
    maskBeyond(use, map, domain, 0);
    Axes summed;
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (auto dim = dyn_cast<AffineDimExpr>(index);
          dim && dim.getPosition() >= own.size())
        summed.push_back(static_cast<int64_t>(axis));
    mask(use, summed, 0);
  }
  op.setOver(ShapeRef(capacity).drop_front(own.size()));
  return nullptr;
}

/// The axes along which the last window may reach beyond the input.
static SmallVector<int64_t> listOverhangs(const Window &window, bool always) {
  SmallVector<int64_t> axes;
  for (int64_t dim : llvm::seq(window.getRank()))
    if (always || window.after[dim] > 0)
      axes.push_back(window.getAxis(dim));
  return axes;
}

/// Later readers take the masked value too, so that only that is stored.
static void shareMask(Value value, Value masked, Operation *first) {
  if (masked != value && masked.getParentBlock() == value.getParentBlock())
    value.replaceUsesWithIf(masked, [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return user->getBlock() == first->getBlock() && !isa<GradientOp>(user) &&
             !user->isBeforeInBlock(first);
    });
}

Value Padder::rewrite(ConvOp op, const Extents &) {
  Value x = op.getInput();
  Window window(op, shapeOf(op.getWeight()).drop_front(2));
  op.getInputMutable().assign(
      mask(x, listOverhangs(window, op.getTransposed()), 0));
  shareMask(x, op.getInput(), op);
  return reinfer(op);
}

/// Zeros are free to read, and each window of a ReLU has one that is as large.
Value Padder::rewrite(MaxPoolOp op, const Extents &) {
  Window window(op, op.getWindow());
  bool isRectified = op.getInput().getDefiningOp<ReluOp>() &&
                     *llvm::max_element(window.dilation) == 1;
  mask(op.getInputMutable(), listOverhangs(window, op.getCeilMode()),
       isRectified ? 0 : getNeutralValue(ReduceKind::Max));
  return reinfer(op);
}

/// How many taps count towards a mean depends on where the input ends.
Value Padder::rewrite(AvgPoolOp op, const Extents &own) {
  Window window(op, op.getWindow());
  Extents extents = getExtents(op.getInput());
  Axes open =
      listPadded(op.getInput(), listOverhangs(window, op.getCeilMode()));
  mask(op.getInputMutable(), open, 0);
  if (open.empty() || (op.getCountPadding() && !op.getCeilMode()))
    return reinfer(op);

  Shape shape = getCapacity(own);
  Value x = b.widen(op.getInput());
  Value counts = size(1);
  for (int64_t dim : llvm::seq(window.getRank())) {
    int64_t axis = window.getAxis(dim);
    int64_t before = window.before[dim];
    int64_t end = (shape[axis] - 1) * window.stride[dim] + window.getReach(dim);
    x = b.pad(x, axis, before, end - before - shapeOf(x)[axis], 0);
    Value start = b.apply<MulOp>(b.count(shape[axis]), window.stride[dim]);
    auto countTapsBefore = [&](const Extent &bound) {
      int64_t step = window.dilation[dim];
      Value room = b.make<SubOp>(size(bound + step - 1), start);
      return b.apply<MinOp>(b.apply<DivOp>(b.apply<MaxOp>(room, 0), step),
                            window.taps[dim]);
    };
    bool countsPadding = op.getCountPadding();
    Value taps =
        b.make<SubOp>(countTapsBefore(before + extents[axis] +
                                      (countsPadding ? window.after[dim] : 0)),
                      countTapsBefore(countsPadding ? 0 : before));
    counts = b.make<MulOp>(counts, b.alongAxis(taps, axis, rankOf(x)));
  }
  Value means =
      b.make<AvgPoolOp>(x, window.taps, window.stride, ShapeRef(), ShapeRef(),
                        window.dilation, window.channelsLast);
  Value scale = b.make<DivOp>(
      b.scalar(static_cast<double>(llvm::product_of(window.taps))),
      b.widen(b.apply<MaxOp>(counts, 1)));
  return b.convert(b.make<MulOp>(means, scale), elementOf(op));
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

static Extent countAlong(const Extents &extents, ShapeRef axes) {
  Extent count = 1;
  for (int64_t axis : axes)
    count = count * extents[resolveAxis(axis, std::ssize(extents))];
  return count;
}

/// The mean of an f32 `x`, which keeps the axes. That of nothing is zero, so
/// that the gradients of an empty norm are.
Value Padder::average(Value x, ShapeRef axes) {
  Extent count = countAlong(getExtents(x), axes).max(1);
  Value sum = b.make<ReduceOp>(ReduceKind::Sum, mask(x, axes, 0), axes, true);
  return b.make<DivOp>(sum, b.widen(size(count, b.getI64Type())));
}

/// As `net.norm_statistics` has them, and then the deviations.
SmallVector<Value> Padder::findStatistics(Value x, ShapeRef axes) {
  Extents extents = getExtents(x);
  x = with(b.widen(x), extents);
  Value mean = average(x, axes);
  Value distance = with(b.make<SubOp>(x, mean), extents);
  Value rest = average(distance, axes);
  Value deviation = with(b.make<SubOp>(distance, rest), extents);
  // The variance about the first mean needs no third pass over `x`.
  Value variance = b.make<SubOp>(
      average(with(b.make<MulOp>(distance, distance), extents), axes),
      b.make<MulOp>(rest, rest));
  return {mean, rest, b.make<MaxOp>(variance, b.scalar(0)), deviation};
}

Value Padder::normalize(Value x, ShapeRef axes, double epsilon,
                        bool isCentered) {
  Extents extents = getExtents(x);
  Value deviation = b.widen(x);
  Value variance;
  if (isCentered) {
    SmallVector<Value> statistics = findStatistics(x, axes);
    std::tie(variance, deviation) = std::pair(statistics[2], statistics[3]);
  } else {
    variance =
        average(with(b.make<MulOp>(deviation, deviation), extents), axes);
  }
  return b.make<MulOp>(
      deviation, b.make<RsqrtOp>(b.make<AddOp>(variance, b.scalar(epsilon))));
}

Value Padder::rewrite(RowOp op, const Extents &own) {
  Value x = op->getOperand(0);
  Axes axes = listPadded(x, op.getAxes());
  if (axes.empty())
    return nullptr;
  Type element = elementOf(op->getResult(0));
  if (auto norm = dyn_cast<NormalizeOp>(*op))
    return b.convert(normalize(x, op.getAxes(),
                               norm.getEpsilon().convertToDouble(),
                               norm.getCentered()),
                     element);
  if (isa<NormStatisticsOp>(op)) {
    SmallVector<Value> parts = findStatistics(x, op.getAxes());
    parts.pop_back();
    for (Value &part : parts)
      part = b.alongAxis(part, 0, std::ssize(own));
    return b.make<ConcatOp>(parts, std::ssize(own) - 1);
  }
  ReduceKind kind =
      TypeSwitch<Operation *, ReduceKind>(op)
          .Case<ReduceOp, ScanOp>([](auto known) { return known.getKind(); })
          .Case([](SortOp) { return ReduceKind::Min; })
          .Default(ReduceKind::Max);
  if (kind == ReduceKind::Mean) {
    Value sum = b.make<ReduceOp>(ReduceKind::Sum,
                                 mask(with(b.widen(x), getExtents(x)), axes, 0),
                                 op.getAxes(), true);
    Value count = size(countAlong(getExtents(x), op.getAxes()), b.getI64Type());
    return b.convert(
        b.reshape(b.make<DivOp>(sum, b.widen(count)), getCapacity(own)),
        element);
  }
  if (auto sort = dyn_cast<SortOp>(*op))
    sort.setBitonic(false);
  mask(op->getOpOperand(0), axes, getNeutralValue(kind));
  return nullptr;
}

template <typename Norm>
Value Padder::applyGains(Norm op, Value x, int64_t axis) {
  auto along = [&](Value gains) {
    return b.alongAxis(b.widen(gains), axis, rankOf(x));
  };
  if (op.getScale())
    x = b.make<MulOp>(x, along(op.getScale()));
  if (op.getShift())
    x = b.make<AddOp>(x, along(op.getShift()));
  return b.convert(x, elementOf(op));
}

template <typename Norm>
Value Padder::normalizeGroups(Norm op, int64_t groups) {
  Value x = op.getInput();
  if (llvm::all_of(listPadded(x), [](int64_t axis) { return axis == 0; }))
    return nullptr;
  int64_t axis = op.getChannelsLast() ? rankOf(x) - 1 : 1;
  int64_t channels = shapeOf(x)[axis] / groups;
  Extents extents = getExtents(x);
  extents.insert(extents.erase(extents.begin() + axis), {groups, channels});
  Axes axes =
      llvm::filter_to_vector(llvm::seq<int64_t>(1, rankOf(x) + 1),
                             [&](int64_t other) { return other != axis; });
  Value grouped = with(
      ReshapeOp::create(b, typeOf(x).clone(getCapacity(extents)), x), extents);
  Value y = normalize(grouped, axes, op.getEpsilon().convertToDouble(), true);
  return applyGains(op, b.reshape(y, shapeOf(x)), axis);
}

template <typename Norm>
Value Padder::normalizeTrailing(Norm op, bool isCentered) {
  Value x = op.getInput();
  Axes axes = llvm::to_vector(llvm::seq(axisOf(op), rankOf(x)));
  if (listPadded(x, axes).empty())
    return nullptr;
  return applyGains(
      op, normalize(x, axes, op.getEpsilon().convertToDouble(), isCentered),
      axisOf(op));
}

Value Padder::rewriteLayer(Operation *op) {
  auto maskSum = [&](int64_t left, int64_t right) {
    mask(op->getOpOperand(0), left, 0);
    mask(op->getOpOperand(1), right, 0);
    return Value();
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](MatmulOp product) {
        return maskSum(product.getTransposeLhs() ? -2 : -1,
                       product.getTransposeRhs() ? -1 : -2);
      })
      .Case([&](LinearOp) { return maskSum(-1, -1); })
      .Case([&](GroupNormOp norm) {
        return normalizeGroups(norm, static_cast<int64_t>(norm.getGroups()));
      })
      .Case([&](InstanceNormOp norm) {
        ShapeRef shape = shapeOf(norm.getInput());
        return normalizeGroups(norm, norm.getChannelsLast() ? shape.back()
                                                            : shape[1]);
      })
      .Case([&](LayerNormOp norm) { return normalizeTrailing(norm, true); })
      .Case([&](RmsNormOp norm) { return normalizeTrailing(norm, false); })
      .Default(Value());
}
