//===- Tile.h - The tile dialect ------------------------------------------===//

#ifndef FERRULE_DIALECTS_TILE_TILE_H
#define FERRULE_DIALECTS_TILE_TILE_H

#include "dialects/Net/Net.h"
#include "mlir/IR/SymbolTable.h"

#include "dialects/Tile/TileDialect.h.inc"
#include "dialects/Tile/TileEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Tile/TileOps.h.inc"

namespace ferrule::tile {

inline constexpr int64_t warpSize = 32;
inline constexpr int64_t warpgroupSize = 4 * warpSize;
inline constexpr int64_t maxThreads = 1024;
/// The rows of one `tile.wgmma`, and the bytes of its depth.
inline constexpr int64_t wgmmaRows = 64, wgmmaDepthBytes = 32;
/// The longest line of a swizzled matrix. Its pattern repeats after eight.
inline constexpr int64_t swizzleBytes = 128;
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

} // namespace ferrule::tile

#endif // FERRULE_DIALECTS_TILE_TILE_H
