//===- Demand.h - Which elements the present sizes need -------------------===//

#ifndef FERRULE_ANALYSIS_DEMAND_H
#define FERRULE_ANALYSIS_DEMAND_H

#include "dialects/Net/Box.h"

namespace ferrule {

/// Boxes that hold all that `map` reads of a tensor of `shape`, for the indices
/// in `domain`, with only the digits that pass unchanged. An index that lies
/// beyond one of those reads an element that does so too.
net::Boxes pullDigits(llvm::ArrayRef<net::Box> domain, mlir::AffineMap map,
                      net::ShapeRef shape);

/// The largest value of each of `map`'s results, for the indices in `domain`.
Extents findLargest(llvm::ArrayRef<net::Box> domain, mlir::AffineMap map);

/// Works out which elements of each value some results depend on, going
/// backwards through general forms. Masks are what keeps that small.
class Demand {
public:
  explicit Demand(const Ranges &ranges) : ranges(ranges) {}

  /// Adds `boxes` to what is needed of `value`. Returns whether that grew.
  bool need(mlir::Value value, const net::Boxes &boxes);
  std::optional<net::Boxes> find(mlir::Value value) const;
  /// The same, but a value that nothing needs is whole.
  net::Boxes get(mlir::Value value) const;

  /// Passes what is needed of `op`'s results on to its operands. With
  /// `ignoresMasks`, what a mask hides counts as needed too.
  void pull(mlir::Operation *op, bool ignoresMasks = false);
  /// The part of `anchor`'s domain that gives what is needed of its results.
  net::Boxes getWork(mlir::Operation *anchor) const;

private:
  void read(mlir::Value operand, const net::Boxes &domain, mlir::AffineMap map);
  void readAlike(mlir::Value operand, const net::Boxes &domain,
                 int64_t first = 0, int64_t count = 0, int64_t own = 0);
  void pullAttention(net::Attending op);

  Ranges ranges;
  llvm::DenseMap<mlir::Value, net::Boxes> needed;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_DEMAND_H
