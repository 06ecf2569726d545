//===- TensorMap.cpp - Tensor maps, as the driver encodes them ------------===//

#include "TensorMap.h"

using namespace ferrule;

static CUtensorMapDataType getDataType(const schema::TensorMapT &map) {
  switch (static_cast<DType>(map.element)) {
  case DType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case DType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case DType::F32:
    return map.tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                    : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  case DType::I32:
    return CU_TENSOR_MAP_DATA_TYPE_INT32;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

static CUtensorMapSwizzle getSwizzle(size_t rowBytes) {
  if (rowBytes == 32)
    return CU_TENSOR_MAP_SWIZZLE_32B;
  return rowBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                        : CU_TENSOR_MAP_SWIZZLE_128B;
}

CUtensorMap cuda::encode(const schema::TensorMapT &map, DeviceAddress address) {
  size_t bytes = getBytes(static_cast<DType>(map.element));
  size_t rank = map.extents.size();
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  void *start = reinterpret_cast<void *>(address + map.offset * bytes);
  std::vector<cuuint64_t> extents(map.extents.begin(), map.extents.end());
  std::vector<cuuint64_t> strides;
  for (size_t dim = 1; dim < rank; ++dim)
    strides.push_back(map.strides[dim] * bytes);
  std::vector<cuuint32_t> steps(rank, 1);
  CUtensorMapSwizzle swizzle = getSwizzle(map.box.front() * bytes);

  CUtensorMap encoded;
  if (map.steps.empty()) {
    getDriver().cuTensorMapEncodeTiled(
        &encoded, getDataType(map), rank, start, extents.data(), strides.data(),
        map.box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return encoded;
  }

  // The driver counts the far corner from the tensor's last element.
  std::vector<int> farCorner;
  for (size_t dim = 0; dim < map.steps.size(); ++dim) {
    farCorner.push_back(
        static_cast<int>(int64_t{map.last[dim]} + 1 - map.extents[dim + 1]));
    steps[dim + 1] = map.steps[dim];
  }
  getDriver().cuTensorMapEncodeIm2col(
      &encoded, getDataType(map), rank, start, extents.data(), strides.data(),
      map.first.data(), farCorner.data(), map.box[0], map.box[1], steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return encoded;
}
