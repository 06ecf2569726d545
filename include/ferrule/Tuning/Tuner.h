//===- Tuner.h - Choosing schedules by timing them ------------------------===//

#ifndef FERRULE_TUNING_TUNER_H
#define FERRULE_TUNING_TUNER_H

#include "ferrule/Pipelines/Compiler.h"
#include "ferrule/Runtime/Model.h"

namespace ferrule {

struct TuningOptions {
  double seconds = 60;
  /// Gets a line for each fusion.
  llvm::raw_ostream *progress = &llvm::nulls();
  /// Gets a line of JSON for each schedule that is timed.
  llvm::raw_ostream *log = &llvm::nulls();
};

/// Where schedules compete.
struct Track {
  std::shared_ptr<Device> device;
  /// Replays an instance, and returns the median microseconds of `samples`.
  std::function<double(Instance &instance, int samples)> time;
  /// Whether the device is the simulator, and needs its code.
  bool isSimulated = false;
};

/// Throws without a GPU.
Track openGpuTrack();

/// Times schedules for the contractions of a fused `module` that the cache has
/// none for, and stores the fastest whose result is right.
void tune(mlir::ModuleOp module, const Track &track,
          const CompileOptions &options, const TuningOptions &tuning);

} // namespace ferrule

#endif // FERRULE_TUNING_TUNER_H
