//===- Process.cpp - Child processes that leave nothing behind ------------===//

#include "ferrule/Support/Process.h"

#include "ferrule/Support/Error.h"

#include <csignal>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace ferrule;

[[noreturn]] static void fail(const std::string &action, int cause) {
  throw Error(FERRULE_BAD_FILE, "cannot ", action, ": ",
              std::generic_category().message(cause));
}

MemoryFile::MemoryFile(std::string_view contents)
    : file(memfd_create("ferrule", MFD_CLOEXEC)) {
  if (file.number < 0)
    fail("create a file in memory", errno);
  writeFile(getPath(), {asBytes(contents)});
}

std::string MemoryFile::getPath() const {
  return concat("/proc/self/fd/", file.number);
}

std::string MemoryFile::read() const {
  return std::string(asText(Mapping::ofFile(getPath()).getBytes()));
}

void ferrule::dieWith(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (kill(parent, 0) != 0 && errno == ESRCH)
    _exit(1);
}

namespace {
/// It shares the parent's memory until it has become the program.
struct Child {
  std::vector<char *> arguments;
  const std::vector<const MemoryFile *> &files;
  int log;
  pid_t parent = getpid();
  int failure = 0;
};
} // namespace

static int becomeProgram(void *pointer) {
  auto &child = *static_cast<Child *>(pointer);
  dieWith(child.parent);
  for (const MemoryFile *file : child.files)
    fcntl(file->getDescriptor(), F_SETFD, 0);
  dup2(child.log, STDOUT_FILENO);
  dup2(child.log, STDERR_FILENO);
  execv(child.arguments[0], child.arguments.data());
  child.failure = errno;
  return 1;
}

// `posix_spawn` cannot ask for a signal at the parent's death.
bool ferrule::runProgram(const std::vector<std::string> &arguments,
                         const std::vector<const MemoryFile *> &files,
                         const MemoryFile &log) {
  Child child{{}, files, log.getDescriptor()};
  for (const std::string &argument : arguments)
    child.arguments.push_back(const_cast<char *>(argument.c_str()));
  child.arguments.push_back(nullptr);

  std::vector<std::byte> stack(1 << 16);
  pid_t process = clone(becomeProgram, std::to_address(stack.end()),
                        CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
  if (process < 0)
    fail("run '" + arguments[0] + "'", errno);
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR)
    ;
  if (child.failure != 0)
    fail("run '" + arguments[0] + "'", child.failure);
  return status == 0;
}
