//===- Safetensors.cpp - Reading and writing .safetensors files -----------===//

#include "ferrule/TensorIO/Safetensors.h"

#include "ferrule/Support/Error.h"
#include "ferrule/Support/Nesting.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

#include <numeric>

using namespace ferrule;
namespace json = llvm::json;

/// In the order of `DType`.
constexpr std::array<std::string_view, 11> spellings{
    "F32", "F16", "BF16", "BOOL",    "I32",    "F64",
    "I64", "I8",  "U8",   "F8_E4M3", "F8_E5M2"};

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
    json::Path::Root root;
    if (name == "__metadata__") {
      fromJSON(value, metadata, root);
      continue;
    }
    Entry &entry = entries[name];
    std::vector<uint64_t> range;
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

TensorType Safetensors::getType(const std::string &name) const {
  auto found = entries.find(name);
  if (found == entries.end())
    refuse("has no tensor named '", name, "'");
  const Entry &entry = found->second;
  const auto *spelling = llvm::find(spellings, entry.dtype);
  if (spelling == spellings.end())
    refuse("has '", name, "' in the unsupported dtype ", entry.dtype);
  TensorType type{static_cast<DType>(spelling - spellings.begin()),
                  entry.shape};
  if (!type.hasSaneSize() || type.getBytes() != entry.data.size())
    refuse("has ", entry.data.size(), " bytes for '", name,
           "', which does not fit its type ", type.describe());
  return type;
}

Tensor Safetensors::get(const std::string &name) const {
  TensorType type = getType(name);
  return Tensor::copyOf(type, entries.at(name).data);
}

/// The largest alignment, up to that of the widest type, that `entry` keeps.
static size_t getAlignment(const Safetensors::Entry &entry) {
  return std::gcd(entry.data.size(), sizeof(double));
}

void ferrule::writeSafetensors(const std::string &path,
                               const NamedTensors &tensors) {
  json::Object index;
  std::map<std::string, Safetensors::Entry> entries;
  Mapping replaced;
  if (identifyFile(path) == FileKind::Safetensors) {
    replaced = Mapping::ofFile(path);
    Safetensors old(replaced.getBytes(), path);
    entries = old.getEntries();
    json::Object metadata;
    for (const auto &[key, text] : old.getMetadata())
      metadata[key] = text;
    index["__metadata__"] = std::move(metadata);
  }
  for (const auto &[name, tensor] : tensors) {
    if (!json::isUTF8(name))
      throw Error(FERRULE_INVALID_ARGUMENT, "cannot write '", path,
                  "': the name '", name, "' is not UTF-8");
    auto code = static_cast<size_t>(tensor.type.element);
    entries[name] = {std::string(spellings.at(code)), tensor.type.shape,
                     tensor.data};
  }

  // In this order, each tensor is aligned.
  auto sorted = llvm::to_vector(llvm::make_pointer_range(entries));
  std::ranges::stable_sort(sorted, std::greater(), [](const auto *entry) {
    return getAlignment(entry->second);
  });
  std::vector<Bytes> parts(2);
  size_t end = 0;
  for (const auto &[name, entry] : llvm::make_pointee_range(sorted)) {
    index[name] =
        json::Object{{"dtype", entry.dtype},
                     {"shape", entry.shape},
                     {"data_offsets", {end, end + entry.data.size()}}};
    end += entry.data.size();
    parts.push_back(entry.data);
  }
  std::string header;
  llvm::raw_string_ostream(header) << json::Value(std::move(index));
  header.resize(llvm::alignTo(header.size(), 8), ' ');
  llvm::support::ulittle64_t length(header.size());
  parts[0] = std::as_bytes(std::span(&length, 1));
  parts[1] = asBytes(header);
  writeFile(path, parts);
}
