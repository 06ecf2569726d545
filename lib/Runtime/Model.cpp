//===- Model.cpp - A program loaded on a device, and its instances --------===//

#include "ferrule/Runtime/Model.h"

#include "ferrule/Support/Error.h"

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

static void checkSize(const BufferT &buffer, size_t bytes) {
  TensorType type = getType(buffer);
  if (bytes != type.getBytes())
    throw Error(FERRULE_INVALID_ARGUMENT, "'", buffer.name, "' is ",
                type.describe(), " and has ", type.getBytes(), " bytes, got ",
                bytes);
}

static void checkAligned(std::string_view what, DeviceAddress address) {
  if (address % 16 != 0)
    throw Error(FERRULE_INVALID_ARGUMENT, "the memory for ", what,
                " must be aligned to 16 bytes");
}

//===----------------------------------------------------------------------===//
// Model
//===----------------------------------------------------------------------===//

Model::Model(std::shared_ptr<Device> on, const Artifact &artifact)
    : device(std::move(on)), program(artifact.getProgram()) {
  device->checkCanRun(*program);
  for (const auto &kernel : program->kernels)
    kernels.push_back(device->load(*kernel));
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
  for (const Device::Launch &launch :
       resolve(sequence, {workspace->address, state->address, {}}))
    device->launch(launch, nullptr);
  device->synchronize();
}

void Model::setWeights(std::span<const Weight> replacements) {
  for (const Weight &weight : replacements)
    checkSize(findBuffer(*program, Storage::Weight, weight.name),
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
  checkSize(state, data.size());
  device->write(weights->address + state.offset, data, stream);
}

void Model::getWeight(std::string_view name, std::span<std::byte> data,
                      Stream stream) const {
  const BufferT &weight = findBuffer(*program, Storage::Weight, name);
  checkSize(weight, data.size());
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
  }
  return launches;
}

//===----------------------------------------------------------------------===//
// Instance
//===----------------------------------------------------------------------===//

Instance::Instance(std::shared_ptr<Model> of, DeviceAddress workspace,
                   size_t workspaceBytes)
    : model(std::move(of)), device(model->getDevice()),
      program(model->getProgram()) {
  const schema::SequenceT &run = *program.run;
  checkAligned("the workspace", workspace);
  if (workspace != 0 && workspaceBytes < run.workspace_bytes)
    throw Error(FERRULE_INVALID_ARGUMENT, "the workspace needs ",
                run.workspace_bytes, " bytes, got ", workspaceBytes);
  frame.workspace = workspace != 0 ? workspace : allocate(run.workspace_bytes);
  frame.state = allocate(run.state_bytes);
  for (Storage role : {Storage::Input, Storage::Output})
    for (const BufferT *port : getBuffers(program, role))
      ownPorts[port] = allocate(getType(*port).getBytes());
  frame.ports = appliedPorts = ownPorts;
  launches = model->resolve(run, frame);
}

DeviceAddress Instance::allocate(size_t bytes) {
  DeviceAddress address =
      allocations.emplace_back(device.allocate(bytes))->address;
  device.fill(address, 0, bytes, nullptr);
  return address;
}

/// Kernels read and write in no particular order, so only inputs may overlap.
void Instance::checkApart() const {
  for (auto entry : frame.ports) {
    const BufferT &port = *entry.first;
    auto check = [&](std::string_view other, DeviceAddress start,
                     size_t bytes) {
      if (bytes != 0 && entry.second < start + bytes &&
          start < entry.second + getType(port).getBytes())
        throw Error(FERRULE_INVALID_ARGUMENT, "'", port.name, "' overlaps '",
                    other, "'; only inputs may share memory");
    };
    check("workspace", frame.workspace, program.run->workspace_bytes);
    for (auto [other, start] : frame.ports)
      if (other != &port && port.storage == Storage::Output)
        check(other->name, start, getType(*other).getBytes());
  }
}

void Instance::bind(Storage role, std::string_view name, DeviceAddress address,
                    size_t bytes) {
  const BufferT &port = findBuffer(program, role, name);
  if (address == 0) {
    address = ownPorts.at(&port);
  } else {
    checkSize(port, bytes);
    checkAligned("'" + port.name + "'", address);
  }
  frame.ports.at(&port) = address;
}

/// Bindings are judged together, so that an input and an output can swap.
void Instance::applyBindings() {
  if (frame.ports == appliedPorts)
    return;
  checkApart();
  for (size_t node = 0; node < launches.size(); ++node) {
    Device::Launch &launch = launches[node];
    bool hasMoved = false;
    for (size_t index = 0; index < launch.arguments.size(); ++index) {
      const BufferT *port =
          program.buffers[launch.info->arguments[index]].get();
      if (port->storage != Storage::Input && port->storage != Storage::Output)
        continue;
      DeviceAddress distance = frame.ports.at(port) - appliedPorts.at(port);
      launch.arguments[index] += distance;
      hasMoved |= distance != 0;
    }
    if (hasMoved)
      staleNodes.insert(node);
  }
  appliedPorts = frame.ports;
}

void Instance::setInput(std::string_view name, Bytes data, Stream stream) {
  const BufferT &port = findBuffer(program, Storage::Input, name);
  checkSize(port, data.size());
  device.write(frame.ports.at(&port), data, stream);
}

void Instance::getOutput(std::string_view name, std::span<std::byte> data,
                         Stream stream) {
  const BufferT &port = findBuffer(program, Storage::Output, name);
  checkSize(port, data.size());
  device.read(data, frame.ports.at(&port), stream);
}

void Instance::poison() {
  constexpr uint8_t nanInEveryType = 0xff;
  device.fill(frame.workspace, nanInEveryType, program.run->workspace_bytes,
              nullptr);
  for (const BufferT *port : getBuffers(program, Storage::Output))
    device.fill(frame.ports.at(port), nanInEveryType, getType(*port).getBytes(),
                nullptr);
}

void Instance::capture() {
  applyBindings();
  if (graph)
    for (size_t node : staleNodes)
      graph->update(node, launches[node]);
  else
    graph = device.capture(launches);
  staleNodes.clear();
}

void Instance::launch(Stream stream) {
  applyBindings();
  if (device.joinCapture(launches, stream))
    return;
  capture();
  graph->replay(stream);
}

void Instance::launchKernels(Stream stream) {
  applyBindings();
  for (const Device::Launch &launch : launches)
    device.launch(launch, stream);
}
