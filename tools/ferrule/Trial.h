//===- Trial.h - A model set up on a device, ready to launch --------------===//

#ifndef FERRULE_TOOLS_FERRULE_TRIAL_H
#define FERRULE_TOOLS_FERRULE_TRIAL_H

#include "Commands.h"
#include "ModelFile.h"
#include "ferrule/Runtime/Runner.h"

namespace ferrule::driver {

/// Opens the device that `options` name, and has `compile` ask for its code.
std::shared_ptr<Device> openDevice(const Options &options,
                                   CompileOptions &compile);

/// All that `run`, `bench` and `profile` have in common.
struct Trial {
  explicit Trial(const Options &options);

  /// Reads the outputs, and writes and checks them as the options say. The
  /// check's figures go to `report`. The states have been through `steps` runs.
  std::vector<Tensor> conclude(llvm::raw_ostream &report, unsigned steps);
  /// The same after any number of runs. A model with states runs once more,
  /// from its start.
  void concludeTiming(llvm::raw_ostream &report);

  bool hasStates() const {
    return llvm::any_of(artifact.getProgram()->buffers,
                        [](const auto &buffer) { return buffer->changing; });
  }

  const Options &options;
  ModelFile file;
  CompileOptions compileOptions;
  std::shared_ptr<Device> device;
  Artifact artifact;
  NamedTensors inputs, weights;
  Runner runner;
};

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_TRIAL_H
