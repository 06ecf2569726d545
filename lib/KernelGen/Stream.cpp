//===- Stream.cpp - Contractions whose cost is reading the weights --------===//
//
// A block streams the weights of a few channels through registers, exactly
// once. Its threads split the depth, so they share nothing until the end:
//
//   1. load the first weights, start to stash more in shared memory, and only
//      then wait for the launch before
//   2. multiply, one chunk of loads ahead, and the stashed weights last
//   3. add up the lanes' sums, by shuffles and then in shared memory
//   4. run the epilogue, one result a thread
//   5. with a row op: pool the team's results in one block, which finishes
//
//===----------------------------------------------------------------------===//

#include "PartialSums.h"
#include "Pool.h"
#include "ProductTile.h"
#include "RowWorker.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/StreamLayout.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;
using Element = FusionEmitter::Element;

namespace {

class StreamGenerator {
public:
  StreamGenerator(KernelBuilder &builder, FusionEmitter &emitter,
                  const StreamLayout &layout)
      : b(builder), emitter(emitter), scratch(emitter.getScratch()),
        layout(layout), schedule(layout.schedule),
        shape(layout.problem.contraction), rows(layout.problem.rows),
        blockResults(layout.tilesPerBlock * layout.tileSize) {}

  void generate();

private:
  /// One of the block's results, as a thread of step 4 sees it.
  struct Result {
    AffineExpr number;
    Index index;
    Scalar inside;
  };

  /// Consecutive steps along the depth.
  struct Steps {
    AffineExpr first;
    int64_t count;
  };
  using Load = Scalars (ProductTile::*)(AffineExpr);

  Bounded getChannelTile(AffineExpr tile);
  Result locateResult(AffineExpr iteration);
  Bounded locateRow(RowWorker &worker, AffineExpr iteration);
  Value getEpilogueEnd();

  Bounded getDepth(AffineExpr step);
  Scalars loadSteps(ProductTile &tile, Load method, Steps steps);
  Scalars consume(ProductTile &tile, Steps steps, ArrayRef<Scalar> state);
  Scalars multiply(ProductTile &tile, function_ref<void()> whileLoading);
  void forEachResult(const PartialSums &partials,
                     function_ref<void(Element, Scalar)> use);
  PartialSums computePartials(function_ref<void()> prefetch);
  void finishRows(const PartialSums &partials, Pool &pool, RowWorker &worker);

  KernelBuilder &b;
  FusionEmitter &emitter;
  ValueRange scratch;
  const StreamLayout &layout;
  tile::StreamAttr schedule;
  const Contraction &shape;
  const std::optional<RowShape> &rows;
  int64_t blockResults;
};

} // namespace

Bounded StreamGenerator::getChannelTile(AffineExpr tile) {
  return b.bound(b.getBlockId() * schedule.getGroups() +
                     tile.floorDiv(layout.positionTiles),
                 shape.channels.getSize() / schedule.getChannels());
}

StreamGenerator::Result StreamGenerator::locateResult(AffineExpr iteration) {
  Bounded number =
      b.bound(iteration * layout.threads + b.getThreadId(), blockResults);
  Index at =
      delinearize(number.index, {layout.tilesPerBlock, schedule.getChannels(),
                                 schedule.getPositions()});
  Bounded channelTile = getChannelTile(at[0]);
  return {number.index,
          shape.getResultIndex(
              channelTile.index * schedule.getChannels() + at[1],
              at[0] % layout.positionTiles * schedule.getPositions() + at[2]),
          both(number.inside, channelTile.inside)};
}

Bounded StreamGenerator::locateRow(RowWorker &worker, AffineExpr iteration) {
  Bounded row =
      b.bound(iteration * worker.getSlotCount() + worker.getSlot().index,
              layout.teamRows);
  return {b.getBlockId().floorDiv(layout.teamBlocks) * layout.teamRows +
              row.index,
          row.inside};
}

/// The last value that a thread can compute from one result alone.
Value StreamGenerator::getEpilogueEnd() {
  return rows ? rows->op->getOperand(0) : emitter.getAnchors().result;
}

Bounded StreamGenerator::getDepth(AffineExpr step) {
  int64_t lanes = schedule.getLanes();
  return b.bound(step * lanes + b.getThreadId() % lanes, shape.depth.getSize());
}

Scalars StreamGenerator::loadSteps(ProductTile &tile, Load method,
                                   Steps steps) {
  Scalars loaded;
  for (int64_t step : llvm::seq(steps.count))
    loaded.append((tile.*method)(getDepth(steps.first + step).index));
  return loaded;
}

/// `state` is the sums, then the weights of `steps`, then their activations.
Scalars StreamGenerator::consume(ProductTile &tile, Steps steps,
                                 ArrayRef<Scalar> state) {
  Scalars sums(state.take_front(layout.tileSize));
  size_t weightCount = tile.getWeightCount();
  size_t activationCount = tile.getActivationCount();
  ArrayRef<Scalar> weights = state.drop_front(layout.tileSize);
  ArrayRef<Scalar> activations = weights.drop_front(steps.count * weightCount);
  for (int64_t step : llvm::seq(steps.count)) {
    Scalar inside = getDepth(steps.first + step).inside;
    Scalars next = tile.accumulate(
        sums, weights.slice(step * weightCount, weightCount),
        activations.slice(step * activationCount, activationCount));
    for (auto [sum, updated] : llvm::zip_equal(sums, next))
      sum = inside ? select(inside, updated, sum) : updated;
  }
  return sums;
}

Scalars StreamGenerator::multiply(ProductTile &tile,
                                  function_ref<void()> whileLoading) {
  auto chunk = [&](AffineExpr number) {
    return Steps{number * schedule.getUnroll(), schedule.getUnroll()};
  };
  Steps stashed{chunk(b.index(layout.chunks)).first, schedule.getStashed()};

  bool isEarly = emitter.isInvariant(ContractOp(shape.op).getRhs());
  if (!isEarly)
    b.waitForInputs();
  Scalars state = tile.getZeros();
  state.append(loadSteps(tile, &ProductTile::loadWeights, chunk(b.index(0))));
  for (int64_t step : llvm::seq(stashed.count))
    tile.stashWeights(getDepth(stashed.first + step).index);
  if (isEarly) {
    emitter.loadEarly(whileLoading);
    b.pinLoads();
    b.waitForInputs();
  }
  state.append(
      loadSteps(tile, &ProductTile::loadActivations, chunk(b.index(0))));
  Scalars activations = loadSteps(tile, &ProductTile::loadActivations, stashed);
  whileLoading();
  b.pinLoads();

  auto iteration = [&](AffineExpr number, const Scalars &current) {
    Scalars loaded =
        loadSteps(tile, &ProductTile::loadWeights, chunk(number + 1));
    loaded.append(
        loadSteps(tile, &ProductTile::loadActivations, chunk(number + 1)));
    Scalars next = consume(tile, chunk(number), current);
    next.append(loaded);
    return next;
  };
  state = b.loop(layout.chunks - 1, 3, state, iteration);
  state = consume(tile, chunk(b.index(layout.chunks - 1)), state);
  if (stashed.count == 0)
    return state;

  tile::CopyWaitOp::create(b);
  state.append(loadSteps(tile, &ProductTile::loadWeights, stashed));
  state.append(activations);
  return consume(tile, stashed, state);
}

void StreamGenerator::forEachResult(const PartialSums &partials,
                                    function_ref<void(Element, Scalar)> use) {
  b.loop(divideCeilSigned(blockResults, layout.threads), 2,
         [&](AffineExpr iteration) {
           Result result = locateResult(iteration);
           Scalar sum = partials.get(result.number);
           use(emitter.advance(shape.op, {result.index, sum}, getEpilogueEnd()),
               result.inside);
         });
}

void StreamGenerator::finishRows(const PartialSums &partials, Pool &pool,
                                 RowWorker &worker) {
  pool.open();
  forEachResult(partials, [&](const Element &element, Scalar inside) {
    pool.put(rows->rows.gather(b.getContext(), element.index),
             rows->columns.gather(b.getContext(), element.index), element.value,
             inside);
  });
  pool.close([&] {
    int64_t iterations =
        divideCeilSigned(layout.teamRows, worker.getSlotCount());
    b.loop(iterations, 1, [&](AffineExpr iteration) {
      Bounded row = locateRow(worker, iteration);
      worker.run(row, [&](AffineExpr at, AffineExpr column) {
        return pool.get(at, column);
      });
      // The next iteration reuses the worker's shared memory.
      if (iterations > 1)
        b.barrier();
    });
  });
}

/// Steps 1 to 3. `prefetch` may start loads that the finish will need. With
/// invariant weights, it runs on both sides of the wait.
PartialSums StreamGenerator::computePartials(function_ref<void()> prefetch) {
  Bounded own = b.bound(b.getThreadId().floorDiv(schedule.getLanes()),
                        layout.tilesPerBlock);
  ProductTile tile(b, emitter, shape, schedule.getChannels(),
                   schedule.getPositions(), getChannelTile(own.index).index,
                   own.index % layout.positionTiles);
  Scalars sums = multiply(tile, [&] {
    emitter.advance(shape.op, {locateResult(b.index(0)).index, {}},
                    getEpilogueEnd());
    prefetch();
  });
  return {b, sums, schedule.getLanes(), own, layout.tilesPerBlock};
}

void StreamGenerator::generate() {
  b.setGrid(layout.blocks, layout.threads, layout.cluster);
  if (!rows)
    return forEachResult(computePartials([] {}),
                         [&](const Element &element, Scalar inside) {
                           emitter.storeResults(element, inside);
                         });

  Pool pool(b, layout, scratch);
  int64_t lanes = std::clamp<int64_t>(layout.threads / layout.teamRows, 1,
                                      rows->columns.getSize());
  RowWorker worker(b, emitter, *rows, llvm::bit_floor<uint64_t>(lanes), 1);
  PartialSums partials = computePartials(
      [&] { worker.prefetch(locateRow(worker, b.index(0)).index); });
  finishRows(partials, pool, worker);
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::StreamAttr schedule) {
  KernelBuilder builder(func);
  FusionEmitter emitter(builder, kernel);
  StreamProblem problem(emitter.getAnchors());
  StreamLayout layout(problem, schedule);
  StreamGenerator(builder, emitter, layout).generate();
  return builder.finish();
}
