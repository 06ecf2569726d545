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

static StagedOperand stage(const GemmOperand &operand, int64_t lines,
                           int64_t depth, GemmAttr schedule, const Gpu &gpu) {
  int64_t bytes = bytesOf(elementOf(operand.value));
  bool isBulk = operand.bulk && !schedule.getGather() && gpu.has(Feature::TMA);
  bool isTransposed = isBulk ? operand.bulk->isTransposed
                             : operand.lineRun == 8 && lines % 16 == 0;
  if (!isTransposed)
    return {operand, isBulk, false, {1, lines, depth, bytes}};
  int64_t width = std::gcd(lines, swizzleBytes / bytes);
  return {operand, isBulk, true, {lines / width, depth, width, bytes}};
}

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
      lhs(stage(problem.lhs, countLines(problem, schedule),
                schedule.getDepth() * problem.bundle, schedule, problem.gpu)),
      rhs(stage(problem.rhs, schedule.getColumns(), schedule.getDepth(),
                schedule, problem.gpu)) {
  for (StagedOperand *operand : {&lhs, &rhs})
    operand->isAsync = !problem.gpu.has(Feature::TMA) && operand->source.bulk &&
                       operand->getRun() == operand->matrix.getChunk();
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
  // Earlier GPUs differ widely in their number of multiprocessors.
  int64_t clusters =
      schedule.getSplit() > 1 || !problem.gpu.has(Feature::TMA)
          ? tasks
          : std::min(tasks, problem.gpu.multiprocessors / cluster *
                                schedule.getResident());
  if (schedule.getLimit() > 0 && schedule.getSplit() == 1)
    clusters = std::min(clusters, schedule.getLimit());
  blocks = clusters * cluster;
  passes = divideCeilSigned(tasks, clusters);
  innerSteps = divideCeilSigned(problem.inner, schedule.getDepth());
  steps = problem.outer / problem.getOuterPerStep() * innerSteps /
          schedule.getSplit();
  slabs = schedule.getRows() / wgmmaRows / schedule.getConsumers();
  sums = schedule.getColumns() / 2;
  ownColumns = schedule.getColumns() / schedule.getSplit();
  columnSets = keepsColumns() ? 1 : 2;
  planDrain();
  planColumnSets();
  planRegisters();
}

/// The shared memory that is left for the stages and the drain.
int64_t GemmLayout::getSpareBytes() const {
  // The driver keeps 1 KiB a block, and barriers and alignment take up to two.
  int64_t share =
      (problem.gpu.maxSharedBytes + 1024) / schedule.getResident() - 1024;
  return share - 1280 - std::min<int64_t>(columnSets, 2) * getColumnSetBytes();
}

int64_t GemmLayout::getBytesBesideStages() const {
  return getSpareBytes() -
         std::max(schedule.getStages() * getStageBytes(), getPartialBytes());
}

int64_t GemmLayout::getLeastDrainBytes() const {
  return std::min<int64_t>(pieces, 2) * pieceBytes;
}

int64_t GemmLayout::countStagesThatFit() const {
  return (getSpareBytes() - getLeastDrainBytes()) / getStageBytes();
}

void GemmLayout::planDrain() {
  int64_t columns = std::max<int64_t>(ownColumns, 1);
  pieceColumns = std::gcd(columns, 32);
  if (schedule.getDrain() == Drain::Staged) {
    pieces = std::min<int64_t>(2, passes * slabs * columns / pieceColumns);
    pieceBytes = schedule.getConsumers() *
                 (problem.isRowsLast ? pieceColumns : wgmmaRows) *
                 getStagingPitch() * int64_t{sizeof(float)};
  } else if (schedule.getDrain() == Drain::Bulk) {
    int64_t bytes = bytesOf(elementOf(problem.result));
    pieceColumns = std::gcd(columns, swizzleBytes / bytes);
    pieceBytes = schedule.getConsumers() * wgmmaRows * pieceColumns * bytes;
    int64_t perTile = slabs * columns / pieceColumns;
    int64_t room = getBytesBesideStages() / pieceBytes;
    pieces = std::min(std::max<int64_t>(std::min(room, perTile), 2),
                      passes * perTile);
  }
}

/// A set for each pass, if that takes few loads and only room that is left
/// over.
void GemmLayout::planColumnSets() {
  constexpr int64_t mostBytes = 8 << 10;
  if (!keepsColumns() && !problem.varies() &&
      passes * getColumnSetBytes() <= mostBytes &&
      (passes - columnSets) * getColumnSetBytes() <=
          getBytesBesideStages() - pieces * pieceBytes)
    columnSets = passes;
}

bool GemmLayout::isIrregular(const StagedOperand &operand) const {
  return problem.hasTaps() && !operand.isBulk && !operand.isAsync &&
         (!unrollsGathers() || operand.goesAlong() ||
          operand.matrix.height % warpgroupSize != 0);
}

/// A gathering thread holds all its loads of a stage, a register for each. An
/// address that is no constant distance from another takes two more.
int64_t GemmLayout::countProducerRegisters() const {
  int64_t held = 0;
  for (const StagedOperand *operand : {&lhs, &rhs}) {
    if (operand->isBulk)
      continue;
    int64_t loads = divideCeilSigned(operand->matrix.getSize(),
                                     warpgroupSize * operand->getRun());
    held += loads *
            ((operand->isAsync
                  ? 2
                  : divideCeilSigned(
                        operand->getRun() * operand->matrix.elementBytes, 4)) +
             (isIrregular(*operand) ? 2 : 0));
    held += problem.hasTaps() ? 16 : 0;
  }
  return (held + 40 + 7) / 8 * 8;
}

void GemmLayout::planRegisters() {
  int64_t consumers = schedule.getConsumers();
  int64_t producers = schedule.getProducers();
  // A multiprocessor has four register files, and each warp lives in one.
  auto share = [&] {
    registers =
        problem.gpu.maxRegisters / 4 / warpSize /
        divideCeilSigned(threads / warpSize * schedule.getResident(), 4) / 8 *
        8;
    consumerRegisters = producerRegisters = registers =
        std::min<int64_t>(registers, 248);
  };
  threads = consumers * warpgroupSize +
            (producers > 0 ? producers * warpgroupSize : warpSize);
  share();
  int64_t leastForProducer = countProducerRegisters();
  if (registers >=
          std::min<int64_t>(slabs * sums + 2 * consumerOverhead, 232) ||
      registers <= leastForProducer ||
      !problem.gpu.has(Feature::RegisterSharing))
    return;

  // Only whole warpgroups can pass registers on.
  int64_t givers = std::max<int64_t>(producers, 1);
  int64_t total = problem.gpu.maxRegisters / warpgroupSize /
                  schedule.getResident() / (consumers + givers) / 8 * 8 *
                  (consumers + givers);
  int64_t taken = std::min<int64_t>(
      (total - givers * leastForProducer) / consumers / 8 * 8, 232);
  if (taken <= registers)
    return;
  threads = (consumers + givers) * warpgroupSize;
  share();
  consumerRegisters = taken;
  producerRegisters = leastForProducer;
}

std::optional<StringRef> GemmLayout::findFault() const {
  int64_t depthBytes = schedule.getDepth() * bytesOf(problem.element);
  if (depthBytes < wgmmaDepthBytes || depthBytes > swizzleBytes)
    return "'depth' must come to 32, 64 or 128 bytes";
  if (schedule.getStrict() && !problem.element.isF32())
    return "'strict' is for f32";
  if ((problem.varies() && schedule.getMulticast() > 1) ||
      (problem.liveInner && schedule.getSplit() > 1))
    return "blocks cannot share work whose size varies";
  if (cluster > problem.gpu.maxCluster)
    return problem.gpu.maxCluster > 1 ? "the target's clusters are too small"
                                      : "the target has no clusters";
  if (schedule.getSplit() > 1 && !problem.gpu.has(Feature::BulkCopy))
    return "'split' needs the target's feature 'bulk_copy'";
  if (const MmaShape *mma = findMma(
          problem.gpu, multipliesAsync() ? MmaScope::Warpgroup : MmaScope::Warp,
          problem.element);
      !schedule.getStrict() &&
      (!mma || (multipliesAsync() && schedule.getColumns() > mma->n)))
    return "the target has no MMA shape for it";
  if (schedule.getSlide() &&
      (!problem.patches || !rhs.isBulk || schedule.getStrict()))
    return "'slide' is for a convolution of stride 1 on the tensor cores, with "
           "weights that the engine copies";
  if ((schedule.getProducers() == 0) != (lhs.isBulk && rhs.isBulk))
    return "it needs 'producers' exactly if threads gather an operand";
  if (rhs.matrix.getLineBytes() < wgmmaDepthBytes)
    return "'columns' must be a multiple of 16 for weights in this order";
  if (problem.bundle > 1 &&
      (!lhs.isBulk || schedule.getColumns() != problem.columns ||
       schedule.getDepth() != problem.inner))
    return "a step must copy the channels of narrow groups whole, for all "
           "their columns";
  if (lhs.isBulk && problem.copiesGroups() &&
      problem.inner % schedule.getDepth() != 0)
    return "'depth' must divide a group's channels";
  if (schedule.getMulticast() > 1 &&
      (!rhs.isBulk || rhs.matrix.height % (8 * schedule.getMulticast()) != 0))
    return "'multicast' needs bulk copies of weights that it can halve";
  // Remote releases may land in any order. A producer can then tell a stage's
  // laps apart only if it has waited for each of them.
  if (schedule.getMulticast() > 1 &&
      schedule.getStages() % std::max<int64_t>(schedule.getProducers(), 1) != 0)
    return "with 'multicast', 'producers' must divide 'stages'";
  if (steps * schedule.getSplit() * problem.getOuterPerStep() !=
      problem.outer * innerSteps)
    return "'split' must divide the number of steps";
  if (schedule.getColumns() % (8 * schedule.getSplit()) != 0)
    return "'split' must leave each block a multiple of 8 columns";
  if (schedule.getDrain() == Drain::Bulk &&
      (!problem.bulkResult ||
       pieceColumns * bytesOf(elementOf(problem.result)) < wgmmaDepthBytes))
    return "the copy engine cannot store this result";
  if (schedule.getStages() < std::min<int64_t>(steps, 2))
    return "it needs two 'stages'";
  if (schedule.getStages() > countStagesThatFit() ||
      getPartialBytes() + getLeastDrainBytes() > getSpareBytes())
    return "it needs too much shared memory";
  // ptxas wants each instruction to fit the registers that a thread starts
  // with.
  if (threads > problem.gpu.maxThreads || registers < sums + 32 ||
      consumerRegisters <
          slabs * sums + consumerOverhead +
              (problem.hasLongEpilogue || problem.patches ? 24 : 0) ||
      producerRegisters < countProducerRegisters())
    return "it needs too many registers";
  return std::nullopt;
}
