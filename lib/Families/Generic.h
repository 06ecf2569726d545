//===- Generic.h - What the schedules of the generic family share ---------===//

#ifndef FERRULE_LIB_FAMILIES_GENERIC_H
#define FERRULE_LIB_FAMILIES_GENERIC_H

#include "ferrule/Families/Family.h"

#include <numeric>

namespace ferrule {

/// About as many threads as hide memory latency on the whole GPU.
inline constexpr int64_t enoughThreads = 32768;

/// The most elements of `value` that fit one access and divide `count`.
inline int64_t widestVector(mlir::Value value, int64_t count) {
  return std::gcd(
      count, tile::vectorBytes /
                 std::max<int64_t>(net::bytesOf(net::elementOf(value)), 2));
}

/// A block size for `needed` threads in all. Small blocks spread a small
/// kernel over more multiprocessors.
inline int64_t blockSizeFor(int64_t needed) {
  if (needed >= enoughThreads)
    return 256;
  return std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(needed)),
                             tile::warpSize, 128);
}

/// Whether `shape` has fewer filters than an MMA has columns, but may be faster
/// on the tensor cores: a convolution's tiles save loads, and a direct kernel
/// with few threads waits for each of its own.
inline bool hasFewFilters(const Contraction &shape) {
  net::ShapeRef over = net::ContractOp(shape.op).getOver();
  int64_t positions = shape.positions.getSize();
  bool hasTaps =
      llvm::count_if(over, [](int64_t extent) { return extent > 1; }) > 1;
  return shape.channels.getSize() == shape.siblings && shape.siblings < 8 &&
         positions > maxStreamedRows && llvm::product_of(over) >= 128 &&
         (hasTaps || positions < enoughThreads / 2);
}

using Fault = std::optional<llvm::StringRef>;

tile::RowsAttr chooseRows(net::RowOp op);
Fault findFault(const Anchors &anchors, tile::RowsAttr schedule);
llvm::SmallVector<Scratch> listScratch(net::RowOp op, tile::RowsAttr schedule);

} // namespace ferrule

#endif // FERRULE_LIB_FAMILIES_GENERIC_H
