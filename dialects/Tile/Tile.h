//===- Tile.h - The tile dialect ------------------------------------------===//

#ifndef FERRULE_DIALECTS_TILE_TILE_H
#define FERRULE_DIALECTS_TILE_TILE_H

#include "dialects/Net/Net.h"
#include "mlir/IR/SymbolTable.h"

namespace ferrule::tile {

/// The element types of a product's two operands.
struct Factors {
  /// Checks that `op` can multiply them on the tensor cores, and add to `sum`.
  llvm::LogicalResult verify(mlir::Operation *op, mlir::Type sum) const;

  mlir::Type lhs, rhs;
};

} // namespace ferrule::tile

#include "dialects/Tile/TileDialect.h.inc"
#include "dialects/Tile/TileEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/TileOps.h.inc"

namespace ferrule::tile {

inline constexpr int64_t warpSize = 32;
inline constexpr int64_t warpgroupSize = 4 * warpSize;
inline constexpr int64_t maxThreads = 1024;
/// The rows of one `tile.wgmma`, and the bytes of its depth.
inline constexpr int64_t wgmmaRows = 64, wgmmaDepthBytes = 32;
/// Whether `wgmma` multiplies integers at this N, a multiple of 8.
inline bool isIntegerWgmmaWidth(int64_t n) { return n <= 32 || n % 16 == 0; }
/// The rows of one `tile.mma`, which are also a warp's part of a `tile.wgmma`.
inline constexpr int64_t mmaRows = 16;
/// The longest line of a swizzled matrix. Its pattern repeats after eight.
inline constexpr int64_t swizzleBytes = 128;
inline bool isSwizzle(int64_t bytes) {
  return bytes == 32 || bytes == 64 || bytes == swizzleBytes;
}
/// The widest load or store, and the alignment of every buffer.
inline constexpr int64_t vectorBytes = 16;

/// Memory spaces of buffers, numbered as in NVVM.
enum MemorySpace : uint8_t {
  Registers = 0,
  Global = 1,
  Shared = 3,
  ClusterShared = 7
};

/// The type of a buffer of `size` elements. A condition takes a byte.
mlir::MemRefType getBufferType(int64_t size, mlir::Type element,
                               MemorySpace space);

/// The limits of an im2col map with so many window dimensions: corners are
/// signed numbers of this many bits, and offsets unsigned ones.
inline unsigned getIm2colBits(size_t windowRank) { return 16 / windowRank; }
inline constexpr int64_t maxMapRank = 5, maxIm2colStep = 8, maxBox = 256;

/// Checks that `map` lies within its argument of `func`, and is aligned.
llvm::LogicalResult verifyFits(FuncOp func, TensorMapAttr map);

/// How threads share out a tile: each takes runs of `length` elements along
/// `axis`, and adjacent threads take runs that are adjacent along `threadAxis`.
struct Runs {
  int64_t length, axis, threadAxis;
};
SpreadAttr spreadInRuns(mlir::MLIRContext *context, net::ShapeRef shape,
                        int64_t threads, Runs runs);

/// Checks that `op` can allocate a `type`. A window need not be so regular.
llvm::LogicalResult verifyWhole(mlir::Operation *op, SharedType type);

/// The argument of a block-level function that `tensor` is a view of, or null.
mlir::BlockArgument findArgument(mlir::Value tensor);

/// Lays out a block's shared memory, for lowering and for cost models alike.
class SharedAllocator {
public:
  explicit SharedAllocator(int64_t size = 0) : size(size) {}

  /// Returns the offset of `bytes` more.
  int64_t allocate(int64_t bytes, int64_t alignment = vectorBytes) {
    int64_t offset = llvm::divideCeilSigned(size, alignment) * alignment;
    size = offset + llvm::divideCeilSigned(bytes, vectorBytes) * vectorBytes;
    return offset;
  }
  int64_t getSize() const { return size; }

  /// The most that each of `resident` blocks on one multiprocessor may have.
  static int64_t getBudget(const Gpu &gpu, int64_t resident) {
    constexpr int64_t keptByDriver = 1024;
    return (gpu.maxSharedBytes + keptByDriver) / resident - keptByDriver;
  }

private:
  int64_t size;
};

/// Whether each thread of a warpgroup holds the same runs of `run` columns as
/// the one whose number differs by the bits of `mask`.
bool holdSameColumns(RegistersType type, int64_t mask, int64_t run);
/// How many adjacent warps of a warpgroup hold the same runs.
int64_t countSharingWarps(RegistersType type, int64_t run);

} // namespace ferrule::tile

#endif // FERRULE_DIALECTS_TILE_TILE_H
