//===- ScoreRegion.h - What an attention does to its scores ---------------===//

#ifndef FERRULE_LIB_SCHEDULE_SCOREREGION_H
#define FERRULE_LIB_SCHEDULE_SCOREREGION_H

#include "AttentionPattern.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace ferrule {

/// The region of the `net.attention` that stands for a pattern.
class ScoreRegion {
public:
  /// `dependent` has the values that follow from an input.
  ScoreRegion(const AttentionPattern &pattern,
              const llvm::DenseSet<mlir::Value> &dependent);

  mlir::Region region;
  llvm::SmallVector<mlir::Value> captures;

private:
  /// An op on the scores that only hides keys.
  struct Hiding {
    mlir::Value scores;
    /// What gives minus infinity, and the views from the op back to that.
    net::SelectOp choice;
    llvm::SmallVector<mlir::Operation *> views;
  };
  std::optional<Hiding> findHiding(mlir::Operation *op) const;
  bool isFromScores(mlir::Value value) const;
  void separateMasks();

  bool shouldRecompute(mlir::Value value, int64_t maxPrepared) const;
  mlir::Value import(mlir::Value value, int64_t maxPrepared);
  mlir::Value fitToScores(mlir::Value value, mlir::Operation *user);
  void addMask(mlir::Operation *op, Hiding hiding);
  void addOp(mlir::Operation *op);

  AttentionPattern pattern;
  const llvm::DenseSet<mlir::Value> &dependent;
  TensorBuilder b;
  net::ShapeRef shape;
  llvm::DenseMap<mlir::Operation *, Hiding> hidings;
  mlir::IRMapping inside;
  int64_t recomputed = 0;
  mlir::Value mask;
};

} // namespace ferrule

#endif // FERRULE_LIB_SCHEDULE_SCOREREGION_H
