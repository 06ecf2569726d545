//===- File.h - Mapping files, and replacing them whole -------------------===//

#ifndef FERRULE_SUPPORT_FILE_H
#define FERRULE_SUPPORT_FILE_H

#include <array>
#include <cstddef>
#include <cstdint>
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

/// Bytes that last as long as any copy of this object.
class SharedBytes {
public:
  SharedBytes() = default;
  SharedBytes(std::vector<std::byte> given);
  SharedBytes(Bytes bytes, std::shared_ptr<const void> owner)
      : bytes(bytes), owner(std::move(owner)) {}

  Bytes get() const { return bytes; }

private:
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

/// Page-aligned memory that costs nothing until it is touched.
class Mapping {
public:
  Mapping() = default;
  /// It can only be read.
  static Mapping ofFile(const std::string &path);
  static Mapping ofZeros(size_t size);
  /// Zeros that, if they are many, lie in a nameless file in the folder for
  /// temporary files. The system can then take their memory back.
  static Mapping ofScratch(size_t size);

  Bytes getBytes() const { return {memory.get(), size}; }
  std::span<std::byte> getWritableBytes() const { return {memory.get(), size}; }
  SharedBytes share(Bytes part) const { return {part, memory}; }

private:
  Mapping(size_t size, int protection, int flags, int descriptor);

  std::shared_ptr<std::byte> memory;
  size_t size = 0;
};

/// Notices if a file is written to. Renaming, replacing or removing it is no
/// change, since a mapping keeps the old contents.
class FileWatch {
public:
  explicit FileWatch(const std::string &path);
  /// Throws if the file has changed.
  void check() const;

private:
  /// The file's size, and when it was last written.
  std::array<int64_t, 3> readStamp() const;

  std::string path;
  Descriptor file;
  std::array<int64_t, 3> stamp;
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
