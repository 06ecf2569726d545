//===- Runner.cpp - A program run on tensors from the host ----------------===//

#include "ferrule/Runtime/Runner.h"

using namespace ferrule;

static std::shared_ptr<Model> load(const std::shared_ptr<Device> &device,
                                   Artifact artifact,
                                   const NamedTensors &weights) {
  artifact.storeWeights(weights);
  return std::make_shared<Model>(device, artifact);
}

Runner::Runner(const std::shared_ptr<Device> &device, const Artifact &artifact,
               const NamedTensors &inputs, const NamedTensors &weights)
    : model(load(device, artifact, weights)), instance(model) {
  for (const auto &[name, tensor] : inputs)
    instance.setInput(name, tensor.data);
  instance.poison();
}

void Runner::launch(bool useGraph, Stream stream) {
  if (useGraph)
    instance.launch(stream);
  else
    instance.launchKernels(stream);
}

std::vector<Tensor> Runner::readOutputs() {
  model->getDevice().synchronize();
  std::vector<Tensor> outputs;
  for (const auto *port :
       getBuffers(model->getProgram(), schema::Storage::Output))
    instance.getOutput(port->name,
                       outputs.emplace_back(instance.getType(*port)).data);
  return outputs;
}

NamedTensors Runner::readStates() {
  model->getDevice().synchronize();
  NamedTensors states;
  for (const auto *weight :
       getBuffers(model->getProgram(), schema::Storage::Weight))
    if (weight->changing)
      model->getWeight(
          weight->name,
          states.emplace(weight->name, getType(*weight)).first->second.data);
  return states;
}

void Runner::resetStates() {
  model->getDevice().synchronize();
  model->resetStates();
}
