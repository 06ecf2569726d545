//===- Tracer.h - When each kernel of a graph ran -------------------------===//

#ifndef FERRULE_TUNING_TRACER_H
#define FERRULE_TUNING_TRACER_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <vector>

namespace ferrule {

/// One run of a graph's node, in nanoseconds on the GPU's clock.
struct Span {
  uint64_t start = 0, end = 0;
};

/// For each replay, a span for each node in the order of their creation.
using Trace = std::vector<std::vector<Span>>;

/// Records kernels through CUPTI. It must exist before the graph is built, and
/// only one may at a time.
class Tracer {
public:
  Tracer();
  Tracer(const Tracer &) = delete;
  Tracer &operator=(const Tracer &) = delete;
  ~Tracer();

  /// `replay` runs `nodes` kernels `replays` times, as a graph or one by one,
  /// and waits.
  Trace record(size_t nodes, size_t replays, llvm::function_ref<void()> replay);

private:
  template <typename... Arguments>
  void call(const char *name, Arguments... arguments);

  void *library;
};

} // namespace ferrule

#endif // FERRULE_TUNING_TRACER_H
