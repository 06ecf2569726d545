//===- FormAttention.cpp - Two products and a softmax into one op ---------===//

#include "ScoreRegion.h"
#include "Spans.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFORMATTENTION
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// So few keys are one step, which has nothing to skip. And f32, in which spans
/// are worked out, counts no further than the second.
constexpr int64_t maxKeysWithoutSpans = 128, maxKeysWithSpans = 1 << 24;
/// Over this many keys, the roundings of f16 probabilities average out.
constexpr int64_t minKeysToNarrow = 32;
/// With fewer queries or keys, a gradient is quicker with stored scores.
constexpr int64_t minLinesForGradient = 16;

static Value buildOperand(TensorBuilder &b,
                          const AttentionPattern::Operand &operand) {
  Value source = operand.source;
  IndexSpace space(b.getContext());
  if (Index at = space.addDims(operand.shape);
      shapeOf(source) == ShapeRef(operand.shape) &&
      space.apply(operand.map, at) == at)
    return source;
  return RemapOp::create(b, typeOf(source).clone(operand.shape), source,
                         operand.map, APFloat(0.0));
}

/// `value` in f16, if it is a view of an f16 tensor that has been widened.
static Value findNarrowValues(TensorBuilder &b, Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<CastOp>(op))
    return elementOf(op->getOperand(0)).isF16() ? op->getOperand(0) : Value();
  Value source = isa_and_present<View>(op)
                     ? findNarrowValues(b, op->getOperand(0))
                     : Value();
  return source ? b.copy(op, source, typeOf(value).clone(b.getF16Type()))
                : Value();
}

/// `value` without the mask for absent keys, which the attention needs none
/// for.
static Value skipMask(TensorBuilder &b, Value value,
                      const AttentionPattern &pattern) {
  if (auto cast = value.getDefiningOp<CastOp>()) {
    Value input = skipMask(b, cast.getInput(), pattern);
    return input == cast.getInput()
               ? value
               : CastOp::create(b, cast.getType(), input, cast.getRelaxed());
  }
  AffineMap map = pattern.value.map;
  std::optional<unsigned> axis =
      map.getResultPosition(b.getAffineDimExpr(map.getNumDims() - 2));
  return axis && findKept(value, *axis, 0) == pattern.presentKeys
             ? value.getDefiningOp<SelectOp>().getOnTrue()
             : value;
}

static AttentionOp buildAttention(TensorBuilder &b, AttentionPattern &pattern,
                                  const DenseSet<Value> &dependent,
                                  bool keepsPeaks) {
  StringAttr presentKeys;
  if (pattern.presentKeys) {
    presentKeys = b.getStringAttr(pattern.presentKeys->getEnd().spell());
    pattern.value.source = skipMask(b, pattern.value.source, pattern);
  }
  Value query = buildOperand(b, pattern.query);
  Value key = buildOperand(b, pattern.key);
  Value value = buildOperand(b, pattern.value);
  // TF32 has the digits of f16.
  if (elementOf(query).isF16() &&
      pattern.second.getPrecision() == Precision::TF32 &&
      shapeOf(pattern.first).back() >= minKeysToNarrow)
    if (Value narrow = findNarrowValues(b, value))
      value = narrow;

  PrecisionAttr precision = pattern.first.getPrecisionAttr();
  if (!avoidsTF32(ContractOp(pattern.first), /*strict=*/false) &&
      pattern.second.getPrecision() != Precision::TF32)
    precision = pattern.second.getPrecisionAttr();

  ScoreRegion scores(pattern, dependent);
  Shape shape(shapeOf(query));
  shape.back() = shapeOf(value).back();
  Type result = typeOf(value).clone(shape);
  shape.back() = 2;
  auto op = AttentionOp::create(
      b, result,
      keepsPeaks ? RankedTensorType::get(shape, b.getF32Type()) : Type(), query,
      key, value, scores.captures, /*spans=*/nullptr, pattern.softmax.getSafe(),
      pattern.clearsNan,
      pattern.dropout ? pattern.dropout.getRateAttr() : nullptr,
      /*part=*/nullptr, precision, presentKeys);
  op.getRegion().takeBody(scores.region);
  return op;
}

static void addSpans(Attending op) {
  Box keys(op.countKeys());
  if (std::optional<StringRef> present = op.getPresentKeys())
    keys = {op.countKeys(), getExtent(*present)};
  if (op.getMask() && !op.getSpans() &&
      expectSize(op, keys) > maxKeysWithoutSpans &&
      op.countKeys() < maxKeysWithSpans)
    op.getSpansMutable().assign(buildSpans(op));
}

namespace {
struct NetFormAttention
    : ModelPass<ferrule::impl::NetFormAttentionBase<NetFormAttention>> {
  using ModelPass::ModelPass;
  void runOnModel(func::FuncOp model) override;

private:
  bool findActive();
  std::optional<StringRef> findGradientFault(AttentionOp op) const;
  std::optional<StringRef> form(AttentionPattern &pattern);

  /// What follows from an input, and from a source of the gradient.
  DenseSet<Value> dependent, active;
};
} // namespace

/// Fails unless the model takes one gradient, since the gradient of an
/// attention has none itself.
bool NetFormAttention::findActive() {
  auto requests = getOperation().getOps<GradientOp>();
  if (!llvm::hasSingleElement(requests))
    return false;
  GradientOp request = *requests.begin();
  active = findDependents(getOperation().front(), request.getSources());
  for (Operation *op = request; op; op = op->getNextNode())
    for (Value result : op->getResults())
      active.erase(result);
  return true;
}

std::optional<StringRef>
NetFormAttention::findGradientFault(AttentionOp op) const {
  if (sizesVary(op))
    return "it has a gradient, and its sizes vary";
  if (elementOf(op.getQuery()).isF32() && !narrows)
    return "it has a gradient, and operands of f32";
  if (op.getKey().getType() != op.getValue().getType() ||
      shapeOf(op.getKey()).back() > AttentionProblem::maxGradientDepth)
    return "it has a gradient, and heads of two sizes or of over 128";
  if (op.getClearsNan() || llvm::any_of(op.getCaptures(), [&](Value capture) {
        return isa<FloatType>(elementOf(capture)) && active.contains(capture);
      }))
    return "more than its queries, keys and values shape its gradient";
  if (std::min(shapeOf(op.getQuery()).end()[-2], op.countKeys()) <
      minLinesForGradient)
    return "they take less room than the gradients of its operands";
  return std::nullopt;
}

/// Replaces the second product, or says why not.
std::optional<StringRef> NetFormAttention::form(AttentionPattern &pattern) {
  TensorBuilder b(pattern.second);
  b.setLoc(b.getFusedLoc({pattern.first.getLoc(), pattern.softmax.getLoc(),
                          pattern.second.getLoc()}));
  AttentionOp op = buildAttention(b, pattern, dependent, forGradient);
  if (std::optional<StringRef> fault = AttentionProblem(op).findFault())
    return fault;
  if (std::optional<StringRef> fault =
          forGradient ? findGradientFault(op) : std::nullopt)
    return fault;
  Value result = b.reshape(b.convert(op.getResult(), elementOf(pattern.second)),
                           shapeOf(pattern.second));
  if (dependent.contains(pattern.second))
    dependent.insert(result);
  if (active.contains(pattern.second))
    active.insert(result);
  pattern.second.replaceAllUsesWith(result);
  return std::nullopt;
}

void NetFormAttention::runOnModel(func::FuncOp model) {
  Block &body = model.front();
  eraseDeadOps(body);
  active.clear();
  if (forGradient && !findActive())
    return;
  dependent = findInputDependent(model);
  for (SoftmaxOp softmax : body.getOps<SoftmaxOp>()) {
    StringRef obstacle;
    std::optional<AttentionPattern> pattern =
        AttentionPattern::find(softmax, obstacle);
    if (forGradient && !(pattern && active.contains(pattern->second) &&
                         dependent.contains(pattern->second)))
      continue;
    if (pattern)
      obstacle = form(*pattern).value_or("");
    if (!obstacle.empty())
      remark::missed(softmax.getLoc(), aboutFusion) << remark::add(
          "this attention stores its scores, since {0}", obstacle);
  }
  eraseDeadOps(body);
  if (!forGradient)
    llvm::for_each(body.getOps<Attending>(), addSpans);
}
