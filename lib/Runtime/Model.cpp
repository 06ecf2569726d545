//===- Model.cpp - A program loaded on a device ---------------------------===//

#include "ferrule/Runtime/Model.h"

#include "ferrule/Support/Error.h"

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

Model::Model(std::shared_ptr<Device> on, const Artifact &artifact)
    : device(std::move(on)), program(artifact.getProgram()) {
  device->checkCanRun(*program);
  for (const auto &kernel : program->kernels)
    kernels.push_back(device->load(*kernel, program->target));
  weights = device->allocate(program->weight_bytes);
  prepared = device->allocate(program->prepared_bytes);
  device->write(weights->address, artifact.getWeights(), nullptr);
  prepare();
}

void Model::prepare() {
  const schema::SequenceT &sequence = *program->prepare;
  auto workspace = device->allocate(sequence.workspace_bytes);
  auto state = device->allocate(sequence.state_bytes);
  device->fill(state->address, 0, sequence.state_bytes, nullptr);
  for (const Device::Launch &launch : resolve(
           sequence, {workspace->address, state->address, {}, Sizes(*program)}))
    device->launch(launch, nullptr);
  device->synchronize();
}

void Model::setWeights(std::span<const Weight> replacements) {
  for (const Weight &weight : replacements)
    checkBytes(weight.name,
               getType(findBuffer(*program, Storage::Weight, weight.name)),
               weight.data.size());
  device->synchronize();
  for (const Weight &weight : replacements)
    device->write(weights->address +
                      findBuffer(*program, Storage::Weight, weight.name).offset,
                  weight.data, nullptr);
  prepare();
}

void Model::setState(std::string_view name, Bytes data, Stream stream) {
  const BufferT &state = findBuffer(*program, Storage::Weight, name);
  if (!state.changing)
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name,
                "' is no state, but a weight; use ferrule_model_set_weights");
  checkBytes(name, getType(state), data.size());
  device->write(weights->address + state.offset, data, stream);
}

void Model::getWeight(std::string_view name, std::span<std::byte> data,
                      Stream stream) const {
  const BufferT &weight = findBuffer(*program, Storage::Weight, name);
  checkBytes(name, getType(weight), data.size());
  device->read(data, weights->address + weight.offset, stream);
}

std::vector<Device::Launch> Model::resolve(const schema::SequenceT &sequence,
                                           const Frame &frame) const {
  auto addressOf = [&](const BufferT &buffer) {
    switch (buffer.storage) {
    case Storage::Weight:
    case Storage::Constant:
      return weights->address + buffer.offset;
    case Storage::Prepared:
      return prepared->address + buffer.offset;
    case Storage::Temporary:
      return frame.workspace + buffer.offset;
    case Storage::State:
      return frame.state + buffer.offset;
    default:
      return frame.ports.at(&buffer);
    }
  };
  std::vector<Device::Launch> launches;
  for (Step &step : unroll(sequence)) {
    const schema::LaunchT &launch = *sequence.launches[step.launch];
    for (size_t index = 0; index < step.offsets.size(); ++index)
      step.offsets[index] +=
          addressOf(*program->buffers[launch.arguments[index]]);
    launches.push_back({&launch, kernels[launch.kernel].get(),
                        std::move(step.offsets), std::move(step.edges)});
    resize(launches.back(), frame.sizes);
  }
  return launches;
}

void Model::resize(Device::Launch &launch, const Sizes &sizes) const {
  const schema::KernelT &kernel = *launch.kernel->info;
  launch.sizes = sizes.getAll();
  launch.blocks = sizes.countBlocks(kernel, device->countMultiprocessors());
  launch.maps.clear();
  for (const auto &map : kernel.maps)
    launch.maps.push_back(sizes.shrink(*map));
}

void ferrule::checkBytes(std::string_view name, const TensorType &type,
                         size_t bytes) {
  if (bytes != type.getBytes())
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name, "' is ", type.describe(),
                " and has ", type.getBytes(), " bytes, got ", bytes);
}
