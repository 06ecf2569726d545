//===- AnchorRules.cpp - The gradients of contractions and row ops --------===//

#include "Inversion.h"
#include "Rules.h"
#include "dialects/Net/Box.h"
#include "ferrule/Analysis/Anchors.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// The gradient of one factor is a contraction of the other with the result's.
static Pulled pullContract(ContractOp op, Pull pull) {
  TensorBuilder &b = pull.b;
  MLIRContext *context = b.getContext();
  std::array maps{op.getLhsMap(), op.getRhsMap()};
  Value own = op->getOperand(pull.operand);
  Value other = op->getOperand(1 - pull.operand);
  Shape domain = getDomain(op);
  std::optional<Inversion> inverse =
      Inversion::of(maps[pull.operand], domain, shapeOf(own), rankOf(op),
                    /*skipsTaps=*/false);
  Shape guarded(shapeOf(op));
  guarded.append(inverse ? inverse->guards.size() : 0, 1);

  if (!inverse || !isWithinLimits(guarded) || !isWithinLimits(inverse->shape) ||
      !isWithinLimits(inverse->free)) {
    if (!isWithinLimits(domain))
      return failure();
    Value terms =
        b.make<MulOp>(b.alongAxis(pull.gradient, 0, std::ssize(domain)),
                      b.make<RemapOp>(typeOf(op).clone(domain), other,
                                      maps[1 - pull.operand], APFloat(0.0)));
    return pullThrough(b, terms, maps[pull.operand], own);
  }

  if (inverse->free.empty())
    inverse->free = {1};
  auto mapOf = [&](IndexRef index) {
    return AffineMap::get(inverse->shape.size() + inverse->free.size(), 0,
                          index, context);
  };
  Index at(IndexRef(inverse->index).take_front(rankOf(op)));
  at.append(inverse->guards);
  std::pair lhs{b.reshape(pull.gradient, guarded), mapOf(at)};
  std::pair rhs{other, maps[1 - pull.operand].compose(mapOf(inverse->index))};
  // Whichever selects the result's last dimension plays the weights.
  if (pull.operand == 1 && !inverse->shape.empty() &&
      !rhs.second.isFunctionOfDim(inverse->shape.size() - 1))
    std::swap(lhs, rhs);
  return b.reshape(b.make<ContractOp>(typeOf(own).clone(inverse->shape),
                                      lhs.first, rhs.first, lhs.second,
                                      rhs.second, inverse->free,
                                      op.getPrecisionAttr()),
                   shapeOf(own));
}

//===----------------------------------------------------------------------===//
// Row ops
//===----------------------------------------------------------------------===//

/// The shape of `op`'s operand with 1 for each axis or, if `alongRow`, with 1
/// for all else.
static Shape collapse(RowOp op, bool alongRow = false) {
  ShapeRef whole = shapeOf(op->getOperand(0));
  Shape shape = alongRow ? Shape(whole.size(), 1) : Shape(whole);
  for (int64_t axis : op.getAxes()) {
    int64_t dim = resolveAxis(axis, std::ssize(whole));
    shape[dim] = alongRow ? whole[dim] : 1;
  }
  return shape;
}

static Term pullExtreme(ReduceOp op, TensorBuilder &b, Term g) {
  Term x(b, op.getInput());
  Term y(b, b.reshape(op, collapse(op)));
  // A NaN is the extreme of its row, and equals nothing.
  Term hit = isEqual(x, y).apply<OrOp>(x.compare(Comparison::Ne, x));
  if (!op.getFirst())
    return where(
        hit, g / where(hit, g.like(1)).reduce(ReduceKind::Sum, op.getAxes()));
  Term place(b, b.widen(b.count(collapse(op, /*alongRow=*/true))));
  Term places =
      select(hit, place, g.like(std::numeric_limits<float>::infinity()));
  Term first(b, b.reshape(b.make<ReduceOp>(ReduceKind::Min, places.getValue(),
                                           op.getAxes()),
                          collapse(op)));
  return where(isEqual(place, first), g);
}

/// An element's slope is the product of the others, also where some are zero.
static Term pullProduct(ReduceOp op, Term x, Term g) {
  Term isZero = isEqual(x, 0);
  Term zero = where(isZero, x.like(1));
  Term factor = select(isZero, x.like(1), x);
  return where(isEqual(zero.reduce(ReduceKind::Sum, op.getAxes()), zero),
               g * factor.reduce(ReduceKind::Prod, op.getAxes()) / factor);
}

static Term pullRow(ReduceOp op, TensorBuilder &b, Value gradient) {
  Term g(b, b.reshape(gradient, collapse(op)));
  Value input = op.getInput();
  switch (op.getKind()) {
  case ReduceKind::Max:
  case ReduceKind::Min:
    return pullExtreme(op, b, g);
  case ReduceKind::Prod:
    return pullProduct(op, Term(b, input), g);
  case ReduceKind::Mean:
    g = g *
        (static_cast<double>(sizeOf(op)) / static_cast<double>(sizeOf(input)));
    break;
  case ReduceKind::Sum:
    break;
  }
  return {b, b.make<BroadcastOp>(typeOf(input).clone(b.getF32Type()),
                                 g.getValue())};
}

static Term pullRow(SoftmaxOp op, TensorBuilder &b, Value gradient) {
  Term g(b, gradient);
  Term y(b, op);
  if (op.getLog())
    return g - y.apply<ExpOp>() * g.reduce(ReduceKind::Sum, op.getAxes());
  return y * (g - (g * y).reduce(ReduceKind::Sum, op.getAxes()));
}

/// What `gradient` has been multiplied by last, if that is the same all along
/// each row of `op`, as a batch norm's gain is.
static Value findRowGain(RowOp op, Value gradient) {
  auto product = gradient.getDefiningOp<MulOp>();
  if (!product || product.getLhs().getType() != gradient.getType())
    return nullptr;
  Shape row = collapse(op);
  FailureOr<Shape> both =
      broadcastShapes(std::nullopt, shapeOf(product.getRhs()), row);
  return succeeded(both) && *both == row ? product.getRhs() : Value();
}

static Term pullRow(NormalizeOp op, TensorBuilder &b, Value gradient) {
  auto mean = [&](Term x) { return x.reduce(ReduceKind::Mean, op.getAxes()); };
  Term y(b, op);
  Term x(b, op.getInput());
  Term variance =
      op.getCentered()
          ? Term(b,
                 b.takeStatistic(
                     b.make<NormStatisticsOp>(op.getInput(), op.getAxes()), 2))
          : mean(x * x);
  Term scale = (variance + op.getEpsilon().convertToDouble()).apply<RsqrtOp>();
  Term g(b, gradient);
  Value gain = findRowGain(op, gradient);
  if (!gain)
    return ((op.getCentered() ? g - mean(g) : g) - y * mean(g * y)) * scale;

  // Without the gain, the sums are the gradients of the gain and of the shift.
  g = Term(b, gradient.getDefiningOp()->getOperand(0));
  auto share = [&](Term terms) {
    return Term(b, sumTo(b, terms.getValue(), variance.getValue())) *
           (1 / static_cast<double>(RowShape(op).columns.getSize()));
  };
  return ((op.getCentered() ? g - share(g) : g) - y * share(g * y)) *
         (scale * Term(b, gain));
}

static Term pullRow(NormStatisticsOp op, TensorBuilder &b, Value gradient) {
  auto take = [&](Value statistics, int64_t number) {
    return Term(b, b.takeStatistic(statistics, number));
  };
  Term deviation = Term(b, op.getInput()) - take(op, 0) - take(op, 1);
  return (take(gradient, 0) + 2 * take(gradient, 2) * deviation) /
         static_cast<double>(RowShape(op).columns.getSize());
}

/// Each running extreme's gradient goes to the latest element that equals it.
static Value pullExtremes(ScanOp op, TensorBuilder &b, Term g) {
  Term x(b, op.getInput());
  Term leads =
      isEqual(x, Term(b, op)).apply<OrOp>(x.compare(Comparison::Ne, x));
  Value places = b.count(shapeOf(op));
  bool isReverse = op.getReverse();
  places = b.make<SelectOp>(leads.getValue(), places,
                            b.like(places, isReverse ? sizeOf(op) : 0));
  places = b.make<ScanOp>(isReverse ? ReduceKind::Min : ReduceKind::Max, places,
                          op.getAxes(), isReverse);
  return b.reshape(addUpAt(b, b.reshape(g.getValue(), sizeOf(op)),
                           b.reshape(places, sizeOf(op)), 0, sizeOf(op)),
                   shapeOf(op));
}

static Pulled pullScan(ScanOp op, Pull pull) {
  TensorBuilder &b = pull.b;
  auto scan = [&](ReduceKind kind, Term x, bool backwards) {
    return Term(b, b.make<ScanOp>(kind, x.getValue(), op.getAxes(),
                                  op.getReverse() != backwards));
  };
  Term g(b, pull.gradient);
  if (op.getKind() == ReduceKind::Prod) {
    // Behind the first zero, no element has a slope. That zero's own is the
    // product of the others.
    Term x(b, op.getInput());
    Term isZero = isEqual(x, 0);
    Term zeros = scan(ReduceKind::Sum, where(isZero, x.like(1)), false);
    Term isFirst = isZero.apply<AndOp>(isEqual(zeros, 1));
    Term others = scan(ReduceKind::Prod, select(isFirst, x.like(1), x), false);
    Term early = scan(ReduceKind::Sum, g * Term(b, op), true) / x;
    g = select(isEqual(zeros, 0), early,
               where(isFirst, scan(ReduceKind::Sum, g * others, true)));
  } else if (op.getKind() == ReduceKind::Sum) {
    g = scan(ReduceKind::Sum, g, true);
  } else if (llvm::isInt<31>(sizeOf(op))) {
    g = Term(b, pullExtremes(op, b, g));
  } else {
    return failure();
  }
  return b.convert(g.getValue(), elementOf(op));
}

void ferrule::attachAnchorRules(MLIRContext &context) {
  attachRule<ContractOp>(
      context, [](ContractOp op, Pull pull) { return pullContract(op, pull); });
  attachRule<ScanOp>(context,
                     [](ScanOp op, Pull pull) { return pullScan(op, pull); });
  attachRule<ReduceOp, SoftmaxOp, NormalizeOp, NormStatisticsOp>(
      context, [](auto op, Pull pull) -> Pulled {
        return pull.b.convert(pullRow(op, pull.b, pull.gradient).getValue(),
                              elementOf(op.getInput()));
      });
}
