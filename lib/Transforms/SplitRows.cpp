//===- SplitRows.cpp - Few, long rows over many blocks --------------------===//

#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETSPLITROWS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Whether one block a row would leave most of the GPU idle for longer than
/// further launches take.
static bool isWorthSplitting(const RowShape &shape) {
  return shape.columns.getSize() > 16384 && shape.rows.getSize() < 128;
}

static Value split(TensorBuilder &b, ReduceOp op);

/// Builds a reduction, split if its rows are long.
static Value reduce(TensorBuilder &b, ReduceKind kind, Value input,
                    ShapeRef axes) {
  auto op = ReduceOp::create(b, kind, input, axes, /*keep_dims=*/true);
  if (!isWorthSplitting(RowShape(op)))
    return op;
  Value result = split(b, op);
  op.erase();
  return result;
}

static Value split(TensorBuilder &b, ReduceOp op) {
  constexpr int64_t chunk = 4096;
  RowShape shape(op);
  int64_t rows = shape.rows.getSize();
  int64_t columns = shape.columns.getSize();
  int64_t chunks = llvm::divideCeilSigned(columns, chunk);
  bool isMean = op.getKind() == ReduceKind::Mean;
  ReduceKind kind = isMean ? ReduceKind::Sum : op.getKind();

  Shape order(shape.rows.getDims().begin(), shape.rows.getDims().end());
  llvm::append_range(order, shape.columns.getDims());
  Value x =
      b.reshape(b.make<TransposeOp>(op.getInput(), order), {rows, columns});
  x = b.make<PadOp>(x, ShapeRef{0, 0}, ShapeRef{0, chunks * chunk - columns},
                    APFloat(getNeutralValue(kind)));
  x = reduce(b, kind, b.widen(b.reshape(x, {rows, chunks, chunk})), 2);
  x = reduce(b, kind, x, 1);
  if (isMean)
    x = b.make<DivOp>(x, b.scalar(static_cast<double>(columns)));
  return b.reshape(b.convert(x, elementOf(op)), shapeOf(op));
}

// Below, each pass over the input builds its own copy of the cheap ops before
// it. Shared, they would have to be stored.

static Value split(TensorBuilder &b, SoftmaxOp op) {
  Value peak = reduce(b, ReduceKind::Max, op.getInput(), op.getAxes());
  if (op.getSafe())
    peak = b.make<MaxOp>(b.widen(peak),
                         b.scalar(std::numeric_limits<float>::lowest()));
  auto lowered = [&] {
    return b.make<SubOp>(b.widen(op.getInput()), b.widen(peak));
  };
  Value sum =
      reduce(b, ReduceKind::Sum, b.make<ExpOp>(lowered()), op.getAxes());
  if (op.getSafe())
    sum = b.make<MaxOp>(sum, b.scalar(1));
  Value result = op.getLog() ? b.make<SubOp>(lowered(), b.make<LogOp>(sum))
                             : b.make<DivOp>(b.make<ExpOp>(lowered()), sum);
  return b.convert(result, elementOf(op));
}

static Value split(TensorBuilder &b, NormalizeOp op) {
  auto mean = [&](Value x) {
    return reduce(b, ReduceKind::Mean, x, op.getAxes());
  };
  SmallVector<Value, 2> means;
  auto deviation = [&] {
    Value x = b.widen(op.getInput());
    for (Value part : means)
      x = b.make<SubOp>(x, part);
    return x;
  };
  // The second mean is the rounding error of the first.
  while (op.getCentered() && means.size() < 2)
    means.push_back(mean(deviation()));
  Value d = deviation();
  Value gain = b.make<RsqrtOp>(b.make<AddOp>(
      mean(b.make<MulOp>(d, d)), b.scalar(op.getEpsilon().convertToDouble())));
  return b.convert(b.make<MulOp>(deviation(), gain), elementOf(op));
}

namespace {
struct NetSplitRows : ferrule::impl::NetSplitRowsBase<NetSplitRows> {
  void runOnOperation() override {
    for (RowOp op : llvm::to_vector(getOperation().getOps<RowOp>())) {
      if (!isWorthSplitting(RowShape(op)))
        continue;
      TensorBuilder b(op);
      replaceOp(op, TypeSwitch<Operation *, Value>(op)
                        .Case<ReduceOp, SoftmaxOp, NormalizeOp>(
                            [&](auto rowOp) { return split(b, rowOp); }));
    }
  }
};
} // namespace
