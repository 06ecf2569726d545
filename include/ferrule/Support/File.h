//===- File.h - Mapping files, and replacing them whole -------------------===//

#ifndef FERRULE_SUPPORT_FILE_H
#define FERRULE_SUPPORT_FILE_H

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

using Bytes = std::span<const std::byte>;

inline Bytes asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}
inline std::string_view asText(Bytes bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

/// Closes a file descriptor, unless it is negative.
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor();

  int number;
};

/// Page-aligned memory that costs nothing until it is touched. Writes never
/// reach the file.
class Mapping {
public:
  Mapping() = default;
  static Mapping ofFile(const std::string &path);
  static Mapping ofZeros(size_t size);

  std::span<std::byte> getBytes() const { return {memory.get(), size}; }

private:
  Mapping(size_t size, int flags, int descriptor);

  std::shared_ptr<std::byte> memory;
  size_t size = 0;
};

/// The kinds of file that hold tensors.
enum class FileKind : uint8_t { Other, Artifact, Safetensors, Npy, Zip, Onnx };

/// By its first bytes or, for ONNX, its name. One that cannot be read is
/// `Other`.
FileKind identifyFile(const std::string &path);
const char *describe(FileKind kind);
/// Throws if `path` holds tensors that a file of `kind` could not keep.
void checkReplaceable(const std::string &path, FileKind kind);

/// Writes `parts` in turn to `path`, or to standard output for "-". A file that
/// was there keeps its mode. It is left as it was if the write fails, or if it
/// holds tensors in another format.
void writeFile(const std::string &path, const std::vector<Bytes> &parts);

} // namespace ferrule

#endif // FERRULE_SUPPORT_FILE_H
