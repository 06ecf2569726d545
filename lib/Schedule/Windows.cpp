//===- Windows.cpp - The windows that TMA's im2col mode can walk ----------===//

#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Schedule/BulkAccess.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

/// A dimension of the activations, indexed by `first + step p + dilation t`.
struct WindowDim {
  int64_t extent, stride, first;
  /// The op's dimensions for p and t, if they take more than one value.
  std::optional<size_t> position = {}, tap = {};
  int64_t count = 1, step = 1, dilation = 0;
};

/// How a contraction reads its activations.
struct Walk {
  /// From the op's dimensions, which have the extents `domain`.
  AffineMap map;
  Shape domain;
  /// Those that a copy walks along, slowest first, and those that move a
  /// window's tap.
  SmallVector<unsigned> walked, taps;
  size_t channel;
  /// The dimension that counts so many `groups`, if there are several.
  unsigned group = 0;
  int64_t groups = 1;
};

/// Where a copy starts, by the domain of a `BulkAccess`.
struct Start {
  AffineExpr pixel, group, channel;
  /// One for each tap of a walk.
  Index taps;
};

/// Sorts the dimensions of a contraction's activations into one of channels
/// and those that windows slide along.
class WindowFinder {
public:
  WindowFinder(Value activations, const StridedView &view, Walk walk)
      : activations(activations), view(view), walk(std::move(walk)),
        space(activations.getContext()), dims(space.addDims(this->walk.domain)),
        access{view.source, view.offset} {}
  std::optional<BulkAccess> find(const Start &start);

private:
  bool addChannels(const IndexSpace::Sum &index, int64_t extent,
                   int64_t stride);
  bool addWindow(const IndexSpace::Sum &index, int64_t extent, int64_t stride);
  bool walksPositionsInOrder() const;
  std::optional<BulkAccess> describe(const Start &start);

  Value activations;
  const StridedView &view;
  Walk walk;
  IndexSpace space;
  Index dims;
  BulkAccess access;
  SmallVector<WindowDim> windows;
  /// The channels from one group to the next, or 0.
  int64_t groupStride = 0;
};

} // namespace

bool WindowFinder::addChannels(const IndexSpace::Sum &index, int64_t extent,
                               int64_t stride) {
  int64_t channels = walk.domain[walk.channel];
  AffineExpr channel = dims[walk.channel] + index.constant;
  if (index.terms.size() > 1) {
    // No box may reach into the next group, whose values could be NaN.
    groupStride = channels;
    if (walk.groups == 1 || walk.domain[walk.group] != walk.groups ||
        groupStride * bytesOf(elementOf(activations)) % tile::wgmmaDepthBytes !=
            0)
      return false;
    channel = channel + dims[walk.group] * groupStride;
  }
  access.offset += index.constant;
  access.extents = {groupStride * (walk.groups - 1) + channels};
  access.strides = {stride};
  return index.getRange().isWithin(extent) &&
         space.compose(index) == space.simplify(channel);
}

bool WindowFinder::addWindow(const IndexSpace::Sum &index, int64_t extent,
                             int64_t stride) {
  if (index.terms.empty()) {
    access.offset += index.constant * stride;
    return index.getRange().isWithin(extent);
  }
  WindowDim window{extent, stride, index.constant};
  for (auto [atom, factor] : index.terms) {
    size_t dim = llvm::find(dims, atom->expr) - dims.begin();
    bool isPosition = llvm::is_contained(walk.walked, dim);
    bool isTap = llvm::is_contained(walk.taps, dim);
    if (factor < 0 || !(isPosition || isTap) ||
        std::exchange(isTap ? window.tap : window.position, dim))
      return false;
    (isTap ? window.dilation : window.step) = factor;
    if (isPosition)
      window.count = walk.domain[dim];
  }
  windows.push_back(window);
  return true;
}

bool WindowFinder::walksPositionsInOrder() const {
  SmallVector<unsigned> walked;
  for (const WindowDim &window : windows)
    if (window.position)
      walked.push_back(*window.position);
  return llvm::equal(walked,
                     llvm::filter_to_vector(walk.walked, [&](unsigned dim) {
                       return walk.domain[dim] > 1;
                     }));
}

std::optional<BulkAccess> WindowFinder::describe(const Start &start) {
  MLIRContext *context = activations.getContext();
  WindowDim images{1, 0, 0};
  if (const WindowDim &top = windows.front();
      windows.size() > 1 && !top.tap && top.step == 1 && top.first == 0) {
    images = top;
    windows.erase(windows.begin());
  }

  Index coordinates{start.channel + start.group * groupStride};
  Index offsets;
  AffineExpr pixel = start.pixel;
  unsigned bits = tile::getIm2colBits(windows.size());
  for (const WindowDim &window : llvm::reverse(windows)) {
    int64_t last = window.first + window.step * (window.count - 1);
    int64_t reach =
        window.tap ? window.dilation * (walk.domain[*window.tap] - 1) : 0;
    if (window.step > tile::maxIm2colStep ||
        !llvm::isIntN(bits, window.first) ||
        !llvm::isIntN(bits, last - (window.extent - 1)) ||
        !llvm::isUIntN(bits, reach))
      return std::nullopt;
    access.extents.push_back(window.extent);
    access.strides.push_back(window.stride);
    access.first.push_back(window.first);
    access.last.push_back(last);
    access.steps.push_back(window.step);
    access.walks.push_back(
        window.position ? static_cast<int64_t>(*window.position) : -1);
    coordinates.push_back(pixel % window.count * window.step + window.first);
    offsets.push_back(window.tap
                          ? start.taps[llvm::find(walk.taps, *window.tap) -
                                       walk.taps.begin()] *
                                window.dilation
                          : getAffineConstantExpr(0, context));
    pixel = pixel.floorDiv(window.count);
  }
  access.extents.push_back(images.extent);
  access.strides.push_back(images.stride);
  coordinates.push_back(pixel);
  coordinates.append(offsets);
  access.coordinates =
      AffineMap::get(BulkAccess::DomainRank, 0, coordinates, context);
  return BulkAccess::keepIfEncodable(std::move(access));
}

std::optional<BulkAccess> WindowFinder::find(const Start &start) {
  for (auto [expr, extent, stride] : llvm::zip_equal(
           space.apply(walk.map, dims), shapeOf(activations), view.strides)) {
    IndexSpace::Sum index = space.decompose(expr);
    bool hasChannels = llvm::any_of(index.terms, [&](IndexSpace::Term term) {
      return term.atom->expr == dims[walk.channel];
    });
    if (hasChannels
            ? !access.extents.empty() || !addChannels(index, extent, stride)
            : !addWindow(index, extent, stride))
      return std::nullopt;
  }
  if (access.extents.empty() || windows.empty() || !walksPositionsInOrder())
    return std::nullopt;
  return describe(start);
}

static SmallVector<unsigned> listSummed(ContractOp op) {
  return llvm::to_vector(
      llvm::seq<unsigned>(rankOf(op), op.getLhsMap().getNumDims()));
}

std::optional<BulkAccess> BulkAccess::findIm2col(const Contraction &shape,
                                                 ShapeRef grid) {
  ContractOp op = shape.op;
  std::optional<StridedView> view = StridedView::of(op.getLhs());
  if (!view || op.getOver().empty())
    return std::nullopt;
  Walk walk{op.getLhsMap(), getDomain(op),
            llvm::to_vector(shape.positions.getDims()), listSummed(op), 0};
  for (auto [dim, extent] : llvm::zip_equal(walk.walked, grid))
    walk.domain[dim] = extent;
  walk.channel = walk.taps.pop_back_val();
  walk.groups = shape.channels.getSize() / shape.siblings;
  if (walk.groups > 1)
    walk.group = shape.channels.getDims().front();
  Index at = identityIndex(op.getContext(), DomainRank);
  return WindowFinder(op.getLhs(), *view, walk)
      .find({at[Line], at[Batch], at[Inner],
             delinearize(at[Outer], op.getOver().drop_back())});
}

static int64_t countImages(const Walk &walk, const BulkAccess &access) {
  int64_t images = 1;
  for (unsigned dim : walk.walked)
    images *= llvm::is_contained(access.walks, dim) ? 1 : walk.domain[dim];
  return images;
}

/// Has `walk` walk through all the parts of a sum, which `batch` counts.
static void joinParts(Walk &walk, unsigned batch) {
  MLIRContext *context = walk.map.getContext();
  unsigned first = walk.walked.front();
  Index whole = identityIndex(context, std::ssize(walk.domain));
  whole[first] = whole[batch] * walk.domain[first] + whole[first];
  whole[batch] = getAffineConstantExpr(0, context);
  IndexSpace space(context);
  Index dims = space.addDims(walk.domain);
  AffineMap joined =
      walk.map.compose(AffineMap::get(whole.size(), 0, whole, context));
  if (space.apply(joined, dims) == space.apply(walk.map, dims))
    walk.domain[first] *= std::exchange(walk.domain[batch], 1);
  else
    walk.walked.insert(walk.walked.begin(), batch);
}

std::optional<BulkAccess>
BulkAccess::findTransposedIm2col(const Contraction &shape) {
  ContractOp op = shape.op;
  std::optional<StridedView> view = StridedView::of(op.getLhs());
  if (!view || op.getOver().empty() || shape.positions.getDims().empty())
    return std::nullopt;
  Walk walk{op.getLhsMap(), getDomain(op), listSummed(op),
            llvm::to_vector(shape.positions.getDims()), 0};
  walk.channel = walk.taps.pop_back_val();
  if (int64_t parts = shape.channels.getSize() / shape.siblings; parts > 1) {
    // A ragged tile goes on into the next batch, where only the other operand
    // is zero.
    if (shape.channels.getExtents().front() != parts ||
        !op->hasAttr(partsAttribute))
      return std::nullopt;
    joinParts(walk, shape.channels.getDims().front());
  }
  // A copy takes one panel of lines, which must all have the same tap.
  int64_t channels = walk.domain[walk.channel];
  if (channels != shape.positions.getSize() &&
      channels * bytesOf(elementOf(op.getLhs())) % tile::swizzleBytes != 0)
    return std::nullopt;

  Index at = identityIndex(op.getContext(), DomainRank);
  Index taps = delinearize(at[Line], shape.positions.getExtents());
  AffineExpr channel = taps.pop_back_val();
  std::optional<BulkAccess> access =
      WindowFinder(op.getLhs(), *view, walk)
          .find({at[Batch] * llvm::product_of(op.getOver()) + at[Inner],
                 at[Batch], channel, taps});
  if (!access)
    return std::nullopt;
  access->isTransposed = true;
  // For the same reason, the map ends with the last image of the sum.
  access->extents.back() = countImages(walk, *access);
  return access;
}
