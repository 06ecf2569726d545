//===- Bench.cpp - ferrule bench ------------------------------------------===//

#include "Trial.h"
#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Tuning/Stopwatch.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace ferrule;
using namespace ferrule::driver;

/// Reads 256 MiB, several times the L2 cache, and writes next to nothing.
constexpr llvm::StringLiteral cacheFlusher = R"(
func.func @flush(%x: tensor<16384x4096xf32>) -> tensor<16384xf32> {
  %y = net.reduce sum %x axes [1] : (tensor<16384x4096xf32>) -> tensor<16384xf32>
  return %y : tensor<16384xf32>
})";

/// `count` measurements, sorted.
static std::vector<double> sample(size_t count,
                                  llvm::function_ref<double()> measure) {
  std::vector<double> times(count);
  std::ranges::generate(times, measure);
  llvm::sort(times);
  return times;
}

static double percentile(const std::vector<double> &sorted, size_t percent) {
  return sorted[sorted.size() * percent / 100];
}

static double timeCold(const Trial &trial, Stopwatch &watch,
                       llvm::function_ref<void()> launch) {
  // The driver assembles this one, so that timing an artifact needs no ptxas.
  CompileOptions options{.target = &ampere,
                         .gpuCode = CompileOptions::GpuCode::PTX,
                         .forSimulator = false};
  Runner flusher(trial.device,
                 ModelFile("flush", cacheFlusher).getArtifact(options), {}, {});
  return percentile(sample(41,
                           [&] {
                             flusher.launch(/*useGraph=*/true,
                                            watch.getStream());
                             return watch.timeOnDevice(launch);
                           }),
                    50);
}

void driver::benchCommand(const Options &options) {
  Trial trial(options);
  Stopwatch watch;
  auto launch = [&] {
    trial.runner.launch(options.useGraph, watch.getStream());
  };
  // The first launch captures, and tells how many the time allows.
  watch.timeOnHost(launch);
  constexpr double budget = 200'000;
  auto count = static_cast<size_t>(
      std::clamp(budget / watch.timeOnHost(launch), 100.0, 2000.0));
  std::vector<double> host =
      sample(count, [&] { return watch.timeOnHost(launch); });
  double cold = timeCold(trial, watch, launch);
  trial.runner.getInstance().poison();
  double steady = watch.timeSteady(launch, /*replays=*/50, /*samples=*/9);

  bool isJson = options.format == Format::Json;
  trial.concludeTiming(isJson ? llvm::errs() : llvm::outs());
  size_t launches =
      Sizes(*trial.artifact.getProgram()).getRun().launches.size();
  if (isJson) {
    llvm::outs() << llvm::json::Value(
                        llvm::json::Object{{"device", trial.device->getName()},
                                           {"launches", launches},
                                           {"steady_us", steady},
                                           {"cold_us", cold},
                                           {"p50_us", percentile(host, 50)},
                                           {"p99_us", percentile(host, 99)}})
                 << "\n";
    return;
  }
  llvm::outs() << llvm::formatv(
      "{0}, launches: {1}\nback to back   {2,8:f2} us\ncold cache     {3,8:f2} "
      "us\n"
      "host to host   {4,8:f2} us (median), {5:f2} us (99th percentile)\n",
      trial.device->getName(), launches, steady, cold, percentile(host, 50),
      percentile(host, 99));
}
