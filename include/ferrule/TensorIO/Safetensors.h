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

  bool contains(const std::string &name) const {
    return entries.contains(name);
  }
  /// Only a tensor that is asked for must have a supported type.
  Tensor get(const std::string &name) const;

private:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    Bytes data;
  };

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts &...reason) const;

  std::string path;
  std::map<std::string, Entry> entries;
};

/// If this fails, a file that was there is left as it was.
void writeSafetensors(const std::string &path, const NamedTensors &tensors);

} // namespace ferrule

#endif // FERRULE_TENSORIO_SAFETENSORS_H
