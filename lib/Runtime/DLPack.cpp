//===- DLPack.cpp - Tensors that other libraries describe -----------------===//

#include "DLPack.h"

#include "ferrule/Support/Error.h"

#include <dlpack/dlpack.h>

using namespace ferrule;

static bool holds(DLDataType given, DType element) {
  // Older headers lack these.
  constexpr int boolCode = 6, e4m3Code = 10, e5m2Code = 12;
  // In the order of `DType`.
  constexpr std::array<int, 11> codes{kDLFloat, kDLFloat, kDLBfloat, boolCode,
                                      kDLInt,   kDLFloat, kDLInt,    kDLInt,
                                      kDLUInt,  e4m3Code, e5m2Code};
  return given.code == codes.at(static_cast<size_t>(element)) &&
         given.bits == 8 * getBytes(element) && given.lanes == 1;
}

DeviceAddress ferrule::locateDLPack(const void *tensor, std::string_view name,
                                    const TensorType &type, int gpu) {
  const auto &given = *static_cast<const DLTensor *>(tensor);
  auto refuse = [&](const char *what) {
    return Error(FERRULE_INVALID_ARGUMENT, "'", name, "' is a dense ",
                 type.describe(), " on the GPU, but the DLPack tensor has ",
                 what);
  };
  if ((given.device.device_type != kDLCUDA || given.device.device_id != gpu) &&
      given.device.device_type != kDLCUDAManaged)
    throw refuse("another device");
  if (!holds(given.dtype, type.element))
    throw refuse("another type");
  if (given.ndim != std::ssize(type.shape) ||
      (given.ndim > 0 &&
       (!given.shape ||
        !std::equal(type.shape.begin(), type.shape.end(), given.shape))))
    throw refuse("another shape");
  int64_t stride = 1;
  for (int dim = given.ndim - 1; given.strides && dim >= 0; --dim) {
    if (type.shape[dim] != 1 && given.strides[dim] != stride)
      throw refuse("other strides");
    stride *= type.shape[dim];
  }
  if (!given.data)
    throw refuse("no memory");
  return reinterpret_cast<DeviceAddress>(given.data) + given.byte_offset;
}
