//===- AttentionLayout.h - What follows from an attention's schedule ------===//

#ifndef FERRULE_SCHEDULE_ATTENTIONLAYOUT_H
#define FERRULE_SCHEDULE_ATTENTIONLAYOUT_H

#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Schedule/StagedOperand.h"
#include "ferrule/Schedule/WarpRoles.h"

namespace ferrule {

/// The sizes that the cost model and the generator must agree on.
///
/// A *task* is one tile of queries, against one part of the keys. A *step*
/// takes as many of those as a stage holds.
struct AttentionLayout {
  AttentionLayout(const AttentionProblem &problem,
                  tile::AttentionAttr schedule);

  /// Why the schedule cannot run the problem, which has no fault, or nothing.
  std::optional<llvm::StringRef> findFault() const;
  /// Whether shared memory has room for it.
  bool fits() const;

  /// Whether threads have more to do than to start TMA's copies.
  bool needsProducers() const;

  /// The columns of the accumulators of a result that is `width` wide.
  static int64_t padWidth(int64_t width) {
    return llvm::divideCeilSigned(width, 16) * 16;
  }

  const AttentionProblem &problem;
  tile::AttentionAttr schedule;
  /// Their lines are padded to whole swizzles. The products go over only
  /// `depth` and `width` of that.
  StagedOperand query, key, value;
  /// This is the queries again, unless the problem is a gradient.
  StagedOperand probe;
  int64_t depth, width;

  /// The steps over all keys, and the most of one task.
  int64_t allSteps, steps;
  int64_t rowTiles, tasks, blocks;
  /// A smaller GPU runs fewer blocks, and gives each up to so many tasks.
  int64_t leastBlocks, mostTasksPerBlock;
  /// A second stage lets the next task's queries arrive during this one.
  int64_t queryStages = 1;
  /// The result leaves `pieceColumns` at a time, and TMA's through so many
  /// buffers.
  int64_t pieceColumns, pieces = 0;
  WarpRoles roles;

private:
  int64_t countConsumerRegisters() const;
  int64_t countProducerRegisters() const;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_ATTENTIONLAYOUT_H
