//===- Products.cpp - Matrix products and contractions --------------------===//

#include "Array.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

namespace {
/// The elements of a matrix operand that one sum runs through.
struct Line {
  /// `at` is the result's point, and `own` the index that this operand keeps.
  Line(const Array &matrix, PointRef at, int64_t own, bool isRow)
      : stride(isRow ? 1 : matrix.shape.back()) {
    Point first(at.drop_back(2));
    first.append({isRow ? own : 0, isRow ? 0 : own});
    start = &matrix.values[matrix.locate(first)];
  }
  double operator[](int64_t index) const { return start[index * stride]; }

  const double *start;
  int64_t stride;
};

/// An operand of a contraction.
struct Factor {
  Factor(ContractOp op, const Array &operand, AffineMap map)
      : operand(&operand), map(map), over(op.getOver()), lines(shapeOf(op)) {
    for (auto [dim, extent] : llvm::enumerate(lines))
      if (!map.isFunctionOfDim(dim))
        extent = 1;
  }

  /// Appends the elements that the sum at the result's point `at` runs through.
  void gather(PointRef at, std::vector<double> &elements) const {
    forEachPoint(over, [&](PointRef summed) {
      Point index(at);
      llvm::append_range(index, summed);
      elements.push_back(operand->getOr(applyMap(map, index), 0));
    });
  }

  const Array *operand;
  AffineMap map;
  PointRef over;
  /// The result's shape, with 1 along the dimensions in which all sums read the
  /// same elements.
  Point lines;
};
} // namespace

static Array evaluate(MatmulOp op, Operands get) {
  const Array &lhs = *get(op.getLhs());
  const Array &rhs = *get(op.getRhs());
  int64_t depth = lhs.shape[lhs.getDim(op.getTransposeLhs() ? -2 : -1)];
  return Array::of(shapeOf(op), [&](PointRef at) {
    Line left(lhs, at, at[at.size() - 2], !op.getTransposeLhs());
    Line right(rhs, at, at.back(), op.getTransposeRhs());
    double sum = 0;
    for (int64_t k : llvm::seq(depth))
      sum += left[k] * right[k];
    return sum;
  });
}

static Array evaluate(LinearOp op, Operands get) {
  const Array &input = *get(op.getInput());
  const Array &weight = *get(op.getWeight());
  const Array *bias = get(op.getBias());
  int64_t depth = input.shape.back();
  return Array::of(shapeOf(op), [&](PointRef at) {
    Point first(at);
    first.back() = 0;
    const double *row = &input.values[input.locate(first)];
    double sum = bias ? (*bias)[at] : 0;
    for (int64_t k : llvm::seq(depth))
      sum += row[k] * weight.values[at.back() * depth + k];
    return sum;
  });
}

/// Index maps are slow to apply, so each line is gathered once. Only the
/// operand with fewer lines has all of them in memory.
static Array evaluate(ContractOp op, Operands get) {
  Factor many(op, *get(op.getLhs()), op.getLhsMap());
  Factor few(op, *get(op.getRhs()), op.getRhsMap());
  if (llvm::product_of(many.lines) < llvm::product_of(few.lines))
    std::swap(many, few);
  std::vector<double> kept;
  forEachPoint(few.lines, [&](PointRef at) { few.gather(at, kept); });

  Array result(shapeOf(op));
  Point sharing = result.shape;
  for (auto [extent, own] : llvm::zip_equal(sharing, many.lines))
    extent /= own;
  forEachPoint(many.lines, [&](PointRef first) {
    std::vector<double> line;
    many.gather(first, line);
    forEachPoint(sharing, [&](PointRef step) {
      Point at(first);
      for (auto [index, distance] : llvm::zip_equal(at, step))
        index += distance;
      const double *other = &kept[locate(few.lines, at) * line.size()];
      result[at] = std::inner_product(line.begin(), line.end(), other, 0.0);
    });
  });
  return result;
}

std::optional<Array> reference::evaluateProduct(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<MatmulOp, LinearOp, ContractOp>(
          [&](auto product) { return evaluate(product, get); })
      .Default(std::nullopt);
}
