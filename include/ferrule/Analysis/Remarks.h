//===- Remarks.h - Decisions, reported as MLIR remarks --------------------===//

#ifndef FERRULE_ANALYSIS_REMARKS_H
#define FERRULE_ANALYSIS_REMARKS_H

#include "mlir/IR/Remarks.h"

namespace ferrule {

/// What a remark is about. These are the categories that `ferrule-opt
/// --remarks-filter` selects from.
inline constexpr auto aboutFamily =
    mlir::remark::RemarkOpts::name("Family").category("family");
inline constexpr auto aboutFusion =
    mlir::remark::RemarkOpts::name("Fusion").category("fusion");
inline constexpr auto aboutLayout =
    mlir::remark::RemarkOpts::name("Layout").category("layout");
inline constexpr auto aboutSchedule =
    mlir::remark::RemarkOpts::name("Schedule").category("schedule");

/// A time in nanoseconds, as remarks give it.
inline std::string spellTime(double nanoseconds) {
  return llvm::formatv("{0:f1} us", nanoseconds / 1000);
}

} // namespace ferrule

#endif // FERRULE_ANALYSIS_REMARKS_H
