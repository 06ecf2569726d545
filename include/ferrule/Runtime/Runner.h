//===- Runner.h - A program run on tensors from the host ------------------===//

#ifndef FERRULE_RUNTIME_RUNNER_H
#define FERRULE_RUNTIME_RUNNER_H

#include "ferrule/Runtime/Model.h"

namespace ferrule {

/// An instance with its inputs set, and its outputs and workspace poisoned.
class Runner {
public:
  Runner(const std::shared_ptr<Device> &device, const Artifact &artifact,
         const NamedTensors &inputs, const NamedTensors &weights);

  Instance &getInstance() { return instance; }
  void launch(bool useGraph, Stream stream = nullptr);
  /// Waits for the device first.
  std::vector<Tensor> readOutputs();
  NamedTensors readStates();
  void resetStates();

private:
  std::shared_ptr<Model> model;
  Instance instance;
};

} // namespace ferrule

#endif // FERRULE_RUNTIME_RUNNER_H
