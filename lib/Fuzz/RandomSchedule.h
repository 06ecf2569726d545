//===- RandomSchedule.h - Legal schedules that no cost model would pick ---===//

#ifndef FERRULE_LIB_FUZZ_RANDOMSCHEDULE_H
#define FERRULE_LIB_FUZZ_RANDOMSCHEDULE_H

#include "Dice.h"
#include "mlir/IR/Block.h"

namespace ferrule::fuzz {

/// A schedule that can run `body`, or null if a few draws find none. These take
/// small programs down paths that otherwise need large ones.
mlir::Attribute drawSchedule(mlir::Block &body, bool strict, Dice &dice);

} // namespace ferrule::fuzz

#endif // FERRULE_LIB_FUZZ_RANDOMSCHEDULE_H
