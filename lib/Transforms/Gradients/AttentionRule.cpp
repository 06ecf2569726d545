//===- AttentionRule.cpp - The gradients of an attention ------------------===//
//
// The softmax `p` is computed again, from the scores and from two numbers that
// the attention has kept for each query. With `g` for the result's gradient,
// the scores have the gradient `p (g vᵀ - delta)`, where `delta` is the sum of
// `g y` along a row of the result `y`.
//
// One op adds that up over the keys, for the queries. Another adds it up over
// the queries, for the keys and the values. Each makes both products for
// itself, so no sum is shared between blocks, and every order is fixed.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

bool ferrule::hasAttentionRule(Attending any) {
  auto op = dyn_cast<AttentionOp>(*any);
  return op && op.keepsPeaks() && op.getLogSumExp().use_empty() &&
         !op.getClearsNan() && !op.getPart() && !op.getPresentKeys() &&
         op.getKey().getType() == op.getValue().getType() &&
         shapeOf(op.getKey()).drop_back(2) ==
             shapeOf(op.getQuery()).drop_back(2);
}

namespace {

/// Fills the region of a gradient of `forward`. In that for the keys, all
/// scores are transposed.
class Weights {
public:
  Weights(AttentionOp forward, AttentionGradientOp op, bool isForKeys);
  LogicalResult build();

private:
  Value turn(Value value);
  /// What stands beside the scores for a value of the attention's region.
  Value find(Value own);
  void copyScoreOps();
  Pulled pullToScores(Value from, Value gradient);

  AttentionOp forward;
  bool isForKeys;
  DenseSet<Value> fromScores;
  TensorBuilder b;
  Block &body;
  IRMapping copies;
};

} // namespace

Weights::Weights(AttentionOp forward, AttentionGradientOp op, bool isForKeys)
    : forward(forward), isForKeys(isForKeys),
      fromScores(findDependents(*forward.getBody(), forward.getScores())),
      b(op), body(op.getRegion().emplaceBlock()) {
  Shape shape(shapeOf(op.getQuery()));
  shape.back() = op.countKeys();
  SmallVector<Type> types(2, RankedTensorType::get(shape, b.getF32Type()));
  llvm::append_range(types, op.getCaptures().getTypes());
  for (Type type : types)
    body.addArgument(type, b.getLoc());
  b.setInsertionPointToEnd(&body);
  copies.map(forward.getScores(), op.getScores());
  copies.map(forward.getCaptureArguments(), op.getCaptureArguments());
}

Value Weights::turn(Value value) {
  if (!isForKeys || sizeOf(value) == 1)
    return value;
  if (rankOf(value) == 1)
    return b.reshape(value, {sizeOf(value), 1});
  auto order = llvm::to_vector(llvm::seq(rankOf(value)));
  std::swap(order.back(), order.end()[-2]);
  return b.make<TransposeOp>(value, order);
}

Value Weights::find(Value own) {
  return fromScores.contains(own) ? copies.lookup(own)
                                  : turn(copies.lookup(own));
}

void Weights::copyScoreOps() {
  for (Operation &op : forward.getBody()->without_terminator()) {
    Value result = op.getResult(0);
    if (!fromScores.contains(result)) {
      b.clone(op, copies);
      continue;
    }
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return find(operand); });
    Operation *copy = b.clone(op, copies);
    copy->setOperands(operands);
    copy->getResult(0).setType(
        typeOf(result).clone(shapeOf(body.getArgument(0))));
  }
}

/// The gradient of the first product, given that of a value `from` it.
Pulled Weights::pullToScores(Value from, Value gradient) {
  Value scores = body.getArgument(0);
  DenseSet<Value> active = findDependents(body, scores);
  DenseMap<Value, Value> gradients{{from, gradient}};
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(body))))
    for (OpOperand &use : op->getOpOperands()) {
      Value given = gradients.lookup(op->getResult(0));
      if (!given || !active.contains(use.get()) ||
          !isa<FloatType>(elementOf(use.get())))
        continue;
      auto rule = dyn_cast<Differentiable>(op);
      if (!rule)
        return failure();
      Pulled part = rule.pullBack(b, given, use.getOperandNumber());
      if (failed(part))
        return failure();
      if (Value &sum = gradients[use.get()]; *part)
        sum = sum ? b.make<AddOp>(sum, *part) : *part;
    }
  if (Value weights = gradients.lookup(scores))
    return weights;
  // Weights must follow from the scores, even if they are zero.
  return Value(
      SelectOp::create(b, b.number(b.getI1Type(), 0), scores, b.scalar(0)));
}

LogicalResult Weights::build() {
  copyScoreOps();
  Value statistics = body.getArguments().end()[-2];
  auto take = [&](int64_t term) {
    return Term(b, turn(b.slice(statistics, rankOf(statistics) - 1, term, 1)));
  };
  auto drop = [&](Term x) {
    return forward.getDropout()
               ? Term(b,
                      b.make<DropoutOp>(x.getValue(), find(forward.getDraws()),
                                        forward.getDropoutAttr()))
               : x;
  };
  // The peak was scaled in just this way, so it cancels exactly.
  auto [unscaled, scale] = forward.splitScale();
  Term shares =
      (Term(b, find(unscaled)) * scale - take(0) - take(1)).apply<ExpOp>();
  Term delta(b, turn(body.getArguments().back()));
  Term slopes = shares * (drop(Term(b, body.getArgument(1))) - delta);
  Pulled weights = pullToScores(find(unscaled), slopes.getValue());
  if (failed(weights))
    return failure();
  SmallVector<Value> yielded{*weights};
  if (isForKeys)
    yielded.push_back(drop(shares).getValue());
  if (forward.getMask())
    yielded.push_back(find(forward.getMask()));
  YieldOp::create(b, yielded);
  eraseDeadOps(body);
  return success();
}

/// The keys and the values each build the op that they share, and CSE keeps
/// one.
static Pulled pullAttention(AttentionOp op, Pull pull) {
  TensorBuilder &b = pull.b;
  if (pull.operand >= op.getMatrices().size())
    return failure();
  Term delta = (Term(b, pull.gradient) * Term(b, op.getResult()))
                   .reduce(ReduceKind::Sum, -1);
  SmallVector<Value> captures(op.getCaptures());
  captures.append({op.getLogSumExp(), delta.getValue()});

  Value query = op.getQuery();
  Value key = op.getKey();
  Value value = op.getValue();
  Value probe = pull.gradient;
  Shape shape(shapeOf(op->getOperand(pull.operand)));
  bool isForKeys = pull.operand > 0;
  if (isForKeys) {
    std::swap(query, key);
    std::swap(probe, value);
    shape.insert(shape.begin(), 2);
  }
  auto sums = AttentionGradientOp::create(
      b, typeOf(query).clone(shape), query, key, value, probe, captures,
      /*spans=*/nullptr, APFloat(op.splitScale().second));
  if (failed(Weights(op, sums, isForKeys).build()))
    return failure();
  return isForKeys
             ? b.reshape(b.slice(sums, 0, pull.operand - 1, 1), shapeOf(query))
             : Value(sums);
}

void ferrule::attachAttentionRule(MLIRContext &context) {
  attachRule<AttentionOp>(context, [](AttentionOp op, Pull pull) {
    return pullAttention(op, pull);
  });
}
