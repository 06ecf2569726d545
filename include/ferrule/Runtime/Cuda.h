//===- Cuda.h - The CUDA driver, loaded on first use ----------------------===//

#ifndef FERRULE_RUNTIME_CUDA_H
#define FERRULE_RUNTIME_CUDA_H

#include <cuda.h>

// Newer headers map this name to a version that came with R570.
#undef cuEventElapsedTime
// NOLINTNEXTLINE(readability-identifier-naming,readability-redundant-declaration)
extern "C" CUresult cuEventElapsedTime(float *, CUevent, CUevent);

namespace ferrule::cuda {

/// A driver function. Calling it throws on failure.
template <typename Pointer>
struct Function;

void check(CUresult result, const char *function);

template <typename... Args>
struct Function<CUresult (*)(Args...)> {
  void operator()(Args... args) const { check(unchecked(args...), name); }

  CUresult (*unchecked)(Args...);
  const char *name;
};

// cuda.h maps many of these names to versioned ones, all of which R550 has.
// clang-format off
#define FERRULE_CUDA_FUNCTIONS(X)                                              \
  X(cuInit) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetName)              \
  X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain)                          \
  X(cuDevicePrimaryCtxRelease) X(cuCtxGetCurrent) X(cuCtxGetDevice)            \
  X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize)                   \
  X(cuMemAlloc) X(cuMemFree) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)         \
  X(cuMemsetD8Async) X(cuModuleLoadData) X(cuModuleUnload)                     \
  X(cuModuleGetFunction) X(cuFuncSetAttribute)                                 \
  X(cuOccupancyMaxActiveClusters) X(cuLaunchKernel) X(cuLaunchHostFunc)        \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode)                   \
  X(cuGraphAddDependencies_v2) X(cuGraphInstantiate) X(cuGraphUpload)          \
  X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams) X(cuGraphLaunch)     \
  X(cuGraphConditionalHandleCreate) X(cuGraphAddNode_v2)                       \
  X(cuGraphAddEventRecordNode)                                                 \
  X(cuUserObjectCreate) X(cuGraphRetainUserObject)                             \
  X(cuTensorMapEncodeTiled) X(cuTensorMapEncodeIm2col)                         \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize)                  \
  X(cuStreamGetCaptureInfo_v3) X(cuStreamUpdateCaptureDependencies_v2)         \
  X(cuThreadExchangeStreamCaptureMode)                                         \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventElapsedTime)
// clang-format on

struct Driver {
  // NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming)
#define FERRULE_DECLARE(NAME) Function<decltype(&::NAME)> NAME;
  FERRULE_CUDA_FUNCTIONS(FERRULE_DECLARE)
#undef FERRULE_DECLARE
  // NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
};

/// Throws if there is no driver or no GPU.
const Driver &getDriver();

/// The calling thread's context or, without one, the first GPU's primary one.
class Context {
public:
  Context();
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context();

  CUdevice getDevice() const { return device; }

  /// Makes the context current for as long as it lives. Meanwhile the thread
  /// may allocate, free and wait, which would otherwise spoil a stream capture.
  class Scope {
  public:
    explicit Scope(const Context &context);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
    bool isPushed = false;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

private:
  const Driver &driver;
  CUcontext handle = nullptr;
  CUdevice device = 0;
  bool isRetained = false;
};

} // namespace ferrule::cuda

#endif // FERRULE_RUNTIME_CUDA_H
