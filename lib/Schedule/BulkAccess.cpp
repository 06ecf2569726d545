//===- BulkAccess.cpp - Matrices that TMA can address ---------------------===//

#include "ferrule/Schedule/BulkAccess.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The elements of `tensor` that strides must be multiples of.
static int64_t getAlignment(Value tensor) {
  return tile::vectorBytes / bytesOf(elementOf(tensor));
}

std::optional<BulkAccess> BulkAccess::keepIfEncodable(BulkAccess access) {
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
  if (elementOf(access.tensor).isInteger(1) ||
      elementOf(access.tensor).isInteger(64) ||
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
