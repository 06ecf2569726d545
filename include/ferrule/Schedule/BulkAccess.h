//===- BulkAccess.h - Matrices that TMA can address -----------------------===//

#ifndef FERRULE_SCHEDULE_BULKACCESS_H
#define FERRULE_SCHEDULE_BULKACCESS_H

#include "ferrule/Analysis/Strides.h"

namespace ferrule {

/// A batch of matrices as a tensor map sees it. Its *domain* is [batch, line,
/// outer, inner]: a line is a row or a column of the product, and the other two
/// make up the depth.
struct BulkAccess {
  enum DomainDim : uint8_t { Batch, Line, Outer, Inner, DomainRank };

  /// `access`, if a tensor map can hold it.
  static std::optional<BulkAccess> keepIfEncodable(BulkAccess access);

  /// The matrices whose elements lie at `offsetOf(index)` in `tensor`. Either
  /// inner or, if `mayTranspose`, line must be contiguous.
  static std::optional<BulkAccess> findTiled(mlir::Value tensor,
                                             net::ShapeRef domain,
                                             bool mayTranspose,
                                             OffsetFn offsetOf);

  /// The windows that `op` slides over channels-last activations. Inner is the
  /// last summed dimension. A copy walks over `grid`, which has an extent for
  /// each of the positions' dimensions.
  static std::optional<BulkAccess> findIm2col(const Contraction &shape,
                                              net::ShapeRef grid);

  /// The same windows, for an op that sums over their pixels. A line is a tap
  /// and a channel, and a batch is a part of the sum.
  static std::optional<BulkAccess>
  findTransposedIm2col(const Contraction &shape);

  /// Has the map follow the present sizes, if the tensor is dense in `memory`
  /// or a copy's lines are the places of `lines`. `work` is that of the op.
  /// Returns whether a map can.
  bool follow(const std::optional<net::Box> &memory, const net::Box &lines,
              llvm::ArrayRef<net::Box> work = {});

  mlir::Value tensor;
  int64_t offset = 0;
  /// As in `#tile.map`.
  net::Shape extents = {}, strides = {}, first = {}, last = {}, steps = {};
  Extents formulas = {};
  /// For each window dimension, the op's dimension that it walks along, or -1.
  net::Shape walks = {};
  /// From the domain to a copy's coordinates, followed by its offsets.
  mlir::AffineMap coordinates = {};
  /// Whether lines are the contiguous dimension.
  bool isTransposed = false;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_BULKACCESS_H
