//===- GemmLayout.h - What follows from a tensor-core schedule ------------===//

#ifndef FERRULE_SCHEDULE_GEMMLAYOUT_H
#define FERRULE_SCHEDULE_GEMMLAYOUT_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Schedule/GemmProblem.h"

namespace ferrule {

/// A matrix in shared memory: `panels` of `height` swizzled lines, each `width`
/// elements long.
struct SharedMatrix {
  int64_t getSize() const { return panels * height * width; }
  int64_t getLineBytes() const { return width * elementBytes; }
  /// The elements in 16 bytes, which a swizzle keeps together.
  int64_t getChunk() const { return tile::vectorBytes / elementBytes; }

  int64_t panels, height, width, elementBytes;
};

/// One operand's part of a stage.
struct StagedOperand {
  const GemmOperand &source;
  /// Whether the copy engine fetches it, or else the producers' threads.
  bool isBulk;
  /// Whether a line in shared memory runs across the operand's lines.
  bool isTransposed;
  SharedMatrix matrix;
  /// Whether threads copy its chunks without holding them.
  bool isAsync = false;

  /// The copies that bring one panel, since a box has only so many lines.
  int64_t countBoxes() const {
    return llvm::divideCeilSigned(matrix.height, tile::maxBox);
  }
  /// Whether gathering lanes go along the lines of shared memory, which they do
  /// if those are contiguous in global memory too, or else across.
  bool goesAlong() const {
    return isTransposed || (source.depthStride == 1 &&
                            source.lineStride * matrix.elementBytes >= 32);
  }
  /// The elements that a gather takes with one load.
  int64_t getRun() const {
    return isTransposed ? source.lineRun : source.depthRun;
  }
};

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
  /// The most stages that fit beside the least that the drain needs.
  int64_t countStagesThatFit() const;
  /// A split tile's sums, leaving and arriving, which take the stages' place.
  int64_t getPartialBytes() const {
    return schedule.getSplit() > 1
               ? 2 * schedule.getRows() * schedule.getColumns() *
                     int64_t{sizeof(float)}
               : 0;
  }
  /// A staged piece is padded, so that a warp's sums fall into different banks.
  int64_t getStagingPitch() const {
    return problem.isRowsLast ? tile::wgmmaRows + 4 : pieceColumns | 8;
  }
  /// Whether the steps of a gather are written out, so that it knows each
  /// element's tap.
  bool unrollsGathers() const {
    return problem.hasTaps() && !problem.liveInner && steps <= 8 &&
           schedule.getSplit() == 1;
  }
  /// Whether a gather has to work out the taps of its loads as it runs.
  bool isIrregular(const StagedOperand &operand) const;
  /// Whether a block's tiles all have the same columns.
  bool keepsColumns() const {
    return passes == 1 || (problem.batches == 1 && !problem.liveColumns &&
                           band == columnTiles && blocks / cluster % band == 0);
  }
  /// Whether it has the column values of all its tiles from the start.
  bool preloadsColumns() const {
    return keepsColumns() || (columnSets == passes && !problem.varies());
  }
  /// One tile's column values in shared memory.
  int64_t getColumnSetBytes() const {
    return std::ssize(problem.columnValues) * ownColumns *
           int64_t{sizeof(float)};
  }
  /// Whether a block has several tiles of the same columns, whose weights the
  /// engine copies.
  bool repeatsWeights() const {
    return keepsColumns() && passes > 1 && rhs.isBulk && steps > 0 &&
           !problem.liveInner && !problem.liveBatches;
  }
  /// Whether each stage then keeps its part of them from the first lap on.
  bool keepsWeights() const {
    return repeatsWeights() && schedule.getStages() % steps == 0;
  }
  /// Whether products read a stage in the background, as `wgmma` does.
  bool multipliesAsync() const {
    return problem.gpu.has(Feature::WarpgroupMma) && !schedule.getStrict();
  }
  /// Whether a stage is ever filled a second time.
  bool reusesStages() const { return passes * steps > schedule.getStages(); }

  const GemmProblem &problem;
  tile::GemmAttr schedule;
  StagedOperand lhs, rhs;

  /// Tasks go through a band of column tiles, row by row, so that the operands
  /// of those that run together stay in L2.
  int64_t rowTasks, columnTiles, band, tasks;
  int64_t cluster, blocks, threads;
  /// The tasks of one block, and the stages of one task.
  int64_t passes, steps, innerSteps;
  /// A consumer's slabs of 64 rows, and a thread's sums in each.
  int64_t slabs, sums;
  /// The columns of a tile that one block finishes.
  int64_t ownColumns;
  /// The tiles whose column values are held at a time. If that is not all of a
  /// block's, two sets take turns, so that one barrier a tile is enough.
  int64_t columnSets;

  /// A drain moves `pieceColumns` at a time, through a ring of `pieces` buffers
  /// of `pieceBytes` for the whole block.
  int64_t pieceColumns, pieces = 0, pieceBytes = 0;

  /// The registers that a thread starts with, and what each side then keeps.
  int64_t registers, consumerRegisters, producerRegisters;

private:
  void planDrain();
  void planColumnSets();
  void planRegisters();
  int64_t getSpareBytes() const;
  int64_t getBytesBesideStages() const;
  int64_t getLeastDrainBytes() const;
  int64_t countProducerRegisters() const;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_GEMMLAYOUT_H
