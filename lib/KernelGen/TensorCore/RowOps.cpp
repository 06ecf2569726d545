//===- RowOps.cpp - Softmax and norms over a tile of accumulators ---------===//
//
// A tile that is as wide as the product holds whole rows, and each of them
// within four lanes. So a row op needs only shuffles.
//
//===----------------------------------------------------------------------===//

#include "GemmEpilogue.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using tile::Combiner;

namespace {

/// Rows that may be shorter than their tile.
class Rows {
public:
  Rows(BlockBuilder &builder, int64_t length) : b(builder), length(length) {}

  Value softmax(Value x, SoftmaxOp op);
  Value normalizeByRms(Value x, double epsilon);
  Value normalize(Value x, double epsilon);

private:
  Value reduce(Combiner combiner, Value x, double neutral) {
    return b.reduce(combiner, b.maskColumns(x, b.index(0), length, neutral), 1);
  }
  Value sum(Value x) { return reduce(Combiner::Sum, x, 0); }
  Value mean(Value x) {
    return b.map(sum(x), [&](const Scalars &v) {
      return v[0] / static_cast<double>(length);
    });
  }
  Value subtract(Value x, Value y) {
    return b.map({x, y}, [](const Scalars &v) { return v[0] - v[1]; });
  }
  Value multiply(Value x, Value y) {
    return b.map({x, y}, [](const Scalars &v) { return v[0] * v[1]; });
  }

  BlockBuilder &b;
  int64_t length;
};

} // namespace

Value Rows::softmax(Value x, SoftmaxOp op) {
  auto atLeast = [&](Value tile, double least) {
    return op.getSafe()
               ? b.map(tile,
                       [&](const Scalars &v) { return maximum(v[0], least); })
               : tile;
  };
  x = subtract(
      x, atLeast(reduce(Combiner::Max, x, getNeutralValue(ReduceKind::Max)),
                 std::numeric_limits<float>::lowest()));
  Value powers = b.map(x, [](const Scalars &v) { return exp(v[0]); });
  Value total = atLeast(sum(powers), 1);
  if (op.getLog())
    return subtract(x,
                    b.map(total, [](const Scalars &v) { return log(v[0]); }));
  return multiply(powers,
                  b.map(total, [](const Scalars &v) { return 1 / v[0]; }));
}

Value Rows::normalizeByRms(Value x, double epsilon) {
  return multiply(x, b.map(mean(multiply(x, x)), [&](const Scalars &v) {
    return rsqrt(v[0] + epsilon);
  }));
}

/// The mean is taken out twice, so that a large one leaves no rounding error
/// behind to pass for variance.
Value Rows::normalize(Value x, double epsilon) {
  x = subtract(x, mean(x));
  return normalizeByRms(subtract(x, mean(x)), epsilon);
}

Value ferrule::applyRowOp(BlockBuilder &b, RowOp op, Value tile,
                          int64_t length) {
  Location outer = b.getLoc();
  b.setLoc(op.getLoc());
  Rows rows(b, length);
  if (auto norm = dyn_cast<NormalizeOp>(*op)) {
    double epsilon = norm.getEpsilon().convertToDouble();
    tile = norm.getCentered() ? rows.normalize(tile, epsilon)
                              : rows.normalizeByRms(tile, epsilon);
  } else {
    tile = rows.softmax(tile, cast<SoftmaxOp>(*op));
  }
  b.setLoc(outer);
  return tile;
}
