//===- Schedules.h - Choosing and checking schedules ----------------------===//

#ifndef FERRULE_SCHEDULE_SCHEDULES_H
#define FERRULE_SCHEDULE_SCHEDULES_H

#include "ferrule/Schedule/GemmLayout.h"
#include "ferrule/Schedule/StreamLayout.h"

namespace ferrule {

/// A schedule, and its estimated time in nanoseconds. Only the times of one
/// family can be compared.
struct Candidate {
  mlir::Attribute schedule;
  double time;
  /// The part of that which comes of the launch before, and which a timing of
  /// this kernel alone cannot show.
  double unseen = 0;
};
using Candidates = llvm::SmallVector<Candidate, 0>;

/// Whether `op` needs true f32 products, by its own `precision` or because the
/// whole compile is `strict`.
bool avoidsTF32(net::ContractOp op, bool strict);

/// Schedules for the fused `body`, the most promising first. There is at least
/// one. If `strict`, none multiplies in TF32.
Candidates listSchedules(mlir::Block &body, bool strict);

// Each of these adds the schedules of one family that fit, in any order.
void listDirectSchedules(const Contraction &shape, Candidates &candidates);
void listStreamSchedules(const StreamProblem &problem, Candidates &candidates);
void listGemmSchedules(const GemmProblem &problem, bool strict,
                       Candidates &candidates);

/// The one schedule for a fusion with no contraction.
mlir::Attribute chooseGenericSchedule(const Anchors &anchors);

/// Why `schedule` cannot run a fusion with these anchors, or nothing.
std::optional<llvm::StringRef> findScheduleFault(const Anchors &anchors,
                                                 mlir::Attribute schedule);
/// Checks that `schedule` can run `body`, and reports at `owner` why not.
llvm::LogicalResult verifySchedule(mlir::Operation *owner, mlir::Block &body,
                                   mlir::Attribute schedule);

/// Global memory that a kernel needs beside its operands and its result.
struct Scratch {
  mlir::MemRefType type;
  /// Whether it must start as zeros. The kernel leaves it so.
  bool isState;
};
llvm::SmallVector<Scratch> getScratch(mlir::Block &body,
                                      mlir::Attribute schedule);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_SCHEDULES_H
