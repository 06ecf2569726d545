//===- Layouts.cpp - Tiles, and where their elements lie ------------------===//
//
// Every layout comes down to an affine map: from a thread's register to an
// element, or from an element to an offset in shared memory. Composing the two
// gives addresses, and comparing two of the first kind shows whether data must
// move between threads.
//
//===----------------------------------------------------------------------===//

#include "dialects/Tile/Tile.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

using ErrorFn = function_ref<InFlightDiagnostic()>;

/// No tile that fits a multiprocessor has more elements.
constexpr int64_t maxElements = 1 << 20;

static bool isTileShape(ArrayRef<int64_t> shape) {
  int64_t size = 1;
  return shape.size() >= 2 && llvm::all_of(shape, [&](int64_t extent) {
           return extent > 0 && extent <= maxElements &&
                  (size *= extent) <= maxElements;
         });
}

/// Whether `map` has so many dimensions and results, and only constant factors.
static bool isLayoutMap(AffineMapAttr attribute, size_t dims, size_t results) {
  AffineMap map = attribute.getValue();
  return map.getNumDims() == dims && map.getNumSymbols() == 0 &&
         map.getNumResults() == results &&
         llvm::all_of(map.getResults(), std::mem_fn(&AffineExpr::isPureAffine));
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

LogicalResult RegistersType::verify(ErrorFn error, ArrayRef<int64_t> shape,
                                    Type element, Attribute layout) {
  if (shape.size() != 2 || !isTileShape(shape))
    return error() << "a register tile needs rows and columns";
  bool isPacked = isa<Float16Type, BFloat16Type>(element) &&
                  isa<MmaLayoutAttr>(layout) && shape[0] > 1 &&
                  shape[1] % 16 == 0;
  if (!element.isF32() && !element.isSignlessInteger(32) &&
      !element.isSignlessInteger(64) && !element.isSignlessInteger(1) &&
      !isPacked)
    return error() << "registers hold f32, i32, i64 or i1, or a packed operand "
                      "of a product, got "
                   << element;
  if (auto spread = dyn_cast<SpreadAttr>(layout)) {
    if (!isLayoutMap(spread.getMap(), 2, 2) || spread.getRegisters() < 1 ||
        spread.getRegisters() > 512)
      return error() << "needs a map from a thread and one of up to 512 "
                        "registers to a row and a column";
    return success();
  }
  auto mma = dyn_cast<MmaLayoutAttr>(layout);
  if (!mma)
    return error() << layout << " is not a register layout";
  int64_t warpgroups = mma.getWarpgroups();
  if (warpgroups < 1 || warpgroups > maxThreads / warpgroupSize ||
      (shape[0] > 1 && shape[0] % (warpgroups * wgmmaRows) != 0) ||
      (shape[1] > 1 && shape[1] % 8 != 0))
    return error() << "accumulators need a multiple of 64 rows for each "
                      "warpgroup, and a multiple of 8 columns";
  return success();
}

int64_t RegistersType::getThreadCount() const {
  if (auto spread = dyn_cast<SpreadAttr>(getLayout()))
    return spread.getThreads();
  return cast<MmaLayoutAttr>(getLayout()).getWarpgroups() * warpgroupSize;
}

namespace {
/// The digits of an accumulator's number, from the most significant.
struct MmaRegisters {
  explicit MmaRegisters(RegistersType type)
      : slabRows(type.getThreadCount() / warpSize * mmaRows) {
    if (type.getRows() > 1)
      std::tie(slabs, halves) = std::pair(type.getRows() / slabRows, 2);
    if (type.getColumns() > 1)
      std::tie(octets, pair) = std::pair(type.getColumns() / 8, 2);
  }

  int64_t slabRows;
  int64_t slabs = 1, octets = 1, halves = 1, pair = 1;
};
} // namespace

int64_t RegistersType::getRegisterCount() const {
  if (auto spread = dyn_cast<SpreadAttr>(getLayout()))
    return spread.getRegisters();
  MmaRegisters digits(*this);
  return digits.slabs * digits.octets * digits.halves *
         (isPacked() ? 1 : digits.pair);
}

AffineMap RegistersType::getDistribution() const {
  if (auto spread = dyn_cast<SpreadAttr>(getLayout()))
    return spread.getMap().getValue();
  MmaRegisters digits(*this);
  AffineExpr thread = getAffineDimExpr(0, getContext());
  net::Index at = net::delinearize(
      getAffineDimExpr(1, getContext()),
      {digits.slabs, digits.octets, digits.halves, digits.pair});
  AffineExpr row = at[0] * digits.slabRows +
                   thread.floorDiv(warpSize) * mmaRows + at[2] * 8 +
                   (thread % warpSize).floorDiv(4);
  AffineExpr column = at[1] * 8 + thread % 4 * 2 + at[3];
  return AffineMap::get(2, 0, net::unbroadcast({row, column}, getShape()),
                        getContext());
}

bool tile::holdSameColumns(RegistersType type, int64_t mask, int64_t run) {
  AffineMap column = type.getDistribution().getSubMap(1);
  auto findRun = [&](int64_t thread) {
    return column.compose({thread, 0}).front() / run;
  };
  return llvm::all_of(llvm::seq(warpgroupSize), [&](int64_t thread) {
    return (thread & mask) != 0 || findRun(thread) == findRun(thread ^ mask);
  });
}

int64_t tile::countSharingWarps(RegistersType type, int64_t run) {
  int64_t warps = 1;
  while (warps * warpSize < warpgroupSize &&
         holdSameColumns(type, warps * warpSize, run))
    warps *= 2;
  return warps;
}

SpreadAttr tile::spreadInRuns(MLIRContext *context, net::ShapeRef shape,
                              int64_t threads, Runs runs) {
  net::Shape grid(shape);
  grid[runs.axis] /= runs.length;
  AffineExpr slot = getAffineDimExpr(1, context);
  AffineExpr run =
      slot.floorDiv(runs.length) * threads + getAffineDimExpr(0, context);
  net::Index at(2);
  at[runs.threadAxis] = run % grid[runs.threadAxis];
  at[1 - runs.threadAxis] = run.floorDiv(grid[runs.threadAxis]);
  at[runs.axis] = at[runs.axis] * runs.length + slot % runs.length;
  return SpreadAttr::get(context, threads,
                         llvm::divideCeilSigned(grid[0] * grid[1], threads) *
                             runs.length,
                         AffineMapAttr::get(AffineMap::get(2, 0, at, context)));
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

LogicalResult SharedType::verify(ErrorFn error, ArrayRef<int64_t> shape,
                                 Type element, Attribute layout) {
  if (!isTileShape(shape))
    return error() << "a shared tile needs rows and columns";
  if (!isa<Float32Type, FloatTF32Type, Float16Type, BFloat16Type,
           Float8E4M3FNType, Float8E5M2Type>(element) &&
      !element.isSignlessInteger(32) && !element.isInteger(8))
    return error()
           << "a shared tile holds f32, tf32, f16, bf16, i32 or bytes, got "
           << element;
  auto swizzle = dyn_cast<SwizzledAttr>(layout);
  if (swizzle ? !isSwizzle(swizzle.getBytes()) : !isa<LinearAttr>(layout))
    return error() << layout << " is not a shared-memory layout";
  return success();
}

LogicalResult tile::verifyWhole(Operation *op, SharedType type) {
  SwizzledAttr swizzle = type.getSwizzle();
  if (!swizzle) {
    if (!isLayoutMap(cast<LinearAttr>(type.getLayout()).getMap(),
                     type.getShape().size(), 1))
      return op->emitOpError("needs a map from an index to an offset in ")
             << type;
    return success();
  }
  int64_t length = swizzle.getTransposed() ? type.getRows() : type.getColumns();
  if (type.getPanelLines() % 8 != 0 ||
      length % type.countElements(swizzle.getBytes()) != 0)
    return op->emitOpError("needs whole panels of a multiple of 8 lines, got ")
           << type;
  return success();
}

Type SharedType::getStorage() const {
  return getElement().isTF32() ? Float32Type::get(getContext()) : getElement();
}

int64_t SharedType::countElements(int64_t bytes) const {
  return 8 * bytes / getStorage().getIntOrFloatBitWidth();
}

AffineMap SharedType::getPlacement() const {
  SwizzledAttr swizzle = getSwizzle();
  if (!swizzle)
    return cast<LinearAttr>(getLayout()).getMap().getValue();
  net::Index index = net::identityIndex(getContext(), std::ssize(getShape()));
  AffineExpr along = index.pop_back_val();
  AffineExpr line = index.pop_back_val();
  if (swizzle.getTransposed())
    std::swap(line, along);
  int64_t width = countElements(swizzle.getBytes());
  AffineExpr matrix =
      net::linearize(getContext(), index, getShape().drop_back(2));
  return AffineMap::get(getShape().size(), 0,
                        matrix * (getRows() * getColumns()) +
                            (along.floorDiv(width) * getPanelLines() + line) *
                                width +
                            along % width);
}

SharedType SharedType::transpose() const {
  net::Shape shape(getShape());
  std::swap(shape.back(), shape.end()[-2]);
  return get(shape, getElement(),
             SwizzledAttr::get(getContext(), getSwizzle().getBytes(),
                               !getSwizzle().getTransposed()));
}

int64_t SharedType::getSize() const {
  auto last =
      llvm::map_to_vector(getShape(), [](int64_t size) { return size - 1; });
  int64_t vector = countElements(vectorBytes);
  return (getPlacement().compose(last).front() / vector + 1) * vector;
}

int64_t SharedType::getBytes() const {
  return getSize() * getStorage().getIntOrFloatBitWidth() / 8;
}

int64_t SharedType::getAlignment() const {
  // A swizzle follows the address, and repeats after eight lines.
  return getSwizzle() ? 8 * getSwizzle().getBytes() : vectorBytes;
}

LogicalResult PipelineType::verify(ErrorFn error, int64_t stages,
                                   ArrayRef<Type> tiles) {
  if (stages < 1 || stages > 16)
    return error() << "a pipeline has 1 to 16 stages, got " << stages;
  if (!llvm::all_of(tiles, llvm::IsaPred<SharedType>))
    return error() << "a pipeline's stage holds shared tiles";
  return success();
}
