//===- Run.cpp - ferrule run ----------------------------------------------===//

#include "Calibration.h"
#include "Tensors.h"
#include "Trial.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"

using namespace ferrule;
using namespace ferrule::driver;

/// Shows the start of each output, unless the user will see it some other way.
static void preview(const Options &options, const ModelFile &file,
                    const std::vector<Tensor> &outputs) {
  constexpr size_t shown = 8;
  if (options.check || !options.outputFolder.empty() ||
      !options.outputsFile.empty())
    return;
  for (auto [port, output] :
       llvm::zip_equal(file.getPorts(schema::Storage::Output), outputs)) {
    std::vector<double> values = output.getValues();
    llvm::outs() << port.name << " (" << port.type.describe() << "):";
    for (double value : llvm::ArrayRef(values).take_front(shown))
      llvm::outs() << llvm::format(" %.6g", value);
    llvm::outs() << (values.size() > shown ? " ...\n" : "\n");
  }
}

static void runReference(const Options &options) {
  if (options.check)
    throw Error(FERRULE_INVALID_ARGUMENT, "--check compares a device with the "
                                          "reference; choose another --device");
  ModelFile file(options);
  configure(file, options);
  file.getPlainSource("the reference");
  NamedTensors inputs = gatherInputs(file, options);
  NamedTensors weights = gatherWeights(file, options);
  Outcome outcome = file.interpret(inputs, weights, options.steps);
  writeOutputs(options, file, outcome.outputs);
  if (!options.checkpointFile.empty())
    writeCheckpoint(options.checkpointFile, std::move(weights), outcome.states);
  preview(options, file, outcome.outputs);
}

void driver::runCommand(const Options &options) {
  if (llvm::sys::fs::equivalent(options.model, options.checkpointFile))
    throw Error(FERRULE_INVALID_ARGUMENT, "--checkpoint would overwrite '",
                options.model, "'");
  checkReplaceable(options.checkpointFile, FileKind::Safetensors);
  if (options.device == DeviceKind::Reference)
    return runReference(options);
  Trial trial(options);

  for (unsigned step = 1; step <= options.steps; ++step) {
    trial.runner.launch(options.useGraph);
    if (trial.hasStates() && step < options.steps)
      preview(options, trial.file, trial.runner.readOutputs());
  }
  if (!options.checkpointFile.empty())
    writeCheckpoint(options.checkpointFile, trial.weights,
                    trial.runner.readStates());
  preview(options, trial.file, trial.conclude(llvm::outs(), options.steps));
}
