//===- SafetensorsFuzzer.cpp - Any bytes as a .safetensors file -----------===//

#include "ferrule/Support/Error.h"
#include "ferrule/TensorIO/Safetensors.h"

#include <cstring>

using namespace ferrule;

/// Asks for a name that the seeds have, or for one that they lack.
static void read(Bytes file, const std::string &name) {
  try {
    Tensor tensor = Safetensors(file, "w.safetensors").get(name);
    if (tensor.data.size() > file.size() ||
        tensor.getValues().size() != tensor.type.getSize())
      std::abort();
  } catch (const Error &error) {
    if (error.getCode() != FERRULE_BAD_FILE)
      std::abort();
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Bytes input = std::as_bytes(std::span(data, size));
  read(input, "w");
  read(input, "missing");

  // A change that moves the header's end would seldom mend its length too.
  size_t end = asText(input).rfind("}}");
  if (end == std::string_view::npos || end < sizeof(uint64_t))
    return 0;
  std::vector<std::byte> mended(input.begin(), input.end());
  uint64_t headerBytes = end + 2 - sizeof(uint64_t);
  std::memcpy(mended.data(), &headerBytes, sizeof headerBytes);
  read(mended, "w");
  return 0;
}
