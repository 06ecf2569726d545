//===- DLPack.h - Tensors that other libraries describe -------------------===//

#ifndef FERRULE_LIB_RUNTIME_DLPACK_H
#define FERRULE_LIB_RUNTIME_DLPACK_H

#include "ferrule/Runtime/Device.h"

namespace ferrule {

/// Where a `DLTensor` starts. Throws unless it can stand for `port`.
DeviceAddress locateDLPack(const void *tensor, const schema::BufferT &port);

} // namespace ferrule

#endif // FERRULE_LIB_RUNTIME_DLPACK_H
