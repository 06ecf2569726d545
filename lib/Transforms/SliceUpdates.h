//===- SliceUpdates.h - Scatters to adjacent places -----------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_SLICEUPDATES_H
#define FERRULE_LIB_TRANSFORMS_SLICEUPDATES_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// Replaces each scatter whose indices count up, unless it can write in place.
/// A lone one becomes a select, which an epilogue can take. A series becomes
/// one concat, so that filling a tensor slice by slice writes it once.
void expandSliceUpdates(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_SLICEUPDATES_H
