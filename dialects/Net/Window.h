//===- Window.h - The geometry of convolutions and pools ------------------===//

#ifndef FERRULE_DIALECTS_NET_WINDOW_H
#define FERRULE_DIALECTS_NET_WINDOW_H

#include "dialects/Net/Shapes.h"

namespace ferrule::net {

/// An op's window attributes, with the defaults filled in.
struct Window {
  /// Reads them from a conv or a pool, or from the adaptor of one.
  template <typename Op>
  Window(Op op, ShapeRef taps)
      : taps(taps), stride(listOr(op.getStride(), Shape(taps.size(), 1))),
        dilation(listOr(op.getDilation(), Shape(taps.size(), 1))),
        before(listOr(op.getPadding(), Shape(taps.size(), 0))),
        after(listOr(op.getPaddingEnd(), before)),
        channelsLast(op.getChannelsLast()) {}

  static Shape listOr(ShapeRef list, const Shape &otherwise) {
    return list.empty() ? otherwise : Shape(list);
  }

  int64_t getRank() const { return std::ssize(taps); }
  int64_t getChannelAxis() const { return channelsLast ? getRank() + 1 : 1; }
  /// The tensor axis of the window's dimension `dim`.
  int64_t getAxis(int64_t dim) const { return dim + (channelsLast ? 1 : 2); }
  /// The distance from a window's first tap to its last, inclusive.
  int64_t getReach(int64_t dim) const {
    return (taps[dim] - 1) * dilation[dim] + 1;
  }

  Shape taps, stride, dilation, before, after;
  bool channelsLast;
};

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_WINDOW_H
