//===- Windows.cpp - Convolutions and pools -------------------------------===//

#include "Array.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

namespace {

/// A tensor as [batch, channel, pixel], whichever way it is stored.
struct Image {
  Image(PointRef shape, bool channelsLast)
      : space(shape.slice(channelsLast ? 1 : 2, shape.size() - 2)),
        channels(channelsLast ? shape.back() : shape[1]),
        pixels(llvm::product_of(space)), channelsLast(channelsLast) {}

  size_t locate(int64_t batch, int64_t channel, int64_t pixel) const {
    return channelsLast ? (batch * pixels + pixel) * channels + channel
                        : (batch * channels + channel) * pixels + pixel;
  }

  PointRef space;
  int64_t channels, pixels;
  bool channelsLast;
};

/// One tap of one window.
struct Tap {
  int64_t window, number;
  /// The pixel under it, unless it lies outside the image.
  std::optional<int64_t> pixel;
  /// Whether it lies beyond the declared padding, too.
  bool isOverhang;
};

} // namespace

static int64_t entry(PointRef list, size_t dim, int64_t otherwise) {
  return list.empty() ? otherwise : list[dim];
}

/// Lists the taps of a grid of `windows` laid over `space`.
template <typename Op>
static std::vector<Tap> listTaps(Op op, PointRef windows, PointRef taps,
                                 PointRef space) {
  std::vector<Tap> list;
  int64_t window = 0;
  forEachPoint(windows, [&](PointRef at) {
    int64_t number = 0;
    forEachPoint(taps, [&](PointRef tap) {
      int64_t pixel = 0;
      bool isInside = true;
      bool isOverhang = false;
      for (auto [dim, size] : llvm::enumerate(space)) {
        int64_t before = entry(op.getPadding(), dim, 0);
        int64_t index = at[dim] * entry(op.getStride(), dim, 1) +
                        tap[dim] * entry(op.getDilation(), dim, 1) - before;
        pixel = pixel * size + index;
        isInside &= index >= 0 && index < size;
        isOverhang |= index >= size + entry(op.getPaddingEnd(), dim, before);
      }
      list.push_back({window, number++,
                      isInside ? std::optional(pixel) : std::nullopt,
                      isOverhang});
    });
    ++window;
  });
  return list;
}

static Array evaluate(ConvOp op, Operands get) {
  const Array &input = *get(op.getInput());
  const Array &weight = *get(op.getWeight());
  const Array *bias = get(op.getBias());
  bool transposed = op.getTransposed();
  Array result = Array::of(shapeOf(op), [&](PointRef at) {
    return bias ? bias->values[op.getChannelsLast() ? at.back() : at[1]] : 0;
  });

  // A transposed conv has the same windows, with the two sides swapped.
  Image in(input.shape, op.getChannelsLast());
  Image out(result.shape, op.getChannelsLast());
  std::vector<Tap> taps = listTaps(op, (transposed ? in : out).space,
                                   PointRef(weight.shape).drop_front(2),
                                   (transposed ? out : in).space);
  int64_t tapCount = llvm::product_of(PointRef(weight.shape).drop_front(2));
  int64_t perGroup = weight.shape[0] / static_cast<int64_t>(op.getGroups());

  forEachPoint(
      {input.shape[0], weight.shape[0], weight.shape[1]}, [&](PointRef at) {
        int64_t batch = at[0];
        int64_t windowChannel = at[1];
        int64_t pixelChannel = at[1] / perGroup * weight.shape[1] + at[2];
        const double *filter =
            &weight.values[(at[1] * weight.shape[1] + at[2]) * tapCount];
        for (const Tap &tap : taps) {
          if (!tap.pixel)
            continue;
          size_t atWindow =
              (transposed ? in : out).locate(batch, windowChannel, tap.window);
          size_t atPixel =
              (transposed ? out : in).locate(batch, pixelChannel, *tap.pixel);
          result.values[transposed ? atPixel : atWindow] +=
              filter[tap.number] *
              input.values[transposed ? atWindow : atPixel];
        }
      });
  return result;
}

/// Calls `visit(resultOffset, element, tap)` for each tap of each channel. The
/// element is null outside the image.
template <typename Op, typename Visit>
static void forEachPoolTap(Op op, const Array &input, Visit visit) {
  Image in(input.shape, op.getChannelsLast());
  Image out(shapeOf(op), op.getChannelsLast());
  std::vector<Tap> taps = listTaps(op, out.space, op.getWindow(), in.space);
  forEachPoint({input.shape[0], in.channels}, [&](PointRef at) {
    for (const Tap &tap : taps)
      visit(out.locate(at[0], at[1], tap.window),
            tap.pixel ? &input.values[in.locate(at[0], at[1], *tap.pixel)]
                      : nullptr,
            tap);
  });
}

static Array evaluate(MaxPoolOp op, Operands get) {
  Array result(shapeOf(op), -std::numeric_limits<double>::infinity());
  forEachPoolTap(op, *get(op.getInput()),
                 [&](size_t offset, const double *element, const Tap &) {
                   if (element)
                     result.values[offset] =
                         larger(result.values[offset], *element);
                 });
  return result;
}

static Array evaluate(AvgPoolOp op, Operands get) {
  Array result(shapeOf(op));
  Array counts(shapeOf(op));
  forEachPoolTap(op, *get(op.getInput()),
                 [&](size_t offset, const double *element, const Tap &tap) {
                   if (element)
                     result.values[offset] += *element;
                   if (element || (op.getCountPadding() && !tap.isOverhang))
                     ++counts.values[offset];
                 });
  for (auto [sum, count] : llvm::zip_equal(result.values, counts.values))
    sum /= count;
  return result;
}

std::optional<Array> reference::evaluateWindowed(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<ConvOp, MaxPoolOp, AvgPoolOp>(
          [&](auto windowed) { return evaluate(windowed, get); })
      .Default(std::nullopt);
}
