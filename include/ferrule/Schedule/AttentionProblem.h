//===- AttentionProblem.h - An attention as a batch of matrices -----------===//

#ifndef FERRULE_SCHEDULE_ATTENTIONPROBLEM_H
#define FERRULE_SCHEDULE_ATTENTIONPROBLEM_H

#include "ferrule/Schedule/MatrixOperand.h"

namespace ferrule {

/// `batches` of `rows` queries, each against `keys` keys, whatever the
/// schedule.
struct AttentionProblem {
  explicit AttentionProblem(net::AttentionOp op);

  /// Why no schedule can run it, or nothing.
  std::optional<llvm::StringRef> findFault() const;

  /// The problem of fixed sizes that this one is scheduled as. It is only for
  /// estimates.
  AttentionProblem atExpectedSizes() const;

  /// The index of a score, or of an element of a query.
  net::Index getIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                      mlir::AffineExpr column) const;
  /// The same in a result, for the batches of one part after another.
  net::Index getResultIndex(mlir::AffineExpr batch, mlir::AffineExpr row,
                            mlir::AffineExpr column) const;
  /// Whether the tiles of one batch may see different numbers of keys.
  bool isUneven() const;

  mutable net::AttentionOp op;
  const Gpu &gpu;
  mlir::Type element;
  int64_t queries, keys, depth, width, parts;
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
  /// The lines of the values are the result's columns.
  MatrixOperand query, key, value;

  /// The new scores are `unscaled` times a positive `scale`, which costs
  /// nothing since an exponential needs a factor anyway.
  mlir::Value unscaled;
  double scale = 1;
  /// Whether they read a tensor that differs from score to score.
  bool readsBias = false;
  /// How TMA can store the first result of the fusion.
  std::optional<BulkAccess> bulkResult;

private:
  void pack(int64_t heads, bool byQuery);
  void packHeads();
  void analyzeScores();
};

/// `x` and `c`, if `value` is `x` times a constant `c` above zero.
std::optional<std::pair<mlir::Value, double>> findScaling(mlir::Value value);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_ATTENTIONPROBLEM_H
