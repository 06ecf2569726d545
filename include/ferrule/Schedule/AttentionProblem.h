//===- AttentionProblem.h - An attention as a batch of matrices -----------===//

#ifndef FERRULE_SCHEDULE_ATTENTIONPROBLEM_H
#define FERRULE_SCHEDULE_ATTENTIONPROBLEM_H

#include "ferrule/Schedule/MatrixOperand.h"

namespace ferrule {

/// `batches` of `rows` queries, each against `keys` keys, whatever the
/// schedule.
struct AttentionProblem {
  /// A thread's sums for larger heads would leave no registers for scores.
  static constexpr int64_t maxGradientDepth = 128;

  explicit AttentionProblem(net::Attending op);

  /// Why no schedule can run it, or nothing.
  std::optional<llvm::StringRef> findFault() const;

  /// The problem of fixed sizes that this one is scheduled as. It is only for
  /// estimates.
  AttentionProblem atExpectedSizes() const;

  /// The index of a score, or of an element of a query.
  net::Index getIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                      mlir::AffineExpr column) const;
  /// The same in a result, for the batches of one part or sum after another.
  net::Index getResultIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                            mlir::AffineExpr column) const;
  /// Whether the tiles of one batch may see different numbers of keys.
  bool isUneven() const;
  bool isGradient() const { return probe.value != nullptr; }
  /// In the order of the op's.
  llvm::SmallVector<MatrixOperand *, 4> getOperands();

  mutable net::Attending op;
  const Gpu &gpu;
  mlir::Type element;
  int64_t queries, keys, depth, width, parts;
  /// The sums of each query. A gradient may have two.
  int64_t sums = 1;
  /// Heads that share their keys and have few queries are *packed* into the
  /// rows of one batch, head after head or query after query.
  int64_t packedHeads = 1;
  bool packsByQuery = false;
  int64_t batches = 0, rows = 0;
  /// What the present sizes need of those. The rows have no holes.
  net::Box liveBatches, liveRows;
  Extent liveKeys;
  bool mayLackKeys = false;
  /// The places of the first two at the sizes that it is scheduled for.
  int64_t expectedBatches = 0, expectedRows = 0;
  /// The lines of an attention's values are the result's columns. A gradient's
  /// lie as its keys do.
  MatrixOperand query, key, value, probe;

  /// The new scores are `unscaled` times a positive `scale`, which costs
  /// nothing since an exponential needs a factor anyway.
  mlir::Value unscaled;
  double scale = 1;
  /// Whether they read a tensor that differs from score to score.
  bool readsBias = false;
  /// What a gradient's weights read that is the same for all queries, and so
  /// can come with the keys.
  llvm::SmallSetVector<mlir::Value, 4> columnValues;
  /// How TMA can store the first result of the fusion.
  std::optional<BulkAccess> bulkResult;

private:
  void pack(int64_t heads, bool byQuery);
  void packHeads();
  void analyzeScores(net::AttentionOp attention);
  void analyzeWeights(net::AttentionGradientOp gradient);
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_ATTENTIONPROBLEM_H
