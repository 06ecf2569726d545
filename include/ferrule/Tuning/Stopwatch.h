//===- Stopwatch.h - Timing work on the GPU -------------------------------===//

#ifndef FERRULE_TUNING_STOPWATCH_H
#define FERRULE_TUNING_STOPWATCH_H

#include "ferrule/Runtime/Cuda.h"
#include "ferrule/Runtime/Device.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace ferrule {

/// A stream of its own, and ways to time what `enqueue` puts on it, in
/// microseconds.
class Stopwatch {
public:
  Stopwatch();
  Stopwatch(const Stopwatch &) = delete;
  Stopwatch &operator=(const Stopwatch &) = delete;
  ~Stopwatch();

  Stream getStream() const { return stream; }

  using Enqueue = llvm::function_ref<void()>;
  /// What the GPU spends on it.
  double timeOnDevice(Enqueue enqueue);
  /// From before it until the host knows that it is done.
  double timeOnHost(Enqueue enqueue);
  /// What the GPU spends on each of `replays` back to back, as the median of
  /// `samples`.
  double timeSteady(Enqueue enqueue, int replays, int samples);

private:
  const cuda::Driver &driver = cuda::getDriver();
  cuda::Context context;
  cuda::Context::Scope scope{context};
  CUstream stream = nullptr;
  CUevent start = nullptr, end = nullptr;
};

} // namespace ferrule

#endif // FERRULE_TUNING_STOPWATCH_H
