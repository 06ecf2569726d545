//===- Safetensors.h - Reading and writing .safetensors files -------------===//

#ifndef FERRULE_TENSORIO_SAFETENSORS_H
#define FERRULE_TENSORIO_SAFETENSORS_H

#include "ferrule/Support/File.h"
#include "ferrule/Support/Tensor.h"

namespace ferrule {

/// The index of a file's tensors. It refers to the file's bytes.
class Safetensors {
public:
  /// Errors speak of `path`.
  Safetensors(Bytes file, std::string path);

  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    Bytes data;
  };
  using Metadata = std::map<std::string, std::string>;

  const std::string &getPath() const { return path; }
  const std::map<std::string, Entry> &getEntries() const { return entries; }
  const Metadata &getMetadata() const { return metadata; }
  /// Only a tensor that is asked for must have a supported type.
  TensorType getType(const std::string &name) const;
  Tensor get(const std::string &name) const;

private:
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts &...reason) const;

  std::string path;
  std::map<std::string, Entry> entries;
  Metadata metadata;
};

/// A safetensors file that was there keeps its metadata, and its tensors of
/// other names. If this fails, the file is left as it was.
void writeSafetensors(const std::string &path, const NamedTensors &tensors);

} // namespace ferrule

#endif // FERRULE_TENSORIO_SAFETENSORS_H
