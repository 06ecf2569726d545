//===- Hopper.cpp - Verifiers for TMA and the tensor cores ----------------===//

#include "dialects/Tile/Tile.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

static bool areWithin(ArrayRef<int64_t> values, int64_t least, int64_t most) {
  return llvm::all_of(
      values, [&](int64_t value) { return value >= least && value <= most; });
}

LogicalResult
TensorMapAttr::verify(function_ref<InFlightDiagnostic()> error, int64_t,
                      int64_t offset, ArrayRef<int64_t> extents,
                      ArrayRef<int64_t> strides, ArrayRef<int64_t> box,
                      ArrayRef<int64_t> first, ArrayRef<int64_t> last,
                      ArrayRef<int64_t> steps, bool, ArrayAttr formulas) {
  size_t rank = extents.size();
  if (formulas && (formulas.size() != 2 * rank + last.size() ||
                   !llvm::all_of(formulas, llvm::IsaPred<StringAttr>)))
    return error() << "needs a string in 'formulas' for each extent, stride "
                      "and last position";
  if (rank < 2 || rank > maxMapRank || strides.size() != rank ||
      strides.front() != 1)
    return error() << "needs 2 to 5 extents and as many strides, the first 1";
  if (!areWithin(offset, 0, INT32_MAX) || !areWithin(extents, 1, INT32_MAX) ||
      !areWithin(strides, 1, INT32_MAX))
    return error() << "has an offset, extent or stride out of range";
  if (box.size() != (steps.empty() ? rank : 2) || !areWithin(box, 1, maxBox))
    return error() << "needs a box of 1 to 256 elements in each dimension";
  if (first.size() != steps.size() || last.size() != steps.size() ||
      (!steps.empty() && steps.size() + 2 != rank))
    return error()
           << "needs 'first', 'last' and 'steps' for each window dimension";
  for (size_t dim : llvm::seq(steps.size())) {
    unsigned bits = getIm2colBits(steps.size());
    if (!areWithin(steps[dim], 1, maxIm2colStep) || first[dim] > last[dim] ||
        !llvm::isIntN(bits, first[dim]) ||
        !llvm::isIntN(bits, last[dim] - (extents[dim + 1] - 1)))
      return error() << "has a window that TMA cannot walk";
  }
  return success();
}

LogicalResult tile::verifyFits(FuncOp func, TensorMapAttr map) {
  Block &body = *func.getBody();
  if (!areWithin(map.getArgument(), 0, int64_t{body.getNumArguments()} - 1))
    return func.emitOpError("has no argument for ") << map;
  auto buffer = cast<MemRefType>(body.getArgument(map.getArgument()).getType());
  int64_t bytes = net::bytesOf(buffer.getElementType());
  auto isAligned = [&](int64_t count) {
    return count * bytes % vectorBytes == 0;
  };
  if (bytes > 4 || !isAligned(map.getOffset()) ||
      !llvm::all_of(map.getStrides().drop_front(), isAligned) ||
      !isSwizzle(map.getBox().front() * bytes))
    return func.emitOpError("needs elements of up to 32 bits, an offset and "
                            "strides of whole 16 "
                            "bytes, and rows of 32, 64 or 128 bytes, in ")
           << map;
  if (map.getTf32() && !buffer.getElementType().isF32())
    return func.emitOpError("can round only f32 to TF32, in ") << map;
  int64_t end = map.getOffset();
  for (auto [extent, stride] :
       llvm::zip_equal(map.getExtents(), map.getStrides())) {
    end += (extent - 1) * stride;
    if (end >= buffer.getNumElements())
      return func.emitOpError("has only ")
             << buffer.getNumElements() << " elements for " << map;
  }
  return success();
}

static FailureOr<TensorMapAttr> findMap(Operation *op, uint32_t number) {
  auto func = op->getParentOfType<FuncOp>();
  if (!func || number >= func.getTensorMaps().size())
    return op->emitOpError("is in no kernel with a tensor map ") << number;
  return func.getTensorMaps()[number];
}

static bool isShared(MemRefType buffer) {
  return buffer.getMemorySpace() ==
         Builder(buffer.getContext()).getI64IntegerAttr(Shared);
}

template <typename Op>
static LogicalResult verifyCopy(Op op, size_t offsets) {
  FailureOr<TensorMapAttr> map = findMap(op, op.getMap());
  if (failed(map))
    return failure();
  if (offsets != map->getSteps().size())
    return op.emitOpError("has ")
           << offsets << " offsets, for " << map->getSteps().size()
           << " window dimensions";
  size_t count = map->getExtents().size();
  if (op.getAt().size() != count)
    return op.emitOpError("needs ")
           << count << " coordinates, got " << op.getAt().size();
  MemRefType buffer = op.getBuffer().getType();
  int64_t box = llvm::product_of(map->getBox());
  if (!isShared(buffer) || buffer.getNumElements() != box)
    return op.emitOpError("needs a shared buffer of ")
           << box << " elements, got " << buffer;
  Value tensor = op->template getParentOfType<FuncOp>().getBody()->getArgument(
      map->getArgument());
  if (getElementTypeOrSelf(tensor) != buffer.getElementType())
    return op.emitOpError("copies between ")
           << tensor.getType() << " and " << buffer;
  return success();
}

LogicalResult PrefetchMapOp::verify() { return findMap(*this, getMap()); }
LogicalResult BulkLoadOp::verify() {
  if (failed(verifyCopy(*this, getOffsets().size())))
    return failure();
  uint32_t cluster = (*this)->getParentOfType<FuncOp>().getCluster();
  if (getBlocks() > cluster)
    return emitOpError("copies to ")
           << getBlocks() << " blocks of a cluster of " << cluster;
  return success();
}
LogicalResult BulkStoreOp::verify() { return verifyCopy(*this, 0); }

LogicalResult BulkSendOp::verify() {
  MemRefType source = getSource().getType();
  if (!isShared(source) || getBytes() % vectorBytes != 0 ||
      getTarget().getType() != getBufferType(source.getNumElements(),
                                             source.getElementType(),
                                             ClusterShared))
    return emitOpError(
        "needs whole 16 bytes of shared memory, and as many in the cluster");
  return success();
}

/// Checks the accumulators of a `wgmma`, and one of its shared operands.
static LogicalResult verifyWgmma(Operation *op, MemRefType accumulators,
                                 Type element, uint32_t swizzle,
                                 uint32_t panel) {
  int64_t count = accumulators.getNumElements();
  if (count % 4 != 0 || !areWithin(count, 4, 128))
    return op->emitOpError("needs 4 to 128 accumulators, in fours, got ")
           << count;
  if (!isSwizzle(swizzle))
    return op->emitOpError("needs swizzles of 32, 64 or 128 bytes");
  if (panel % vectorBytes != 0)
    return op->emitOpError("needs panels of whole 16 bytes");
  if (!element.isFloat(16) && panel != 0)
    return op->emitOpError("needs the lines of ")
           << element << " to run along the depth";
  if (element.isInteger() && !isIntegerWgmmaWidth(2 * count))
    return op->emitOpError("has no form for integers with N = ") << 2 * count;
  return success();
}

Factors WgmmaOp::getFactors() {
  auto getType = [&](Value buffer, bool isUnsigned) {
    return isUnsigned ? IntegerType::get(getContext(), 8, IntegerType::Unsigned)
                      : getElementTypeOrSelf(buffer);
  };
  return {getType(getLhs(), getLhsUnsigned()),
          getType(getRhs(), getRhsUnsigned())};
}

Factors WgmmaRegistersOp::getFactors() {
  Type element = getElementTypeOrSelf(getRhs());
  return {element, element};
}

LogicalResult WgmmaOp::verify() {
  MemRefType lhs = getLhs().getType();
  MemRefType rhs = getRhs().getType();
  Type element = lhs.getElementType();
  if (!isShared(lhs) || !isShared(rhs))
    return emitOpError("multiplies shared buffers, got ")
           << lhs << " and " << rhs;
  if ((getLhsUnsigned() && !element.isInteger(8)) ||
      (getRhsUnsigned() && !rhs.getElementType().isInteger(8)))
    return emitOpError("can mark only integer bytes as unsigned");
  return success(
      succeeded(getFactors().verify(*this,
                                    getElementTypeOrSelf(getAccumulators()))) &&
      succeeded(verifyWgmma(*this, getAccumulators().getType(), element,
                            getLhsSwizzle(), getLhsPanel())) &&
      succeeded(verifyWgmma(*this, getAccumulators().getType(), element,
                            getRhsSwizzle(), getRhsPanel())));
}

LogicalResult WgmmaRegistersOp::verify() {
  MemRefType rhs = getRhs().getType();
  if (getWords().size() != 4 || !net::isWideFloat(rhs.getElementType()) ||
      !isShared(rhs) || !getElementTypeOrSelf(getAccumulators()).isF32())
    return emitOpError("multiplies four words by shared floats");
  return verifyWgmma(*this, getAccumulators().getType(), rhs.getElementType(),
                     getRhsSwizzle(), getRhsPanel());
}
