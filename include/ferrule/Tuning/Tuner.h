//===- Tuner.h - Choosing schedules by timing them ------------------------===//

#ifndef FERRULE_TUNING_TUNER_H
#define FERRULE_TUNING_TUNER_H

#include "ferrule/Pipelines/Compiler.h"

namespace ferrule {

struct TuningOptions {
  double seconds = 60;
  /// Gets a line for each fusion.
  llvm::raw_ostream *progress = &llvm::nulls();
  /// Gets a line of JSON for each schedule that is timed.
  llvm::raw_ostream *log = &llvm::nulls();
};

/// Times schedules for the contractions of a fused `module` that the cache has
/// none for, and stores the fastest whose result is right. Throws without a
/// GPU.
void tune(mlir::ModuleOp module, const CompileOptions &options,
          const TuningOptions &tuning);

} // namespace ferrule

#endif // FERRULE_TUNING_TUNER_H
