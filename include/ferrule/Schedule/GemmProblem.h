//===- GemmProblem.h - A contraction as a batch of matrix products --------===//

#ifndef FERRULE_SCHEDULE_GEMMPROBLEM_H
#define FERRULE_SCHEDULE_GEMMPROBLEM_H

#include "ferrule/Schedule/MatrixOperand.h"
#include "ferrule/Schedule/Patches.h"

namespace ferrule {

/// `y[batch, row, column]`, summed over `outer` by `inner` terms, whatever the
/// schedule. Rows are positions, and columns the channels of one group.
///
/// A step of the main loop stays within one outer index, so inner is padded to
/// whole steps. Only im2col copies and patches need that, and otherwise outer
/// is 1.
struct GemmOperands {
  /// If it should `slide` and can, rows are the lines of its patches.
  explicit GemmOperands(net::ContractOp op, bool slide = false);

  /// The index for the op's maps.
  net::Index getIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                      mlir::AffineExpr column, mlir::AffineExpr outerIndex,
                      mlir::AffineExpr innerIndex) const;
  net::Index getResultIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                            mlir::AffineExpr column) const {
    return shape.getResultIndex(batch * columns + column, row);
  }

  /// The extents of the positions' dimensions, with any margins.
  net::ShapeRef getGrid() const {
    return patches ? patches->grid : shape.positions.getExtents();
  }
  /// Whether a step's elements can belong to several taps.
  bool hasTaps() const {
    return !patches && net::ContractOp(shape.op).getOver().size() > 1;
  }
  /// The outer indices that one step takes.
  int64_t getOuterPerStep() const { return patches ? outer : 1; }

  /// Whether TMA walks windows whose pixels are the rows.
  bool copiesWindows() const {
    return lhs.bulk && !lhs.bulk->steps.empty() && !lhs.bulk->isTransposed;
  }
  /// Whether a copy that ran beyond inner would reach another group's channels.
  bool copiesGroups() const {
    return copiesWindows() && lhs.bulk->extents.front() > inner;
  }

  Contraction shape;
  const Gpu &gpu;
  std::optional<Patches> patches;
  /// That of the first operand. The second's has as many bits.
  mlir::Type element;
  int64_t batches, rows, columns, outer, inner;
  /// The rows that the present sizes need. Tiles count through its places.
  net::Box liveRows;
  /// How many groups make one batch. TMA takes as long for a short
  /// line as for a full one, so narrow groups are fetched side by side. Their
  /// columns then follow one another, and each meets only its own activations.
  int64_t bundle = 1;
  /// Their lines are the products' rows and their columns.
  MatrixOperand lhs, rhs;
  /// Whether batches lie closer together than rows, as a channels-last
  /// convolution's groups do.
  bool hasInterleavedBatches;

private:
  void setDomains();
  void bundleGroups();
};

/// The products together with the epilogue of their fusion.
struct GemmProblem : GemmOperands {
  explicit GemmProblem(const Anchors &anchors, bool slide = false);

  /// The problem of fixed sizes that this one is scheduled as. It is only for
  /// estimates.
  GemmProblem atExpectedSizes() const;
  bool varies() const {
    return !liveBatches.isWhole() || !liveRows.isWhole() ||
           !liveColumns.isWhole() || !liveInner.isWhole();
  }

  /// The columns of each part whose moments the kernel stores.
  int64_t getMomentLength() const {
    return static_cast<int64_t>(net::MomentsOp(moments).getLength());
  }
  /// The parts of each row whose moments it reads, and the numbers in all
  /// those.
  int64_t countReadParts() const {
    return net::shapeOf(statistics->getOperand(0)).drop_back().back();
  }
  int64_t countReadMoments() const {
    return statistics
               ? llvm::product_of(
                     net::shapeOf(statistics->getOperand(0)).take_back(2))
               : 0;
  }
  /// The product's column that becomes `column` of a thinned result.
  mlir::AffineExpr findKeptColumn(mlir::AffineExpr column) const {
    return column.floorDiv(swapDistance) * (2 * swapDistance) +
           column % swapDistance;
  }

  /// What else the present sizes need. The last two have no holes.
  net::Box liveBatches, liveColumns, liveInner;
  /// The places of the first three at the sizes that it is scheduled for.
  int64_t expectedBatches, expectedRows, expectedColumns;
  /// Why no schedule could run the epilogue.
  std::optional<llvm::StringRef> fault;
  bool hasRowOp;
  /// As in `Anchors`. The distance is 0 if there is no swap.
  net::MomentsOp moments;
  net::MergeMomentsOp statistics;
  net::TileMomentsOp tileMoments;
  int64_t swapDistance = 0;
  mlir::Value result;
  /// The bytes of one element of the first result.
  int64_t resultBytes;
  /// 2 if the first result keeps only the first run of each swapped pair, as a
  /// gate's does.
  int64_t thinning = 1;
  /// How TMA can store the result, with columns as inner.
  std::optional<BulkAccess> bulkResult;
  /// So many results, from the first on, lie alike and are stored that way.
  int64_t bulkResults = 1;
  /// Whether rows lie closer together in the result than columns, and how many
  /// of the closer one store can take.
  bool isRowsLast;
  int64_t resultRun;
  /// What the epilogue reads that is the same in every row, such as a bias. A
  /// block works each out once for a tile, or once for all that share it.
  llvm::SmallVector<mlir::OpOperand *> columnValues;
  /// What else it reads, and the bytes of that for each element.
  llvm::SmallVector<mlir::OpOperand *> elementValues;
  int64_t epilogueBytes = 0;
  /// Whether it has more than a few instructions for each element, or loads.
  bool hasLongEpilogue = false;
  /// About how many instructions it then has.
  int64_t epilogueLength = 0;
  /// Whether it draws random numbers, which adjacent columns do together.
  bool isEpilogueRandom = false;

private:
  void analyzeResult(const Anchors &anchors);
  void analyzeEpilogue(const Anchors &anchors);
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_GEMMPROBLEM_H
