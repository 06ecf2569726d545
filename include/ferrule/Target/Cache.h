//===- Cache.h - Kernels, tunings and artifacts, kept for reuse -----------===//

#ifndef FERRULE_TARGET_CACHE_H
#define FERRULE_TARGET_CACHE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <mutex>

namespace ferrule {

/// A store in memory and in a folder that processes share. Any thread may use
/// it. An entry that is damaged, or cannot be written, is simply not there.
class Cache {
public:
  enum class Kind : uint8_t { Kernel, Tuning, Artifact };

  /// Names an entry by all that `parts` say, and by the compiler: a tuning by
  /// the version alone, and any other by this very executable.
  struct Key {
    Key(Kind kind, llvm::ArrayRef<llvm::StringRef> parts);

    Kind kind;
    std::string fileName;
  };

  /// With an empty `folder`, entries last as long as the object.
  Cache(std::string folder, uint64_t limitBytes)
      : folder(std::move(folder)), limitBytes(limitBytes) {}

  /// The cache that `FERRULE_CACHE_DIR` and `FERRULE_CACHE_SIZE` describe.
  static llvm::Expected<std::unique_ptr<Cache>> open();

  std::optional<std::string> find(const Key &key);
  /// Returns whether the entry reached the disk.
  bool store(const Key &key, llvm::StringRef value);
  /// Removes the entries used longest ago, until the rest fit the limit.
  void trim();
  llvm::Error clear();

  struct Contents {
    uint64_t kernels = 0, tunings = 0, artifacts = 0, bytes = 0;
  };
  Contents measure() const;
  /// Text that changes with any tuning in the folder. With none, it is empty.
  std::string identifyTunings() const;
  const std::string &getFolder() const { return folder; }
  uint64_t getLimitBytes() const { return limitBytes; }
  /// How many entries this object has been given.
  size_t countStored(Kind kind) const {
    return stored[static_cast<size_t>(kind)];
  }

private:
  void remember(const Key &key, llvm::StringRef value);

  std::string folder;
  uint64_t limitBytes;
  std::mutex mutex;
  llvm::StringMap<std::string> memory;
  uint64_t memoryBytes = 0;
  std::array<size_t, 3> stored{};
};

} // namespace ferrule

#endif // FERRULE_TARGET_CACHE_H
