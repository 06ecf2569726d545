//===- Toolkit.h - The parts of CUDA that the tools use -------------------===//

#ifndef FERRULE_TARGET_TOOLKIT_H
#define FERRULE_TARGET_TOOLKIT_H

#include "ferrule/Support/Gpu.h"
#include "llvm/Support/Error.h"

namespace ferrule {

/// The path of libdevice's bitcode.
llvm::Expected<std::string> findLibdevice();

/// The path of the profiler's library.
llvm::Expected<std::string> findCupti();

/// Text that differs for another version of ptxas or of libdevice.
llvm::Expected<std::string> identifyToolkit();

struct Cubin {
  std::vector<uint8_t> bytes;
  uint32_t registers = 0, spillBytes = 0;
};

/// Runs ptxas on a module with one kernel.
llvm::Expected<Cubin> assemble(llvm::StringRef ptx, const Gpu &gpu);

} // namespace ferrule

#endif // FERRULE_TARGET_TOOLKIT_H
