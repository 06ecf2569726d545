//===- Safetensors.cpp - Reading .safetensors files -----------------------===//

#include "ferrule/TensorIO/Safetensors.h"

#include "ferrule/Support/Error.h"
#include "ferrule/Support/Nesting.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

using namespace ferrule;
namespace json = llvm::json;

template <typename... Parts>
void Safetensors::refuse(const Parts &...reason) const {
  throw Error(FERRULE_BAD_FILE, "'", path, "' ", reason...);
}

Safetensors::Safetensors(Bytes file, std::string path) : path(std::move(path)) {
  constexpr size_t prefix = sizeof(uint64_t);
  if (file.size() <= prefix)
    refuse("is truncated: it has only ", file.size(), " bytes");
  if (asText(file)[prefix] != '{')
    refuse("is not a safetensors file");
  uint64_t headerBytes = llvm::support::endian::read64le(file.data());
  if (headerBytes > file.size() - prefix)
    refuse("is truncated: its header alone has ", headerBytes, " bytes");
  std::string_view text = asText(file.subspan(prefix, headerBytes));
  Bytes data = file.subspan(prefix + headerBytes);

  if (measureNesting(text) > maxNesting)
    refuse("has a malformed header: it nests too deeply");
  llvm::Expected<json::Value> header = json::parse(text);
  if (!header)
    refuse("has a malformed header: ", llvm::toString(header.takeError()));
  for (const auto &[key, value] : *header->getAsObject()) {
    std::string name = key.str();
    if (name == "__metadata__")
      continue;
    Entry &entry = entries[name];
    std::vector<uint64_t> range;
    json::Path::Root root;
    json::ObjectMapper fields(value, root);
    if (!fields || !fields.map("dtype", entry.dtype) ||
        !fields.map("shape", entry.shape) ||
        !fields.map("data_offsets", range) || range.size() != 2 ||
        range[0] > range[1])
      refuse("has a malformed entry for '", name, "'");
    if (range[1] > data.size())
      refuse("is truncated: '", name, "' ends at byte ", range[1], " of ",
             data.size());
    entry.data = data.subspan(range[0], range[1] - range[0]);
  }
}

Tensor Safetensors::get(const std::string &name) const {
  auto found = entries.find(name);
  if (found == entries.end()) {
    auto distance = [&](const auto &entry) {
      return llvm::StringRef(name).edit_distance(entry.first);
    };
    auto nearest = std::ranges::min_element(entries, {}, distance);
    refuse("has no tensor named '", name, "'",
           entries.empty() ? "" : "; the nearest is '" + nearest->first + "'");
  }
  const Entry &entry = found->second;
  auto element = llvm::StringSwitch<std::optional<DType>>(entry.dtype)
                     .Case("F32", DType::F32)
                     .Case("F16", DType::F16)
                     .Case("BF16", DType::BF16)
                     .Case("BOOL", DType::Bool)
                     .Case("I32", DType::I32)
                     .Case("I64", DType::I64)
                     .Case("F64", DType::F64)
                     .Default(std::nullopt);
  if (!element)
    refuse("has '", name, "' in the unsupported dtype ", entry.dtype);
  TensorType type{*element, entry.shape};
  if (!type.hasSaneSize() || type.getBytes() != entry.data.size())
    refuse("has ", entry.data.size(), " bytes for '", name,
           "', which does not fit its type ", type.describe());
  Tensor tensor(type);
  std::ranges::copy(entry.data, tensor.data.begin());
  return tensor;
}
