//===- Attention.cpp - What net.attention takes, and what it stands for ---===//

#include "dialects/Net/Dims.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule::net;

std::optional<std::pair<Value, double>> ferrule::net::findScaling(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<MulOp, DivOp>(op))
    return std::nullopt;
  Value scaled = op->getOperand(0);
  Value factor = op->getOperand(1);
  if (isa<MulOp>(op) && getNumber(scaled))
    std::swap(scaled, factor);
  // A few factors within these bounds keep their product within f32.
  std::optional<double> number = getNumber(factor);
  if (!number || std::isnan(*number) || *number < 0x1p-20 || *number > 0x1p20 ||
      scaled.getType() != value.getType())
    return std::nullopt;
  return std::pair(scaled, isa<MulOp>(op) ? *number : 1 / *number);
}

std::pair<Value, double> AttentionOp::splitScale() {
  constexpr int maxFactors = 4;
  std::pair split(getNewScores(), 1.0);
  for (int count = 0; count < maxFactors; ++count)
    if (auto scaling = findScaling(split.first))
      split = {scaling->first, split.second * scaling->second};
  return split;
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

static LogicalResult verifyOperands(Attending op) {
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
      llvm::divideCeilSigned(query.end()[-2], Attending::spanQueries);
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
  if (std::optional<APFloat> rate = getDropout();
      rate && (rate->isNegative() || !(rate->convertToDouble() < 1)))
    return emitOpError("needs a dropout rate from 0 to below 1");
  if (Type type = RankedTensorType::get(withLast(shape, keepsPeaks() ? 2 : 1),
                                        Float32Type::get(getContext()));
      getLogSumExp() && getLogSumExp().getType() != type)
    return emitOpError("gives a ") << type << " as its second result";
  return success();
}

LogicalResult AttentionGradientOp::verify() {
  if (failed(verifyOperands(*this)))
    return failure();
  if (getProbe().getType() != getQuery().getType() ||
      getValue().getType() != getKey().getType() ||
      shapeOf(getKey()).drop_back(2) != shapeOf(getQuery()).drop_back(2))
    return emitOpError("needs a probe like its queries, and values like its "
                       "keys, all of one batch");
  return success();
}

static RankedTensorType getScoresType(Attending op) {
  return RankedTensorType::get(withLast(shapeOf(op.getQuery()), op.countKeys()),
                               Float32Type::get(op.getContext()));
}

/// Checks the arguments and the ops of a region that takes so many `products`,
/// and its mask. Gives what follows from the products.
static FailureOr<DenseSet<Value>> verifyScoreOps(Attending op,
                                                 size_t products) {
  Block &body = *op.getBody();
  RankedTensorType scores = getScoresType(op);
  SmallVector<Type> arguments(products, scores);
  llvm::append_range(arguments, op.getCaptures().getTypes());
  if (TypeRange(body.getArgumentTypes()) != TypeRange(arguments) ||
      !isWithinLimits(scores))
    return op.emitOpError("needs a region that takes (") << arguments << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getNumOperands() == 0 ||
      body.back().getOperand(0).getType() != scores)
    return op.emitOpError("must yield a ")
           << scores << ", and may yield a mask";

  DenseSet<Value> fromScores(llvm::from_range,
                             body.getArguments().take_front(products));
  for (Operation &each : body.without_terminator()) {
    if (!isPointwise(&each))
      return each.emitOpError("is not pointwise, so it cannot change scores");
    if (llvm::none_of(each.getOperands(), [&](Value operand) {
          return fromScores.contains(operand);
        }))
      continue;
    if (!isa<Elementwise>(each) ||
        shapeOf(each.getResult(0)) != scores.getShape())
      return each.emitOpError("reads scores, so it must be elementwise and "
                              "keep their shape");
    fromScores.insert(each.getResult(0));
  }
  if (Value mask = op.getMask();
      mask &&
      (fromScores.contains(mask) || !broadcastsTo(mask, scores.getShape())))
    return op.emitOpError("needs a mask of i1 that broadcasts to the scores, "
                          "and does not depend on them");
  return fromScores;
}

LogicalResult AttentionOp::verifyRegions() {
  FailureOr<DenseSet<Value>> fromScores = verifyScoreOps(*this, 1);
  if (failed(fromScores))
    return failure();
  if (!fromScores->contains(getNewScores()))
    return emitOpError("must make its new scores of the old ones");
  if (getYields().size() != (getDropout() ? 2 : 1))
    return emitOpError("must yield draws exactly if it has dropout, and any "
                       "mask in i1");
  if (Value draws = getDraws();
      draws && (fromScores->contains(draws) || !elementOf(draws).isF32() ||
                !broadcastsTo(draws, shapeOf(getScores()))))
    return emitOpError("needs draws of f32 that broadcast to the scores, and "
                       "do not depend on them");
  return success();
}

LogicalResult AttentionGradientOp::verifyRegions() {
  FailureOr<DenseSet<Value>> fromScores = verifyScoreOps(*this, 2);
  if (failed(fromScores))
    return failure();
  if (getYields().size() > 2 || !llvm::all_of(getYields(), [&](Value weights) {
        return fromScores->contains(weights) && elementOf(weights).isF32();
      }))
    return emitOpError("must make one or two weights of f32 of its products");
  Shape shape(shapeOf(getQuery()));
  if (getYields().size() > 1)
    shape.insert(shape.begin(), 2);
  if (Type type = typeOf(getQuery()).clone(shape); getType() != type)
    return emitOpError("gives a ") << type;
  return success();
}

//===----------------------------------------------------------------------===//
// The decomposition
//===----------------------------------------------------------------------===//

constexpr double infinity = std::numeric_limits<double>::infinity();

/// `operand` with a head for each of the queries', unless a product broadcasts
/// it anyway.
static Value shareHeads(ImplicitLocOpBuilder &b, Attending op, Value operand) {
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

static Value buildLogSumExp(ImplicitLocOpBuilder &b, Value scores,
                            bool keepsPeaks) {
  auto reduce = [&](ReduceKind kind, Value x) -> Value {
    return ReduceOp::create(b, kind, x, ShapeRef(-1), /*keep_dims=*/true);
  };
  Value peak = reduce(ReduceKind::Max, scores);
  peak = MaxOp::create(
      b, peak,
      buildNumber(b, b.getF32Type(), std::numeric_limits<float>::lowest()));
  Value powers = ExpOp::create(b, SubOp::create(b, scores, peak));
  Value rest = LogOp::create(b, reduce(ReduceKind::Sum, powers));
  if (!keepsPeaks)
    return AddOp::create(b, rest, peak);
  rest = MaxOp::create(b, rest, buildNumber(b, b.getF32Type(), 0));
  return ConcatOp::create(b, ValueRange{peak, rest}, -1);
}

static Value convert(ImplicitLocOpBuilder &b, Value x, Type element) {
  return b.createOrFold<CastOp>(typeOf(x).clone(element), x,
                                /*relaxed=*/!element.isF32());
}

static Value multiply(ImplicitLocOpBuilder &b, Attending op, Value lhs,
                      Value rhs, bool transposes) {
  std::optional<Precision> precision = op.getPrecision();
  return MatmulOp::create(b, lhs, shareHeads(b, op, rhs),
                          /*transpose_lhs=*/false, transposes,
                          precision && elementOf(lhs).isF32()
                              ? PrecisionAttr::get(b.getContext(), *precision)
                              : nullptr);
}

/// A cast that is a product's only reader gets the accumulators unrounded.
static Value score(ImplicitLocOpBuilder &b, Attending op, Value lhs,
                   Value rhs) {
  return convert(b, multiply(b, op, lhs, rhs, /*transposes=*/true),
                 b.getF32Type());
}

static IRMapping inlineRegion(ImplicitLocOpBuilder &b, Attending op,
                              ValueRange products, ValueRange captures) {
  IRMapping copies;
  copies.map(op.getBody()->getArguments().take_front(products.size()),
             products);
  copies.map(op.getCaptureArguments(), captures);
  for (Operation &each : op.getBody()->without_terminator())
    b.clone(each, copies);
  return copies;
}

SmallVector<Value> AttentionOp::decompose(ImplicitLocOpBuilder &b,
                                          ValueRange operands) {
  Adaptor given(operands, *this);
  auto hide = [&](Value scores, Value seen) -> Value {
    return SelectOp::create(b, seen, scores,
                            buildNumber(b, b.getF32Type(), -infinity));
  };

  IRMapping copies =
      inlineRegion(b, *this, score(b, *this, given.getQuery(), given.getKey()),
                   given.getCaptures());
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
  if (getDropout())
    shares = DropoutOp::create(b, shares, copies.lookup(getDraws()),
                               getDropoutAttr());
  SmallVector<Value> results{multiply(b, *this,
                                      convert(b, shares, elementOf(values)),
                                      values, /*transposes=*/false)};
  if (getLogSumExp())
    results.push_back(buildLogSumExp(b, scores, keepsPeaks()));
  return results;
}

SmallVector<Value> AttentionGradientOp::decompose(ImplicitLocOpBuilder &b,
                                                  ValueRange operands) {
  Adaptor given(operands, *this);
  IRMapping copies =
      inlineRegion(b, *this,
                   {score(b, *this, given.getQuery(), given.getKey()),
                    score(b, *this, given.getProbe(), given.getValue())},
                   given.getCaptures());
  Type element = elementOf(getResult());
  auto addUp = [&](Value weights, Value terms) {
    weights = copies.lookup(weights);
    if (getMask())
      weights = SelectOp::create(b, copies.lookup(getMask()), weights,
                                 buildNumber(b, b.getF32Type(), 0));
    return multiply(b, *this, convert(b, weights, element), terms,
                    /*transposes=*/false);
  };
  Value sums =
      convert(b, addUp(getYields()[0], given.getKey()), b.getF32Type());
  Value scale = buildNumber(b, b.getF32Type(),
                            static_cast<float>(getScale().convertToDouble()));
  sums = convert(b, MulOp::create(b, sums, scale), element);
  if (getYields().size() == 1)
    return {sums};
  Value both = ConcatOp::create(
      b, ValueRange{sums, addUp(getYields()[1], given.getValue())}, 0);
  return {ReshapeOp::create(b, getType(), both)};
}
