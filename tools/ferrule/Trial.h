//===- Trial.h - A model set up on a device, ready to launch --------------===//

#ifndef FERRULE_TOOLS_FERRULE_TRIAL_H
#define FERRULE_TOOLS_FERRULE_TRIAL_H

#include "Commands.h"
#include "ModelFile.h"
#include "ferrule/Runtime/Model.h"

namespace ferrule::driver {

/// An instance with its inputs set, and its outputs and workspace poisoned.
class Runner {
public:
  Runner(const std::shared_ptr<Device> &device, const Artifact &artifact,
         const NamedTensors &inputs, const NamedTensors &weights,
         bool useGraph);

  const Program &getProgram() const { return model->getProgram(); }
  Instance &getInstance() { return instance; }
  void launch(Stream stream = nullptr);
  std::vector<Tensor> readOutputs();

private:
  std::shared_ptr<Model> model;
  Instance instance;
  bool useGraph;
};

/// All that `run` and `bench` have in common.
struct Trial {
  explicit Trial(const Options &options);

  /// Reads the outputs, and writes and checks them as the options say. The
  /// check's figures go to `report`.
  std::vector<Tensor> conclude(llvm::raw_ostream &report);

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
