//===- Tile.cpp - The tile dialect ----------------------------------------===//

#include "dialects/Tile/Tile.h"

#include "dialects/Net/Epilogue.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

static FailureOr<SmallVector<int64_t>> parseInts(AsmParser &parser) {
  SmallVector<int64_t> values;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseInteger(values.emplace_back());
      }))
    return failure();
  return values;
}

static ParseResult parseTileShape(AsmParser &parser,
                                  SmallVector<int64_t> &shape, Type &element) {
  return failure(parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
                 parser.parseType(element));
}

static void printTileShape(AsmPrinter &printer, ArrayRef<int64_t> shape,
                           Type element) {
  printer.printDimensionList(shape);
  printer << "x" << element;
}

#include "dialects/Tile/TileDialect.cpp.inc"
#include "dialects/Tile/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/TileOps.cpp.inc"

namespace {
/// Gives tiles' types short names, so that block-level ops fit on a line.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &out) const override {
    if (!isa<RegistersType, SharedType, PipelineType>(type))
      return AliasResult::NoAlias;
    out << type.getAbstractType().getName().split('.').second;
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/Tile/TileAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/Tile/TileTypes.cpp.inc"
      >();
  addInterfaces<Aliases>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Tile/TileOps.cpp.inc"
      >();
}

LogicalResult Factors::verify(Operation *op, Type sum) const {
  auto isByte = [](Type type) {
    return type.isInteger(8) || isa<Float8E4M3FNType, Float8E5M2Type>(type);
  };
  if ((isByte(lhs) ? !isByte(rhs) : !net::isWideFloat(lhs) || rhs != lhs) ||
      net::getComputeType(lhs) != sum || net::getComputeType(rhs) != sum)
    return op->emitOpError("cannot multiply ")
           << lhs << " by " << rhs << " to give " << sum;
  return success();
}

MemRefType tile::getBufferType(int64_t size, Type element, MemorySpace space) {
  Builder builder(element.getContext());
  return MemRefType::get(size,
                         element.isInteger(1) || element.isInteger(8)
                             ? builder.getI8Type()
                             : element,
                         AffineMap(), builder.getI64IntegerAttr(space));
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

using ErrorFn = function_ref<InFlightDiagnostic()>;

static bool isCount(ErrorFn error, StringRef name, int64_t value,
                    int64_t most) {
  if (value >= 1 && value <= most)
    return true;
  error() << "'" << name << "' must be from 1 to " << most << ", got " << value;
  return false;
}

static bool isPowerOfTwo(ErrorFn error, StringRef name, int64_t value,
                         int64_t most) {
  if (llvm::isPowerOf2_64(value))
    return isCount(error, name, value, most);
  error() << "'" << name << "' must be a power of two, got " << value;
  return false;
}

static bool isBlockSize(ErrorFn error, int64_t threads) {
  if (threads % warpSize == 0)
    return isCount(error, "threads", threads, maxThreads);
  error() << "'threads' must be whole warps of 32, got " << threads;
  return false;
}

LogicalResult PointwiseAttr::verify(ErrorFn error, int64_t threads,
                                    int64_t vector, int64_t lines) {
  return success(isBlockSize(error, threads) &&
                 isPowerOfTwo(error, "vector", vector, vectorBytes) &&
                 isCount(error, "lines", lines, 8));
}

LogicalResult TransposingAttr::verify(ErrorFn error, int64_t, int64_t vector) {
  return success(isPowerOfTwo(error, "vector", vector, 8));
}

LogicalResult RowsAttr::verify(ErrorFn error, int64_t threads, int64_t lanes,
                               int64_t vector, bool /*across*/, int64_t rows,
                               int64_t split) {
  return success(isBlockSize(error, threads) &&
                 isPowerOfTwo(error, "threads", threads, maxThreads) &&
                 isPowerOfTwo(error, "lanes", lanes, threads) &&
                 isCount(error, "vector", vector, 64) &&
                 isCount(error, "rows", rows, 16) &&
                 isCount(error, "split", split, 1024));
}

LogicalResult DirectAttr::verify(ErrorFn error, int64_t threads,
                                 int64_t channels, int64_t positions,
                                 int64_t lines) {
  return success(isBlockSize(error, threads) &&
                 isCount(error, "channels", channels, 16) &&
                 isCount(error, "positions", positions, 16) &&
                 isCount(error, "lines", lines, 8));
}

LogicalResult StreamAttr::verify(ErrorFn error, int64_t channels,
                                 int64_t positions, int64_t lanes,
                                 int64_t groups, int64_t unroll, Exchange,
                                 int64_t stashed) {
  return success(isCount(error, "channels", channels, 32) &&
                 isCount(error, "positions", positions, 64) &&
                 isPowerOfTwo(error, "lanes", lanes, maxThreads) &&
                 isCount(error, "groups", groups, maxThreads) &&
                 isCount(error, "unroll", unroll, 32) &&
                 (stashed == 0 || isCount(error, "stashed", stashed, 32)));
}

LogicalResult GemvAttr::verify(ErrorFn error, int64_t channels, int64_t lanes,
                               int64_t groups) {
  return success(isCount(error, "channels", channels, 32) &&
                 (lanes < warpSize
                      ? isPowerOfTwo(error, "lanes", lanes, warpSize)
                      : isCount(error, "lanes", lanes, maxThreads)) &&
                 isCount(error, "groups", groups, maxThreads));
}

LogicalResult GemmAttr::verify(ErrorFn error, int64_t rows, int64_t columns,
                               int64_t depth, int64_t stages, int64_t consumers,
                               Drain, int64_t producers, int64_t resident,
                               int64_t multicast, int64_t split, bool gather,
                               bool, int64_t limit, bool) {
  if (!isCount(error, "rows", rows, maxBox) ||
      !isCount(error, "columns", columns, maxBox) ||
      !isPowerOfTwo(error, "depth", depth, 128) ||
      !isCount(error, "stages", stages, 16) ||
      !isCount(error, "consumers", consumers, 4) ||
      ((producers != 0 || gather) &&
       !isCount(error, "producers", producers, std::min<int64_t>(stages, 4))) ||
      !isCount(error, "resident", resident, 4) ||
      !isCount(error, "multicast", multicast, 2) ||
      !isCount(error, "split", split, 8) ||
      (limit != 0 && !isCount(error, "limit", limit, INT32_MAX)))
    return failure();
  if (rows % (consumers * wgmmaRows) != 0)
    return error() << "'rows' must be a multiple of 64 for each consumer, got "
                   << rows;
  if (columns % 8 != 0)
    return error() << "'columns' must be a multiple of 8, got " << columns;
  if (multicast > 1 && split > 1)
    return error() << "a cluster cannot both 'multicast' and 'split'";
  return success();
}

LogicalResult ChainAttr::verify(ErrorFn error, int64_t rows, int64_t middle,
                                int64_t columns, int64_t depth, int64_t stages,
                                int64_t producers, bool) {
  if (!isCount(error, "rows", rows, maxBox) ||
      !isCount(error, "middle", middle, maxBox) ||
      !isCount(error, "columns", columns, maxBox) ||
      !isPowerOfTwo(error, "depth", depth, 64) ||
      !isCount(error, "stages", stages, 16) ||
      (producers != 0 && !isCount(error, "producers", producers, 1)))
    return failure();
  if (rows % wgmmaRows != 0 || middle % 16 != 0 || columns % 16 != 0)
    return error() << "'rows' must be a multiple of 64, and 'middle' and "
                      "'columns' of 16";
  return success();
}

LogicalResult AttentionAttr::verify(ErrorFn error, int64_t rows, int64_t keys,
                                    int64_t stages, Drain drain,
                                    int64_t producers, int64_t resident, bool,
                                    int64_t limit) {
  if (!isCount(error, "rows", rows, maxBox) ||
      !isCount(error, "keys", keys, maxBox) ||
      !isCount(error, "stages", stages, 16) ||
      (producers != 0 && !isCount(error, "producers", producers, 1)) ||
      !isCount(error, "resident", resident, 4) ||
      (limit != 0 && !isCount(error, "limit", limit, INT32_MAX)))
    return failure();
  if (rows % wgmmaRows != 0 || keys % 8 != 0)
    return error() << "'rows' must be a multiple of 64, and 'keys' of 8";
  if (drain == Drain::Staged)
    return error() << "'drain' must be direct or bulk";
  return success();
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

LogicalResult KernelOp::verifyRegions() {
  Block &body = *getBody();
  for (int64_t index : getInvariant())
    if (index < 0 || index >= body.getNumArguments())
      return emitOpError("has no argument ") << index << " to be invariant";
  if (body.empty() || !isa<net::YieldOp>(body.back()))
    return emitOpError("must end with net.yield");
  return net::verifyFusedBody(*this, body, body.getArgumentTypes(),
                              body.back().getOperandTypes());
}

SmallVector<TensorMapAttr> FuncOp::getTensorMaps() {
  if (!getMapsAttr())
    return {};
  return llvm::to_vector(getMapsAttr().getAsRange<TensorMapAttr>());
}

bool FuncOp::isBlockLevel() {
  return llvm::any_of(getBody()->getArgumentTypes(), llvm::IsaPred<TensorType>);
}

static bool isGlobal(MemRefType buffer) {
  return buffer.hasStaticShape() &&
         buffer == getBufferType(buffer.getNumElements(),
                                 buffer.getElementType(), Global);
}

LogicalResult FuncOp::verify() {
  if (!isBlockSize([&] { return emitOpError(); }, getThreads()))
    return failure();
  for (Type type : getBody()->getArgumentTypes())
    if (auto buffer = dyn_cast<MemRefType>(type);
        isBlockLevel() ? !net::isTensorOfNet(type)
                       : !buffer || !isGlobal(buffer))
      return emitOpError("takes only tensors, or only 1-D buffers in global "
                         "memory, got ")
             << type;
  if (isBlockLevel() && (getMaps() || getSharedBytes() > 0))
    return emitOpError("is at block level, so lowering gives it its tensor "
                       "maps and its shared memory");
  if (getBlocks() % getCluster() != 0)
    return emitOpError("has ")
           << getBlocks() << " blocks, not whole clusters of " << getCluster();
  for (TensorMapAttr map : getTensorMaps())
    if (failed(verifyFits(*this, map)))
      return failure();
  return success();
}

LogicalResult SizeOp::verify() {
  auto func = (*this)->getParentOfType<FuncOp>();
  if (!func || getDim() >= func.getSizes())
    return emitOpError("is in no kernel that takes size ") << getDim();
  return success();
}

LogicalResult SharedOp::verify() {
  if (getType().getMemorySpace() !=
      Builder(getContext()).getI64IntegerAttr(Shared))
    return emitOpError("must give a buffer in memory space 3, got ")
           << getType();
  if (getOffset() % vectorBytes != 0)
    return emitOpError("must be aligned to 16 bytes, got offset ")
           << getOffset();
  int64_t end = getOffset() + getType().getNumElements() *
                                  net::bytesOf(getType().getElementType());
  auto func = (*this)->getParentOfType<FuncOp>();
  if (func && end > func.getSharedBytes())
    return emitOpError("ends at byte ")
           << end << ", but the kernel has " << func.getSharedBytes();
  return success();
}

template <typename Op>
static LogicalResult verifySlice(Op op) {
  MemRefType whole = op.getBuffer().getType();
  if (op.getType().getNumElements() > whole.getNumElements() ||
      op.getType().clone(whole.getShape()) != whole)
    return op.emitOpError("cannot cut ") << op.getType() << " out of " << whole;
  return success();
}

LogicalResult SliceOp::verify() { return verifySlice(*this); }
LogicalResult FarSliceOp::verify() { return verifySlice(*this); }

static LogicalResult verifyAccess(Operation *op, MemRefType buffer, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  Type element = vector ? vector.getElementType() : type;
  if (element != buffer.getElementType())
    return op->emitOpError("accesses ")
           << element << " in a buffer of " << buffer.getElementType();
  int64_t bytes =
      net::bytesOf(element) * (vector ? vector.getNumElements() : 1);
  return success(isPowerOfTwo([&] { return op->emitOpError(); },
                              "bytes per access", bytes, vectorBytes));
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getBuffer().getType(), getType());
}

LogicalResult PrefetchOp::verify() {
  if (!isGlobal(getBuffer().getType()))
    return emitOpError("is only for global memory, got ")
           << getBuffer().getType();
  return success();
}

LogicalResult LoadIfOp::verify() {
  MemRefType buffer = getBuffer().getType();
  if (!net::isWideFloat(buffer.getElementType()) || !isGlobal(buffer))
    return emitOpError(
               "reads only floats of 16 or 32 bits in global memory, got ")
           << buffer;
  return verifyAccess(*this, buffer, getType());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getBuffer().getType(), getValue().getType());
}
