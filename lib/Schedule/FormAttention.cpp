//===- FormAttention.cpp - Two products and a softmax into one op ---------===//

#include "ScoreRegion.h"
#include "Spans.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Fusions.h"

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
  if (!source)
    return nullptr;
  Operation *copy = b.clone(*op);
  copy->setOperand(0, source);
  copy->getResult(0).setType(typeOf(value).clone(b.getF16Type()));
  return copy->getResult(0);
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
                                  const DenseSet<Value> &dependent) {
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
  auto op = AttentionOp::create(
      b, typeOf(value).clone(shape), /*log_sum_exp=*/Type(), query, key, value,
      scores.captures, /*spans=*/nullptr, pattern.softmax.getSafe(),
      pattern.clearsNan, /*part=*/nullptr, precision, presentKeys);
  op.getRegion().takeBody(scores.region);
  return op;
}

namespace {
struct NetFormAttention
    : ferrule::impl::NetFormAttentionBase<NetFormAttention> {
  void runOnOperation() override;

private:
  std::optional<StringRef> form(AttentionPattern &pattern);

  DenseSet<Value> dependent;
};
} // namespace

/// Replaces the second product, or says why not.
std::optional<StringRef> NetFormAttention::form(AttentionPattern &pattern) {
  TensorBuilder b(pattern.second);
  b.setLoc(b.getFusedLoc({pattern.first.getLoc(), pattern.softmax.getLoc(),
                          pattern.second.getLoc()}));
  AttentionOp op = buildAttention(b, pattern, dependent);
  if (std::optional<StringRef> fault = AttentionProblem(op).findFault())
    return fault;
  if (op.getMask() &&
      expectSize(op, pattern.presentKeys.value_or(Box(op.countKeys()))) >
          maxKeysWithoutSpans &&
      op.countKeys() < maxKeysWithSpans)
    op.getSpansMutable().assign(buildSpans(op));
  Value result = b.reshape(b.convert(op.getResult(), elementOf(pattern.second)),
                           shapeOf(pattern.second));
  if (dependent.contains(pattern.second))
    dependent.insert(result);
  pattern.second.replaceAllUsesWith(result);
  return std::nullopt;
}

void NetFormAttention::runOnOperation() {
  if (failed(verifyModel(getOperation())))
    return signalPassFailure();
  Block &body = getOperation().front();
  eraseDeadOps(body);
  dependent = findInputDependent(getOperation());
  for (SoftmaxOp softmax : body.getOps<SoftmaxOp>()) {
    StringRef obstacle;
    std::optional<AttentionPattern> pattern =
        AttentionPattern::find(softmax, obstacle);
    if (pattern)
      obstacle = form(*pattern).value_or("");
    if (!obstacle.empty())
      remark::missed(softmax.getLoc(), aboutFusion) << remark::add(
          "this attention stores its scores, since {0}", obstacle);
  }
  eraseDeadOps(body);
}
