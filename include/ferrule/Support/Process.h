//===- Process.h - Child processes that leave nothing behind --------------===//

#ifndef FERRULE_SUPPORT_PROCESS_H
#define FERRULE_SUPPORT_PROCESS_H

#include "ferrule/Support/File.h"

#include <sys/types.h>

namespace ferrule {

/// A file in memory, which is in no folder and so cannot be left in one.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view contents = "");

  int getDescriptor() const { return file.number; }
  /// A path for this process, and for a program that is given the file.
  std::string getPath() const;
  std::string read() const;

private:
  Descriptor file;
};

/// Runs a program that is killed if this process dies, and returns whether it
/// succeeded. It can open `files`, and all that it prints goes to `log`.
bool runProgram(const std::vector<std::string> &arguments,
                const std::vector<const MemoryFile *> &files,
                const MemoryFile &log);

/// Has this process killed when `parent`, which started it, dies.
void dieWith(pid_t parent);

} // namespace ferrule

#endif // FERRULE_SUPPORT_PROCESS_H
