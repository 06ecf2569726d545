//===- NpyFuzzer.cpp - Any bytes as a .npy file ---------------------------===//

#include "ferrule/Support/Error.h"
#include "ferrule/TensorIO/Npy.h"

using namespace ferrule;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    Tensor tensor = parseNpy(std::as_bytes(std::span(data, size)), "x.npy");
    if (tensor.data.size() > size ||
        tensor.getValues().size() != tensor.type.getSize())
      std::abort();
  } catch (const Error &error) {
    if (error.getCode() != FERRULE_BAD_FILE)
      std::abort();
  }
  return 0;
}
