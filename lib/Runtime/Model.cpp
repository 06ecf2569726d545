//===- Model.cpp - A program loaded on a device ---------------------------===//

#include "ferrule/Runtime/Model.h"

#include "ferrule/Support/Error.h"

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

/// Nothing is allocated for a program that the device cannot run.
static auto getRunnable(Device &device, const Artifact &artifact) {
  device.checkCanRun(*artifact.getProgram());
  return artifact.getProgram();
}

Model::Model(std::shared_ptr<Device> on, const Artifact &artifact)
    : device(std::move(on)), program(getRunnable(*device, artifact)),
      weights(*device, artifact),
      prepared(device->allocate(program->prepared_bytes)) {
  for (const auto &kernel : program->kernels)
    kernels.push_back(device->load(*kernel, program->target));
  prepare();
}

/// What only the host has passes through a staging area, launch by launch.
void Model::prepare() {
  const schema::SequenceT &sequence = *program->prepare;
  auto isOnHost = [&](const BufferT &buffer) {
    return (buffer.storage == Storage::Weight ||
            buffer.storage == Storage::Constant) &&
           weights.locate(buffer) == 0;
  };
  uint64_t stagingBytes = 0;
  for (const auto &launch : sequence.launches) {
    uint64_t bytes = 0;
    for (uint32_t argument : launch->arguments)
      if (const BufferT &buffer = *program->buffers[argument]; isOnHost(buffer))
        bytes += measureRoom(buffer);
    stagingBytes = std::max(stagingBytes, bytes);
  }
  auto staging = device->allocate(stagingBytes);
  auto workspace = device->allocate(sequence.workspace_bytes);
  auto state = device->allocate(sequence.state_bytes);
  device->fill(state->address, 0, sequence.state_bytes, nullptr);

  for (Device::Launch &launch :
       resolve(sequence,
               {workspace->address, state->address, {}, Sizes(*program)})) {
    DeviceAddress next = staging->address;
    for (size_t index = 0; index < launch.arguments.size(); ++index)
      if (const BufferT &buffer =
              *program->buffers[launch.info->arguments[index]];
          isOnHost(buffer)) {
        weights.upload(buffer, next, nullptr);
        launch.arguments[index] += next;
        next += measureRoom(buffer);
      }
    device->launch(launch, nullptr);
  }
  device->synchronize();
}

void Model::setWeights(std::span<const Weight> replacements) {
  for (const Weight &weight : replacements)
    checkBytes(weight.name,
               getType(findBuffer(*program, Storage::Weight, weight.name)),
               weight.data.size());
  weights.checkHost();
  device->synchronize();
  bool changesPrepared = false;
  for (const Weight &weight : replacements) {
    const BufferT &buffer = findBuffer(*program, Storage::Weight, weight.name);
    weights.write(buffer, weight.data, nullptr);
    changesPrepared |= !buffer.changing;
  }
  if (changesPrepared)
    prepare();
}

void Model::resetStates(Stream stream) {
  weights.checkHost();
  for (const BufferT *buffer : getBuffers(*program, Storage::Weight))
    if (buffer->changing)
      weights.upload(*buffer, weights.locate(*buffer), stream);
}

void Model::setState(std::string_view name, Bytes data, Stream stream) {
  const BufferT &state = findBuffer(*program, Storage::Weight, name);
  if (!state.changing)
    throw Error(FERRULE_INVALID_ARGUMENT, "'", name,
                "' is no state, but a weight; use ferrule_model_set_weights");
  checkBytes(name, getType(state), data.size());
  weights.write(state, data, stream);
}

void Model::getWeight(std::string_view name, std::span<std::byte> data,
                      Stream stream) const {
  const BufferT &weight = findBuffer(*program, Storage::Weight, name);
  checkBytes(name, getType(weight), data.size());
  weights.read(weight, data, stream);
}

std::vector<Device::Launch> Model::resolve(const schema::SequenceT &sequence,
                                           const Frame &frame) const {
  auto addressOf = [&](const BufferT &buffer) {
    switch (buffer.storage) {
    case Storage::Weight:
    case Storage::Constant:
      return weights.locate(buffer);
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
    if (step.body > 0) {
      launches.push_back({&launch,
                          nullptr,
                          {addressOf(*program->buffers[step.condition])},
                          std::move(step.edges),
                          step.body});
      continue;
    }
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
