//===- IndexingRules.cpp - The gradients of gathers and scatters ----------===//

#include "Rules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static Value fill(TensorBuilder &b, RankedTensorType type, double number) {
  return b.make<BroadcastOp>(type, b.number(type.getElementType(), number));
}

static Value scatter(TensorBuilder &b, Value table, Value indices,
                     Value updates, int64_t axis,
                     std::optional<ReduceKind> kind) {
  return b.make<ScatterOp>(table, indices, updates, axis,
                           kind ? ReduceKindAttr::get(b.getContext(), *kind)
                                : nullptr);
}

Value ferrule::addUpAt(TensorBuilder &b, Value terms, Value indices,
                       int64_t axis, int64_t extent) {
  Shape shape(shapeOf(terms));
  shape[axis] = extent;
  return scatter(b, fill(b, typeOf(terms).clone(shape), 0), indices, terms,
                 axis, ReduceKind::Sum);
}

static Pulled pullGather(GatherOp op, Pull pull) {
  TensorBuilder &b = pull.b;
  int64_t axis = axisOf(op);
  int64_t count = sizeOf(op.getIndices());
  Shape shape(shapeOf(op.getTable()));
  int64_t extent = std::exchange(shape[axis], count);
  if (!llvm::isInt<31>(std::max(extent, count)))
    return failure();
  return addUpAt(b, b.reshape(pull.gradient, shape),
                 b.reshape(op.getIndices(), count), axis, extent);
}

namespace {

/// The gradient of a scatter's table, or of its updates. Both are *terms* of
/// the result's elements.
class ScatterRule {
public:
  ScatterRule(ScatterOp op, Pull pull)
      : op(op), b(pull.b), axis(axisOf(op)), isTable(pull.operand == 0),
        g(b, pull.gradient), x(b, op->getOperand(pull.operand)) {}
  Term pull();

private:
  /// For each term, the element of `result` that it goes into.
  Term spread(Term result) {
    return isTable ? result
                   : Term(b, b.make<GatherOp>(result.getValue(),
                                              op.getIndices(), axis));
  }
  /// Combines what `function` makes of each element's terms. It is also given
  /// the result that the term went into.
  Term collect(ReduceKind kind, function_ref<Term(Term, Term)> function);
  /// Whether each update is in range and, if it `mustStay`, not overwritten.
  Term counts(bool mustStay);
  Term pullCombined(ReduceKind kind);

  ScatterOp op;
  TensorBuilder &b;
  int64_t axis;
  bool isTable;
  Term g, x;
};

} // namespace

Term ScatterRule::collect(ReduceKind kind,
                          function_ref<Term(Term, Term)> function) {
  Term own = function(Term(b, op.getTable()), Term(b, op));
  Term reached(b, b.make<GatherOp>(op, op.getIndices(), axis));
  Term others = function(Term(b, op.getUpdates()), reached);
  return {b, scatter(b, own.getValue(), op.getIndices(), others.getValue(),
                     axis, kind)};
}

Term ScatterRule::counts(bool mustStay) {
  // A gather of integers gives 0 out of range, so updates count from 1.
  Value indices = op.getIndices();
  Value own = b.count(sizeOf(indices), 1);
  Value marks = fill(b, typeOf(own).clone(shapeOf(op)[axis]), 1);
  if (mustStay)
    marks = scatter(b, marks, indices, own, 0, std::nullopt);
  Value isSame = b.compare(Comparison::Eq, b.make<GatherOp>(marks, indices, 0),
                           mustStay ? own : b.like(own, 1));
  return {b, b.alongAxis(isSame, axis, rankOf(op))};
}

Term ScatterRule::pullCombined(ReduceKind kind) {
  if (kind == ReduceKind::Sum)
    return spread(g);
  if (kind == ReduceKind::Prod) {
    // A term's slope is the product of the others, also where some are zero.
    auto zero = [](Term t, Term) { return where(isEqual(t, 0), t.like(1)); };
    auto factor = [](Term t, Term) {
      return select(isEqual(t, 0), t.like(1), t);
    };
    Term zeros = spread(collect(ReduceKind::Sum, zero));
    return where(isEqual(zeros, zero(x, x)),
                 spread(g * collect(kind, factor)) / factor(x, x));
  }
  // Equal extremes share the gradient, and a NaN is one.
  auto hit = [](Term t, Term y) {
    return where(isEqual(t, y).apply<OrOp>(t.compare(Comparison::Ne, t)),
                 t.like(1));
  };
  Term own = hit(x, spread(Term(b, op)));
  return where(0 < own, spread(g / collect(ReduceKind::Sum, hit)));
}

Term ScatterRule::pull() {
  std::optional<ReduceKind> kind = op.getCombine();
  if (!isTable) {
    Term whole = kind ? pullCombined(*kind) : spread(g);
    return where(counts(/*mustStay=*/!kind), whole);
  }
  if (kind)
    return pullCombined(*kind);
  Value zeros = fill(b, typeOf(op.getUpdates()).clone(b.getF32Type()), 0);
  return {b, scatter(b, g.getValue(), op.getIndices(), zeros, axis, kind)};
}

void ferrule::attachIndexingRules(MLIRContext &context) {
  attachRule<GatherOp>(
      context, [](GatherOp op, Pull pull) { return pullGather(op, pull); });
  attachRule<ScatterOp>(context, [](ScatterOp op, Pull pull) -> Pulled {
    return pull.b.convert(ScatterRule(op, pull).pull().getValue(),
                          elementOf(op));
  });
}
