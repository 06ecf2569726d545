//===- Calibration.cpp - A model, as the flags ask for it -----------------===//

#include "Calibration.h"

#include "Tensors.h"
#include "Trial.h"
#include "ferrule/Runtime/Device.h"
#include "ferrule/TensorIO/Safetensors.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::driver;
using schema::Storage;

namespace {

/// Runs probes of a model on the files of `--calibration`.
class Samples {
public:
  Samples(const ModelFile &file, const Options &options);
  std::vector<std::vector<double>> run(ModuleOp probe) const;

private:
  void setInputs(Instance &instance, const Program &program,
                 const std::string &path) const;

  const ModelFile &file;
  const Options &options;
  CompileOptions compile;
  std::shared_ptr<Device> device;
  NamedBytes weights;
};

} // namespace

Samples::Samples(const ModelFile &file, const Options &options)
    : file(file), options(options),
      compile(file.complete({.precision = schema::Precision::TF32,
                             .target = options.compile.target,
                             .isTargetDefault = options.compile.isTargetDefault,
                             .cache = options.compile.cache})),
      weights(findWeights(file, options)) {
  Options running = options;
  if (running.device == DeviceKind::Reference)
    running.device = DeviceKind::Simulator;
  device = openDevice(running, compile);
  compile.forAllSizes = true;
  // The model may be compiled for another GPU than the one at hand.
  if (compile.gpuCode != CompileOptions::GpuCode::None)
    compile.target = &chooseTarget();
}

void Samples::setInputs(Instance &instance, const Program &program,
                        const std::string &path) const {
  Mapping bytes = Mapping::ofFile(path);
  Safetensors given(bytes.getBytes(), path);
  NamedTensors inputs;
  std::map<std::string, int64_t> sizes;
  for (const Port &port : file.getDeclaredInputs())
    readSizes(port,
              inputs.emplace(port.name, given.get(port.name)).first->second,
              sizes);
  for (const auto &[name, size] : sizes)
    instance.setSize(name, size);
  for (const schema::BufferT *port : getBuffers(program, Storage::Input)) {
    const Tensor &input = inputs.at(port->name);
    if (input.type != instance.getType(*port))
      throw Error(FERRULE_INVALID_ARGUMENT, "'", port->name, "' must be ",
                  instance.getType(*port).describe(), ", but '", path,
                  "' gives it as ", input.type.describe());
    instance.setInput(port->name, input.data);
  }
}

std::vector<std::vector<double>> Samples::run(ModuleOp probe) const {
  Artifact artifact = file.compile(probe, compile);
  const Program &program = *artifact.getProgram();
  for (const schema::BufferT *weight : getBuffers(program, Storage::Weight))
    artifact.setData(*weight, weights.at(weight->name));
  auto model = std::make_shared<Model>(device, artifact);
  Instance instance(model);
  const schema::BufferT &port = *getBuffers(program, Storage::Output).front();
  std::vector<std::vector<double>> numbers;
  for (const std::string &path : options.calibrationFiles) {
    model->resetStates();
    setInputs(instance, program, path);
    instance.launch();
    device->synchronize();
    Tensor output(instance.getType(port));
    instance.getOutput(port.name, output.data);
    numbers.push_back(output.getValues());
  }
  return numbers;
}

static void writeReport(const std::string &path, ArrayRef<LayerError> errors) {
  std::string table = "   error  layer\n";
  llvm::json::Array list;
  for (const auto &[layer, error] : errors) {
    table += llvm::formatv("{0,8:P2}  {1}\n", error, layer);
    list.push_back(llvm::json::Object{{"layer", layer}, {"error", error}});
  }
  std::string json = llvm::formatv("{0}\n", llvm::json::Value(std::move(list)));
  writeFile(path, {asBytes(path == "-" ? table : json)});
}

const ModelFile &driver::configure(ModelFile &file, const Options &options) {
  applySizes(file, options);
  bool isCalibrated = !options.calibrationFiles.empty();
  if (!options.quantize && !isCalibrated)
    return file;
  if (const Gpu &gpu = *file.complete(options.compile).target;
      options.quantize && options.quantize->scheme == Scheme::FP8 &&
      !gpu.has(Feature::FP8))
    throw Error(FERRULE_INVALID_ARGUMENT, "the target ", gpu.name,
                " has no FP8; int8, w8 and w4 run on every target");

  std::optional<Samples> samples;
  SampleRunner run = [&](ModuleOp probe) {
    return (samples ? *samples : samples.emplace(file, options)).run(probe);
  };
  file.rewrite([&](ModuleOp module) {
    std::vector<std::string> wide;
    if (isCalibrated && options.compile.precision == schema::Precision::F16)
      wide = widenLargeLayers(module, run);
    if (std::string names = llvm::join(wide, ", "); !names.empty())
      options.reporter.warning(
          "these layers come near the range of f16, and so stay in TF32 and "
          "f32: " +
              names,
          {codes::nearF16Range.str(), {{"layers", names}}});
    if (!options.quantize)
      return !wide.empty();
    std::vector<LayerError> errors = quantize(module, *options.quantize, run);
    if (options.quantize->reports)
      writeReport(options.reportFile, errors);
    return true;
  });
  return file;
}
