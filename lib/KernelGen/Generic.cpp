//===- Generic.cpp - The kernels that can run any fusion ------------------===//

#include "ProductTile.h"
#include "RowWorker.h"
#include "ferrule/Analysis/CacheHints.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/KernelGen/Generators.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

using Elements = SmallVector<FusionEmitter::Element, 8>;

/// The number of the block's share of the work.
static AffineExpr getShare(KernelBuilder &b) {
  tile::FuncOp func = b.getFunc();
  if (!func->hasAttr(backwardsAttribute) || hasDims(func))
    return b.getBlockId();
  int64_t blocks = func.getBlocks();
  return b.bind(b.materialize(blocks - 1 - b.getBlockId()), blocks);
}

/// Starts a kernel with a thread for each of `tasks`, and returns this one's.
static Bounded startTasks(KernelBuilder &b, const Box &tasks, int64_t threads) {
  b.setGrid(divideCeilSigned(tasks.getCapacity(), threads), threads);
  b.shrinkGrid(tasks.getSize().ceilDiv(threads));
  b.waitForInputs();
  return b.findIndex(tasks, getShare(b) * threads + b.getThreadId());
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::PointwiseAttr schedule) {
  KernelBuilder b(func);
  FusionEmitter emitter(b, kernel);
  Value result = emitter.getAnchors().result;
  int64_t vector = schedule.getVector();
  int64_t lines = schedule.getLines();
  // With several lines, tasks do not follow the order of the elements.
  Box work = lines == 1 ? Box::join(emitter.getAnchors().getWork())
                        : Box(sizeOf(result));
  Bounded task =
      startTasks(b, work.inRuns(vector * lines), schedule.getThreads());
  int64_t length = lines > 1 ? shapeOf(result).back() : vector;
  Index at = delinearize(task.index * vector,
                         {sizeOf(result) / length / lines, length});
  Elements elements;
  for (int64_t number : llvm::seq(lines * vector)) {
    AffineExpr line = at[0] * lines + number / vector;
    Index index =
        delinearize(line * length + at[1] + number % vector, shapeOf(result));
    elements.push_back({index, emitter.emit(result, index)});
  }
  emitter.storeResults(elements, task.inside);
  return b.finish();
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::TransposingAttr schedule) {
  KernelBuilder b(func);
  FusionEmitter emitter(b, kernel);
  constexpr int64_t side = 16;
  Value result = emitter.getAnchors().result;
  int64_t vector = schedule.getVector();
  std::array<int64_t, 2> dims{schedule.getDim(), rankOf(result) - 1};
  std::array<int64_t, 2> counts{std::gcd(vector, shapeOf(result)[dims[0]]),
                                vector};
  Boxes squares = emitter.getAnchors().getWork();
  for (auto [dim, count] : llvm::zip_equal(dims, counts))
    squares[dim] = squares[dim].inRuns(side * count);
  Box grid = Box::join(squares);
  b.setGrid(grid.getCapacity(), side * side);
  b.shrinkGrid(grid.getSize());
  b.waitForInputs();

  auto [square, inside] = b.findIndex(grid, getShare(b));
  Index corner = delinearize(
      square, llvm::map_to_vector(squares, std::mem_fn(&Box::getCapacity)));
  for (auto [dim, count, thread] : llvm::zip_equal(
           dims, counts, delinearize(b.getThreadId(), {side, side}))) {
    Bounded start =
        b.bound((corner[dim] * side + thread) * count, shapeOf(result)[dim]);
    corner[dim] = start.index;
    inside = both(inside, start.inside);
  }
  Elements elements;
  for (int64_t element : llvm::seq(counts[0] * vector)) {
    Index index = corner;
    index[dims[0]] = index[dims[0]] + element / vector;
    index[dims[1]] = index[dims[1]] + element % vector;
    elements.push_back({index, emitter.emit(result, index)});
  }
  emitter.storeResults(elements, inside);
  return b.finish();
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::RowsAttr schedule) {
  KernelBuilder b(func);
  FusionEmitter emitter(b, kernel);
  RowShape shape = orderRows(emitter.getAnchors().rowOp);
  Box tasks = shape.rows.getWork(shape.op).inRuns(schedule.getRows());
  int64_t tasksPerBlock = schedule.getThreads() / schedule.getLanes();
  int64_t split = schedule.getSplit();
  int64_t teams = divideCeilSigned(tasks.getCapacity(), tasksPerBlock);
  b.setGrid(teams * split, schedule.getThreads());
  b.shrinkGrid(tasks.getSize().max(1).ceilDiv(tasksPerBlock) * split);

  RowWorker worker(b, emitter, shape, schedule.getLanes(), schedule.getVector(),
                   schedule.getAcross(), schedule.getRows(), split);
  Bounded task =
      b.findIndex(tasks, getShare(b).floorDiv(split) * tasksPerBlock +
                             worker.getSlot().index);
  Bounded first{task.index * schedule.getRows(), task.inside};
  // Where all threads run at once, registers are free and latency is all. A
  // norm's gain and shift then come from memory during the launch before.
  constexpr int64_t residentThreads = 1 << 17;
  if (expectSize(kernel, tasks) * schedule.getLanes() <= residentThreads &&
      !kernel.getInvariant().empty()) {
    emitter.loadEarly(
        [&] { worker.prefetch(first.index, RowWorker::maxHeldElements); });
    b.pinLoads();
  }
  b.waitForInputs();
  worker.prefetch(first.index);
  worker.run(first, [&](AffineExpr row, AffineExpr column) {
    return emitter.emit(shape.op->getOperand(0),
                        shape.getOperandIndex(row, column));
  });
  return b.finish();
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::DirectAttr schedule) {
  KernelBuilder b(func);
  FusionEmitter emitter(b, kernel);
  Contraction shape(emitter.getAnchors().contraction);
  Box channels =
      shape.channels.getWork(shape.op).inRuns(schedule.getChannels());
  Box positions = shape.positions.getWork(shape.op);
  if (int64_t lines = schedule.getLines(); lines > 1)
    positions = Box::join({positions.inRuns(lines * shape.getLineLength()),
                           Box(shape.getLineLength())});
  positions = positions.inRuns(schedule.getPositions());

  // Adjacent threads go along whichever is adjacent in the result.
  bool channelsLast = areChannelsLast(shape);
  const Box &slower = channelsLast ? positions : channels;
  const Box &faster = channelsLast ? channels : positions;
  Bounded task =
      startTasks(b, Box::join({slower, faster}), schedule.getThreads());
  Index at =
      delinearize(task.index, {slower.getCapacity(), faster.getCapacity()});
  ProductTile tile(b, emitter, shape, schedule.getChannels(),
                   schedule.getPositions(), at[channelsLast ? 1 : 0],
                   at[channelsLast ? 0 : 1], schedule.getLines());

  // Where depths are adjacent, several in an iteration make for wide loads.
  int64_t depth = shape.depth.getSize();
  int64_t unroll = shape.taps.getSize() == 1 || (channelsLast && depth <= 4)
                       ? std::gcd(depth, 4)
                       : 1;
  auto addIterations = [&](AffineExpr first, int64_t count,
                           const Scalars &start) {
    return b.loop(count, 1, start, [&](AffineExpr iteration, Scalars sums) {
      for (int64_t step : llvm::seq(unroll)) {
        AffineExpr deep = (first + iteration) * unroll + step;
        Scalars weights = tile.loadWeights(deep);
        sums = tile.accumulate(sums, weights, tile.loadActivations(deep));
      }
      return sums;
    });
  };
  // A long sum is added up in parts, or its rounding errors would pile up.
  constexpr int64_t part = 1024;
  int64_t parts = (depth / unroll - 1) / part;
  Scalars sums = addIterations(b.index(parts * part),
                               depth / unroll - parts * part, tile.getZeros());
  sums = b.loop(parts, 1, sums, [&](AffineExpr number, Scalars totals) {
    for (auto [total, sum] : llvm::zip_equal(
             totals, addIterations(number * part, part, tile.getZeros())))
      total = total + sum;
    return totals;
  });

  Elements elements;
  for (int64_t number : llvm::seq(std::ssize(sums)))
    elements.push_back({tile.getResultIndex(number), sums[number]});
  emitter.finish(shape.op, elements, task.inside);
  return b.finish();
}
