//===- AttentionScores.h - Where a step's scores lie, and which count -----===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONSCORES_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONSCORES_H

#include "AttentionTasks.h"

namespace ferrule {

class AttentionScores {
public:
  AttentionScores(BlockBuilder &builder, const AttentionLayout &layout);

  /// The accumulators of one step.
  tile::RegistersType getType() const { return type; }
  /// `tensor`, which broadcasts to the scores, by [batch, row, key].
  mlir::Value view(mlir::Value tensor);
  /// The first score of a step of `task`.
  net::Index locate(const AttentionTask &task, AffineExpr step);

  /// Starts to load the mask, if every step needs it.
  mlir::Value requestMask(const AttentionTask &task, net::IndexRef corner);
  /// `tiles` with `filler` for each key that is hidden or absent. `seen` is
  /// what `requestMask` gave.
  BlockBuilder::Tiles hide(const AttentionTask &task, net::IndexRef corner,
                           mlir::Value seen, mlir::ValueRange tiles,
                           double filler);

private:
  BlockBuilder &b;
  const AttentionLayout &layout;
  const AttentionProblem &problem;
  tile::RegistersType type;
  mlir::Value mask;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_ATTENTIONSCORES_H
