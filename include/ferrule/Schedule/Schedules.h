//===- Schedules.h - Choosing and checking schedules ----------------------===//

#ifndef FERRULE_SCHEDULE_SCHEDULES_H
#define FERRULE_SCHEDULE_SCHEDULES_H

#include "ferrule/Schedule/StreamLayout.h"

namespace ferrule {

/// The schedule that should run the fused `body` fastest.
mlir::Attribute chooseSchedule(mlir::Block &body);
/// The same among weight-streaming schedules. Null if none fits.
tile::StreamAttr chooseStreamSchedule(const StreamProblem &problem);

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
