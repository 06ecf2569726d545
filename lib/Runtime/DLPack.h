//===- DLPack.h - Tensors that other libraries describe -------------------===//

#ifndef FERRULE_LIB_RUNTIME_DLPACK_H
#define FERRULE_LIB_RUNTIME_DLPACK_H

#include "ferrule/Runtime/Device.h"

namespace ferrule {

/// Where a `DLTensor` starts. Throws unless it can stand for the port `name`.
DeviceAddress locateDLPack(const void *tensor, std::string_view name,
                           const TensorType &type, int gpu);

} // namespace ferrule

#endif // FERRULE_LIB_RUNTIME_DLPACK_H
