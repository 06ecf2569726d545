//===- GemmParts.h - The parts of a tensor-core kernel --------------------===//

#ifndef FERRULE_LIB_KERNELGEN_GEMMPARTS_H
#define FERRULE_LIB_KERNELGEN_GEMMPARTS_H

#include "ElementEmitter.h"
#include "Ring.h"
#include "ferrule/Schedule/GemmLayout.h"

namespace ferrule {

/// The tile that a block is working on: its first row and column.
struct GemmTile {
  AffineExpr batch, row, column;
  /// How many tiles the block has done before.
  AffineExpr pass;
};

/// A consumer's thread, and where its sums lie in a tile.
struct GemmThread {
  /// Sum `number` of a slab is in this row and column.
  AffineExpr getRow(int64_t number) const {
    return warp % 4 * 16 + lane.floorDiv(4) + number / 2 % 2 * 8;
  }
  AffineExpr getColumn(int64_t number) const {
    return lane % 4 * 2 + number / 4 * 8 + number % 2;
  }
  AffineExpr getWarpgroup() const { return warp.floorDiv(4); }
  AffineExpr getId() const { return warp * tile::warpSize + lane; }

  AffineExpr warp, lane;
};

/// Where the swizzle puts element `position` of `line` in a panel of `matrix`.
AffineExpr locate(KernelBuilder &builder, const SharedMatrix &matrix,
                  AffineExpr line, AffineExpr position);

/// Gives the kernel a map of `access`, for boxes of `height` lines of `matrix`.
uint32_t addMap(KernelBuilder &builder, ElementEmitter &emitter,
                const BulkAccess &access, const SharedMatrix &matrix,
                int64_t height, bool tf32);

/// Brings one operand into its part of the stages.
class OperandLoader {
public:
  /// `blocks` blocks of the cluster each copy a share of it for all.
  OperandLoader(KernelBuilder &builder, ElementEmitter &emitter,
                const GemmLayout &layout, const StagedOperand &operand,
                int64_t blocks);

  /// The operand's part of a stage.
  mlir::Value getBuffer(AffineExpr stage) {
    return b.slice(stages, stage * matrix.getSize(), matrix.getSize());
  }

  int64_t getBulkBytes() const {
    return operand.isBulk ? matrix.getSize() * matrix.elementBytes : 0;
  }

  // `corner` is the first [batch, line, outer, inner] of a step. Each of these
  // does nothing if the other fetches the operand.

  /// Starts the copy engine. One thread does so.
  void copy(net::IndexRef corner, AffineExpr stage, mlir::Value barrier);

  /// Loads a warpgroup's thread's share, and returns how to store it.
  std::function<void(AffineExpr stage)> gather(net::IndexRef corner,
                                               AffineExpr thread);

private:
  /// An index for the contraction's maps, and whether it lies within the depth.
  std::pair<net::Index, Scalar> getIndex(net::IndexRef corner, AffineExpr line,
                                         AffineExpr depth);
  Scalar emit(net::IndexRef corner, AffineExpr line, AffineExpr depth);

  KernelBuilder &b;
  ElementEmitter &emitter;
  const GemmLayout &layout;
  const StagedOperand &operand;
  const SharedMatrix &matrix;
  int64_t blocks;
  mlir::Value stages;
  uint32_t map = 0;
};

/// A consumer's sums, and the products that add to them.
class Multiplier {
public:
  Multiplier(KernelBuilder &builder, const GemmLayout &layout,
             GemmThread thread);

  void clear();
  /// Adds the product of one stage. With `wgmma`, only the stage before
  /// has been read when this returns.
  void add(mlir::Value lhs, mlir::Value rhs);

  /// Waits for all products.
  void finish();
  AffineExpr getFirstRow(int64_t slab) const {
    return (thread.getWarpgroup() * layout.slabs + slab) * tile::wgmmaRows;
  }
  void set(int64_t slab, int64_t number, Scalar sum) {
    store(b, sums, Write{b.index(slab * layout.sums + number), sum});
  }
  Scalar get(int64_t slab, int64_t number) {
    return load(b, sums, b.index(slab * layout.sums + number));
  }

private:
  void addInWarpgroups(mlir::Value lhs, mlir::Value rhs);
  void addInWarps(mlir::Value lhs, mlir::Value rhs);
  llvm::SmallVector<mlir::Value, 4> loadFragments(const StagedOperand &operand,
                                                  mlir::Value buffer,
                                                  AffineExpr line,
                                                  AffineExpr depth);
  void addWithFmas(mlir::Value lhs, mlir::Value rhs);

  KernelBuilder &b;
  const GemmLayout &layout;
  GemmThread thread;
  mlir::Value sums;
};

/// Adds up the sums of the blocks that split a tile's depth. Each ends up with
/// its share of the columns, as its first sums.
class SumScatterer {
public:
  /// Partial sums land on the stages, which must start shared memory.
  SumScatterer(KernelBuilder &builder, const GemmLayout &layout);
  /// The block's producers must pass two cluster barriers too.
  void run(Multiplier &sums, GemmThread thread);
  /// Waits until shared memory is no longer needed.
  void finish();

private:
  KernelBuilder &b;
  const GemmLayout &layout;
  mlir::Value partials, arrivals;
};

/// Runs the epilogue on a tile's sums, and stores the results.
class Drainer {
public:
  Drainer(KernelBuilder &builder, ElementEmitter &emitter,
          const GemmLayout &layout);

  /// Whether the column values are invariant.
  bool hasEarlyColumns() const;
  /// Works out all of a block's column values, a set for each of `tiles`.
  void preloadColumns(llvm::ArrayRef<GemmTile> tiles, GemmThread thread);
  /// Starts what needs no sums, ahead of the main loop.
  void prepare(const GemmTile &tile, GemmThread thread);
  void drain(Multiplier &sums);
  /// Waits until shared memory is no longer needed.
  void finish();

private:
  /// Results that are adjacent in memory, and whether the tensor has them.
  struct Run {
    llvm::SmallVector<ElementEmitter::Element, 8> elements;
    Scalar inside;
  };

  AffineExpr locateColumnValue(size_t number, AffineExpr column) const;
  AffineExpr locateStaged(AffineExpr row, AffineExpr column) const;
  void loadColumnValues();
  void publishColumnValues();
  void prefetchElementValues();
  /// The position that a row stands for, if any.
  Bounded findPosition(AffineExpr row);
  /// The run of `count` results from a row and column of the tile on. Without
  /// `sumOf`, it only loads what else they will need.
  Run finishRun(AffineExpr row, AffineExpr column, int64_t count,
                bool alongRows, llvm::function_ref<Scalar(int64_t)> sumOf);
  void storeRuns(llvm::ArrayRef<Run> runs);

  void forEachPiece(
      llvm::function_ref<void(int64_t slab, int64_t column, AffineExpr turn)>
          body);
  llvm::SmallVector<Run, 0> finishInRegisters(Multiplier &sums, int64_t slab,
                                              int64_t column, int64_t count);
  void finishStaged(AffineExpr firstRow, int64_t firstColumn,
                    mlir::Value buffer);

  void drainDirect(Multiplier &sums);
  void drainBulk(Multiplier &sums);
  void drainStaged(Multiplier &sums);

  KernelBuilder &b;
  ElementEmitter &emitter;
  const GemmLayout &layout;
  const GemmProblem &problem;
  mlir::Value pieces, columnValues;
  uint32_t map = 0;

  GemmTile tile;
  GemmThread thread;
  /// The column values that this thread has loaded for the block.
  llvm::SmallVector<std::pair<Write, Scalar>> ownValues;
  std::optional<Reader> columnReader;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_GEMMPARTS_H
