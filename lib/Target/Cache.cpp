//===- Cache.cpp - Kernels, tunings and artifacts, kept for reuse ---------===//
//
// An entry is one file, named by the hash of its key. It holds a checksum of
// that name and of the value, and then the value. It is written under another
// name and renamed, so no process needs a lock.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Target/Cache.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

#include <utime.h>

using namespace llvm;
using ferrule::Cache;

constexpr size_t digestLength = 64;
constexpr uint64_t defaultLimitBytes = 1 << 30;

static std::string digest(ArrayRef<StringRef> parts) {
  BLAKE3 hash;
  for (StringRef part : parts) {
    hash.update(utostr(part.size()) + ":");
    hash.update(part);
  }
  return toHex(hash.final(), /*LowerCase=*/true);
}

static StringRef getSuffix(Cache::Kind kind) {
  constexpr std::array<StringLiteral, 3> suffixes{".kernel", ".tuning",
                                                  ".artifact"};
  return suffixes[static_cast<size_t>(kind)];
}

/// Two builds of one version may generate different code, so this tells the
/// executables apart.
static std::string identifyBuild() {
  sys::fs::file_status status;
  if (sys::fs::status(sys::fs::getMainExecutable("", nullptr), status))
    return FERRULE_VERSION;
  return FERRULE_VERSION " " + utostr(status.getSize()) + " " +
         itostr(sys::toTimeT(status.getLastModificationTime()));
}

Cache::Key::Key(Kind kind, ArrayRef<StringRef> parts) : kind(kind) {
  // A tuning only picks among the schedules that this build finds to fit, so
  // one from another build cannot make a result wrong.
  static const std::string build = identifyBuild();
  StringRef compiler =
      kind == Kind::Tuning ? FERRULE_VERSION : StringRef(build);
  fileName = digest({compiler, digest(parts)}) + getSuffix(kind).str();
}

Expected<std::unique_ptr<Cache>> Cache::open() {
  uint64_t limit = defaultLimitBytes;
  std::string size = sys::Process::GetEnv("FERRULE_CACHE_SIZE").value_or("");
  if (!size.empty() && StringRef(size).getAsInteger(10, limit))
    return createStringError(
        "FERRULE_CACHE_SIZE must be a number of bytes, got '" + size + "'");

  SmallString<128> folder(
      sys::Process::GetEnv("FERRULE_CACHE_DIR").value_or(""));
  if (folder.empty()) {
    // The XDG rules say to ignore a folder that is not absolute.
    folder = sys::Process::GetEnv("XDG_CACHE_HOME").value_or("");
    if (sys::path::is_absolute(folder))
      sys::path::append(folder, "ferrule");
    else if (folder.clear(); sys::path::home_directory(folder))
      sys::path::append(folder, ".cache", "ferrule");
  }
  return std::make_unique<Cache>(std::string(folder), limit);
}

void Cache::remember(const Key &key, StringRef value) {
  std::scoped_lock lock(mutex);
  memoryBytes += value.size();
  if (memoryBytes > std::max(limitBytes, defaultLimitBytes / 16)) {
    memory.clear();
    memoryBytes = value.size();
  }
  memory[key.fileName] = value;
}

std::optional<std::string> Cache::find(const Key &key) {
  if (std::scoped_lock lock(mutex); memory.contains(key.fileName))
    return memory.at(key.fileName);
  std::string path = folder + "/" + key.fileName;
  if (folder.empty() || !sys::fs::is_regular_file(path))
    return std::nullopt;
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false,
                                    /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  StringRef value = (*file)->getBuffer().substr(digestLength);
  if ((*file)->getBuffer().substr(0, digestLength) !=
      digest({key.fileName, value}))
    return std::nullopt;
  utime(path.c_str(), nullptr);
  remember(key, value);
  return value.str();
}

bool Cache::store(const Key &key, StringRef value) {
  remember(key, value);
  {
    std::scoped_lock lock(mutex);
    ++stored[static_cast<size_t>(key.kind)];
  }
  std::string path = folder + "/" + key.fileName;
  SmallString<128> temporary;
  int descriptor = -1;
  if (folder.empty() || sys::fs::create_directories(folder) ||
      sys::fs::createUniqueFile(path + ".%%%%%%%%", descriptor, temporary))
    return false;
  raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  stream << digest({key.fileName, value}) << value;
  stream.close();
  bool isWritten = !stream.has_error() && !sys::fs::rename(temporary, path);
  stream.clear_error();
  if (!isWritten)
    std::ignore = sys::fs::remove(temporary);
  return isWritten;
}

namespace {
struct Entry {
  bool is(Cache::Kind kind) const { return path.ends_with(getSuffix(kind)); }

  std::string path;
  uint64_t bytes;
  sys::TimePoint<> lastUse;
};
} // namespace

/// The cache's own files, with those that a killed process left half written.
static std::vector<Entry> listEntries(const std::string &folder) {
  Regex isOurs(R"(^[0-9a-f]{64}\.(kernel|tuning|artifact)(\.[0-9a-f]{8})?$)");
  std::vector<Entry> entries;
  std::error_code error;
  for (sys::fs::directory_iterator file(folder, error), end;
       file != end && !error; file.increment(error))
    if (auto status = file->status();
        status && isOurs.match(sys::path::filename(file->path())))
      entries.push_back(
          {file->path(), status->getSize(), status->getLastModificationTime()});
  return entries;
}

void Cache::trim() {
  std::vector<Entry> entries = listEntries(folder);
  llvm::sort(entries, [](const Entry &a, const Entry &b) {
    return a.lastUse > b.lastUse;
  });
  uint64_t bytes = 0;
  for (const Entry &entry : entries) {
    bytes += entry.bytes;
    if (bytes > limitBytes)
      std::ignore = sys::fs::remove(entry.path);
  }
}

Error Cache::clear() {
  std::scoped_lock lock(mutex);
  memory.clear();
  memoryBytes = 0;
  for (const Entry &entry : listEntries(folder))
    if (std::error_code error = sys::fs::remove(entry.path))
      return createFileError(entry.path, error);
  return Error::success();
}

Cache::Contents Cache::measure() const {
  Contents contents;
  for (const Entry &entry : listEntries(folder)) {
    contents.kernels += entry.is(Kind::Kernel) ? 1 : 0;
    contents.tunings += entry.is(Kind::Tuning) ? 1 : 0;
    contents.artifacts += entry.is(Kind::Artifact) ? 1 : 0;
    contents.bytes += entry.bytes;
  }
  return contents;
}

/// An entry starts with a checksum of its name and its value.
std::string Cache::identifyTunings() const {
  std::vector<std::string> checksums;
  for (const Entry &entry : listEntries(folder))
    if (entry.is(Kind::Tuning))
      if (auto file = MemoryBuffer::getFile(entry.path))
        checksums.emplace_back((*file)->getBuffer().take_front(digestLength));
  llvm::sort(checksums);
  return join(checksums, "");
}
