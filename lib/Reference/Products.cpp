//===- Products.cpp - Matrix products and contractions --------------------===//

#include "Array.h"

#include "llvm/ADT/TypeSwitch.h"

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

static Array evaluate(ContractOp op, Operands get) {
  const Array &lhs = *get(op.getLhs());
  const Array &rhs = *get(op.getRhs());
  return Array::of(shapeOf(op), [&](PointRef at) {
    double sum = 0;
    forEachPoint(op.getOver(), [&](PointRef summed) {
      Point index(at);
      llvm::append_range(index, summed);
      sum += lhs.getOr(applyMap(op.getLhsMap(), index), 0) *
             rhs.getOr(applyMap(op.getRhsMap(), index), 0);
    });
    return sum;
  });
}

std::optional<Array> reference::evaluateProduct(Operation *op, Operands get) {
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<MatmulOp, LinearOp, ContractOp>(
          [&](auto product) { return evaluate(product, get); })
      .Default(std::nullopt);
}
