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
inline constexpr int64_t maxThreads = 1024;
/// The widest load or store, and the alignment of every buffer.
inline constexpr int64_t vectorBytes = 16;

/// Memory spaces of buffers, numbered as in NVVM.
enum MemorySpace : uint8_t { Global = 1, Shared = 3, ClusterShared = 7 };

/// The type of a buffer of `size` elements. A condition takes a byte.
mlir::MemRefType getBufferType(int64_t size, mlir::Type element,
                               MemorySpace space);

} // namespace ferrule::tile

#endif // FERRULE_DIALECTS_TILE_TILE_H
