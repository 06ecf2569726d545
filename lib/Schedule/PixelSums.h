//===- PixelSums.h - Products that sum over the pixels of images ----------===//

#ifndef FERRULE_LIB_SCHEDULE_PIXELSUMS_H
#define FERRULE_LIB_SCHEDULE_PIXELSUMS_H

#include "dialects/Net/Model.h"
#include "llvm/ADT/MapVector.h"

namespace ferrule {

/// Products, with the axis of each operand that holds its channels.
using PixelSums = llvm::MapVector<net::ContractOp, std::array<int64_t, 2>>;

/// The products of two 16-bit activations that sum over their pixels or tokens,
/// as a weight's gradient does. TMA fetches such operands across K, so their
/// channels can stay last.
PixelSums findPixelSums(mlir::func::FuncOp model);

} // namespace ferrule

#endif // FERRULE_LIB_SCHEDULE_PIXELSUMS_H
