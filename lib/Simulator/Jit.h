//===- Jit.h - Kernels compiled for the host ------------------------------===//

#ifndef FERRULE_LIB_SIMULATOR_JIT_H
#define FERRULE_LIB_SIMULATOR_JIT_H

#include "Cluster.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace ferrule::sim {

class Jit {
public:
  Jit();
  ~Jit();

  /// Compiles a kernel's bitcode. The code lives as long as this object.
  Entry compile(const schema::KernelT &kernel);

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
  unsigned kernelCount = 0;
};

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_JIT_H
