//===- EarlyResults.h - Results as soon as their operands exist -----------===//

#ifndef FERRULE_LIB_CONVERSION_EARLYRESULTS_H
#define FERRULE_LIB_CONVERSION_EARLYRESULTS_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// Moves up the fusions that give outputs and updates, and those that reduce
/// tensors to smaller ones only for such. An optimiser is written last, and
/// would otherwise keep all that its gradients are made of alive.
void hastenResults(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_EARLYRESULTS_H
