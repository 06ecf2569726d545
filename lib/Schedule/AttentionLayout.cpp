//===- AttentionLayout.cpp - What follows from an attention's schedule ----===//

#include "ferrule/Schedule/AttentionLayout.h"

#include "dialects/Net/Target.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

static int64_t roundUp(int64_t count, int64_t unit) {
  return divideCeilSigned(count, unit) * unit;
}

/// A copy takes as long for a short line as for a full one, so a head is padded
/// to the fewest lines.
static int64_t padToLines(int64_t count, Type element) {
  auto bytes =
      static_cast<int64_t>(llvm::PowerOf2Ceil(count)) * bytesOf(element);
  return roundUp(count, std::clamp(bytes, wgmmaDepthBytes, swizzleBytes) /
                            bytesOf(element));
}

static int64_t getResultBytes(const AttentionProblem &problem) {
  return bytesOf(problem.bulkResult ? elementOf(problem.bulkResult->tensor)
                                    : problem.element);
}

/// So many `lines` of an operand, each of which is a head.
static StagedOperand stageHeads(const AttentionProblem &problem,
                                const MatrixOperand &operand, int64_t lines) {
  return {problem.gpu, operand, lines,
          padToLines(problem.depth, problem.element)};
}

static StagedOperand stageValues(const AttentionProblem &problem,
                                 int64_t keys) {
  if (problem.isGradient())
    return stageHeads(problem, problem.value, keys);
  return {problem.gpu, problem.value,
          problem.element.isF32() ? AttentionLayout::padWidth(problem.width)
                                  : padToLines(problem.width, problem.element),
          keys};
}

AttentionLayout::AttentionLayout(const AttentionProblem &problem,
                                 AttentionAttr schedule)
    : problem(problem), schedule(schedule),
      query(stageHeads(problem, problem.query, schedule.getRows())),
      key(stageHeads(problem, problem.key, schedule.getKeys())),
      value(stageValues(problem, schedule.getKeys())),
      probe(stageHeads(problem,
                       problem.isGradient() ? problem.probe : problem.query,
                       schedule.getRows())),
      depth(roundUp(problem.depth, wgmmaDepthBytes / bytesOf(problem.element))),
      width(padWidth(problem.width)),
      allSteps(divideCeilSigned(problem.keys, schedule.getKeys())),
      steps(divideCeilSigned(
          std::min<int64_t>(problem.op.getPart().value_or(problem.keys),
                            problem.keys),
          schedule.getKeys())),
      rowTiles(divideCeilSigned(problem.rows, schedule.getRows())),
      tasks(problem.parts * problem.batches * rowTiles), blocks(tasks),
      pieceColumns(std::gcd(width, 32)),
      roles{schedule.getRows() / wgmmaRows, schedule.getProducers()} {
  // Earlier GPUs differ widely in their number of multiprocessors. And a block
  // for each task makes a simpler kernel, if one wave is expected to do.
  if (int64_t held = problem.gpu.multiprocessors * schedule.getResident();
      problem.gpu.has(Feature::TMA) &&
      problem.parts * problem.expectedBatches *
              divideCeilSigned(problem.expectedRows, schedule.getRows()) >
          held)
    blocks = held;
  if (schedule.getLimit() > 0)
    blocks = std::min(blocks, schedule.getLimit());
  leastBlocks = blocks < tasks ? divideCeilSigned(blocks, 2) : blocks;
  mostTasksPerBlock = divideCeilSigned(tasks, leastBlocks);

  auto growIfItFits = [&](int64_t &count) {
    ++count;
    if (!fits())
      --count;
  };
  if (schedule.getDrain() == Drain::Bulk) {
    pieceColumns = std::gcd(width, swizzleBytes / getResultBytes(problem));
    pieces = 1;
  }
  if (blocks < tasks)
    growIfItFits(queryStages);
  // With a buffer for each piece, no store waits for another of its tile.
  for (int64_t more = problem.sums * width / pieceColumns - 1;
       more > 0 && pieces > 0; --more)
    growIfItFits(pieces);
  roles.plan(problem.gpu, schedule.getResident(), countConsumerRegisters() + 24,
             countProducerRegisters());
}

/// This allocates in the order in which the generator does.
bool AttentionLayout::fits() const {
  SharedAllocator shared;
  if (problem.isGradient()) {
    allocatePipeline(shared, queryStages, {&query, &probe});
    allocatePipeline(shared, schedule.getStages(), {&key, &value});
    shared.allocate(schedule.getStages() * std::ssize(problem.columnValues) *
                        schedule.getKeys() * int64_t{sizeof(float)},
                    vectorBytes);
  } else {
    allocatePipeline(shared, queryStages, &query);
    allocatePipeline(shared, schedule.getStages(), &key);
    allocatePipeline(shared, schedule.getStages(), &value);
  }
  if (problem.element.isF32())
    shared.allocate(schedule.getRows() * schedule.getKeys() *
                        int64_t{sizeof(float)},
                    8 * value.matrix.getSwizzleBytes());
  if (int64_t lineBytes = pieceColumns * getResultBytes(problem); pieces > 0)
    shared.allocate(pieces * schedule.getRows() * lineBytes, 8 * lineBytes);
  return shared.getSize() <=
         SharedAllocator::getBudget(problem.gpu, schedule.getResident());
}

/// A thread holds its scores, any bias for them and, from the second step on,
/// the step before's probabilities and the result. For a gradient it holds two
/// products, whose place the weights take bit by bit, and the sums.
int64_t AttentionLayout::countConsumerRegisters() const {
  constexpr int64_t overhead = 32;
  int64_t scores = schedule.getKeys() / 2 * (problem.readsBias ? 2 : 1);
  if (problem.isGradient())
    return scores + schedule.getKeys() / 2 + problem.sums * width / 2 +
           overhead +
           (problem.columnValues.empty() ? 0 : schedule.getKeys() / 4);
  int64_t second =
      (problem.element.isF32() ? 0 : schedule.getKeys() / 4) + width / 2;
  return (steps > 1 ? scores + second : std::max(scores, second) + 16) +
         overhead;
}

int64_t AttentionLayout::countProducerRegisters() const {
  auto countHeld = [](const StagedOperand &operand) {
    return operand.countHeldRegisters(/*hasTaps=*/false, /*isIrregular=*/false);
  };
  int64_t held = std::max({countHeld(query), countHeld(key), countHeld(value)});
  // All the loads of a gradient's stage are under way together.
  if (problem.isGradient())
    held = std::max(countHeld(query) + countHeld(probe),
                    countHeld(key) + countHeld(value)) +
           2 * std::ssize(problem.columnValues);
  // One thread that only starts copies needs less than a GEMM's producer.
  constexpr int64_t copying = 32;
  return held == 0 ? copying : WarpRoles::countProducerNeeds(held);
}

bool AttentionLayout::needsProducers() const {
  return !query.isBulk || !key.isBulk || !value.isBulk || !probe.isBulk ||
         !problem.columnValues.empty();
}

std::optional<StringRef> AttentionLayout::findFault() const {
  int64_t keys = schedule.getKeys();
  if (keys * bytesOf(problem.element) % wgmmaDepthBytes != 0)
    return "'keys' must be a multiple of 16 for a 16-bit type";
  if (problem.parts > 1 && problem.op.getPart().value_or(0) % keys != 0)
    return "'keys' must divide a part";
  if (const MmaShape *mma =
          findMma(problem.gpu, MmaScope::Warpgroup, problem.element);
      mma && keys > mma->n)
    return "the target has no MMA shape for it";
  if (schedule.getStrict() && !problem.element.isF32())
    return "'strict' is for f32";
  if ((schedule.getProducers() > 0) != needsProducers())
    return "it needs 'producers' exactly if threads must gather something";
  if (schedule.getDrain() == Drain::Bulk && !problem.bulkResult)
    return "TMA cannot store this result";
  if (!fits())
    return "it needs too much shared memory";
  if (roles.threads > problem.gpu.maxThreads ||
      !roles.canIssue(std::max(keys, width)) ||
      roles.consumerRegisters < countConsumerRegisters() ||
      roles.producerRegisters < countProducerRegisters())
    return "it needs too many registers";
  return std::nullopt;
}
