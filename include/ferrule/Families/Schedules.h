//===- Schedules.h - Choosing and checking schedules ----------------------===//

#ifndef FERRULE_FAMILIES_SCHEDULES_H
#define FERRULE_FAMILIES_SCHEDULES_H

#include "ferrule/Families/Family.h"

namespace ferrule {

/// The families that apply to a fusion or, if none does, its last resorts.
llvm::SmallVector<const Family *> listFamilies(const Anchors &anchors);

/// The priced schedules of one family, in no particular order.
Candidates listSchedules(const Family &family, const Anchors &anchors,
                         bool strict);

/// The schedules of all candidate families for the fused `body`. The first is
/// the one that `chooseSchedule` gives, and the rest follow by their times.
/// There are none if no family takes the body. If `strict`, none multiplies in
/// TF32.
Candidates listSchedules(mlir::Block &body, bool strict);

/// The cheapest schedule of the family that the contraction was laid out for
/// or, if there is no such choice for this body, of any family.
std::optional<Candidate> chooseSchedule(mlir::Block &body, bool strict);

/// The one schedule for a fusion with no contraction.
mlir::Attribute chooseGenericSchedule(const Anchors &anchors);

/// Why `schedule` cannot run a fusion with these anchors, or nothing.
std::optional<llvm::StringRef> findScheduleFault(const Anchors &anchors,
                                                 mlir::Attribute schedule);
/// Checks that `schedule` can run `body`, and reports at `owner` why not.
llvm::LogicalResult verifySchedule(mlir::Operation *owner, mlir::Block &body,
                                   mlir::Attribute schedule);

/// The scratch buffers of a verified `schedule`.
llvm::SmallVector<Scratch> getScratch(mlir::Block &body,
                                      mlir::Attribute schedule);

} // namespace ferrule

#endif // FERRULE_FAMILIES_SCHEDULES_H
