//===- TensorFiles.cpp - Named tensors in several files -------------------===//

#include "ferrule/TensorIO/TensorFiles.h"

#include "ferrule/Support/Error.h"
#include "ferrule/Support/Nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <filesystem>
#include <set>

using namespace ferrule;
namespace fs = std::filesystem;
namespace json = llvm::json;

TensorFiles::TensorFiles(const std::vector<std::string> &paths) : paths(paths) {
  for (const std::string &path : paths)
    if (fs::is_directory(path))
      addFolder(path);
    else if (path.ends_with(".json"))
      addIndex(path);
    else
      add(path);
}

void TensorFiles::add(const std::string &path) {
  if (identifyFile(path) == FileKind::Zip)
    throw Error(FERRULE_BAD_FILE, "'", path, "' is ", describe(FileKind::Zip),
                ", not a safetensors file");
  files.emplace_back(mappings.emplace_back(Mapping::ofFile(path)).getBytes(),
                     path);
}

void TensorFiles::addIndex(const std::string &path) {
  Mapping file = Mapping::ofFile(path);
  llvm::StringRef text = asText(file.getBytes());
  text.consume_front("\xef\xbb\xbf");
  std::optional<json::Value> index;
  if (measureNesting(text) <= maxNesting)
    index = llvm::expectedToOptional(json::parse(text));
  std::map<std::string, std::string> places;
  json::Path::Root root;
  json::ObjectMapper fields(index ? *index : index.emplace(nullptr), root);
  if (!fields || !fields.map("weight_map", places))
    throw Error(FERRULE_BAD_FILE, "'", path, "' is not the index of a sharded ",
                "checkpoint: UTF-8 JSON with a \"weight_map\"");
  auto names = llvm::make_second_range(places);
  for (const std::string &shard : std::set(names.begin(), names.end()))
    add(fs::path(path).parent_path() / shard);
}

/// An index says which files belong to the checkpoint. Without one, all do.
void TensorFiles::addFolder(const std::string &folder) {
  std::set<std::string> indices;
  std::set<std::string> shards;
  for (const fs::path &path : fs::directory_iterator(folder))
    if (path.filename().string().starts_with("."))
      continue;
    else if (path.string().ends_with(".safetensors.index.json"))
      indices.insert(path);
    else if (path.extension() == ".safetensors")
      shards.insert(path);
  if (indices.empty() && shards.empty())
    throw Error(FERRULE_BAD_FILE, "'", folder,
                "' is a directory with no safetensors file");
  for (const std::string &path : indices.empty() ? shards : indices)
    indices.empty() ? add(path) : addIndex(path);
}

bool TensorFiles::has(const std::string &name) const {
  return llvm::any_of(files, [&](const Safetensors &file) {
    return file.getEntries().contains(name);
  });
}

/// A writer that drops a tied tensor notes the name that it kept.
std::string TensorFiles::resolve(const std::string &name) const {
  for (const Safetensors &file : files)
    if (auto tie = file.getMetadata().find(name);
        tie != file.getMetadata().end() && !has(name))
      return tie->second;
  return name;
}

bool TensorFiles::contains(const std::string &name) const {
  return has(resolve(name));
}

void TensorFiles::refuseMissing(const std::string &name) const {
  std::vector<std::string> names;
  for (const Safetensors &file : files)
    llvm::append_range(names, llvm::make_first_range(file.getEntries()));
  auto nearest =
      std::ranges::min_element(names, {}, [&](llvm::StringRef other) {
        return other.edit_distance(name);
      });
  throw Error(FERRULE_BAD_FILE, "'", llvm::join(paths, "' with '"),
              "' has no tensor named '", name, "'",
              names.empty() ? "" : "; the nearest is '" + *nearest + "'");
}

static bool isFloat(DType type) {
  return llvm::is_contained({DType::F16, DType::BF16, DType::F32, DType::F64},
                            type);
}

SharedBytes ferrule::buildInBatches(
    const TensorType &type,
    const std::function<void(size_t, std::vector<double> &)> &fill) {
  constexpr size_t batch = 1 << 16;
  Mapping memory = Mapping::ofScratch(type.getBytes());
  auto next = memory.getWritableBytes().begin();
  for (size_t first = 0; first < type.getSize(); first += batch) {
    std::vector<double> values(std::min(type.getSize() - first, batch));
    fill(first, values);
    next = llvm::copy(Tensor({type.element, {std::ssize(values)}}, values).data,
                      next);
  }
  return memory.share(memory.getBytes());
}

static SharedBytes convert(Bytes data, const TensorType &given,
                           const TensorType &type, const std::string &name,
                           const std::string &path) {
  if (given.shape != type.shape || !isFloat(given.element) ||
      !isFloat(type.element))
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' must be ",
                type.describe(), ", but '", path, "' gives it as ",
                given.describe());
  size_t width = getBytes(given.element);
  return buildInBatches(type, [&](size_t first, std::vector<double> &values) {
    values = Tensor::copyOf({given.element, {std::ssize(values)}},
                            data.subspan(first * width, values.size() * width))
                 .getValues();
    for (double value : values)
      if (std::isfinite(value) && std::isinf(roundTo(type.element, value)))
        throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' in '", path,
                    "' holds ", value, ", which is beyond the range of ",
                    getName(type.element));
  });
}

TensorType TensorFiles::getType(const std::string &name) const {
  std::string stored = resolve(name);
  for (const Safetensors &file : files)
    if (file.getEntries().contains(stored))
      return file.getType(stored);
  refuseMissing(name);
}

SharedBytes TensorFiles::get(const std::string &name,
                             const TensorType &type) const {
  std::string stored = resolve(name);
  std::optional<SharedBytes> found;
  std::string source;
  for (auto [file, mapping] : llvm::zip_equal(files, mappings)) {
    if (!file.getEntries().contains(stored))
      continue;
    TensorType given = file.getType(stored);
    Bytes data = file.getEntries().at(stored).data;
    SharedBytes own = given == type
                          ? mapping.share(data)
                          : convert(data, given, type, name, file.getPath());
    if (found && asText(found->get()) != asText(own.get()))
      throw Error(FERRULE_INVALID_ARGUMENT, "'", source, "' and '",
                  file.getPath(), "' give different values for '", name, "'");
    found = std::move(own);
    source = file.getPath();
  }
  if (!found)
    refuseMissing(name);
  return std::move(*found);
}
