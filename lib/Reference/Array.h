//===- Array.h - The reference's tensors, and its groups of ops -----------===//

#ifndef FERRULE_LIB_REFERENCE_ARRAY_H
#define FERRULE_LIB_REFERENCE_ARRAY_H

#include "dialects/Net/Net.h"

namespace ferrule::reference {

using Point = llvm::SmallVector<int64_t, 8>;
using PointRef = llvm::ArrayRef<int64_t>;

/// Calls `visit` on each index of `shape`, in row-major order.
inline void forEachPoint(PointRef shape,
                         llvm::function_ref<void(PointRef)> visit) {
  Point point(shape.size());
  for (int64_t left = llvm::product_of(shape); left > 0; --left) {
    visit(point);
    for (size_t dim = shape.size();
         dim > 0 && ++point[dim - 1] == shape[dim - 1];)
      point[--dim] = 0;
  }
}

/// The place of `point` in that order. As in broadcasting, leading indices
/// beyond the rank and indices along dimensions of size 1 do not matter.
inline size_t locate(PointRef shape, PointRef point) {
  int64_t offset = 0;
  for (auto [index, size] :
       llvm::zip_equal(point.take_back(shape.size()), shape))
    offset = offset * size + (size == 1 ? 0 : index);
  return offset;
}

struct Array {
  explicit Array(PointRef shape, double fill = 0)
      : shape(shape), values(llvm::product_of(shape), fill) {}

  /// The array with `compute(point)` at each point.
  static Array of(PointRef shape,
                  llvm::function_ref<double(PointRef)> compute) {
    Array array(shape);
    auto next = array.values.begin();
    forEachPoint(shape, [&](PointRef point) { *next++ = compute(point); });
    return array;
  }

  size_t locate(PointRef point) const {
    return reference::locate(shape, point);
  }
  double operator[](PointRef point) const { return values[locate(point)]; }
  double &operator[](PointRef point) { return values[locate(point)]; }

  bool contains(PointRef point) const {
    for (auto [index, size] : llvm::zip_equal(point, shape))
      if (index < 0 || index >= size)
        return false;
    return true;
  }
  double getOr(PointRef point, double outside) const {
    return contains(point) ? (*this)[point] : outside;
  }

  int64_t getRank() const { return std::ssize(shape); }
  /// The dimension that a possibly negative `axis` names.
  size_t getDim(int64_t axis) const { return (axis + getRank()) % getRank(); }

  Point shape;
  std::vector<double> values;
  /// As in `Estimate`, or empty.
  std::vector<double> radii;
};

/// The value of each operand, or null for one that is absent.
using Operands = llvm::function_ref<const Array *(mlir::Value)>;

inline double larger(double a, double b) {
  return a > b || std::isnan(a) ? a : b;
}
inline double smaller(double a, double b) {
  return a < b || std::isnan(a) ? a : b;
}

/// One step of a reduction of `element`s. Integers wrap around.
double combine(net::ReduceKind kind, mlir::Type element, double a, double b);

/// How far apart two outcomes are. Two NaNs are the same outcome.
inline double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isfinite(a) && std::isfinite(b)
             ? std::abs(a - b)
             : std::numeric_limits<double>::infinity();
}

/// The point that an index map takes `point` to.
Point applyMap(mlir::AffineMap map, PointRef point);

/// Evaluates any op that computes from its operands.
Array evaluateOp(mlir::Operation *op, Operands get);

// Each of these evaluates the ops of one group, and returns nothing for others.
std::optional<Array> evaluateElementwise(mlir::Operation *op, Operands get);
std::optional<Array> evaluateView(mlir::Operation *op, Operands get);
std::optional<Array> evaluateIndexing(mlir::Operation *op, Operands get);
std::optional<Array> evaluateRandom(mlir::Operation *op, Operands get);
std::optional<Array> evaluateProduct(mlir::Operation *op, Operands get);
std::optional<Array> evaluateWindowed(mlir::Operation *op, Operands get);
std::optional<Array> evaluateStatistic(mlir::Operation *op, Operands get);

} // namespace ferrule::reference

#endif // FERRULE_LIB_REFERENCE_ARRAY_H
