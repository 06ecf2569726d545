//===- GemmLayout.h - What follows from a tensor-core schedule ------------===//

#ifndef FERRULE_SCHEDULE_GEMMLAYOUT_H
#define FERRULE_SCHEDULE_GEMMLAYOUT_H

#include "ferrule/Schedule/StagedOperand.h"
#include "ferrule/Schedule/WarpRoles.h"

namespace ferrule {

/// The sizes that the cost model and the generator must agree on.
///
/// A *task* is the tiles that one cluster computes at a time.
struct GemmLayout {
  GemmLayout(const GemmProblem &problem, tile::GemmAttr schedule);

  /// Why the schedule cannot run the problem, or nothing.
  std::optional<llvm::StringRef> findFault() const;

  int64_t getStageBytes() const {
    return (lhs.matrix.getSize() + rhs.matrix.getSize()) *
           lhs.matrix.elementBytes;
  }
  /// The most stages that fit beside the least that the epilogue needs.
  int64_t countStagesThatFit() const;
  /// A split tile's accumulators, leaving and arriving, which take the stages'
  /// place.
  int64_t getPartialBytes() const {
    return schedule.getSplit() > 1
               ? 2 * schedule.getRows() * schedule.getColumns() *
                     int64_t{sizeof(float)}
               : 0;
  }
  /// A staged piece is padded, so that a warp's accumulators fall into
  /// different banks.
  int64_t getStagingPitch() const {
    return problem.isRowsLast ? tile::wgmmaRows + 4 : pieceColumns | 8;
  }
  /// Whether the steps of a gather are written out, so that it knows each
  /// element's tap.
  bool unrollsGathers() const {
    return problem.hasTaps() && problem.liveInner.isWhole() && steps <= 8 &&
           schedule.getSplit() == 1;
  }
  /// Whether a gather has to work out the taps of its loads as it runs.
  bool isIrregular(const StagedOperand &operand) const;
  /// Whether a block's tiles all have the same columns.
  bool keepsColumns() const {
    return tasksPerBlock == 1 ||
           (problem.batches == 1 && problem.liveColumns.isWhole() &&
            band == columnTiles && blocks / cluster % band == 0);
  }
  /// Whether it has the column values of all its tiles from the start.
  bool preloadsColumns() const {
    return keepsColumns() ||
           (columnSets >= mostTasksPerBlock && !problem.varies());
  }
  /// Whether what the epilogue reads for each element waits in registers during
  /// the main loop, which then hides its latency.
  bool preloadsElements() const;
  /// Otherwise, the pieces whose element values fit into the registers that are
  /// free once so many pieces are `finished`.
  int64_t countPiecesAhead(int64_t finished) const;
  /// Whether the moments that it merges wait during the main loop. A block's
  /// only tile merges them at once, while its first stage is on its way.
  bool holdsMoments() const;
  /// One tile's column values in shared memory.
  int64_t getColumnSetBytes() const {
    return std::ssize(problem.columnValues) * ownColumns *
           int64_t{sizeof(float)};
  }
  /// The most that its warps leave there for `net.tile_moments`.
  int64_t getSummaryBytes() const;
  /// Whether a block has several tiles of the same columns, whose weights TMA
  /// copies.
  bool repeatsWeights() const {
    return keepsColumns() && tasksPerBlock > 1 && rhs.isBulk && steps > 0 &&
           problem.liveInner.isWhole() && problem.liveBatches.isWhole();
  }
  /// Whether each stage then keeps its part of them from its first use on.
  bool keepsWeights() const {
    return repeatsWeights() && schedule.getStages() % steps == 0;
  }
  /// Whether a stage is ever filled a second time, or waited for as if it were.
  bool reusesStages() const {
    return mostTasksPerBlock * steps > schedule.getStages() ||
           schedule.getMulticast() > 1;
  }

  const GemmProblem &problem;
  tile::GemmAttr schedule;
  StagedOperand lhs, rhs;

  /// Tasks go through a band of column tiles, row by row, so that the operands
  /// of those that run together stay in L2.
  int64_t rowTasks, columnTiles, band, tasks;
  int64_t cluster, blocks, threads;
  /// The tasks of one block, and the stages of one task.
  int64_t tasksPerBlock, steps, innerSteps;
  /// On a smaller GPU fewer clusters run: a multiple of the first, and at least
  /// the second. A block then has up to `mostTasksPerBlock` tasks.
  int64_t clusterMultiple, leastClusters, mostTasksPerBlock;
  /// Unless it is 0, the tensor cores add up only so many steps at a time, and
  /// a second set of accumulators takes their sums.
  int64_t runSteps = 0;
  /// A consumer's slabs of 64 rows, and the registers of a thread's product in
  /// each.
  int64_t slabs, accumulators;
  /// The columns of a tile that one block finishes.
  int64_t ownColumns;
  /// The tiles whose column values are held at a time. If that is not all of a
  /// block's, two sets take turns, so that one barrier a tile is enough.
  int64_t columnSets;

  /// The epilogue moves `pieceColumns` at a time, through `pieces` buffers
  /// of `pieceBytes` for the whole block.
  int64_t pieceColumns, pieces = 0, pieceBytes = 0;

  WarpRoles roles;

private:
  std::optional<llvm::StringRef> findEpilogueFault() const;
  /// One row of a piece, as TMA stores it.
  int64_t getStoredLineBytes() const {
    return llvm::divideCeilSigned(pieceColumns, problem.thinning) *
           problem.resultBytes;
  }
  int64_t countMomentRegisters() const;
  void planPieces();
  void planColumnSets();
  void planSmallerGrids();
  /// Whether shared memory has room for so many of each.
  bool fits(int64_t stages, int64_t pieceCount, int64_t sets) const;
  int64_t countProducerRegisters() const;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_GEMMLAYOUT_H
