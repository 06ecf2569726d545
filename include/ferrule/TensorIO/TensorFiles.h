//===- TensorFiles.h - Named tensors in several files ---------------------===//

#ifndef FERRULE_TENSORIO_TENSORFILES_H
#define FERRULE_TENSORIO_TENSORFILES_H

#include "ferrule/TensorIO/Safetensors.h"

#include <functional>

namespace ferrule {

/// The bytes of a tensor of `type`, made a few at a time, so that little memory
/// is needed. `fill` gets the number of the first of the values that it is to
/// set.
SharedBytes
buildInBatches(const TensorType &type,
               const std::function<void(size_t, std::vector<double> &)> &fill);

/// Safetensors files, seen as one.
class TensorFiles {
public:
  /// Each path is a file, the index of a sharded checkpoint, or their folder.
  explicit TensorFiles(const std::vector<std::string> &paths);

  bool contains(const std::string &name) const;
  /// The tensor of that name, or the one that a file's metadata ties it to.
  /// Floats are converted to the elements of `type`. Otherwise nothing is
  /// copied.
  SharedBytes get(const std::string &name, const TensorType &type) const;
  /// The type that a tensor, which they contain, is stored in.
  TensorType getType(const std::string &name) const;

private:
  void add(const std::string &path);
  void addIndex(const std::string &path);
  void addFolder(const std::string &folder);
  bool has(const std::string &name) const;
  std::string resolve(const std::string &name) const;
  [[noreturn]] void refuseMissing(const std::string &name) const;

  std::vector<std::string> paths;
  std::vector<Mapping> mappings;
  std::vector<Safetensors> files;
};

} // namespace ferrule

#endif // FERRULE_TENSORIO_TENSORFILES_H
