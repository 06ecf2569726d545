//===- Simulator.h - A GPU made of fibers ---------------------------------===//

#ifndef FERRULE_SIMULATOR_SIMULATOR_H
#define FERRULE_SIMULATOR_SIMULATOR_H

#include "ferrule/Runtime/Device.h"

namespace ferrule {

/// A device that runs each thread of a kernel on the host. `seed` decides the
/// order of independent launches, of blocks and of threads.
std::shared_ptr<Device> openSimulator(uint64_t seed);

} // namespace ferrule

#endif // FERRULE_SIMULATOR_SIMULATOR_H
