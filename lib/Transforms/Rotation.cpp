//===- Rotation.cpp - Finding rotary positions, however they are spelt ----===//
//
// Each half of the result is followed back to a linear form. That finds
// `x cos + rotate_half(x) sin`, a concat of two rotated halves, and a stack of
// rotated pairs alike.
//
//===----------------------------------------------------------------------===//

#include "Rotation.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The longest spelling has about half as many ops.
constexpr size_t maxVisits = 64;

namespace {

struct Term {
  /// A value that no op of a rotation makes, and the half of it that is read.
  Value input;
  int64_t half;
  Rotation::Factor factor = {};
};
using Terms = SmallVector<Term, 2>;

class Tracer {
public:
  explicit Tracer(Value result)
      : shape(shapeOf(result)), element(elementOf(result)) {}

  /// One `half` of `value` as a sum, or nothing. A value that is only as wide
  /// as a half stands for both.
  Terms trace(Value value, int64_t half);

  SetVector<Operation *> ops;

private:
  int64_t getHalf() const { return shape.back() / 2; }
  bool hasAllRows(Value value) const {
    return rankOf(value) == std::ssize(shape) &&
           shapeOf(value).drop_back() == shape.drop_back();
  }
  Terms traceProduct(MulOp op, int64_t half);
  Terms traceOp(Operation *op, int64_t half);

  ShapeRef shape;
  Type element;
  size_t visits = 0;
};

} // namespace

static Terms negate(Terms terms) {
  for (Term &term : terms)
    term.factor.isNegated = !term.factor.isNegated;
  return terms;
}

/// A table is broadcast over heads, and so is the smaller operand.
Terms Tracer::traceProduct(MulOp op, int64_t half) {
  auto [x, table] = std::pair<Value, Value>(op.getLhs(), op.getRhs());
  if (sizeOf(x) < sizeOf(table))
    std::swap(x, table);
  if (rankOf(table) == 0 || shapeOf(table).back() != shapeOf(op).back())
    return {};
  Terms terms = trace(x, half);
  for (Term &term : terms) {
    if (term.factor.table)
      return {};
    term.factor.table = table;
    term.factor.start =
        shapeOf(table).back() == getHalf() ? 0 : half * getHalf();
  }
  return terms;
}

Terms Tracer::traceOp(Operation *op, int64_t half) {
  if (auto product = dyn_cast<MulOp>(op))
    return traceProduct(product, half);
  if (isa<NegOp>(op))
    return negate(trace(op->getOperand(0), half));
  // A rounding that is coarser than the result's own must stay.
  if (auto cast = dyn_cast<CastOp>(op))
    return elementOf(cast).isF32() || elementOf(cast) == element
               ? trace(cast.getInput(), half)
               : Terms();
  if (isa<ConcatOp>(op))
    return op->getNumOperands() == 2 &&
                   shapeOf(op->getOperand(0)).back() == getHalf()
               ? trace(op->getOperand(half), half)
               : Terms();
  if (auto slice = dyn_cast<SliceOp>(op)) {
    int64_t start = slice.getStart().back();
    return slice.getStep() || start % getHalf() != 0 ||
                   shapeOf(slice).back() != getHalf()
               ? Terms()
               : trace(slice.getInput(), start / getHalf());
  }
  Terms terms = trace(op->getOperand(0), half);
  Terms more = trace(op->getOperand(1), half);
  if (terms.empty() || more.empty())
    return {};
  terms.append(isa<SubOp>(op) ? negate(more) : more);
  return terms;
}

Terms Tracer::trace(Value value, int64_t half) {
  if (!hasAllRows(value) || !isWideFloat(elementOf(value)) ||
      ++visits > maxVisits)
    return {};
  int64_t width = shapeOf(value).back();
  Operation *op = value.getDefiningOp();
  if (width != shape.back() && width != getHalf())
    return {};
  if (!isa_and_present<AddOp, SubOp, MulOp, NegOp, CastOp, ConcatOp, SliceOp>(
          op))
    return width == shape.back() ? Terms{{value, half}} : Terms();
  ops.insert(op);
  return traceOp(op, half);
}

std::optional<Rotation> Rotation::find(Value result) {
  if (rankOf(result) == 0 || shapeOf(result).back() % 2 != 0)
    return std::nullopt;
  Tracer tracer(result);
  Rotation rotation{.input = nullptr, .result = result, .factors = {}};
  for (auto [half, factors] : llvm::enumerate(rotation.factors)) {
    Terms terms = tracer.trace(result, static_cast<int64_t>(half));
    if (terms.size() != 2 || terms[0].half == terms[1].half)
      return std::nullopt;
    for (const Term &term : terms) {
      if (!term.factor.table ||
          (rotation.input && rotation.input != term.input))
        return std::nullopt;
      rotation.input = term.input;
      factors[term.half] = term.factor;
    }
  }
  auto isUsedWithin = [&](Value value) {
    return value == result ||
           llvm::all_of(value.getUsers(), [&](Operation *user) {
             return tracer.ops.contains(user);
           });
  };
  if (!isUsedWithin(rotation.input) ||
      !llvm::all_of(tracer.ops, [&](Operation *op) {
        return isUsedWithin(op->getResult(0));
      }))
    return std::nullopt;
  return rotation;
}
