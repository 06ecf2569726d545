//===- GemmLayout.cpp - What follows from a tensor-core schedule ----------===//

#include "ferrule/Schedule/GemmLayout.h"

#include "dialects/Net/Target.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

/// What a consumer's thread needs beside its sums, at the least.
constexpr int64_t consumerOverhead = 40;
/// What a long epilogue needs on top of that.
constexpr int64_t epilogueOverhead = 24;
/// The tensor cores add up this many terms about as accurately as f32 does.
constexpr int64_t runTerms = 256;
/// Of a sum of 8-bit floats they keep about 14 bits. This many positive terms
/// lose 5e-4 of their sum, and 4,096 would lose 7%.
constexpr int64_t float8RunTerms = 128;

/// The lines of the activations in a stage: whole swizzle patterns for each
/// box.
static int64_t countLines(const GemmProblem &problem, GemmAttr schedule) {
  int64_t lines =
      schedule.getRows() + (problem.patches ? problem.patches->getHalo() : 0);
  int64_t unit = 8 * divideCeilSigned(lines, maxBox);
  return divideCeilSigned(lines, unit) * unit;
}

GemmLayout::GemmLayout(const GemmProblem &problem, GemmAttr schedule)
    : problem(problem), schedule(schedule),
      lhs(problem.gpu, problem.lhs, countLines(problem, schedule),
          schedule.getDepth() * problem.bundle, schedule.getGather()),
      rhs(problem.gpu, problem.rhs, schedule.getColumns(), schedule.getDepth(),
          schedule.getGather()),
      roles{schedule.getConsumers(), schedule.getProducers()} {
  rhs.matrix.panels *= problem.getOuterPerStep();
  rowTasks = divideCeilSigned(problem.rows,
                              schedule.getRows() * schedule.getMulticast());
  columnTiles = divideCeilSigned(problem.columns, schedule.getColumns());
  constexpr int64_t bandColumns = 2048;
  for (band = std::min(columnTiles, bandColumns / schedule.getColumns());
       columnTiles % band != 0;)
    --band;
  tasks = problem.batches * rowTasks * columnTiles;

  cluster = schedule.getMulticast() * schedule.getSplit();
  // Earlier GPUs differ widely in their number of multiprocessors. And a block
  // for each task makes a simpler kernel, if one wave is expected to do.
  int64_t held = problem.gpu.multiprocessors / cluster * schedule.getResident();
  int64_t expected =
      problem.expectedBatches *
      divideCeilSigned(problem.expectedRows,
                       schedule.getRows() * schedule.getMulticast()) *
      divideCeilSigned(problem.expectedColumns, schedule.getColumns());
  int64_t clusters = schedule.getSplit() > 1 ||
                             !problem.gpu.has(Feature::TMA) || expected <= held
                         ? tasks
                         : held;
  if (schedule.getLimit() > 0 && schedule.getSplit() == 1)
    clusters = std::min(clusters, schedule.getLimit());
  blocks = clusters * cluster;
  tasksPerBlock = divideCeilSigned(tasks, clusters);
  innerSteps = divideCeilSigned(problem.inner, schedule.getDepth());
  // Both operands are zero beyond K, so a last block may have idle steps.
  if (problem.outer == 1 && !problem.copiesGroups() &&
      innerSteps > schedule.getSplit() * schedule.getSplit())
    innerSteps =
        divideCeilSigned(innerSteps, schedule.getSplit()) * schedule.getSplit();
  steps = problem.outer / problem.getOuterPerStep() * innerSteps /
          schedule.getSplit();
  slabs = schedule.getRows() / wgmmaRows / schedule.getConsumers();
  bool isFloat8 = problem.element.isFloat(8);
  if ((isFloat8 ||
       ContractOp(problem.shape.op).getPrecision() == Precision::Split) &&
      !schedule.getStrict() && problem.liveInner.isWhole())
    if (int64_t run =
            divideCeilSigned(isFloat8 ? float8RunTerms : runTerms,
                             schedule.getDepth() * problem.getOuterPerStep());
        run < steps)
      runSteps = run;
  accumulators = schedule.getColumns() / (runSteps > 0 ? 1 : 2);
  if (lhs.passesRegisters() && !schedule.getStrict())
    accumulators += schedule.getDepth() / 2;
  ownColumns = schedule.getColumns() / schedule.getSplit();
  columnSets = keepsColumns() ? 1 : 2;
  planPieces();
  planSmallerGrids();
  planColumnSets();
  roles.plan(problem.gpu, schedule.getResident(),
             slabs * accumulators + 2 * consumerOverhead,
             countProducerRegisters());
  threads = roles.threads;
}

int64_t GemmLayout::getSummaryBytes() const {
  TileMomentsOp op = problem.tileMoments;
  if (!op)
    return 0;
  int64_t warps = schedule.getConsumers() * warpgroupSize / warpSize;
  return op.getSideCount() * 3 * warps * ownColumns / op.getTileColumns() *
         int64_t{sizeof(float)};
}

/// This allocates in the order in which the generator does.
bool GemmLayout::fits(int64_t stages, int64_t pieceCount, int64_t sets) const {
  SharedAllocator shared;
  allocatePipeline(shared, stages, {&lhs, &rhs}, getPartialBytes());
  shared.allocate(pieceCount * pieceBytes, schedule.getDrain() == Drain::Bulk
                                               ? 8 * getStoredLineBytes()
                                               : vectorBytes);
  shared.allocate(sets * getColumnSetBytes());
  shared.allocate(getSummaryBytes());
  return shared.getSize() <=
         SharedAllocator::getBudget(problem.gpu, schedule.getResident());
}

int64_t GemmLayout::countStagesThatFit() const {
  int64_t stages =
      SharedAllocator::getBudget(problem.gpu, schedule.getResident()) /
      getStageBytes();
  while (stages > 0 && !fits(stages, std::min<int64_t>(pieces, 2),
                             std::min<int64_t>(columnSets, 2)))
    --stages;
  return stages;
}

void GemmLayout::planPieces() {
  int64_t columns = std::max<int64_t>(ownColumns, 1);
  pieceColumns = std::gcd(columns, 32);
  if (schedule.getDrain() == Drain::Staged) {
    pieces =
        std::min<int64_t>(2, tasksPerBlock * slabs * columns / pieceColumns);
    pieceBytes = schedule.getConsumers() *
                 (problem.isRowsLast ? pieceColumns : wgmmaRows) *
                 getStagingPitch() * int64_t{sizeof(float)};
  } else if (schedule.getDrain() == Drain::Bulk) {
    pieceColumns = std::gcd(columns, swizzleBytes / problem.resultBytes *
                                         problem.thinning);
    pieceBytes = schedule.getConsumers() * wgmmaRows * getStoredLineBytes();
    // After a long sum, narrower pieces cost less than a stage would.
    constexpr int64_t longSteps = 32;
    if ((problem.tileMoments || steps >= longSteps) &&
        getStoredLineBytes() == swizzleBytes &&
        !fits(schedule.getStages(), 2, columnSets)) {
      pieceColumns /= 2;
      pieceBytes /= 2;
    }
    int64_t perTile = problem.bulkResults * slabs * columns / pieceColumns;
    pieces = std::min<int64_t>(2, tasksPerBlock * perTile);
    while (pieces < perTile &&
           fits(schedule.getStages(), pieces + 1, columnSets))
      ++pieces;
  }
}

/// A GPU with under half the multiprocessors runs the blocks in waves.
void GemmLayout::planSmallerGrids() {
  int64_t clusters = blocks / cluster;
  clusterMultiple = tasksPerBlock > 1 && keepsColumns() ? band : 1;
  leastClusters =
      tasksPerBlock > 1
          ? divideCeilSigned(clusters, 2 * clusterMultiple) * clusterMultiple
          : clusters;
  mostTasksPerBlock = divideCeilSigned(tasks, leastClusters);
}

/// A set for each of a block's tiles, if that takes few loads and only room
/// that is left over. The sets then limit how far the grid can shrink, so if
/// possible there are enough for a card with a sixth fewer multiprocessors.
void GemmLayout::planColumnSets() {
  constexpr int64_t mostBytes = 8 << 10;
  if (keepsColumns() || problem.varies() || problem.columnValues.empty())
    return;
  for (int64_t sets :
       {divideCeilSigned(6 * tasks, 5 * blocks / cluster), tasksPerBlock})
    if (sets * getColumnSetBytes() <= mostBytes &&
        fits(schedule.getStages(), pieces, sets)) {
      mostTasksPerBlock = columnSets = sets;
      leastClusters = divideCeilSigned(tasks, sets);
      return;
    }
}

int64_t GemmLayout::countMomentRegisters() const {
  if (!problem.statistics)
    return 0;
  int64_t parts = problem.countReadParts();
  return slabs * divideCeilSigned(parts, 8) * 4 * problem.countReadMoments() /
         parts;
}

bool GemmLayout::holdsMoments() const {
  return tasksPerBlock > 1 &&
         slabs * accumulators + countMomentRegisters() + 2 * consumerOverhead <=
             roles.consumerRegisters;
}

bool GemmLayout::preloadsElements() const {
  int64_t held = holdsMoments() ? countMomentRegisters() : 0;
  for (OpOperand *input : problem.elementValues)
    held += slabs * ownColumns / 2 *
            divideCeilSigned(bytesOf(elementOf(input->get())), 4);
  // Staged results take their elements in another order than the accumulators.
  // Beside two sets of accumulators, random numbers leave no room.
  return schedule.getDrain() != Drain::Staged && !schedule.getStrict() &&
         (runSteps == 0 || !problem.isEpilogueRandom) &&
         problem.gpu.has(Feature::WarpgroupMma) &&
         slabs * accumulators + held + 2 * consumerOverhead <=
             roles.consumerRegisters;
}

int64_t GemmLayout::countPiecesAhead(int64_t finished) const {
  if (runSteps > 0 && problem.isEpilogueRandom)
    return 0;
  int64_t piece = pieceColumns / 2;
  int64_t spare = roles.consumerRegisters - consumerOverhead -
                  epilogueOverhead -
                  (slabs * ownColumns / 2 - finished * piece);
  if (finished == 0)
    spare -= slabs * (accumulators - ownColumns / 2) +
             (holdsMoments() ? countMomentRegisters() : 0);
  // Only whole runs of a narrow type share registers.
  int64_t bytes = 0;
  for (OpOperand *input : problem.elementValues)
    bytes += problem.isRowsLast || problem.resultRun == 1
                 ? std::max<int64_t>(bytesOf(elementOf(input->get())), 4)
                 : std::max<int64_t>(bytesOf(elementOf(input->get())), 2);
  return std::max<int64_t>(4 * spare / std::max<int64_t>(piece * bytes, 1), 0);
}

bool GemmLayout::isIrregular(const StagedOperand &operand) const {
  return problem.hasTaps() && !operand.isBulk && !operand.isAsync &&
         (!unrollsGathers() || operand.goesAlong() ||
          operand.matrix.height % warpgroupSize != 0);
}

int64_t GemmLayout::countProducerRegisters() const {
  // Starting copies takes few, and three consumers need all the rest.
  if (schedule.getProducers() == 0 && schedule.getConsumers() == 3)
    return 32;
  int64_t held = lhs.countHeldRegisters(problem.hasTaps(), isIrregular(lhs)) +
                 rhs.countHeldRegisters(problem.hasTaps(), isIrregular(rhs));
  // Where a pitch is known only at run time, lines keep addresses of their own.
  bool pitchVaries =
      !problem.liveInner.isWhole() || !problem.liveColumns.isWhole();
  return WarpRoles::countProducerNeeds(pitchVaries ? 2 * held : held);
}

std::optional<StringRef> GemmLayout::findEpilogueFault() const {
  if (problem.fault)
    return problem.fault;
  if (problem.hasRowOp && (columnTiles > 1 || schedule.getSplit() > 1))
    return "a row op needs all columns in one block's tile";
  if (schedule.getDrain() == Drain::Staged &&
      (problem.swapDistance > 0 || problem.moments || problem.statistics))
    return "a swap and statistics need the accumulators' own layout";
  if (problem.swapDistance > 0 && ownColumns % (2 * problem.swapDistance) != 0)
    return "a block must have both columns of each swapped pair";
  if (problem.moments && (problem.getMomentLength() % 8 != 0 ||
                          ownColumns % problem.getMomentLength() != 0))
    return "a block must have whole parts, in multiples of 8 columns, for "
           "their moments";
  if (TileMomentsOp op = problem.tileMoments;
      op &&
      (op.getTileRows() != schedule.getRows() ||
       pieceColumns % op.getTileColumns() != 0 ||
       problem.getGrid().take_back(op.getGrid().size()) != op.getGrid() ||
       shapeOf(op.getInput()).front() * op.getImageRows() != problem.rows))
    return "its tiles must be those whose moments are stored";
  if (countMomentRegisters() + consumerOverhead > roles.consumerRegisters)
    return "it needs too many registers";
  return std::nullopt;
}

std::optional<StringRef> GemmLayout::findFault() const {
  bool usesWgmma = problem.gpu.has(Feature::WarpgroupMma);
  if (std::optional<StringRef> fault = findEpilogueFault())
    return fault;
  if (std::optional<StringRef> fault =
          lhs.findDepthFault(problem, schedule.getDepth()))
    return fault;
  if (schedule.getStrict() && !problem.element.isF32())
    return "'strict' is for f32";
  if (problem.element.isFloat(8) &&
      (!problem.liveInner.isWhole() || schedule.getSlide()))
    return "8-bit floats are added up in short runs, which needs a fixed K and "
           "no 'slide'";
  if (!problem.liveInner.isWhole() && schedule.getSplit() > 1)
    return "blocks cannot share a sum whose length varies";
  if (cluster > problem.gpu.maxCluster)
    return problem.gpu.maxCluster > 1 ? "the target's clusters are too small"
                                      : "the target has no clusters";
  if (schedule.getSplit() > 1 && !problem.gpu.has(Feature::BulkCopy))
    return "'split' needs the target's feature 'bulk_copy'";
  if (const MmaShape *mma =
          findMma(problem.gpu, usesWgmma ? MmaScope::Warpgroup : MmaScope::Warp,
                  problem.element);
      !schedule.getStrict() &&
      (!mma || (usesWgmma && schedule.getColumns() > mma->n)))
    return "the target has no MMA shape for it";
  if (usesWgmma && problem.element.isInteger() &&
      !isIntegerWgmmaWidth(schedule.getColumns()))
    return "above 32, 'columns' must be a multiple of 16 for integers";
  if (schedule.getSlide() &&
      (!problem.patches || !rhs.isBulk || schedule.getStrict()))
    return "'slide' is for a convolution of stride 1 on the tensor cores, with "
           "weights that TMA copies";
  if ((schedule.getProducers() == 0) != (lhs.isBulk && rhs.isBulk))
    return "it needs 'producers' exactly if threads gather an operand";
  if (rhs.matrix.getLineBytes() < wgmmaDepthBytes)
    return "'columns' must be a multiple of 16 for weights in this order";
  if (problem.bundle > 1 &&
      (!lhs.isBulk || schedule.getColumns() != problem.columns ||
       schedule.getDepth() != problem.inner))
    return "a step must copy the channels of narrow groups whole, for all "
           "their columns";
  if (schedule.getMulticast() > 1 &&
      (!rhs.isBulk || rhs.matrix.height % (8 * schedule.getMulticast()) != 0))
    return "'multicast' needs bulk copies of weights that it can halve";
  // Remote releases may land in any order. A producer can then tell a stage's
  // uses apart only if it has waited for each of them.
  if (schedule.getMulticast() > 1 &&
      schedule.getStages() % std::max<int64_t>(schedule.getProducers(), 1) != 0)
    return "with 'multicast', 'producers' must divide 'stages'";
  if (steps * schedule.getSplit() * problem.getOuterPerStep() !=
      problem.outer * innerSteps)
    return "'split' must divide the number of steps";
  if (schedule.getColumns() % (8 * schedule.getSplit()) != 0)
    return "'split' must leave each block a multiple of 8 columns";
  if (schedule.getDrain() == Drain::Bulk &&
      (!problem.bulkResult || getStoredLineBytes() < wgmmaDepthBytes))
    return "TMA cannot store this result";
  if (schedule.getStages() < std::min<int64_t>(steps, 2))
    return "it needs two 'stages'";
  if (!fits(schedule.getStages(), pieces, columnSets))
    return "it needs too much shared memory";
  if (threads > problem.gpu.maxThreads ||
      !roles.canIssue(schedule.getColumns()) ||
      roles.consumerRegisters < slabs * accumulators + consumerOverhead +
                                    (problem.hasLongEpilogue || problem.patches
                                         ? epilogueOverhead
                                         : 0) ||
      roles.producerRegisters < countProducerRegisters())
    return "it needs too many registers";
  return std::nullopt;
}
