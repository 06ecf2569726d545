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

/// The path of the library that compiles CUDA C++.
llvm::Expected<std::string> findNvrtc();

/// Text that differs for another version of ptxas or of libdevice.
llvm::Expected<std::string> identifyToolkit();

struct Cubin {
  std::vector<uint8_t> bytes;
  uint32_t registers = 0, spillBytes = 0;
};

/// Runs ptxas on one kernel of a module.
llvm::Expected<Cubin> assemble(llvm::StringRef ptx, llvm::StringRef entry,
                               const Gpu &gpu);

struct KernelPTX {
  std::string text;
  /// The kernel's symbol there.
  std::string entry;
};

/// Runs NVRTC on CUDA C++ that counts as the contents of `file`. `entry` is a
/// kernel's name in C++, which may have template arguments.
llvm::Expected<KernelPTX> compileCuda(llvm::StringRef source,
                                      llvm::StringRef file,
                                      llvm::StringRef entry, const Gpu &gpu);

} // namespace ferrule

#endif // FERRULE_TARGET_TOOLKIT_H
