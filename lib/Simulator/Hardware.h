//===- Hardware.h - What simulated kernels call ---------------------------===//

#ifndef FERRULE_LIB_SIMULATOR_HARDWARE_H
#define FERRULE_LIB_SIMULATOR_HARDWARE_H

#include <map>
#include <string>

namespace ferrule::sim {

/// The functions that `--tile-to-simulator` emits calls to, by symbol. Stored
/// artifacts call them too, so a name must keep its signature.
std::map<std::string, void *> getHardwareFunctions();

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_HARDWARE_H
