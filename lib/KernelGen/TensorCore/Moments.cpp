//===- Moments.cpp - A norm's statistics, from one kernel to the next -----===//
//
// Each part of a row has its variance about its own mean, and the row adds that
// of the means. So no large mean is ever squared.
//
//===----------------------------------------------------------------------===//

#include "Moments.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

/// A view of each of the moments in `tensor`, by [batch, row, part].
static SmallVector<Value, 2>
viewMoments(BlockBuilder &b, const GemmProblem &problem, Value tensor) {
  ShapeRef shape = shapeOf(tensor);
  ShapeRef rows = shape.drop_back(2);
  return llvm::map_to_vector<2>(llvm::seq(shape.back()), [&](int64_t number) {
    Value view = b.view(tensor, {1, llvm::product_of(rows), shape[rows.size()]},
                        Outside::Never, [&](IndexSpace &, IndexRef at) {
                          Index index = delinearize(at[1], rows);
                          index.append({at[2], b.index(number)});
                          return index;
                        });
    return b.compact(view, 1, problem.liveRows);
  });
}

/// The mean of rows of `length`, from tiles that add up to them.
static Value findMean(BlockBuilder &b, Value terms, int64_t length) {
  return b.map(b.reduce(Combiner::Sum, terms, 1), [&](const Scalars &sum) {
    return sum[0] * (1 / static_cast<double>(length));
  });
}

MomentWriter::MomentWriter(BlockBuilder &builder, const GemmProblem &problem,
                           Value result)
    : b(builder), op(problem.moments), length(problem.getMomentLength()),
      targets(viewMoments(b, problem, result)) {}

void MomentWriter::add(Value piece, IndexRef corner) {
  piece = b.map(piece, [&](const Scalars &element) {
    return element[0].convertTo(elementOf(op.getInput()));
  });
  RegistersType type = registersOf(piece);
  int64_t width = std::gcd(length, type.getColumns());
  SmallVector<Value> &slices = begun[corner[1]];
  for (int64_t first = 0; first < type.getColumns(); first += width) {
    slices.push_back(b.extract(piece, {0, first}, {type.getRows(), width}));
    if (std::ssize(slices) * width == length)
      store(std::exchange(slices, {}),
            {corner[0], corner[1], (corner[2] + first).floorDiv(length)});
  }
}

void MomentWriter::store(SmallVector<Value> slices, IndexRef corner) {
  size_t count = slices.size();
  if (op.getCentered()) {
    Value sums = b.map(slices, [](const Scalars &x) {
      return std::accumulate(x.begin() + 1, x.end(), x.front());
    });
    b.store(slices.emplace_back(findMean(b, sums, length)), targets.front(),
            corner);
  }
  Value squares = b.map(slices, [&](const Scalars &x) {
    Scalar sum;
    for (Scalar element : ArrayRef(x).take_front(count)) {
      Scalar d = op.getCentered() ? element - x.back() : element;
      sum = sum ? fma(d, d, sum) : d * d;
    }
    return sum;
  });
  b.store(findMean(b, squares, length), targets.back(), corner);
}

MomentReader::MomentReader(BlockBuilder &builder, const GemmLayout &layout)
    : b(builder), layout(layout), parts(layout.problem.countReadParts()),
      sources(
          viewMoments(b, layout.problem,
                      b.getTensor(layout.problem.statistics->getOperand(0)))) {}

void MomentReader::load(AffineExpr row) {
  auto like = RegistersType::get(
      {layout.schedule.getRows(), llvm::divideCeilSigned(parts, 8) * 8},
      b.getF32Type(),
      MmaLayoutAttr::get(b.getContext(), layout.schedule.getConsumers()));
  loaded = llvm::map_to_vector<2>(sources, [&](Value source) {
    return b.load(source, {b.index(0), row, b.index(0)}, like);
  });
}

Value MomentReader::average(Value tile) {
  return findMean(b, b.maskColumns(tile, b.index(0), parts, 0), parts);
}

SmallVector<Value> MomentReader::merge() {
  Value spreads = loaded.back();
  Value mean;
  if (loaded.size() == 2) {
    mean = average(loaded.front());
    spreads = b.map({spreads, loaded.front(), mean}, [](const Scalars &x) {
      Scalar d = x[1] - x[2];
      return fma(d, d, x[0]);
    });
  }
  double epsilon =
      MergeMomentsOp(layout.problem.statistics).getEpsilon().convertToDouble();
  Value variance = average(spreads);
  Value scale =
      b.map(variance, [&](const Scalars &x) { return rsqrt(x[0] + epsilon); });
  if (!mean)
    return {scale, b.map(scale, [](const Scalars &x) { return x[0].like(0); })};
  scale = b.map({scale, variance, mean}, [](const Scalars &x) {
    Scalar least = x[2] * MergeMomentsOp::flatness * x[2];
    return select(x[1].compare(arith::CmpFPredicate::OLE, least), x[0].like(0),
                  x[0]);
  });
  return {scale, mean};
}
