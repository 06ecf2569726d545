//===- Chain.cpp - Two products whose middle result stays on the chip -----===//
//
//   y = g(f(x W1ᵀ) W2ᵀ)
//
// A block owns a tile of y. It computes a few columns of f(x W1ᵀ) at a time, in
// registers, and at once multiplies them by the matching part of W2.
//
//===----------------------------------------------------------------------===//

#include "OperandTiles.h"
#include "TileEpilogue.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/ChainLayout.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace {

class Chain {
public:
  Chain(BlockBuilder &builder, const ChainLayout &layout,
        const Anchors &anchors);
  void generate();

private:
  /// The corner of an operand's tile in a `step` of the first product.
  Index getCorner(AffineExpr line, AffineExpr step);
  void fetchEarly();
  void produce();
  /// Part `part` of the middle result, as the second product's left operand.
  Value computeMiddle(AffineExpr part);
  void consume();

  BlockBuilder &b;
  const ChainLayout &layout;
  const GemmOperands &first, &second;
  ChainAttr schedule;
  OperandTiles x, w1, w2;
  TileEpilogue f, g;
  SmallVector<Value> results;
  /// The stages of the first product, and those of W2.
  Value front, back;
  /// Where an f32 middle result passes through shared memory.
  Value middle;
  /// The corner of the block's tile.
  AffineExpr batch, row, column;
  /// The steps whose part of W1 is fetched before the wait for earlier
  /// launches.
  int64_t earlySteps;
};

} // namespace

Chain::Chain(BlockBuilder &builder, const ChainLayout &layout,
             const Anchors &anchors)
    : b(builder), layout(layout), first(layout.problem.first),
      second(layout.problem.second), schedule(layout.schedule),
      x(b, layout.x, layout.isStrict(first)),
      w1(b, layout.w1, layout.isStrict(first)),
      w2(b, layout.w2, layout.isStrict(second)),
      f(b, first, first.shape.op->getResult(0), second.lhs.value),
      g(b, second, second.shape.op->getResult(0), anchors.results),
      earlySteps(w1.canStartEarly()
                     ? std::min(layout.steps, schedule.getStages())
                     : 0) {
  for (auto [number, result] : llvm::enumerate(anchors.results))
    results.push_back(viewByProduct(b, second, result, b.getResult(number)));
  front =
      b.pipeline(schedule.getStages(), {x.getType(), w1.getType()},
                 /*once=*/layout.parts * layout.steps <= schedule.getStages());
  back = b.pipeline(layout.backStages, w2.getType(),
                    /*once=*/layout.parts <= layout.backStages);
  if (second.element.isF32())
    middle = b.alloc(SharedType::get({schedule.getRows(), schedule.getMiddle()},
                                     layout.isStrict(second) ? b.getF32Type()
                                                             : b.getTF32Type(),
                                     w2.getType().getLayout()));

  Index at = delinearize(b.getBlockId(),
                         {first.batches, layout.rowTiles, layout.columnTiles});
  batch = at[0];
  row = at[1] * schedule.getRows();
  column = at[2] * schedule.getColumns();
}

Index Chain::getCorner(AffineExpr line, AffineExpr step) {
  Index k = delinearize(step, {first.outer, layout.steps / first.outer});
  return {batch, k[0], line, k[1] * schedule.getDepth()};
}

void Chain::fetchEarly() {
  b.loop(earlySteps, 1, [&](AffineExpr step) {
    auto weights = w1.request(getCorner(b.index(0), step));
    b.produce(
        front, step, [&](ValueRange stage) { w1.fill(stage[1], weights); },
        /*early=*/true);
  });
}

void Chain::produce() {
  b.loop(layout.parts, 1, [&](AffineExpr part) {
    AffineExpr middleColumn = part * schedule.getMiddle();
    b.loop(layout.steps, 1, [&](AffineExpr step) {
      AffineExpr iteration = part * layout.steps + step;
      auto rows = x.request(getCorner(row, step));
      auto weights = w1.request(getCorner(middleColumn, step));
      b.produce(front, iteration, [&](ValueRange stage) {
        b.when(b.isAtLeast(iteration, earlySteps),
               [&] { w1.fill(stage[1], weights); });
        x.fill(stage[0], rows);
      });
    });
    auto weights = w2.request({batch, b.index(0), column, middleColumn});
    b.produce(back, part,
              [&](ValueRange stage) { w2.fill(stage[0], weights); });
  });
}

Value Chain::computeMiddle(AffineExpr part) {
  Value sum =
      b.zeros(schedule.getRows(), schedule.getMiddle(), layout.roles.consumers);
  Index corner{batch, row, part * schedule.getMiddle()};
  SmallVector<Value> inputs = f.loadInputs(corner, registersOf(sum));
  sum = b.consume(front, part * layout.steps, b.index(layout.steps), sum,
                  [&](ValueRange stage, Value addend) {
                    return b.mma(stage[0], stage[1], addend,
                                 layout.isStrict(first));
                  });
  // Columns beyond the middle result meet zeros in W2, but may be NaN.
  Value tile =
      b.maskColumns(f.apply(sum, inputs).front(), corner[2], first.columns, 0);
  if (!middle)
    return b.pack(tile, second.element);
  if (layout.parts > 1)
    b.sync(); // The last part may still be in use.
  b.store(tile, middle);
  b.sync();
  return middle;
}

void Chain::consume() {
  Value y = b.zeros(schedule.getRows(), schedule.getColumns(),
                    layout.roles.consumers);
  auto addPart = [&](AffineExpr part, ValueRange sum) {
    Value lhs = computeMiddle(part);
    return BlockBuilder::Tiles{b.take(back, part, [&](Value weights) {
      return b.mma(lhs, weights, sum.front(), layout.isStrict(second));
    })};
  };
  y = b.fold(b.index(layout.parts), y, addPart).front();

  // A few columns at a time, so that the epilogue needs few registers.
  int64_t width = std::gcd(schedule.getColumns(), 32);
  for (int64_t done = 0; done < schedule.getColumns(); done += width) {
    Value piece = b.extract(y, {0, done}, {schedule.getRows(), width});
    Index corner{batch, row, column + done};
    for (auto [value, result] : llvm::zip_equal(
             g.apply(piece, g.loadInputs(corner, registersOf(piece))), results))
      b.store(value, result, corner);
  }
}

void Chain::generate() {
  if (earlySteps > 0)
    b.specialize(
        layout.roles, /*main=*/false, [] {}, [&](AffineExpr) { fetchEarly(); });
  BlockWaitOp::create(b);
  b.specialize(
      layout.roles, /*main=*/true, [&] { consume(); },
      [&](AffineExpr) { produce(); });
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                ChainAttr schedule) {
  Anchors anchors(*kernel.getBody());
  ChainProblem problem(anchors);
  ChainLayout layout(problem, schedule);
  BlockBuilder builder(func, kernel);
  builder.setGrid(layout.blocks, layout.roles.threads);
  Chain(builder, layout, anchors).generate();
  return builder.finish();
}
