//===- AttentionOps.cpp - Random attentions -------------------------------===//

#include "Draft.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

/// A tensor of `[heads, length, channels]`, which may lie in another order.
static Value drawHeads(Draft &d, ShapeRef shape, Type element) {
  Shape order = d.dice.among(
      std::array<Shape, 4>{{{0, 1, 2}, {0, 1, 2}, {1, 0, 2}, {0, 2, 1}}});
  Value source = d.makeSource(
      {shape[order[0]], shape[order[1]], shape[order[2]]}, element);
  return TransposeOp::create(d, source, order);
}

/// A causal mask from some corner, or a window behind that.
static Value drawBand(Draft &d, int64_t queries, int64_t keys) {
  auto count = [&](ShapeRef shape, int64_t from) {
    return IotaOp::create(d, RankedTensorType::get(shape, d.getI32Type()), 0,
                          static_cast<int32_t>(from));
  };
  int64_t past = d.dice.among({int64_t{0}, keys - queries, int64_t{-2}});
  Value key = count(keys, 0);
  Value seen =
      CompareOp::create(d, Comparison::Le, key, count({queries, 1}, past));
  if (d.dice.oneIn(2))
    return seen;
  Value first = count({queries, 1}, past - d.dice.among({1, 20, 70}));
  return AndOp::create(d, seen,
                       CompareOp::create(d, Comparison::Gt, key, first));
}

/// One that `isTrained` has the sizes for which its gradient has kernels.
static AttentionOp drawAttention(Draft &d, Type element, bool isTrained) {
  int64_t shared = d.dice.between(1, 2);
  int64_t heads = shared * d.dice.among({1, 1, 2});
  int64_t queries = d.dice.among({1, 3, 20, 70});
  int64_t keys = d.dice.among({5, 16, 40, 136, queries < 20 ? 600 : 150});
  int64_t depth = d.dice.among({3, 8, 8, 16});
  int64_t width = d.dice.among({depth, depth, int64_t{8}, int64_t{24}});
  if (isTrained) {
    queries = std::max<int64_t>(queries, 17);
    keys = std::clamp<int64_t>(keys, 16, 136);
    width = depth;
  }
  bool drops = isTrained && d.dice.oneIn(3);
  Value query = drawHeads(d, {heads, queries, depth}, element);
  Value key = drawHeads(d, {shared, keys, depth}, element);
  Value value = drawHeads(d, {shared, keys, width}, element);
  auto drawShape = [&] {
    return Shape{d.dice.among({int64_t{1}, heads}),
                 d.dice.among({int64_t{1}, queries}), keys};
  };
  std::array captures{d.makeParameter(drawShape(), d.getF32Type()),
                      d.makeParameter(drawShape(), d.getF32Type())};
  auto op = AttentionOp::create(d, typeOf(value).clone({heads, queries, width}),
                                /*log_sum_exp=*/Type(), query, key, value,
                                captures, /*spans=*/nullptr, !d.dice.oneIn(4),
                                !isTrained && d.dice.oneIn(6),
                                drops ? d.getF64FloatAttr(0.5) : nullptr,
                                /*part=*/nullptr, /*precision=*/nullptr,
                                /*present_keys=*/nullptr);
  d.offer(op.getResult());

  OpBuilder::InsertionGuard guard(d);
  Block *body = d.createBlock(&op.getRegion());
  Value scores = body->addArgument(
      RankedTensorType::get({heads, queries, keys}, d.getF32Type()),
      d.getLoc());
  Value bias = body->addArgument(captures[0].getType(), d.getLoc());
  Value marks = body->addArgument(captures[1].getType(), d.getLoc());
  scores = MulOp::create(d, scores, buildNumber(d, d.getF32Type(), 0.25));
  if (d.dice.oneIn(4))
    scores = TanhOp::create(d, scores);
  if (d.dice.oneIn(3))
    scores = AddOp::create(d, scores, bias);
  SmallVector<Value> yielded{scores};
  if (drops)
    yielded.push_back(bias);
  if (d.dice.oneIn(2))
    yielded.push_back(drawBand(d, queries, keys));
  else if (d.dice.oneIn(2))
    yielded.push_back(CompareOp::create(d, Comparison::Gt, marks,
                                        buildNumber(d, d.getF32Type(), -1)));
  YieldOp::create(d, yielded);
  return op;
}

void fuzz::addAttention(Draft &d) {
  drawAttention(d, elementOf(d.pick()), /*isTrained=*/false);
}

void fuzz::addAttentionGradient(Draft &d) {
  Type element = d.dice.oneIn(2) ? Type(d.getF16Type()) : d.getBF16Type();
  AttentionOp op = drawAttention(d, element, /*isTrained=*/true);
  auto sources = llvm::map_to_vector(op.getMatrices(), [](OpOperand &heads) {
    return heads.get().getDefiningOp()->getOperand(0);
  });
  llvm::erase_if(
      sources, [](Value source) { return source.getDefiningOp<ConstantOp>(); });
  if (sources.empty())
    return;
  Value loss = MulOp::create(d, op.getResult(),
                             d.makeParameter(shapeOf(op.getResult()), element));
  d.offer(GradientOp::create(d, ValueRange(sources).getTypes(), loss, sources)
              .getResults());
}
