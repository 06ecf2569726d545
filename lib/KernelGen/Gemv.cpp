//===- Gemv.cpp - A few rows times long lines of weights ------------------===//
//
// A block has no loop. It requests all its weights, and only then waits for the
// launch before. It also triggers at once, so the blocks of several launches
// wait side by side, and memory stays busy while their small steps run in turn.
//
//===----------------------------------------------------------------------===//

#include "FusionEmitter.h"
#include "Lanes.h"
#include "PartialSums.h"
#include "ferrule/KernelGen/Generators.h"
#include "ferrule/Schedule/GemvLayout.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

class GemvGenerator {
public:
  GemvGenerator(KernelBuilder &builder, FusionEmitter &emitter,
                const GemvLayout &layout)
      : b(builder), emitter(emitter), layout(layout), problem(layout.problem),
        op(problem.shape.op), lanes(layout.schedule.getLanes()),
        channels(layout.schedule.getChannels()), weights(op.getRhs()) {
    if (UnpackOp codes = findUnpacking(weights))
      if (auto scaling = dyn_cast<MulOp>(*codes->user_begin())) {
        weights = codes;
        scales = scaling.getRhs();
      }
  }

  void generate();

private:
  /// One of the block's results: its number, its partner's and its index.
  struct Result {
    AffineExpr number, partner;
    Index index;
    Scalar inside;
  };

  Bounded getChannel(AffineExpr inBlock);
  Bounded getDepth(int64_t step);
  Result locateResult(AffineExpr iteration);
  Scalar emitLikeWeight(Value value, int64_t channel, AffineExpr depth);
  Scalar emitActivation(int64_t row, AffineExpr depth);
  void forEachTerm(function_ref<void(AffineExpr, Scalar)> visit);

  void requestWeights();
  void requestActivations();
  void requestEpilogue();
  Batch loadNormRows(PrenormalizeOp norm);
  void normalize(PrenormalizeOp norm, const Batch &batch);
  Scalars addStep(AffineExpr first, Scalars sums);
  Scalars multiply();
  void finish(const PartialSums &sums);

  KernelBuilder &b;
  FusionEmitter &emitter;
  const GemvLayout &layout;
  const GemvProblem &problem;
  ContractOp op;
  int64_t lanes, channels;
  /// Packed weights are multiplied as they are, and their sums scaled.
  Value weights, scales;
};

} // namespace

/// With a swap, neighbours in a block are the two channels of a pair.
Bounded GemvGenerator::getChannel(AffineExpr inBlock) {
  AffineExpr number = b.getBlockId() * layout.blockChannels + inBlock;
  int64_t distance = problem.swapDistance;
  if (distance == 0)
    return b.bound(number, problem.columns);
  auto [pair, inside] = b.bound(number.floorDiv(2), problem.columns / 2);
  return {(pair.floorDiv(distance) * 2 + number % 2) * distance +
              pair % distance,
          inside};
}

/// The first term of this thread's vector in a `step`.
Bounded GemvGenerator::getDepth(int64_t step) {
  auto [vector, inside] = b.bound(b.getThreadId() % lanes + step * lanes,
                                  problem.depth / problem.vector);
  return {vector * problem.vector, inside};
}

GemvGenerator::Result GemvGenerator::locateResult(AffineExpr iteration) {
  auto [number, isResult] =
      b.bound(iteration * layout.threads + b.getThreadId(),
              layout.blockChannels * problem.rows);
  AffineExpr inBlock = number.floorDiv(problem.rows);
  auto [channel, isChannel] = getChannel(inBlock);
  return {number, number + (1 - inBlock % 2 * 2) * problem.rows,
          problem.shape.getResultIndex(channel, number % problem.rows),
          both(isResult, isChannel)};
}

Scalar GemvGenerator::emitLikeWeight(Value value, int64_t channel,
                                     AffineExpr depth) {
  AffineExpr own =
      getChannel(b.getThreadId().floorDiv(lanes) * channels + channel).index;
  return emitter.emitMapped(
      value, op.getRhsMap(),
      problem.shape.getIndex(own, b.index(0), depth, b.index(0)), 0);
}

Scalar GemvGenerator::emitActivation(int64_t row, AffineExpr depth) {
  return emitter.emitMapped(
      op.getLhs(), op.getLhsMap(),
      problem.shape.getIndex(b.index(0), b.index(row), depth, b.index(0)), 0);
}

/// Visits this thread's places along the depth, with whether each counts.
void GemvGenerator::forEachTerm(function_ref<void(AffineExpr, Scalar)> visit) {
  for (int64_t step : llvm::seq(layout.steps))
    for (int64_t term : llvm::seq(problem.vector)) {
      auto [first, inside] = getDepth(step);
      visit(first + term, inside);
    }
}

void GemvGenerator::requestWeights() {
  for (int64_t channel : llvm::seq(channels))
    for (int64_t step : llvm::seq(layout.steps))
      emitLikeWeight(op.getRhs(), channel, getDepth(step).index);
}

/// Before the wait, this loads only what is invariant, such as a norm's gain.
void GemvGenerator::requestActivations() {
  IndexSpace &space = b.getSpace();
  int64_t stride = problem.vector / problem.countActivationVectors();
  for (int64_t step : llvm::seq(layout.steps))
    for (int64_t row : llvm::seq(problem.rows))
      for (int64_t term = 0; term < problem.vector; term += stride)
        if (Index index = space.apply(
                op.getLhsMap(), problem.shape.getIndex(
                                    b.index(0), b.index(row),
                                    getDepth(step).index + term, b.index(0)));
            space.isWithin(index, shapeOf(op.getLhs())))
          emitter.emit(op.getLhs(), index);
}

void GemvGenerator::requestEpilogue() {
  emitter.advance(op, {locateResult(b.index(0)).index, {}},
                  emitter.getAnchors().result);
}

Batch GemvGenerator::loadNormRows(PrenormalizeOp norm) {
  Batch batch;
  batch.rows.resize(sizeOf(norm) / problem.depth);
  forEachTerm([&](AffineExpr depth, Scalar inside) {
    for (auto [row, elements] : llvm::enumerate(batch.rows))
      elements.push_back(
          emitter.emit(norm.getInput(), delinearize(depth + row * problem.depth,
                                                    shapeOf(norm))));
    batch.inside.push_back(inside);
  });
  return batch;
}

/// Each group has all of each row, and so works out its statistics alone.
void GemvGenerator::normalize(PrenormalizeOp norm, const Batch &batch) {
  double epsilon = norm.getEpsilon().convertToDouble();
  Lanes group(b, lanes, /*across=*/false);
  SmallVector<Scalars, 1> statistics;
  if (norm.getCentered()) {
    Scalars origins;
    for (int64_t row : llvm::seq(std::ssize(batch.rows)))
      origins.push_back(emitter.emit(
          norm.getInput(),
          delinearize(b.index(row * problem.depth), shapeOf(norm))));
    Spread spread(origins);
    Scalars numbers = group.merge(spread, spread.of(batch), /*forAll=*/true);
    for (int64_t row : llvm::seq(std::ssize(batch.rows))) {
      Scalar &variance =
          statistics.emplace_back(spread.finish(numbers, row)).back();
      variance = rsqrt(variance + epsilon);
    }
  } else {
    Totals squares(ReduceKind::Sum, b.getF32Type(), 1,
                   [](Scalar x) { return Scalars{x * x}; });
    double share = 1 / static_cast<double>(problem.depth);
    for (Scalar sum : group.merge(squares, squares.of(batch), /*forAll=*/true))
      statistics.push_back({rsqrt(sum * share + epsilon)});
  }
  emitter.setRowStatistics(std::move(statistics));
}

/// Adds the terms of the vector that starts at `first`.
Scalars GemvGenerator::addStep(AffineExpr first, Scalars sums) {
  Scalars zeros(sums.size(), sums.front().like(0));
  Scalars parts = scales ? zeros : sums;
  for (int64_t term : llvm::seq(problem.vector))
    for (auto [number, part] : llvm::enumerate(parts)) {
      auto [channel, row] =
          std::div(static_cast<int64_t>(number), problem.rows);
      Scalar activation = emitActivation(row, first + term);
      part =
          fma(emitLikeWeight(weights, channel, first + term), activation, part);
      if (!scales)
        continue;
      Scalar scale = emitLikeWeight(scales, channel, first + term);
      if (term + 1 == problem.vector ||
          emitLikeWeight(scales, channel, first + term + 1).getValue() !=
              scale.getValue())
        sums[number] =
            fma(std::exchange(part, zeros[number]), scale, sums[number]);
    }
  return scales ? sums : parts;
}

Scalars GemvGenerator::multiply() {
  Scalars sums(channels * problem.rows, Scalar::constant(b, elementOf(op), 0));
  for (int64_t step : llvm::seq(layout.steps)) {
    auto [first, inside] = getDepth(step);
    for (auto [sum, updated] : llvm::zip_equal(sums, addStep(first, sums)))
      sum = inside ? select(inside, updated, sum) : updated;
  }
  return sums;
}

void GemvGenerator::finish(const PartialSums &sums) {
  int64_t iterations = llvm::divideCeilSigned(
      layout.blockChannels * problem.rows, layout.threads);
  b.loop(iterations, 1, [&](AffineExpr iteration) {
    Result result = locateResult(iteration);
    b.when(result.inside, [&] {
      FusionEmitter::Element element{result.index, sums.get(result.number)};
      if (problem.swapDistance > 0)
        element.partner = sums.get(result.partner);
      emitter.finish(op, element, {});
    });
  });
}

void GemvGenerator::generate() {
  b.setGrid(layout.blocks, layout.threads);
  b.trigger();
  emitter.preload([&] {
    if (emitter.isInvariant(op.getRhs()))
      requestWeights();
    emitter.loadEarly([&] {
      requestActivations();
      requestEpilogue();
    });
  });
  b.pinLoads();
  b.waitForInputs();

  PrenormalizeOp norm = emitter.getAnchors().prenorm;
  Batch rows = norm ? loadNormRows(norm) : Batch();
  if (!norm)
    requestActivations();
  requestEpilogue();
  b.pinLoads();
  if (norm)
    normalize(norm, rows);
  finish({b, multiply(), lanes, Bounded{b.getThreadId().floorDiv(lanes), {}},
          layout.schedule.getGroups()});
}

LogicalResult ferrule::generate(tile::FuncOp func, tile::KernelOp kernel,
                                tile::GemvAttr schedule) {
  KernelBuilder builder(func);
  FusionEmitter emitter(builder, kernel);
  GemvProblem problem(emitter.getAnchors());
  GemvLayout layout(problem, schedule);
  // Left to itself, ptxas unpacks all weights at once, into eight times the
  // registers.
  if (problem.isQuantized())
    func.setResident(
        std::clamp<int64_t>(getTarget(func).maxRegisters /
                                (layout.threads * layout.countRegisters()),
                            1, 16));
  GemvGenerator(builder, emitter, layout).generate();
  return builder.finish();
}
