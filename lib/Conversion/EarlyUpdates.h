//===- EarlyUpdates.h - Updates as soon as their operands exist -----------===//

#ifndef FERRULE_LIB_CONVERSION_EARLYUPDATES_H
#define FERRULE_LIB_CONVERSION_EARLYUPDATES_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// Moves up the fusions that update states, and those that reduce tensors to
/// smaller ones only for such. An optimiser is written last, and would
/// otherwise keep all that its gradients are made of alive.
void hastenUpdates(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_EARLYUPDATES_H
