//===- Stopwatch.cpp - Timing work on the GPU -----------------------------===//

#include "ferrule/Tuning/Stopwatch.h"

#include <algorithm>
#include <chrono>
#include <thread>

using namespace ferrule;

Stopwatch::Stopwatch() {
  driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  driver.cuEventCreate(&start, CU_EVENT_DEFAULT);
  driver.cuEventCreate(&end, CU_EVENT_DEFAULT);
}

Stopwatch::~Stopwatch() {
  driver.cuEventDestroy.unchecked(end);
  driver.cuEventDestroy.unchecked(start);
  driver.cuStreamDestroy.unchecked(stream);
}

double Stopwatch::timeOnDevice(Enqueue enqueue) {
  driver.cuEventRecord(start, stream);
  enqueue();
  driver.cuEventRecord(end, stream);
  driver.cuStreamSynchronize(stream);
  float milliseconds = 0;
  driver.cuEventElapsedTime(&milliseconds, start, end);
  return milliseconds * 1000.0;
}

double Stopwatch::timeOnHost(Enqueue enqueue) {
  auto before = std::chrono::steady_clock::now();
  enqueue();
  driver.cuStreamSynchronize(stream);
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now() - before)
      .count();
}

double Stopwatch::timeSteady(Enqueue enqueue, int replays, int samples) {
  // The stream is held up until the host has queued every replay, so that the
  // GPU never waits for the host.
  std::chrono::microseconds pause(40 * replays);
  auto hold = [](void *time) {
    std::this_thread::sleep_for(
        *static_cast<std::chrono::microseconds *>(time));
  };
  std::vector<double> times(samples);
  for (double &time : times) {
    driver.cuLaunchHostFunc(stream, hold, &pause);
    time = timeOnDevice([&] {
      for (int replay = 0; replay < replays; ++replay)
        enqueue();
    });
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / replays;
}
