//===- Progress.h - What a long compile is doing, on a terminal -----------===//

#ifndef FERRULE_TOOLS_FERRULE_PROGRESS_H
#define FERRULE_TOOLS_FERRULE_PROGRESS_H

#include <mutex>
#include <string>
#include <thread>

namespace ferrule::driver {

/// After the first seconds, keeps one line of standard error up to date, if
/// that is a terminal. The line is gone at the end.
class Progress {
public:
  explicit Progress(bool isWanted);

  /// Any thread may call this.
  void show(std::string step);
  void finish() { painter = {}; }

private:
  void paint(const std::stop_token &stop);

  std::mutex mutex;
  std::string current;
  std::jthread painter;
};

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_PROGRESS_H
