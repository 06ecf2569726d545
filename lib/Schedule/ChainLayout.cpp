//===- ChainLayout.cpp - What follows from a schedule of two products -----===//

#include "ferrule/Schedule/ChainLayout.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

std::optional<StringRef> ChainProblem::findFault() const {
  if (hasDims(first.shape.op))
    return "its sizes must be fixed";
  if (!isWideFloat(first.element) || !isWideFloat(second.element))
    return "both products must be of floats with 16 or 32 bits";
  if (first.bundle > 1)
    return "the first product has narrow groups";
  StringRef mismatch =
      "the second product does not sum over just the columns of the first";
  if (first.batches != second.batches || first.rows != second.rows ||
      first.columns != second.inner || second.outer != 1)
    return mismatch;
  IndexSpace space(first.element.getContext());
  Index at = space.addDims({first.batches, first.rows, 1, first.columns});
  Index made =
      pushIndex(space, first.shape.op->getResult(0),
                first.getResultIndex(at[0], at[1], at[3]), second.lhs.value);
  if (made != space.apply(second.lhs.map, at))
    return mismatch;
  return std::nullopt;
}

int64_t ChainProblem::countMiddleOps() const {
  return llvm::count_if(
      findPath(first.shape.op->getResult(0), second.lhs.value),
      [](OpOperand *use) { return isa<Elementwise>(use->getOwner()); });
}

ChainLayout::ChainLayout(const ChainProblem &problem, ChainAttr schedule)
    : problem(problem), schedule(schedule),
      x(problem.first.gpu, problem.first.lhs, schedule.getRows(),
        schedule.getDepth()),
      w1(problem.first.gpu, problem.first.rhs, schedule.getMiddle(),
         schedule.getDepth()),
      w2(problem.second.gpu, problem.second.rhs, schedule.getColumns(),
         schedule.getMiddle()),
      rowTiles(divideCeilSigned(problem.second.rows, schedule.getRows())),
      columnTiles(
          divideCeilSigned(problem.second.columns, schedule.getColumns())),
      blocks(problem.second.batches * rowTiles * columnTiles),
      parts(divideCeilSigned(problem.first.columns, schedule.getMiddle())),
      steps(problem.first.outer *
            divideCeilSigned(problem.first.inner, schedule.getDepth())),
      backStages(std::min<int64_t>(parts, 2)),
      roles{schedule.getRows() / wgmmaRows, schedule.getProducers()} {
  roles.plan(problem.first.gpu, /*resident=*/1, countConsumerRegisters(),
             countProducerRegisters());
}

/// Both tiles of accumulators, and as much again as the middle one for what its
/// epilogue loads and for its rounded copy.
int64_t ChainLayout::countConsumerRegisters() const {
  return schedule.getColumns() / 2 + schedule.getMiddle() + 40;
}

int64_t ChainLayout::countProducerRegisters() const {
  bool hasTaps = problem.first.hasTaps();
  return WarpRoles::countProducerNeeds(
      std::max(x.countHeldRegisters(hasTaps, hasTaps) +
                   w1.countHeldRegisters(hasTaps, hasTaps),
               w2.countHeldRegisters(false, false)));
}

int64_t ChainLayout::countSharedBytes() const {
  SharedAllocator shared;
  allocatePipeline(shared, schedule.getStages(), {&x, &w1});
  allocatePipeline(shared, backStages, &w2);
  if (problem.second.element.isF32())
    shared.allocate(schedule.getRows() * schedule.getMiddle() *
                        int64_t{sizeof(float)},
                    8 * w2.matrix.getSwizzleBytes());
  return shared.getSize();
}

std::optional<StringRef> ChainLayout::findFault() const {
  if (std::optional<StringRef> fault =
          x.findDepthFault(problem.first, schedule.getDepth()))
    return fault;
  if (schedule.getStrict() && !isStrict(problem.first) &&
      !isStrict(problem.second))
    return "'strict' is for f32";
  if ((schedule.getProducers() == 0) != (x.isBulk && w1.isBulk && w2.isBulk))
    return "it needs 'producers' exactly if threads gather an operand";
  if (countSharedBytes() > SharedAllocator::getBudget(problem.first.gpu, 1))
    return "it needs too much shared memory";
  if (!roles.canIssue(std::max(schedule.getColumns(), schedule.getMiddle())) ||
      roles.consumerRegisters < countConsumerRegisters() ||
      roles.producerRegisters < countProducerRegisters())
    return "it needs too many registers";
  return std::nullopt;
}
