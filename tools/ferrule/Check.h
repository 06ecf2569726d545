//===- Check.h - A run against the reference ------------------------------===//

#ifndef FERRULE_TOOLS_FERRULE_CHECK_H
#define FERRULE_TOOLS_FERRULE_CHECK_H

#include "Trial.h"
#include "ferrule/Reference/Reference.h"

namespace ferrule::driver {

/// Prints the error of each of `trial`'s outputs. If one is out of bounds,
/// throws an error that names the first op that diverges.
void check(const Trial &trial, const Outcome &outcome, unsigned steps,
           llvm::raw_ostream &report);

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_CHECK_H
