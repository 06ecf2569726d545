//===- RowWorker.cpp - Threads that work through a row together -----------===//

#include "RowWorker.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using tile::warpSize;

static Scalar combine(ReduceKind kind, Scalar a, Scalar b) {
  switch (kind) {
  case ReduceKind::Max:
    return maximum(a, b);
  case ReduceKind::Min:
    return minimum(a, b);
  case ReduceKind::Prod:
    return a * b;
  default:
    return a + b;
  }
}

RowWorker::RowWorker(KernelBuilder &builder, FusionEmitter &emitter,
                     const RowShape &shape, int64_t lanes, int64_t vector,
                     bool across, int64_t rows)
    : builder(builder), emitter(emitter), shape(shape), lanes(lanes),
      vector(vector), rows(rows), columns(shape.columns.getSize()),
      iterations(llvm::divideCeilSigned(columns, lanes * vector)),
      unrollLimit(maxHeldElements / vector),
      slotCount(builder.getThreadCount() / lanes), across(across && lanes > 1) {
  AffineExpr thread = builder.getThreadId();
  slot = builder.bound(across ? thread % slotCount : thread.floorDiv(lanes),
                       slotCount);
  lane = across ? thread.floorDiv(slotCount) : thread % lanes;
}

Bounded RowWorker::getVectorStart(AffineExpr iteration) {
  return builder.bound((iteration * lanes + lane) * vector, columns);
}

Scalars RowWorker::reduce(ReduceKind kind, size_t count, Terms terms) {
  double neutral = getNeutralValue(kind);
  Scalars own = builder.loop(
      iterations, unrollLimit, Scalars(rows * count, builder.number(neutral)),
      [&](AffineExpr iteration, Scalars totals) {
        Bounded start = getVectorStart(iteration);
        for (int64_t element : llvm::seq(vector)) {
          Scalars all;
          for (int64_t next : llvm::seq(rows))
            all.append(terms(source(row.index + next, start.index + element)));
          for (auto [total, term] : llvm::zip_equal(totals, all))
            total = combine(kind, total, selectIf(start.inside, term, neutral));
        }
        return totals;
      });
  // Every lane combines the same values in the same order, so all get the same
  // bits.
  return across ? reduceSpreadLanes(kind, own) : reduceAdjacentLanes(kind, own);
}

Scalars RowWorker::reduceSpreadLanes(ReduceKind kind, Scalars values) {
  int64_t threads = builder.getThreadCount();
  Value shared = builder.allocateShared(std::ssize(values) * threads,
                                        builder.getF32Type());
  for (auto [number, value] : llvm::enumerate(values))
    store(builder, shared,
          Write{builder.getThreadId() + number * threads, value});
  builder.barrier();
  for (auto [number, value] : llvm::enumerate(values)) {
    AffineExpr first = slot.index + number * threads;
    value = load(builder, shared, first);
    for (int64_t other : llvm::seq<int64_t>(1, lanes))
      value = combine(kind, value,
                      load(builder, shared, first + other * slotCount));
  }
  return values;
}

Scalars RowWorker::reduceAdjacentLanes(ReduceKind kind, Scalars values) {
  auto butterfly = [&](int64_t width) {
    for (int64_t mask = width / 2; mask > 0; mask /= 2)
      for (Scalar &value : values)
        value = combine(kind, value, builder.shuffle(value, mask));
  };
  butterfly(std::min(lanes, warpSize));
  if (lanes <= warpSize)
    return values;

  int64_t warps = lanes / warpSize;
  int64_t count = std::ssize(values);
  Value shared =
      builder.allocateShared(slotCount * count * warps, builder.getF32Type());
  auto place = [&](int64_t number, AffineExpr warp) {
    return (slot.index * count + number) * warps + warp;
  };
  SmallVector<Write> writes;
  for (int64_t number : llvm::seq(count))
    writes.push_back({place(number, lane.floorDiv(warpSize)), values[number]});
  store(builder, shared, writes,
        both(slot.inside, builder.isBelow(lane % warpSize, 1)));
  builder.barrier();

  // A wide load is quicker than the shuffles that it saves.
  int64_t each = std::min<int64_t>(warps, 8);
  Reader reader(builder, shared, false);
  for (int64_t number : llvm::seq(count)) {
    AffineExpr first = place(number, lane % (warps / each) * each);
    values[number] = reader.read(first);
    for (int64_t warp : llvm::seq<int64_t>(1, each))
      values[number] = combine(kind, values[number], reader.read(first + warp));
  }
  butterfly(warps / each);
  return values;
}

void RowWorker::map(function_ref<Scalar(Scalar)> function) {
  builder.loop(iterations, unrollLimit, [&](AffineExpr iteration) {
    Bounded start = getVectorStart(iteration);
    SmallVector<FusionEmitter::Element, 8> elements;
    for (int64_t element : llvm::seq(vector)) {
      AffineExpr column = start.index + element;
      elements.push_back({shape.getOperandIndex(row.index, column),
                          function(source(row.index, column))});
    }
    emitter.finish(shape.op, elements, both(row.inside, start.inside));
  });
}

void RowWorker::build(ReduceOp op) {
  SmallVector<FusionEmitter::Element, 8> elements;
  for (Scalar total :
       reduce(op.getKind(), 1, [](Scalar x) { return Scalars{x}; }))
    elements.push_back({shape.getReducedIndex(row.index + std::ssize(elements)),
                        op.getKind() == ReduceKind::Mean
                            ? total / static_cast<double>(columns)
                            : total});
  emitter.finish(op, elements, both(row.inside, builder.isBelow(lane, 1)));
}

void RowWorker::build(SoftmaxOp op) {
  Scalar peak =
      reduce(ReduceKind::Max, 1, [](Scalar x) { return Scalars{x}; }).front();
  if (op.getSafe())
    peak = maximum(peak, std::numeric_limits<float>::lowest());
  Scalar sum = reduce(ReduceKind::Sum, 1, [&](Scalar x) {
                 return Scalars{exp(x - peak)};
               }).front();
  // Any other row's sum has a 1 in it.
  if (op.getSafe())
    sum = maximum(sum, 1);
  Scalar correction = op.getLog() ? log(sum) : 1 / sum;
  map([&](Scalar x) {
    return op.getLog() ? x - peak - correction : exp(x - peak) * correction;
  });
}

void RowWorker::build(NormalizeOp op) {
  double share = 1 / static_cast<double>(columns);
  double epsilon = op.getEpsilon().convertToDouble();
  if (!op.getCentered()) {
    Scalar squares = reduce(ReduceKind::Sum, 1, [](Scalar x) {
                       return Scalars{x * x};
                     }).front();
    Scalar gain = rsqrt(squares * share + epsilon);
    return map([&](Scalar x) { return x * gain; });
  }

  // Two passes, so that a large mean cannot cancel the variance. The second
  // also finds the rounding error of the first, and a true division makes that
  // exact for a constant row.
  Scalar mean =
      reduce(ReduceKind::Sum, 1, [](Scalar x) { return Scalars{x}; }).front() *
      share;
  Scalars sums = reduce(ReduceKind::Sum, 2, [&](Scalar x) {
    Scalar deviation = x - mean;
    return Scalars{deviation, deviation * deviation};
  });
  Scalar error = sums[0] / static_cast<double>(columns);
  Scalar gain = rsqrt(maximum(sums[1] * share - error * error, 0) + epsilon);
  map([&](Scalar x) { return (x - mean - error) * gain; });
}

void RowWorker::prefetch(AffineExpr row, int64_t mostElements) {
  Value result = emitter.getAnchors().result;
  if (isa<ReduceOp>(shape.op)) {
    emitter.advance(shape.op, {shape.getReducedIndex(row), {}}, result);
  } else if (iterations * vector <= mostElements) {
    for (int64_t iteration : llvm::seq(iterations))
      for (int64_t element : llvm::seq(vector)) {
        AffineExpr column =
            getVectorStart(builder.index(iteration)).index + element;
        emitter.advance(shape.op, {shape.getOperandIndex(row, column), {}},
                        result);
      }
  }
}

void RowWorker::run(Bounded row, Source source) {
  this->row = {row.index, both(row.inside, slot.inside)};
  this->source = source;
  builder.setLoc(shape.op->getLoc());
  TypeSwitch<Operation *>(shape.op).Case<ReduceOp, SoftmaxOp, NormalizeOp>(
      [&](auto op) { build(op); });
}
