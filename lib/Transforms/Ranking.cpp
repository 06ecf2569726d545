//===- Ranking.cpp - Argmax and argsort, on integer keys ------------------===//

#include "Ranking.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Value ferrule::countLike(TensorBuilder &b, Value other, int64_t count,
                         int32_t from) {
  return IotaOp::create(b, typeOf(other).clone(count), 0, from);
}

Value Keys::pack(Value ranks, int64_t axis) const {
  assert(shapeOf(ranks)[axis] == length && "the keys are for this axis");
  return b.make<OrOp>(startOf(ranks), b.alongAxis(countLike(b, ranks, length),
                                                  axis, rankOf(ranks)));
}

/// Integers in the opposite order.
static Value invert(TensorBuilder &b, Value x) { return b.apply<XorOp>(x, -1); }

/// The elements of `x`, which are not i64, as i64 of 32 bits in the same order.
static Value rank(TensorBuilder &b, Value x, bool inverted) {
  if (isa<FloatType>(elementOf(x)))
    x = b.make<OrdinalOp>(typeOf(x).clone(b.getI32Type()), x);
  return b.convert(inverted ? invert(b, x) : x, b.getI64Type());
}

Value ferrule::rankByKeys(TensorBuilder &b, ArgmaxOp op) {
  Value x = op.getInput();
  int64_t axis = axisOf(op);
  auto reduce = [&](ReduceKind kind, Value terms) {
    return b.make<ReduceOp>(kind, terms, ShapeRef(axis), /*keep_dims=*/true);
  };
  // These leave no room for an index, so only the winners are ranked.
  bool wantsLargest = !op.getSmallest();
  if (elementOf(x).isInteger(64)) {
    Value best = reduce(wantsLargest ? ReduceKind::Max : ReduceKind::Min, x);
    x = b.convert(b.compare(Comparison::Eq, x, best), b.getI32Type());
    wantsLargest = true;
  } else if (!wantsLargest && isa<FloatType>(elementOf(x))) {
    x = b.make<NegOp>(x); // A NaN still wins.
    wantsLargest = true;
  }
  Keys keys(b, shapeOf(x)[axis]);
  Value packed = keys.pack(rank(b, x, wantsLargest != op.getLast()), axis);
  return keys.indexIn(
      reduce(op.getLast() ? ReduceKind::Max : ReduceKind::Min, packed));
}

/// The first `count` of the sorted rows, which lie along the last axis.
static Value selectLeast(TensorBuilder &b, Value keys, int64_t count) {
  int64_t axis = rankOf(keys) - 1;
  if (count == 1)
    return b.make<ReduceOp>(ReduceKind::Min, keys, ShapeRef(axis), true);
  // Only the least of each chunk can be among the least of all.
  int64_t chunk =
      std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(8 * count)),
                          512, SortOp::maxLength);
  Shape shape(shapeOf(keys));
  while (shape.back() > 2 * chunk && 2 * count <= chunk) {
    int64_t chunks = llvm::divideCeilSigned(shape.back(), chunk);
    keys = b.pad(keys, axis, 0, chunks * chunk - shape.back(), INFINITY);
    keys = b.make<SortOp>(b.reshapeAxis(keys, axis, {chunks, chunk}),
                          ShapeRef(axis + 1));
    shape.back() = chunks * count;
    keys = b.reshape(b.slice(keys, axis + 1, 0, count), shape);
  }
  return b.slice(b.make<SortOp>(keys, ShapeRef(axis)), axis, 0, count);
}

/// `x[..., indices[..., j]]`
static Value takeAlongRows(TensorBuilder &b, Value x, Value indices) {
  Shape rows(shapeOf(x));
  int64_t length = std::exchange(rows.back(), 1);
  Value starts = b.apply<MulOp>(
      b.reshape(countLike(b, indices, sizeOf(x) / length), rows), length);
  return b.make<GatherOp>(b.reshape(x, sizeOf(x)),
                          b.make<AddOp>(starts, indices), 0);
}

Value ferrule::rankByKeys(TensorBuilder &b, ArgsortOp op) {
  int64_t axis = axisOf(op);
  int64_t last = rankOf(op) - 1;
  auto order = llvm::to_vector(llvm::seq(rankOf(op)));
  std::swap(order[axis], order[last]);
  Value x = b.make<TransposeOp>(op.getInput(), order);
  int64_t length = shapeOf(x).back();
  int64_t count = shapeOf(op)[axis];
  Keys keys(b, length);
  auto sort = [&](Value values, int64_t wanted) {
    Value packed = keys.pack(rank(b, values, op.getDescending()), last);
    return keys.indexIn(selectLeast(b, packed, wanted));
  };
  if (!elementOf(x).isInteger(64))
    return b.make<TransposeOp>(sort(x, count), order);

  // The sort by the high words keeps the order that the low ones have given.
  Value low = b.apply<XorOp>(b.convert(x, b.getI32Type()), INT32_MIN);
  Value first = sort(low, length);
  Value high =
      b.convert(b.apply<ShrOp>(takeAlongRows(b, x, first), 32), b.getI32Type());
  return b.make<TransposeOp>(takeAlongRows(b, first, sort(high, count)), order);
}
