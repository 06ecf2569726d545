//===- CustomKernels.h - The code and the call of a custom kernel ---------===//

#ifndef FERRULE_TARGET_CUSTOMKERNELS_H
#define FERRULE_TARGET_CUSTOMKERNELS_H

#include "dialects/Net/Net.h"
#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Target/Toolkit.h"

namespace ferrule {

/// Reads the source of `op`, and compiles it unless it is PTX already.
mlir::FailureOr<KernelPTX> translateToPTX(net::CustomKernelOp op,
                                          const Gpu &gpu);

/// Checks the launch of `op` against its `ptx`, and gives `kernel` both. Each
/// number is encoded in the type of its parameter.
llvm::LogicalResult bindParameters(net::CustomKernelOp op, const KernelPTX &ptx,
                                   const Gpu &gpu, schema::KernelT &kernel);

/// Reports an error of the tools about `op`, and keeps its code.
llvm::LogicalResult emitAbout(net::CustomKernelOp op, llvm::Error error);

} // namespace ferrule

#endif // FERRULE_TARGET_CUSTOMKERNELS_H
