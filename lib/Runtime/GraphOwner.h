//===- GraphOwner.h - Objects that live as long as a CUDA graph -----------===//

#ifndef FERRULE_LIB_RUNTIME_GRAPHOWNER_H
#define FERRULE_LIB_RUNTIME_GRAPHOWNER_H

#include "ferrule/Runtime/Cuda.h"

#include <memory>

namespace ferrule::cuda {

/// Holds `object` until `graph` and all its copies are destroyed, and have
/// stopped running. It is then an orphan.
void giveToGraph(CUgraph graph, const std::shared_ptr<void> &object);

/// Lets go of the orphans. The driver reports a graph's end on a thread that
/// may not call it, so nothing can be freed right then.
void releaseOrphans();

} // namespace ferrule::cuda

#endif // FERRULE_LIB_RUNTIME_GRAPHOWNER_H
