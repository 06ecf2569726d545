//===- BulkAccess.cpp - Matrices that TMA can address ---------------------===//

#include "ferrule/Schedule/BulkAccess.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

enum DomainDim : uint8_t { Batch, Line, Outer, Inner, DomainRank };

/// The elements of `tensor` that strides must be multiples of.
static int64_t getAlignment(Value tensor) {
  return tile::vectorBytes / bytesOf(elementOf(tensor));
}

/// `access`, if a tensor map can hold it.
static std::optional<BulkAccess> keepIfEncodable(BulkAccess access) {
  int64_t alignment = getAlignment(access.tensor);
  int64_t end = access.offset;
  for (auto [dim, extent, stride] :
       llvm::enumerate(access.extents, access.strides)) {
    // A dimension that is never stepped along still needs a legal stride.
    if (extent == 1)
      stride = dim == 0 ? 1 : alignment;
    if (dim == 0 ? stride != 1 : stride <= 0 || stride % alignment != 0)
      return std::nullopt;
    end += (extent - 1) * stride;
  }
  if (!isa<FloatType>(elementOf(access.tensor)) ||
      access.extents.size() > tile::maxMapRank || access.offset < 0 ||
      access.offset % alignment != 0 || end >= sizeOf(access.tensor) ||
      !llvm::isInt<32>(access.offset) ||
      !llvm::all_of(llvm::concat<int64_t>(access.extents, access.strides),
                    llvm::isInt<32>))
    return std::nullopt;
  return access;
}

std::optional<BulkAccess> BulkAccess::findTiled(Value tensor, ShapeRef domain,
                                                bool mayTranspose,
                                                OffsetFn offsetOf) {
  MLIRContext *context = tensor.getContext();
  IndexSpace space(context);
  Index at = space.addDims(domain);
  AffineExpr offset = offsetOf(space, at);
  if (!offset)
    return std::nullopt;
  Index dims = identityIndex(context, DomainRank);
  DenseMap<AffineExpr, AffineExpr> renaming;
  for (auto [own, dim] : llvm::zip_equal(at, dims))
    if (isa<AffineDimExpr>(own))
      renaming[own] = dim;

  // Whatever else the offset depends on is a dimension that a box is flat in.
  IndexSpace::Sum sum = space.decompose(offset);
  BulkAccess access{
      tensor, sum.constant, {domain[Inner], domain[Line]}, {0, 0}};
  Index coordinates{dims[Inner], dims[Line]};
  for (auto [atom, factor] : sum.terms) {
    AffineExpr expr = atom->expr.replace(renaming);
    if (expr == dims[Inner] || expr == dims[Line]) {
      access.strides[expr == dims[Line] ? 1 : 0] = factor;
      continue;
    }
    if (expr.isFunctionOfDim(Inner) || expr.isFunctionOfDim(Line))
      return std::nullopt;
    access.extents.push_back(atom->range.max + 1);
    access.strides.push_back(factor);
    coordinates.push_back(expr);
  }

  access.isTransposed = mayTranspose && access.strides[1] == 1;
  if (access.isTransposed) {
    std::swap(access.extents[0], access.extents[1]);
    std::swap(access.strides[0], access.strides[1]);
    std::swap(coordinates[0], coordinates[1]);
  }
  access.coordinates = AffineMap::get(DomainRank, 0, coordinates, context);
  return keepIfEncodable(std::move(access));
}

namespace {

/// A dimension of the activations, indexed by `first + step p + dilation t`.
struct WindowDim {
  int64_t extent, stride, first;
  /// The op's dimensions for p and t, if they take more than one value.
  std::optional<size_t> position = {}, tap = {};
  int64_t count = 1, step = 1, dilation = 0;
};

/// Sorts the dimensions of a contraction's activations into one of channels
/// and those that windows slide along.
class WindowFinder {
public:
  WindowFinder(const Contraction &shape, const StridedView &view,
               ShapeRef grid);
  std::optional<BulkAccess> find();

private:
  bool addChannels(const IndexSpace::Sum &index, int64_t extent,
                   int64_t stride);
  bool addWindow(const IndexSpace::Sum &index, int64_t extent, int64_t stride);
  bool walksPositionsInOrder() const;
  std::optional<BulkAccess> describe();
  size_t findDim(const IndexSpace::Atom *atom) const {
    return llvm::find(dims, atom->expr) - dims.begin();
  }

  const Contraction &shape;
  ContractOp op;
  const StridedView &view;
  IndexSpace space;
  Shape domain;
  Index dims;
  BulkAccess access;
  SmallVector<WindowDim> windows;
  /// The channels from one group to the next, or 0.
  int64_t groupStride = 0;
};

} // namespace

WindowFinder::WindowFinder(const Contraction &shape, const StridedView &view,
                           ShapeRef grid)
    : shape(shape), op(shape.op), view(view), space(op.getContext()),
      domain(shapeOf(op)), access{view.source, view.offset} {
  for (auto [dim, extent] : llvm::zip_equal(shape.positions.getDims(), grid))
    domain[dim] = extent;
  llvm::append_range(domain, op.getOver());
  dims = space.addDims(domain);
}

bool WindowFinder::addChannels(const IndexSpace::Sum &index, int64_t extent,
                               int64_t stride) {
  int64_t groups = shape.channels.getSize() / shape.siblings;
  AffineExpr channel = dims.back() + index.constant;
  if (index.terms.size() > 1) {
    // No box may reach into the next group, whose values could be NaN.
    groupStride = domain.back();
    if (groups == 1 ||
        groupStride * bytesOf(elementOf(op)) % tile::wgmmaDepthBytes != 0)
      return false;
    channel = channel + dims[shape.channels.getDims().front()] * groupStride;
  }
  access.offset += index.constant;
  access.extents = {groupStride * (groups - 1) + domain.back()};
  access.strides = {stride};
  return index.getRange().isWithin(extent) &&
         space.compose(index) == space.simplify(channel) &&
         (groupStride == 0 || shape.channels.getExtents().front() == groups);
}

bool WindowFinder::addWindow(const IndexSpace::Sum &index, int64_t extent,
                             int64_t stride) {
  if (index.terms.empty()) {
    access.offset += index.constant * stride;
    return index.getRange().isWithin(extent);
  }
  WindowDim window{extent, stride, index.constant};
  for (auto [atom, factor] : index.terms) {
    size_t dim = findDim(atom);
    bool isPosition = llvm::is_contained(shape.positions.getDims(), dim);
    bool isTap =
        std::cmp_greater_equal(dim, rankOf(op)) && dim + 1 < dims.size();
    if (factor < 0 || !(isPosition || isTap) ||
        std::exchange(isTap ? window.tap : window.position, dim))
      return false;
    (isTap ? window.dilation : window.step) = factor;
    if (isPosition)
      window.count = domain[dim];
  }
  windows.push_back(window);
  return true;
}

bool WindowFinder::walksPositionsInOrder() const {
  SmallVector<unsigned> walked;
  for (const WindowDim &window : windows)
    if (window.position)
      walked.push_back(*window.position);
  return llvm::equal(walked, llvm::filter_to_vector(shape.positions.getDims(),
                                                    [&](unsigned dim) {
                                                      return domain[dim] > 1;
                                                    }));
}

std::optional<BulkAccess> WindowFinder::describe() {
  WindowDim images{1, 0, 0};
  if (const WindowDim &top = windows.front();
      windows.size() > 1 && !top.tap && top.step == 1 && top.first == 0) {
    images = top;
    windows.erase(windows.begin());
  }

  Index at = identityIndex(op.getContext(), DomainRank);
  Index taps = delinearize(at[Outer], op.getOver().drop_back());
  Index coordinates{at[Inner] + at[Batch] * groupStride};
  Index offsets;
  AffineExpr pixel = at[Line];
  unsigned bits = tile::getIm2colBits(windows.size());
  for (const WindowDim &window : llvm::reverse(windows)) {
    int64_t last = window.first + window.step * (window.count - 1);
    int64_t reach =
        window.tap ? window.dilation * (domain[*window.tap] - 1) : 0;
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
                          ? taps[*window.tap - rankOf(op)] * window.dilation
                          : getAffineConstantExpr(0, op.getContext()));
    pixel = pixel.floorDiv(window.count);
  }
  access.extents.push_back(images.extent);
  access.strides.push_back(images.stride);
  coordinates.push_back(pixel);
  coordinates.append(offsets);
  access.coordinates =
      AffineMap::get(DomainRank, 0, coordinates, op.getContext());
  return keepIfEncodable(std::move(access));
}

std::optional<BulkAccess> WindowFinder::find() {
  for (auto [expr, extent, stride] :
       llvm::zip_equal(space.apply(op.getLhsMap(), dims), shapeOf(op.getLhs()),
                       view.strides)) {
    IndexSpace::Sum index = space.decompose(expr);
    bool hasChannels = llvm::any_of(index.terms, [&](IndexSpace::Term term) {
      return term.atom->expr == dims.back();
    });
    if (hasChannels
            ? !access.extents.empty() || !addChannels(index, extent, stride)
            : !addWindow(index, extent, stride))
      return std::nullopt;
  }
  if (access.extents.empty() || windows.empty() || !walksPositionsInOrder())
    return std::nullopt;
  return describe();
}

std::optional<BulkAccess> BulkAccess::findIm2col(const Contraction &shape,
                                                 ShapeRef grid) {
  ContractOp op = shape.op;
  std::optional<StridedView> view = StridedView::of(op.getLhs());
  return view && !op.getOver().empty() ? WindowFinder(shape, *view, grid).find()
                                       : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Present sizes
//===----------------------------------------------------------------------===//

/// The box that each dimension of `access` counts through in `memory`, and its
/// stride there. Each digit must lie within one dimension.
static bool cutByDimensions(const BulkAccess &access, const Box &memory,
                            Boxes &boxes, Extents &strides) {
  SmallVector<SmallVector<Box::Part, 2>> held(access.extents.size());
  strides.assign(access.strides.begin(), access.strides.end());
  for (const Box::Part &part : memory.getParts()) {
    int64_t top = part.stride * part.capacity;
    int64_t reach = access.offset;
    std::optional<int64_t> holder;
    for (auto [extent, stride, present, own] :
         llvm::zip_equal(access.extents, access.strides, strides, held)) {
      if (extent == 1)
        continue;
      if (stride % top == 0)
        present = present.floorDiv(part.capacity) * part.size;
      else if (stride * extent <= part.stride)
        reach += (extent - 1) * stride;
      else if (part.stride % stride != 0 || stride * extent % top != 0 ||
               std::exchange(holder, stride))
        return false;
      else
        own.push_back({part, part.stride / stride});
    }
    if (reach >= holder.value_or(part.stride))
      return false;
  }
  for (auto [extent, own] : llvm::zip_equal(access.extents, held))
    boxes.push_back(Box::of(extent, own));
  return true;
}

bool BulkAccess::follow(const std::optional<Box> &memory, const Box &lines,
                        ArrayRef<Box> work) {
  Operation *kernel = tensor.getParentBlock()->getParentOp();
  // Until memory is chosen, it is taken to suit.
  if (!kernel->hasAttr(boxesAttribute) || (!memory && lines.isPrefix()))
    return true;
  Ranges ranges = getDims(kernel).ranges;
  Box dense = memory.value_or(Box(sizeOf(tensor)));
  Boxes boxes;
  Extents presentStrides;
  if (dense.getSize().getRange(ranges).min < 1 ||
      !cutByDimensions(*this, dense, boxes, presentStrides))
    return false;
  for (auto [dim, box] : llvm::enumerate(boxes)) {
    bool countsPlaces =
        steps.empty() && dim == (isTransposed ? 0 : 1) && !lines.isPrefix();
    if ((countsPlaces ? box != lines : !box.isPrefix()) ||
        (dim > 0 &&
         presentStrides[dim].getCommonFactor() % getAlignment(tensor) != 0))
      return false;
    formulas.push_back(box.getSize());
  }
  llvm::append_range(formulas, presentStrides);

  for (auto [window, dim] : llvm::enumerate(walks)) {
    Box walked = dim < 0 ? Box() : work[dim];
    Extent end = walked.isWhole()
                     ? last[window]
                     : first[window] + (walked.getEnd() - 1) * steps[window];
    Interval corner = (end + 1 - formulas[window + 1]).getRange(ranges);
    unsigned bits = tile::getIm2colBits(walks.size());
    if (!walked.isPrefix() || walked.getEnd().getRange(ranges).min < 1 ||
        !llvm::isIntN(bits, corner.min) || !llvm::isIntN(bits, corner.max))
      return false;
    formulas.push_back(end);
  }
  // Images follow one another with no hole between them.
  return steps.empty() || llvm::all_of(work, std::mem_fn(&Box::isPrefix));
}
