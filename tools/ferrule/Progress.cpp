//===- Progress.cpp - What a long compile is doing, on a terminal ---------===//

#include "Progress.h"

#include <condition_variable>
#include <cstdio>
#include <functional>
#include <unistd.h>

using namespace ferrule::driver;
using namespace std::chrono_literals;

constexpr auto patience = 2s;
constexpr auto interval = 200ms;

Progress::Progress(bool isWanted) {
  if (isWanted && isatty(STDERR_FILENO) != 0)
    painter = std::jthread(std::bind_front(&Progress::paint, this));
}

void Progress::show(std::string step) {
  std::scoped_lock lock(mutex);
  current = std::move(step);
}

/// The cursor stays at the start of the line, so a message writes over it.
void Progress::paint(const std::stop_token &stop) {
  auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  bool hasPainted = false;
  while (!sleeper.wait_for(lock, stop, hasPainted ? interval : patience,
                           [&] { return stop.stop_requested(); })) {
    std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    std::fprintf(stderr, "\x1b[Kferrule: %s, %.0f s\r", current.c_str(),
                 time.count());
    hasPainted = true;
  }
  if (hasPainted)
    std::fputs("\x1b[K", stderr);
}
