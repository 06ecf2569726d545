//===- Spans.cpp - The keys that each block of queries sees ---------------===//
//
// The spans come from evaluating the mask, with ordinary reductions. So it does
// not matter whether the mask is made of indices, stored in a buffer or built
// from an input, and all layers with the same mask share them.
//
//===----------------------------------------------------------------------===//

#include "Spans.h"

#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// One fusion of all the ops that `build` makes. Left to be fused later, a mask
/// with several readers would be stored.
static Value buildFused(Operation *before,
                        function_ref<Value(TensorBuilder &)> build) {
  Block scratch;
  TensorBuilder b(before);
  b.setInsertionPointToEnd(&scratch);
  auto end = YieldOp::create(b, build(b));
  eraseDeadOps(scratch);
  OpBuilder outside(before);
  return buildFusion(outside,
                     llvm::to_vector(llvm::make_pointer_range(
                         scratch.without_terminator())),
                     end.getOperand(0))
      .getResult(0);
}

/// A copy of the mask of `op`, with a dimension each for queries and keys.
static Value copyMask(TensorBuilder &b, Attending op) {
  IRMapping copies;
  copies.map(op.getCaptureArguments(), op.getCaptures());
  for (Operation &each : op.getBody()->without_terminator())
    b.clone(each, copies);
  Value mask = copies.lookup(op.getMask());
  Shape shape(shapeOf(mask));
  while (shape.size() < 2)
    shape.insert(shape.begin(), 1);
  shape.back() = op.countKeys();
  return b.make<BroadcastOp>(typeOf(mask).clone(shape), mask);
}

Value ferrule::buildSpans(Attending op) {
  auto keys = static_cast<double>(op.countKeys());
  // Each query's first key, the key after its last, and how many it sees.
  auto reduceKeys = [&](ReduceKind kind, double otherwise,
                        function_ref<Value(TensorBuilder &)> whereSeen) {
    return buildFused(op, [&](TensorBuilder &b) {
      Value mask = copyMask(b, op);
      Value terms = b.make<SelectOp>(mask, whereSeen(b), b.scalar(otherwise));
      if (std::optional<StringRef> present = op.getPresentKeys()) {
        Extents kept(shapeOf(terms).begin(), shapeOf(terms).end());
        kept.back() = getExtent(*present);
        terms = b.mask(terms, kept, b.scalar(getNeutralValue(kind)));
      }
      return b.make<ReduceOp>(kind, terms, ShapeRef(-1), /*keep_dims=*/true);
    });
  };
  auto countFrom = [&](int32_t from) {
    return [&op, from](TensorBuilder &b) {
      return b.widen(b.count(op.countKeys(), from));
    };
  };
  Value first = reduceKeys(ReduceKind::Min, keys, countFrom(0));
  Value end = reduceKeys(ReduceKind::Max, 0, countFrom(1));
  Value count = reduceKeys(ReduceKind::Sum, 0,
                           [](TensorBuilder &b) { return b.scalar(1); });

  // One maximum over each 64 queries gives all four, if two are negated.
  return buildFused(op, [&](TensorBuilder &b) {
    Value isUnbroken =
        b.make<CompareOp>(Comparison::Eq, b.make<SubOp>(end, first), count);
    SmallVector<Value> ends{
        b.make<NegOp>(first), end,
        b.make<SelectOp>(isUnbroken, first, b.scalar(keys)),
        b.make<NegOp>(b.make<SelectOp>(isUnbroken, end, b.scalar(0)))};
    Value spans = b.make<ConcatOp>(ends, -1);

    Shape shape(shapeOf(spans));
    if (int64_t queries = shape.end()[-2]; queries > 1) {
      shape.end()[-2] = llvm::divideCeilSigned(queries, Attending::spanQueries);
      shape.push_back(Attending::spanQueries);
      Index at = identityIndex(b.getContext(), std::ssize(shape));
      AffineExpr within = at.pop_back_val();
      at.end()[-2] = at.end()[-2] * Attending::spanQueries + within;
      spans =
          b.make<RemapOp>(typeOf(spans).clone(shape), spans,
                          AffineMap::get(shape.size(), 0, at, b.getContext()),
                          APFloat(getNeutralValue(ReduceKind::Max)));
      spans = b.make<ReduceOp>(ReduceKind::Max, spans, ShapeRef(-1));
    }
    return b.convert(b.make<AbsOp>(spans), b.getI32Type());
  });
}
