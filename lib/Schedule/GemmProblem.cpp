//===- GemmProblem.cpp - A contraction as a batch of matrix products ------===//

#include "ferrule/Schedule/GemmProblem.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Transforms/Fusions.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Patches count through whole images, so only the number of those may vary.
static std::optional<Patches> findPatches(const Contraction &shape) {
  std::optional<Patches> patches = Patches::find(shape);
  Box work = shape.positions.getWork(shape.op);
  if (!patches || work.isWhole())
    return patches;
  int64_t images = shape.positions.getExtents().front();
  bool isBatch = work.isPrefix() && patches->grid.front() == images &&
                 images % work.getDigits().front().capacity == 0;
  return isBatch ? patches : std::nullopt;
}

GemmOperands::GemmOperands(ContractOp op, bool slide)
    : shape(op), gpu(shape.getTarget()),
      patches(slide && gpu.has(Feature::WarpgroupMma) ? findPatches(shape)
                                                      : std::nullopt),
      element(elementOf(op.getLhs())),
      batches(shape.channels.getSize() / shape.siblings),
      rows(patches ? patches->getLineCount() : shape.positions.getSize()),
      columns(shape.siblings), outer(1), inner(llvm::product_of(op.getOver())),
      liveRows(shape.positions.getWork(op)), lhs{op.getLhs()},
      rhs{op.getRhs()} {
  if (patches) {
    Box::Digit images =
        liveRows.isWhole() ? Box::Digit{1, 1} : liveRows.getDigits().front();
    liveRows = {rows, images.size * (rows / images.capacity)};
  }
  lhs.lines = liveRows;
  setDomains();
  if (!patches)
    lhs.findTiled(/*mayTranspose=*/element.isFloat(16) ||
                  (element.isF32() && gpu.has(Feature::TMA)));
  if (std::optional<BulkAccess> windows =
          lhs.bulk ? std::nullopt
                   : BulkAccess::findIm2col(
                         shape, patches ? ShapeRef(patches->grid)
                                        : shape.positions.getExtents());
      windows && canBeInMemory(windows->tensor) &&
      windows->follow(findBox(windows->tensor), liveRows,
                      getWork(op, getDomain(op))))
    lhs.bulk = windows;
  if (!lhs.bulk && !patches && element.isFloat(16) && gpu.has(Feature::TMA) &&
      !sizesVary(op) && canBeInMemory(skipViews(op.getLhs())))
    lhs.bulk = BulkAccess::findTransposedIm2col(shape);
  if (patches || copiesWindows()) {
    outer = inner / op.getOver().back();
    inner = op.getOver().back();
    bundleGroups();
    setDomains();
  }
  bool hasPlainLines = bundle == 1 && !patches;
  rhs.findTiled(/*mayTranspose=*/hasPlainLines && element.isFloat(16));
  lhs.measure(hasPlainLines);
  rhs.measure(hasPlainLines);
  hasInterleavedBatches = lhs.batchStride < lhs.lineStride;
}

void GemmOperands::setDomains() {
  ContractOp op = shape.op;
  AffineExpr zero = getAffineConstantExpr(0, op.getContext());
  auto read = [](AffineMap map, IndexRef index) {
    return llvm::map_to_vector<6>(map.getResults(), [&](AffineExpr position) {
      return position.replaceDims(index);
    });
  };
  lhs.setDomain({batches, rows, outer, inner}, [&](IndexRef at) {
    return read(op.getLhsMap(), getIndex(at[0], at[1], zero, at[2], at[3]));
  });
  rhs.setDomain({batches, columns, outer, inner}, [&](IndexRef at) {
    return read(op.getRhsMap(), getIndex(at[0], zero, at[1], at[2], at[3]));
  });
}

void GemmOperands::bundleGroups() {
  int64_t bytes = inner * bytesOf(element);
  int64_t count = std::gcd(batches, tile::swizzleBytes / bytes);
  if (!gpu.has(Feature::WarpgroupMma) || !copiesGroups() ||
      tile::swizzleBytes % bytes != 0 || columns % 8 != 0 ||
      (element.isInteger() && !tile::isIntegerWgmmaWidth(columns)) ||
      columns * count > tile::maxBox / 2)
    return;
  bundle = count;
  batches /= bundle;
  columns *= bundle;
  if (lhs.bulk) {
    AffineMap &coordinates = lhs.bulk->coordinates;
    AffineExpr batch = getAffineDimExpr(0, element.getContext());
    coordinates =
        coordinates.replace(batch, batch * bundle, coordinates.getNumDims(), 0);
  }
}

Index GemmOperands::getIndex(AffineExpr batch, AffineExpr row,
                             AffineExpr column, AffineExpr outerIndex,
                             AffineExpr innerIndex) const {
  Index index = getResultIndex(batch, row, column);
  if (patches)
    for (auto [dim, position] : llvm::zip_equal(
             shape.positions.getDims(), delinearize(row, patches->grid)))
      index[dim] = position;
  index.append(delinearize(outerIndex * inner + innerIndex,
                           ContractOp(shape.op).getOver()));
  return index;
}

/// About how many instructions the arithmetic and the stores of an element
/// take.
static int64_t measureEpilogue(const Anchors &anchors,
                               const DenseMap<Value, Index> &epilogue) {
  int64_t length =
      4 * (std::ssize(anchors.results) - (anchors.tileMoments ? 2 : 1));
  for (Operation &op : *Value(anchors.result).getParentBlock())
    if (isa<RandomOp>(op))
      length += 30;
    else if (isa<GeluSlopeOp, GeluTanhSlopeOp>(op))
      length += 16;
    // A product of bytes is too short to hide an activation.
    else if (isa<GeluOp, GeluTanhOp, SiluOp>(op) &&
             isByte(elementOf(anchors.contraction->getOperand(0))))
      length += 10;
    else if (isa<Elementwise>(op) && epilogue.contains(op.getResult(0)))
      ++length;
  return length;
}

/// Why the rows of `op` are not simply those of the product.
static std::optional<StringRef> findRowFault(const GemmOperands &product,
                                             RowOp op) {
  if (isa<ReduceOp>(op))
    return "its row op must be a softmax or a norm";
  if (product.columns > tile::maxBox)
    return "a tile holds rows of at most 256 columns";
  // A row of the product is one of the op's if it lies within one, and is as
  // long.
  RowShape shape(op);
  IndexSpace space(op.getContext());
  AffineExpr column = space.addDim(std::max<int64_t>(product.columns, 2));
  Index at =
      space.addDims({product.batches, product.shape.positions.getSize()});
  Index index = pushIndex(space, product.shape.op->getResult(0),
                          product.getResultIndex(at[0], at[1], column),
                          op->getOperand(0));
  if (shape.columns.getSize() != product.columns ||
      space.simplify(shape.rows.gather(op.getContext(), index))
          .isFunctionOfDim(0))
    return "the row op's rows are not the product's";
  return std::nullopt;
}

/// Why the tiles of `op` are not made of the product's rows and columns.
static std::optional<StringRef> findTileFault(const GemmOperands &product,
                                              TileMomentsOp op) {
  const Contraction &shape = product.shape;
  Value sums = shape.op->getResult(0);
  ShapeRef image = shapeOf(op.getInput());
  int64_t channels = shape.channels.getSize();
  if (sizesVary(op) || sizeOf(op.getInput()) != sizeOf(sums) ||
      image.back() != channels || shape.siblings % op.getTileColumns() != 0 ||
      shape.positions.getExtents().take_back(image.size() - 2) !=
          image.drop_front().drop_back())
    return "the moments of tiles are for a whole product of a fixed size";
  IndexSpace space(op.getContext());
  Index index = space.addDims(shapeOf(sums));
  AffineExpr own = shape.positions.gather(op.getContext(), index) * channels +
                   shape.channels.gather(op.getContext(), index);
  index = pushIndex(space, sums, index, op.getInput());
  if (space.simplify(linearize(op.getContext(), index, image)) !=
      space.simplify(own))
    return "the moments of tiles need the product's positions and channels";
  return std::nullopt;
}

static std::optional<StringRef> findEpilogueFault(const GemmOperands &product,
                                                  const Anchors &anchors) {
  if (anchors.rowOp)
    return findRowFault(product, anchors.rowOp);
  if (anchors.tileMoments)
    if (std::optional<StringRef> fault =
            findTileFault(product, anchors.tileMoments))
      return fault;
  Value sums = product.shape.op->getResult(0);
  if (!anchors.moments && !anchors.statistics)
    return std::nullopt;
  if (product.patches || product.batches > 1 ||
      product.columns != shapeOf(sums).back())
    return "statistics are for the rows of one matrix";
  if (anchors.statistics &&
      shapeOf(anchors.statistics->getResult(0)).drop_back() !=
          shapeOf(sums).drop_back())
    return "the statistics must be those of the product's rows";
  return std::nullopt;
}

GemmProblem::GemmProblem(const Anchors &anchors, bool slide)
    : GemmOperands(anchors.contraction, slide),
      fault(findEpilogueFault(*this, anchors)), hasRowOp(anchors.rowOp),
      moments(anchors.moments), statistics(anchors.statistics),
      tileMoments(anchors.tileMoments), result(anchors.result),
      resultBytes(bytesOf(elementOf(anchors.results.front()))) {
  if (SwapOp swap = anchors.swap)
    swapDistance = static_cast<int64_t>(swap.getDistance());
  FlatDims batchDims;
  FlatDims columnDims;
  FlatDims depthDims = shape.depth;
  for (auto [dim, extent] :
       llvm::zip_equal(shape.channels.getDims(), shape.channels.getExtents()))
    (ContractOp(shape.op).getLhsMap().isFunctionOfDim(dim) ? batchDims
                                                           : columnDims)
        .append(dim, extent);
  depthDims.append(shape.taps);
  // Bundles and taps count these otherwise than the op does.
  auto findLive = [&](const FlatDims &dims, int64_t extent) {
    return dims.getSize() == extent ? dims.getWork(shape.op) : Box(extent);
  };
  liveBatches = findLive(batchDims, batches);
  liveColumns = {columns, findLive(columnDims, columns).getEnd()};
  liveInner = {inner, findLive(depthDims, inner).getEnd()};
  expectedBatches = expectSize(shape.op, liveBatches);
  expectedRows = expectSize(shape.op, liveRows);
  expectedColumns = expectSize(shape.op, liveColumns);
  analyzeResult(anchors);
  analyzeEpilogue(anchors);
}

/// Where `sums`' element `index` goes in the first result, or null unless all
/// slices on the way are known to keep it.
static AffineExpr traceKept(IndexSpace &space, const Anchors &anchors,
                            Value sums, Index index) {
  for (OpOperand *use : findPath(sums, anchors.results.front())) {
    auto slice = dyn_cast<SliceOp>(use->getOwner());
    if (!slice) {
      index = passThrough(space, *use, index);
      continue;
    }
    for (auto [position, first] : llvm::zip_equal(index, slice.getStart()))
      position = position - first;
    if (!space.isWithin(index, shapeOf(slice)))
      return nullptr;
  }
  return space.simplify(anchors.locate(0, index));
}

/// Whether the result of that `number` has the first one's type, and has each
/// element in the same place.
static bool liesLikeFirst(const Anchors &anchors, size_t number) {
  Value sums = ContractOp(anchors.contraction).getResult();
  Value own = anchors.results[number];
  if (anchors.getStored(number) != own ||
      anchors.getStored(0) != anchors.result ||
      own.getType() != anchors.result.getType() ||
      isMoments(own.getDefiningOp()))
    return false;
  IndexSpace space(sums.getContext());
  DenseMap<Value, Index> indices =
      mapEpilogue(space, sums, space.addDims(shapeOf(sums)));
  return indices.contains(own) &&
         indices.at(own) == indices.lookup(anchors.result);
}

void GemmProblem::analyzeResult(const Anchors &anchors) {
  MLIRContext *context = element.getContext();
  Value sums = shape.op->getResult(0);
  auto offsetOf = [&](IndexSpace &space, IndexRef at) {
    return traceResult(space, sums, getResultIndex(at[0], at[1], at[3]));
  };
  int64_t positions = shape.positions.getSize();
  Shape domain{batches, positions, 1, columns};
  if (swapDistance == swappedRun &&
      2 * sizeOf(anchors.results.front()) == sizeOf(sums))
    thinning = 2;
  if ((result == anchors.results.front() || thinning > 1) && !patches &&
      gpu.has(Feature::TMA))
    bulkResult = BulkAccess::findTiled(
        anchors.getStored(0), {batches, positions, 1, columns / thinning},
        /*mayTranspose=*/false, [&](IndexSpace &space, IndexRef at) {
          AffineExpr column = thinning > 1 ? findKeptColumn(at[3]) : at[3];
          return traceKept(
              space, anchors, sums,
              space.simplify(getResultIndex(at[0], at[1], column)));
        });
  std::optional<Box> memory = anchors.findStoredBox(0);
  if (bulkResult && !bulkResult->follow(memory, liveRows))
    bulkResult.reset();
  while (bulkResult && thinning == 1 && !sizesVary(shape.op) &&
         bulkResults < std::ssize(anchors.results) &&
         liesLikeFirst(anchors, bulkResults))
    ++bulkResults;
  Shape strides = measureStrides(context, domain, offsetOf);
  isRowsLast = positions > 1 && (columns == 1 || strides[1] < strides[3]);
  int64_t vector =
      tile::vectorBytes / std::max<int64_t>(bytesOf(elementOf(result)), 2);
  if (memory && !memory->isWhole())
    vector = std::gcd(vector, memory->getParts().back().stride);
  resultRun =
      (patches || !liveRows.isPrefix()) && isRowsLast
          ? 1
          : measureRun(context, domain, isRowsLast ? 1 : 3, vector, offsetOf);
}

void GemmProblem::analyzeEpilogue(const Anchors &anchors) {
  constexpr size_t maxColumnValues = 6;
  Value sums = shape.op->getResult(0);
  IndexSpace space(element.getContext());
  AffineExpr row =
      space.addDim(std::max<int64_t>(shape.positions.getSize(), 2));
  AffineExpr batch = space.addDim(batches);
  DenseMap<Value, Index> indices = mapEpilogue(
      space, sums, getResultIndex(batch, row, space.addDim(columns)));
  for (Elementwise op : sums.getParentBlock()->getOps<Elementwise>())
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (!indices.contains(op->getResult(0)) || indices.contains(value) ||
          value.getDefiningOp<MergeMomentsOp>() ||
          (value.getDefiningOp() && isSplat(value.getDefiningOp())))
        continue;
      if (llvm::any_of(
              unbroadcast(indices.at(op->getResult(0)), shapeOf(value)),
              [](AffineExpr position) {
                return position.isFunctionOfDim(0);
              })) {
        elementValues.push_back(&operand);
        epilogueBytes += bytesOf(elementOf(value));
      } else if ((isa<FloatType>(elementOf(value)) ||
                  elementOf(value).isInteger(1)) &&
                 columnValues.size() < maxColumnValues) {
        columnValues.push_back(&operand);
      }
    }
  hasLongEpilogue =
      epilogueBytes > 0 || anchors.results.size() > 1 || anchors.needsTiles() ||
      llvm::any_of(llvm::make_first_range(indices), [](Value value) {
        return !isa<ContractOp, View, AddOp, SubOp, MulOp, ReluOp, ClampOp,
                    CastOp, QuantizeOp>(value.getDefiningOp());
      });
  if (hasLongEpilogue)
    epilogueLength = measureEpilogue(anchors, indices) + epilogueBytes;
  isEpilogueRandom = !shape.op->getBlock()->getOps<RandomOp>().empty();
}

GemmProblem GemmProblem::atExpectedSizes() const {
  GemmProblem other = *this;
  other.liveBatches = Box(other.batches = expectedBatches);
  other.liveRows = Box(other.rows = expectedRows);
  other.liveColumns = Box(other.columns = expectedColumns);
  other.liveInner = Box(other.inner = expectSize(shape.op, liveInner));
  return other;
}
