//===- Attention.cpp - What net.attention takes, and what it stands for ---===//

#include "dialects/Net/Dims.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule::net;

Value AttentionOp::getNewScores() { return getBody()->back().getOperand(0); }

Value AttentionOp::getMask() {
  Operation &yield = getBody()->back();
  return yield.getNumOperands() > 1 ? yield.getOperand(1) : Value();
}

int64_t AttentionOp::countParts() {
  return llvm::divideCeilSigned(
      countKeys(), static_cast<int64_t>(getPart().value_or(countKeys())));
}

Index AttentionOp::findHead(Value operand, IndexRef batch) {
  Index head;
  for (auto [position, queries, own] :
       llvm::zip(batch, shapeOf(getQuery()), shapeOf(operand)))
    head.push_back(position.floorDiv(queries / own));
  return head;
}

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

/// `shape` with another last extent.
static Shape withLast(ShapeRef shape, int64_t extent) {
  Shape changed(shape);
  changed.back() = extent;
  return changed;
}

static bool broadcastsTo(Value value, ShapeRef shape) {
  FailureOr<Shape> both = broadcastShapes(std::nullopt, shapeOf(value), shape);
  return succeeded(both) && ShapeRef(*both) == shape;
}

static LogicalResult verifyOperands(AttentionOp op) {
  ShapeRef query = shapeOf(op.getQuery());
  ShapeRef key = shapeOf(op.getKey());
  ShapeRef value = shapeOf(op.getValue());
  if (query.size() < 2 || key.size() != query.size() ||
      value.size() != query.size())
    return op.emitOpError("needs queries, keys and values of one rank, of at "
                          "least 2");
  if (key.back() != query.back() ||
      elementOf(op.getKey()) != elementOf(op.getQuery()))
    return op.emitOpError("needs queries and keys of one depth and type");
  if (value.end()[-2] != op.countKeys())
    return op.emitOpError("has ")
           << op.countKeys() << " keys, but " << value.end()[-2] << " values";
  for (ShapeRef shared : {key, value})
    for (auto [queries, own] : llvm::zip(query.drop_back(2), shared))
      if (queries % own != 0)
        return op.emitOpError("cannot share ")
               << own << " key or value heads among " << queries
               << " query heads";
  Shape spans = withLast(query, 4);
  spans.end()[-2] =
      llvm::divideCeilSigned(query.end()[-2], AttentionOp::spanQueries);
  if (op.getSpans() &&
      (rankOf(op.getSpans()) < 2 || shapeOf(op.getSpans()).back() != 4 ||
       !broadcastsTo(op.getSpans(), spans)))
    return op.emitOpError("needs spans that broadcast to ") << describe(spans);
  return success();
}

LogicalResult AttentionOp::verify() {
  std::optional<StringRef> keys = getPresentKeys();
  if (failed(verifyOperands(*this)) ||
      (keys && failed(verifyExtent(*this, *keys))))
    return failure();
  Shape shape = withLast(shapeOf(getQuery()), shapeOf(getValue()).back());
  if (getPart())
    shape.insert(shape.begin(), countParts());
  if (Type type = typeOf(getValue()).clone(shape);
      getResult().getType() != type)
    return emitOpError("gives a ") << type;
  if (Type type = RankedTensorType::get(withLast(shape, 1),
                                        Float32Type::get(getContext()));
      getLogSumExp() && getLogSumExp().getType() != type)
    return emitOpError("gives a ") << type << " as its second result";
  return success();
}

LogicalResult AttentionOp::verifyRegions() {
  Block &body = *getBody();
  auto scores =
      RankedTensorType::get(withLast(shapeOf(getQuery()), countKeys()),
                            Float32Type::get(getContext()));
  SmallVector<Type> arguments{scores};
  llvm::append_range(arguments, getCaptures().getTypes());
  if (TypeRange(body.getArgumentTypes()) != TypeRange(arguments) ||
      !isWithinLimits(scores))
    return emitOpError("needs a region that takes (") << arguments << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::is_contained({1U, 2U}, body.back().getNumOperands()) ||
      getNewScores().getType() != scores)
    return emitOpError("must yield a ") << scores << ", and may yield a mask";

  DenseSet<Value> fromScores{getScores()};
  for (Operation &op : body.without_terminator()) {
    if (!isPointwise(&op))
      return op.emitOpError("is not pointwise, so it cannot change scores");
    if (llvm::none_of(op.getOperands(), [&](Value operand) {
          return fromScores.contains(operand);
        }))
      continue;
    if (!isa<Elementwise>(op) || shapeOf(op.getResult(0)) != scores.getShape())
      return op.emitOpError("reads scores, so it must be elementwise and keep "
                            "their shape");
    fromScores.insert(op.getResult(0));
  }
  if (!fromScores.contains(getNewScores()))
    return emitOpError("must make its new scores of the old ones");
  if (Value mask = getMask();
      mask && (fromScores.contains(mask) || !elementOf(mask).isInteger(1) ||
               !broadcastsTo(mask, scores.getShape())))
    return emitOpError("needs a mask of i1 that broadcasts to the scores, and "
                       "does not depend on them");
  return success();
}

//===----------------------------------------------------------------------===//
// The decomposition
//===----------------------------------------------------------------------===//

constexpr double infinity = std::numeric_limits<double>::infinity();

/// `operand` with a head for each of the queries', unless a product broadcasts
/// it anyway.
static Value shareHeads(ImplicitLocOpBuilder &b, AttentionOp op,
                        Value operand) {
  Shape shape(shapeOf(operand));
  for (auto [own, queries] :
       llvm::zip(shape, shapeOf(op.getQuery()).drop_back(2)))
    own = own == 1 ? 1 : queries;
  if (ShapeRef(shape) == shapeOf(operand))
    return operand;
  Index at = identityIndex(b.getContext(), std::ssize(shape));
  Index source = op.findHead(operand, IndexRef(at).drop_back(2));
  llvm::append_range(source, IndexRef(at).take_back(2));
  return RemapOp::create(b, typeOf(operand).clone(shape), operand,
                         AffineMap::get(at.size(), 0, source, b.getContext()),
                         APFloat(0.0));
}

/// For each part, whether each key belongs to it.
static Value buildPartMask(ImplicitLocOpBuilder &b, AttentionOp op) {
  Shape parts(rankOf(op.getResult()), 1);
  parts.front() = op.countParts();
  auto count = [&](ShapeRef shape) {
    return IotaOp::create(b, RankedTensorType::get(shape, b.getI32Type()), 0);
  };
  Value keys = count(op.countKeys());
  Value own =
      DivOp::create(b, keys,
                    buildNumber(b, b.getI32Type(),
                                static_cast<double>(op.getPart().value_or(1))));
  return CompareOp::create(b, Comparison::Eq, own, count(parts));
}

static Value buildLogSumExp(ImplicitLocOpBuilder &b, Value scores) {
  auto reduce = [&](ReduceKind kind, Value x) -> Value {
    return ReduceOp::create(b, kind, x, ShapeRef(-1), /*keep_dims=*/true);
  };
  Value peak = reduce(ReduceKind::Max, scores);
  peak = MaxOp::create(
      b, peak,
      buildNumber(b, b.getF32Type(), std::numeric_limits<float>::lowest()));
  Value powers = ExpOp::create(b, SubOp::create(b, scores, peak));
  return AddOp::create(b, LogOp::create(b, reduce(ReduceKind::Sum, powers)),
                       peak);
}

SmallVector<Value> AttentionOp::decompose(ImplicitLocOpBuilder &b,
                                          ValueRange operands) {
  Adaptor given(operands, *this);
  auto multiply = [&](Value lhs, Value rhs, bool transposes) -> Value {
    return MatmulOp::create(
        b, lhs, shareHeads(b, *this, rhs), /*transpose_lhs=*/false, transposes,
        elementOf(lhs).isF32() ? getPrecisionAttr() : nullptr);
  };
  auto convert = [&](Value x, Type element) {
    return b.createOrFold<CastOp>(typeOf(x).clone(element), x,
                                  /*relaxed=*/!element.isF32());
  };
  auto hide = [&](Value scores, Value seen) -> Value {
    return SelectOp::create(b, seen, scores,
                            buildNumber(b, b.getF32Type(), -infinity));
  };

  // A cast that is a product's only reader gets the accumulators unrounded.
  IRMapping copies;
  copies.map(getScores(), convert(multiply(given.getQuery(), given.getKey(),
                                           /*transposes=*/true),
                                  b.getF32Type()));
  copies.map(getBody()->getArguments().drop_front(), given.getCaptures());
  for (Operation &op : getBody()->without_terminator())
    b.clone(op, copies);
  Value scores = copies.lookup(getNewScores());
  if (getMask())
    scores = hide(scores, copies.lookup(getMask()));
  if (getPart())
    scores = hide(scores, buildPartMask(b, *this));
  Value values = given.getValue();
  if (std::optional<StringRef> keys = getPresentKeys()) {
    auto present = [&](ShapeRef shape, ArrayRef<StringRef> extents) {
      return PresentOp::create(b, RankedTensorType::get(shape, b.getI1Type()),
                               b.getStrArrayAttr(extents));
    };
    scores = hide(scores, present(countKeys(), *keys));
    values = SelectOp::create(b, present({countKeys(), 1}, {*keys, ""}), values,
                              buildNumber(b, elementOf(values), 0));
  }

  Value shares =
      SoftmaxOp::create(b, scores, ShapeRef(-1), /*log=*/false, getSafe());
  if (getClearsNan()) {
    Value isNan = CompareOp::create(b, Comparison::Ne, shares, shares);
    shares =
        SelectOp::create(b, isNan, buildNumber(b, b.getF32Type(), 0), shares);
  }
  SmallVector<Value> results{multiply(convert(shares, elementOf(getValue())),
                                      values, /*transposes=*/false)};
  if (getLogSumExp())
    results.push_back(buildLogSumExp(b, scores));
  return results;
}
