//===- TensorMap.h - Tensor maps, as the driver encodes them --------------===//

#ifndef FERRULE_LIB_RUNTIME_TENSORMAP_H
#define FERRULE_LIB_RUNTIME_TENSORMAP_H

#include "ferrule/Runtime/Cuda.h"
#include "ferrule/Runtime/Device.h"

namespace ferrule::cuda {

/// Encodes `map` for a buffer at `address`. It needs a current context.
CUtensorMap encode(const schema::TensorMapT &map, DeviceAddress address);

} // namespace ferrule::cuda

#endif // FERRULE_LIB_RUNTIME_TENSORMAP_H
