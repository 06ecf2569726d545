//===- DimFlow.h - Where the dimensions that vary go ----------------------===//

#ifndef FERRULE_ANALYSIS_DIMFLOW_H
#define FERRULE_ANALYSIS_DIMFLOW_H

#include "dialects/Net/Dims.h"

namespace ferrule {

/// An axis may hold a dimension beside others, as one digit of its index:
/// `index / stride % size`.
struct Digit {
  int64_t dim, axis, stride;
  auto operator<=>(const Digit &) const = default;
};
/// Sorted.
using Digits = llvm::SmallVector<Digit, 2>;

/// Follows the dimensions through general forms.
class DimFlow {
public:
  /// `sizes` are those that the types are written for.
  explicit DimFlow(net::ShapeRef sizes) : sizes(sizes) {}

  Digits get(mlir::Value value) const { return digits.lookup(value); }
  void set(mlir::Value value, Digits own);

  /// What an op does with its operands' digits.
  struct Work {
    /// A contraction's result and sums, a row op's operand, or else the result.
    net::Shape shape;
    Digits digits;
    /// A dimension that the op does not take whole and index by index, or -1.
    int64_t broken = -1;
  };
  /// Sets the digits of `op`'s result, and leaves out those that it breaks.
  Work follow(mlir::Operation *op);

private:
  void read(Work &work, mlir::ValueRange operands,
            llvm::ArrayRef<mlir::AffineMap> maps) const;
  void followReshape(net::ReshapeOp op, Work &work) const;

  net::Shape sizes;
  llvm::DenseMap<mlir::Value, Digits> digits;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_DIMFLOW_H
