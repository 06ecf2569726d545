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

namespace {
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }
  int number;
};
} // namespace

Mapping::Mapping(size_t size, int flags, int descriptor) : size(size) {
  if (size == 0)
    return;
  void *address = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       flags | MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED)
    throw Error(FERRULE_OUT_OF_MEMORY, "cannot map ", size,
                " bytes: ", std::generic_category().message(errno));
  memory.reset(static_cast<std::byte *>(address),
               [size](std::byte *start) { munmap(start, size); });
}

Mapping Mapping::ofZeros(size_t size) { return {size, MAP_ANONYMOUS, -1}; }

Mapping Mapping::ofFile(const std::string &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failOn("read", path);
  if (!S_ISREG(status.st_mode))
    throw Error(FERRULE_BAD_FILE, "cannot read '", path, "': it is ",
                S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  return {static_cast<size_t>(status.st_size), 0, file.number};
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
  std::error_code ignored;
  fs::file_status status = fs::status(path, ignored);
  // A device or a pipe cannot be replaced.
  if (path == "-" || (fs::exists(status) && !fs::is_regular_file(status))) {
    Descriptor file(path == "-" ? dup(STDOUT_FILENO)
                                : open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.number < 0 || !writeAll(file.number, parts))
      failOn("write", path);
    return;
  }

  std::string target =
      fs::exists(status) ? fs::canonical(path, ignored).string() : path;
  std::string temporary = concat(target, ".", getpid(), ".tmp");
  Descriptor file(
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.number < 0 || !writeAll(file.number, parts) ||
      fsync(file.number) != 0 ||
      rename(temporary.c_str(), target.c_str()) != 0) {
    int cause = errno;
    unlink(temporary.c_str());
    errno = cause;
    failOn("write", path);
  }
}
