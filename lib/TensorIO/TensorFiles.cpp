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

static Tensor convert(Tensor tensor, const TensorType &type,
                      const std::string &name, const std::string &path) {
  if (tensor.type == type)
    return tensor;
  if (tensor.type.shape != type.shape || !isFloat(tensor.type.element) ||
      !isFloat(type.element))
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' must be ",
                type.describe(), ", but '", path, "' gives it as ",
                tensor.type.describe());
  std::vector<double> values = tensor.getValues();
  for (double value : values)
    if (std::isfinite(value) && std::isinf(roundTo(type.element, value)))
      throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' in '", path,
                  "' holds ", value, ", which is beyond the range of ",
                  getName(type.element));
  return {type, values};
}

Tensor TensorFiles::get(const std::string &name, const TensorType &type) const {
  std::string stored = resolve(name);
  std::optional<Tensor> found;
  std::string source;
  for (const Safetensors &file : files) {
    if (!file.getEntries().contains(stored))
      continue;
    Tensor tensor = convert(file.get(stored), type, name, file.getPath());
    if (found && found->data != tensor.data)
      throw Error(FERRULE_INVALID_ARGUMENT, "'", source, "' and '",
                  file.getPath(), "' give different values for '", name, "'");
    found = std::move(tensor);
    source = file.getPath();
  }
  if (!found)
    refuseMissing(name);
  return std::move(*found);
}
