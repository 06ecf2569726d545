//===- Indexing.cpp - Elements at indices that are read at run time -------===//

#include "ElementEmitter.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Bounded ElementEmitter::resolve(Scalar given, int64_t extent, bool wraps) {
  // Neighbours that share one position can share a load or a store.
  Bounded &place = resolved[{given.getValue(), extent, wraps}];
  if (!builder.isVisible(place.inside.getValue())) {
    auto end = static_cast<double>(extent);
    Scalar position = wraps ? select(given < 0, given + end, given) : given;
    place.inside = both(position > -1, position < end);
    position = selectIf(place.inside, position, 0);
    place.index = builder.bind(
        position.convertTo(builder.getI32Type()).getValue(), extent);
  }
  return place;
}

Scalar ElementEmitter::pick(Value table, Index index, int64_t axis,
                            Scalar given) {
  Bounded place = resolve(given, shapeOf(table)[axis], /*wraps=*/true);
  index[axis] = place.index;
  Scalar element = emit(table, index);
  return selectIf(place.inside, element, element.isFloat() ? NAN : 0);
}

Scalar ElementEmitter::emitGather(GatherOp op, IndexRef index) {
  int64_t axis = axisOf(op);
  int64_t count = rankOf(op.getIndices());
  Index source(index.take_front(axis));
  source.emplace_back();
  llvm::append_range(source, index.drop_front(axis + count));
  return pick(op.getTable(), source, axis,
              emit(op.getIndices(), index.slice(axis, count)));
}

Scalar ElementEmitter::emitSearch(SearchOp op, IndexRef index) {
  int64_t length = sizeOf(op.getList());
  Scalar value = emit(op.getValues(), index);
  Scalar below = builder.compute(builder.index(0));
  for (uint64_t step = llvm::bit_floor<uint64_t>(length); step > 0; step /= 2) {
    Scalar more =
        minimum(below + static_cast<double>(step), static_cast<double>(length));
    Scalar last =
        emit(op.getList(), builder.bind((more - 1).getValue(), length));
    below = select(last < value, more, below);
  }
  return below;
}

Scalar ElementEmitter::emitBag(ReduceBagsOp op, IndexRef index) {
  int64_t axis = axisOf(op);
  int64_t length = sizeOf(op.getIndices());
  auto limit = [&](Value bounds) {
    return minimum(maximum(emit(bounds, index[axis]), 0),
                   static_cast<double>(length));
  };
  Scalar begin = limit(op.getBegins());
  Scalar count = maximum(limit(op.getEnds()) - begin, 0);

  // One loop for a whole run keeps its loads wide.
  Shape units(shapeOf(op));
  units[axis] = 1;
  SmallVector<Index> run = listRun(index, units);
  Scalars totals(run.size(),
                 Scalar::constant(builder, getComputeType(elementOf(op)),
                                  getNeutralValue(op.getKind())));
  totals = builder.loop(
      builder.bind(count.getValue(), length + 1), totals,
      [&](AffineExpr step, Scalars sums) {
        Scalar place = begin + builder.compute(step);
        Scalar given =
            emit(op.getIndices(), builder.bind(place.getValue(), length));
        for (auto [sum, at] : llvm::zip_equal(sums, run))
          sum =
              combine(op.getKind(), sum, pick(op.getTable(), at, axis, given));
        return sums;
      });
  for (auto [at, total] : llvm::zip_equal(run, totals))
    recall(op, at) = total;
  return recall(op, index);
}
