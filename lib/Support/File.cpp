//===- File.cpp - Mapping files, and replacing them whole -----------------===//

#include "ferrule/Support/File.h"

#include "ferrule/Support/Error.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace ferrule;
namespace fs = std::filesystem;

[[noreturn]] static void failOn(const char *action, const std::string &path) {
  throw Error(FERRULE_BAD_FILE, "cannot ", action, " '", path,
              "': ", std::generic_category().message(errno));
}

Descriptor::~Descriptor() {
  if (number >= 0)
    close(number);
}

SharedBytes::SharedBytes(std::vector<std::byte> given) {
  auto held = std::make_shared<std::vector<std::byte>>(std::move(given));
  bytes = *held;
  owner = std::move(held);
}

Mapping::Mapping(size_t size, int protection, int flags, int descriptor)
    : size(size) {
  if (size == 0)
    return;
  void *address = mmap(nullptr, size, protection, flags, descriptor, 0);
  if (address == MAP_FAILED)
    throw Error(FERRULE_OUT_OF_MEMORY, "cannot map ", size,
                " bytes: ", std::generic_category().message(errno));
  memory.reset(static_cast<std::byte *>(address),
               [size](std::byte *start) { munmap(start, size); });
}

Mapping Mapping::ofZeros(size_t size) {
  return {size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1};
}

Mapping Mapping::ofScratch(size_t size) {
  constexpr size_t leastInFile = 1 << 20;
  if (size < leastInFile)
    return ofZeros(size);
  const char *folder = std::getenv("TMPDIR");
  std::string path =
      concat(folder && *folder ? folder : "/tmp", "/ferrule-XXXXXX");
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file.number < 0 || unlink(path.c_str()) != 0)
    failOn("create", path);
  // A full disk must be an error now, and not a signal later.
  errno = posix_fallocate(file.number, 0, static_cast<off_t>(size));
  if (errno != 0)
    failOn("write", path);
  return {size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number};
}

Mapping Mapping::ofFile(const std::string &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failOn("read", path);
  if (!S_ISREG(status.st_mode))
    throw Error(FERRULE_BAD_FILE, "cannot read '", path, "': it is ",
                S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  return {static_cast<size_t>(status.st_size), PROT_READ, MAP_PRIVATE,
          file.number};
}

FileWatch::FileWatch(const std::string &path)
    : path(path), file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      stamp(readStamp()) {}

std::array<int64_t, 3> FileWatch::readStamp() const {
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failOn("read", path);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void FileWatch::check() const {
  if (readStamp() != stamp)
    throw Error(FERRULE_BAD_FILE, "'", path,
                "' has been written over since it ",
                "was loaded, and the model's weights are in it; load it again");
}

/// Enough of a file's start to tell its kind.
constexpr size_t signatureBytes = 9;

static FileKind identify(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("FERRULE\0"sv))
    return FileKind::Artifact;
  if (start.starts_with("\x93NUMPY"))
    return FileKind::Npy;
  // A zip file, or the pickle of an older `torch.save`.
  if (start.starts_with("PK\3\4") || start.starts_with("\x80\2\x8a\nl"))
    return FileKind::Zip;
  // The length of a header in eight bytes, and the start of its JSON.
  return start.size() >= signatureBytes && start.substr(4, 5) == "\0\0\0\0{"sv
             ? FileKind::Safetensors
             : FileKind::Other;
}

FileKind ferrule::identifyFile(const std::string &path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    return FileKind::Other;
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, signatureBytes> start{};
  ssize_t count = read(file.number, start.data(), start.size());
  if (count <= 0)
    return FileKind::Other;
  FileKind kind = identify({start.data(), static_cast<size_t>(count)});
  return kind == FileKind::Other && path.ends_with(".onnx") ? FileKind::Onnx
                                                            : kind;
}

const char *ferrule::describe(FileKind kind) {
  return std::array{"a file",
                    "an artifact",
                    "a safetensors file",
                    "a .npy file",
                    "a PyTorch or NumPy archive",
                    "an ONNX model"}
      .at(static_cast<size_t>(kind));
}

void ferrule::checkReplaceable(const std::string &path, FileKind kind) {
  if (FileKind old = identifyFile(path); old != FileKind::Other && old != kind)
    throw Error(FERRULE_INVALID_ARGUMENT, "'", path, "' is ", describe(old),
                ", whose tensors would be lost; remove it, or write elsewhere");
}

static bool writeAll(int descriptor, const std::vector<Bytes> &parts) {
  for (Bytes rest : parts)
    while (!rest.empty()) {
      ssize_t written = write(descriptor, rest.data(), rest.size());
      if (written < 0 && errno != EINTR)
        return false;
      rest = rest.subspan(std::max<ssize_t>(written, 0));
    }
  return true;
}

void ferrule::writeFile(const std::string &path,
                        const std::vector<Bytes> &parts) {
  struct stat old{};
  bool exists = stat(path.c_str(), &old) == 0;
  // A device, a pipe or a file that is in no folder cannot be replaced.
  if (path == "-" || (exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0))) {
    Descriptor file(path == "-"
                        ? dup(STDOUT_FILENO)
                        : open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (file.number < 0 || !writeAll(file.number, parts))
      failOn("write", path);
    return;
  }
  std::string start;
  for (Bytes part : parts)
    start += asText(part).substr(0, signatureBytes - start.size());
  checkReplaceable(path, identify(start));

  std::error_code ignored;
  std::string target = exists ? fs::canonical(path, ignored).string() : path;
  std::string temporary = concat(target, ".", getpid(), ".tmp");
  // No one who could not read the old file can ever read the new one.
  Descriptor file(open(temporary.c_str(),
                       O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                       exists ? 0600 : 0666));
  if (exists && file.number >= 0) {
    std::ignore = fchown(file.number, -1, old.st_gid);
    std::ignore = fchown(file.number, old.st_uid, -1);
    fchmod(file.number, old.st_mode & ALLPERMS);
  }
  if (file.number < 0 || !writeAll(file.number, parts) ||
      fsync(file.number) != 0 ||
      rename(temporary.c_str(), target.c_str()) != 0) {
    int cause = errno;
    unlink(temporary.c_str());
    errno = cause;
    failOn("write", path);
  }
}
