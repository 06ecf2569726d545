//===- ScheduleFusions.cpp - A schedule for each fusion -------------------===//

#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILESCHEDULE
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

static LogicalResult reportNoFamily(FusionOp fusion) {
  InFlightDiagnostic error =
      emitError(fusion.getLoc(), "no kernel family can run this fusion");
  for (const Family *family : getFamilies()) {
    Fit fit = family->applies(Anchors(*fusion.getBody()));
    error.attachNote() << family->getName() << ": "
                       << (fit.level == Fit::Never ? fit.reason
                                                   : "no schedule fits");
  }
  return error;
}

static void explain(FusionOp fusion, bool wasGiven) {
  auto remark = remark::passed(fusion.getLoc(), aboutSchedule);
  if (!remark)
    return;
  Anchors anchors(*fusion.getBody());
  Candidate winner{fusion.getScheduleAttr()};
  const Family *family = findFamily(winner.schedule);
  family->price(anchors, getPrices(getTarget(fusion)), winner);
  SmallVector<StringRef> ops;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (isAnchor(&op) || isa<Elementwise, GatherOp, ConcatOp>(op))
      ops.push_back(op.getName().stripDialect());
  remark << remark::add(
      "one {0} kernel runs {1} with {2}, which {3}; estimated at {4}",
      family->getKernelKind(anchors, winner.schedule),
      ops.empty() ? "a copy" : llvm::join(ops, ", "), winner.schedule,
      wasGiven ? "was tuned or given" : "is the family's cheapest",
      spellTime(winner.time));
  family->explain(anchors, winner.schedule);
}

static LogicalResult schedule(FusionOp fusion, bool strict) {
  Block &body = *fusion.getBody();
  if (!fusion.getScheduleAttr()) {
    std::optional<Candidate> best = chooseSchedule(body, strict);
    if (!best)
      return reportNoFamily(fusion);
    fusion.setScheduleAttr(best->schedule);
  }
  Attribute chosen = fusion.getScheduleAttr();
  if (failed(verifySchedule(fusion, body, chosen)))
    return failure();
  auto isStrict = [&](auto op) { return avoidsTF32(op, strict); };
  if (findFamily(chosen)->usesTF32(chosen) &&
      (llvm::any_of(body.getOps<ContractOp>(), isStrict) ||
       llvm::any_of(body.getOps<AttentionOp>(), isStrict)))
    return emitError(fusion.getLoc(), "cannot use ")
           << chosen
           << " here: it multiplies in TF32, and the precision is strict";
  // The schedule says it all now, and equal kernels should look equal.
  for (ContractOp op : body.getOps<ContractOp>())
    op->removeAttr(choiceAttribute);
  return success();
}

namespace {
struct TileSchedule : ferrule::impl::TileScheduleBase<TileSchedule> {
  using TileScheduleBase::TileScheduleBase;

  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    DenseSet<Value> dependent = findInputDependent(getOperation());
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      bool wasGiven = fusion.getScheduleAttr() != nullptr;
      if (failed(schedule(fusion, strict)))
        return signalPassFailure();
      // What runs only at load is of little interest.
      if (dependent.contains(fusion.getResult(0)))
        explain(fusion, wasGiven);
    }
  }
};
} // namespace
