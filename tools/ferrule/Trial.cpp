//===- Trial.cpp - A model set up on a device, ready to launch ------------===//

#include "Trial.h"

#include "Check.h"
#include "Tensors.h"
#include "ferrule/Simulator/Simulator.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/WithColor.h"

using namespace ferrule;
using namespace ferrule::driver;
using schema::Storage;

static std::shared_ptr<Model> load(const std::shared_ptr<Device> &device,
                                   const Artifact &artifact,
                                   const NamedTensors &weights) {
  storeWeights(artifact, weights);
  return std::make_shared<Model>(device, artifact);
}

Runner::Runner(const std::shared_ptr<Device> &device, const Artifact &artifact,
               const NamedTensors &inputs, const NamedTensors &weights,
               bool useGraph)
    : model(load(device, artifact, weights)), instance(model),
      useGraph(useGraph) {
  for (const auto &[name, tensor] : inputs)
    instance.setInput(name, tensor.data);
  instance.poison();
}

void Runner::launch(Stream stream) {
  if (useGraph)
    instance.launch(stream);
  else
    instance.launchKernels(stream);
}

std::vector<Tensor> Runner::readOutputs() {
  model->getDevice().synchronize();
  std::vector<Tensor> outputs;
  for (const auto *port : getBuffers(getProgram(), Storage::Output))
    instance.getOutput(port->name, outputs.emplace_back(getType(*port)).data);
  return outputs;
}

/// Opens the device, and asks the compiler for the code that it runs.
static std::shared_ptr<Device> openDevice(const Options &options,
                                          const ModelFile &file,
                                          CompileOptions &compile) {
  if (options.check)
    file.getSource("--check");
  bool isAuto = options.device == DeviceKind::Auto;
  if (options.device != DeviceKind::Simulator) {
    try {
      std::shared_ptr<Device> gpu = openCudaDevice();
      if (isAuto)
        llvm::WithColor::note() << "running on the " << gpu->getName() << "\n";
      compile.forSimulator = false;
      return gpu;
    } catch (const Error &error) {
      if (!isAuto || error.getCode() != FERRULE_NO_DEVICE)
        throw;
      llvm::WithColor::note()
          << "running on the simulator; " << error.what() << "\n";
    }
  }
  compile.gpuCode = CompileOptions::GpuCode::None;
  return openSimulator(options.seed);
}

Trial::Trial(const Options &options)
    : options(options), file(options.model), compileOptions(options.compile),
      device(openDevice(options, file, compileOptions)),
      artifact(file.getArtifact(compileOptions)),
      inputs(gatherInputs(file, options)),
      weights(gatherWeights(file, options)),
      runner(device, artifact, inputs, weights, options.useGraph) {}

std::vector<Tensor> Trial::conclude(llvm::raw_ostream &report) {
  std::vector<Tensor> outputs = runner.readOutputs();
  writeOutputs(options.outputFolder, file, outputs);
  if (options.check)
    check(*this, outputs, report);
  return outputs;
}
