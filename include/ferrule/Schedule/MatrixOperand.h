//===- MatrixOperand.h - A tensor as a batch of matrices ------------------===//

#ifndef FERRULE_SCHEDULE_MATRIXOPERAND_H
#define FERRULE_SCHEDULE_MATRIXOPERAND_H

#include "ferrule/Schedule/BulkAccess.h"

namespace ferrule {

/// An operand of a batch of products, and how it lies in memory. Its *domain*
/// is [batch, line, outer, inner], as in `BulkAccess`.
struct MatrixOperand {
  /// `indexOf` takes an index of `shape`, the domain, to one of the value.
  void setDomain(net::ShapeRef shape,
                 llvm::function_ref<net::Index(net::IndexRef)> indexOf);
  /// Sets `bulk`, if a tiled copy can fetch the operand.
  void findTiled(bool mayTranspose);
  /// Sets the strides and the runs.
  void measure(bool mayRunAlongLines);

  /// The offset of an element in what the value is a view of, or null if it may
  /// lie outside.
  mlir::AffineExpr locate(IndexSpace &space, net::IndexRef at) const;
  int64_t countLines() const { return domain[1]; }

  mlir::Value value;
  net::Shape domain = {};
  mlir::AffineMap map = {};
  /// Unless this is a prefix, tiles count through its places as their lines.
  net::Box lines = net::Box();
  /// How TMA can fetch it, if it can.
  std::optional<BulkAccess> bulk = {};
  /// For threads that fetch it: the strides in memory, and how many elements
  /// one load can take.
  int64_t batchStride = 0, lineStride = 0, depthStride = 0, lineRun = 1,
          depthRun = 1;
  /// Whether its views come to strides and bounds alone.
  bool isStrided = false;
};

/// In a fusion, only its inputs are in memory. Before fusion, anything can be.
bool canBeInMemory(mlir::Value value);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_MATRIXOPERAND_H
