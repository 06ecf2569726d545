//===- Trial.cpp - A model set up on a device, ready to launch ------------===//

#include "Trial.h"

#include "Calibration.h"
#include "Check.h"
#include "Tensors.h"
#include "ferrule/Simulator/Simulator.h"
#include "ferrule/Support/Error.h"

using namespace ferrule;
using namespace ferrule::driver;

std::shared_ptr<Device> driver::openDevice(const Options &options,
                                           CompileOptions &compile) {
  compile.forAllSizes = false;
  bool isAuto = options.device == DeviceKind::Auto;
  if (options.device != DeviceKind::Simulator) {
    try {
      std::shared_ptr<Device> gpu = openCudaDevice();
      if (isAuto)
        options.reporter.note(concat("running on the ", gpu->getName()));
      compile.forSimulator = false;
      return gpu;
    } catch (const Error &error) {
      if (!isAuto || error.getCode() != FERRULE_NO_DEVICE)
        throw;
      options.reporter.note(concat("running on the simulator; ", error.what()));
    }
  }
  compile.gpuCode = CompileOptions::GpuCode::None;
  compile.usesBodies = true;
  return openSimulator(options.seed);
}

/// A stripped artifact is refused before anything has run.
static Artifact getCheckable(const ModelFile &file,
                             const CompileOptions &options, bool isChecked) {
  if (isChecked)
    file.getSource("--check");
  return file.getArtifact(options);
}

Trial::Trial(const Options &options)
    : options(options), file(options), compileOptions(options.compile),
      device(openDevice(options, compileOptions)),
      artifact(getCheckable(configure(file, options), compileOptions,
                            options.check)),
      inputs(gatherInputs(file, options)),
      weights(gatherWeights(file, options)),
      runner(device, artifact, inputs, weights) {}

std::vector<Tensor> Trial::conclude(llvm::raw_ostream &report, unsigned steps) {
  std::vector<Tensor> outputs = runner.readOutputs();
  writeOutputs(options, file, outputs);
  if (options.check)
    check(*this, {outputs, runner.readStates()}, steps, report);
  return outputs;
}

void Trial::concludeTiming(llvm::raw_ostream &report) {
  if (hasStates()) {
    runner.resetStates();
    runner.launch(options.useGraph);
  }
  conclude(report, /*steps=*/1);
}
