//===- Machine.h - Launches in the worst order that their edges allow -----===//

#ifndef FERRULE_LIB_SIMULATOR_MACHINE_H
#define FERRULE_LIB_SIMULATOR_MACHINE_H

#include "Cluster.h"

namespace ferrule::sim {

/// Runs `launches` to the end. A single launch has no edges to keep to.
void runLaunches(std::span<const Device::Launch> launches, Stacks &stacks,
                 Random &random);

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_MACHINE_H
