//===- ChainLayout.h - What follows from a schedule of two products -------===//

#ifndef FERRULE_SCHEDULE_CHAINLAYOUT_H
#define FERRULE_SCHEDULE_CHAINLAYOUT_H

#include "ferrule/Schedule/StagedOperand.h"
#include "ferrule/Schedule/WarpRoles.h"

namespace ferrule {

/// Two contractions, of which the second reads what the first's epilogue makes.
struct ChainProblem {
  explicit ChainProblem(const Anchors &anchors)
      : first(anchors.earlier), second(anchors.contraction) {}

  /// Why no schedule can run it, or nothing.
  std::optional<llvm::StringRef> findFault() const;
  /// The elementwise ops between the two.
  int64_t countMiddleOps() const;

  GemmOperands first, second;
};

/// The sizes that the cost model and the generator must agree on.
struct ChainLayout {
  ChainLayout(const ChainProblem &problem, tile::ChainAttr schedule);

  /// Why the schedule cannot run the problem, which has no fault, or nothing.
  std::optional<llvm::StringRef> findFault() const;
  bool isStrict(const GemmOperands &product) const {
    return schedule.getStrict() && product.element.isF32();
  }
  int64_t countSharedBytes() const;

  const ChainProblem &problem;
  tile::ChainAttr schedule;
  StagedOperand x, w1, w2;
  int64_t rowTiles, columnTiles, blocks;
  /// The parts of the middle result, and the steps along K of each.
  int64_t parts, steps;
  /// The stages for the second product's weights.
  int64_t backStages;
  WarpRoles roles;

private:
  int64_t countConsumerRegisters() const;
  int64_t countProducerRegisters() const;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_CHAINLAYOUT_H
