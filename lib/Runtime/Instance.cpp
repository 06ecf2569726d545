//===- Instance.cpp - The memory and the graph of one run at a time -------===//

#include "ferrule/Runtime/Model.h"
#include "ferrule/Support/Error.h"

#include <utility>

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

static void checkAligned(std::string_view what, DeviceAddress address) {
  if (address % 16 != 0)
    throw Error(FERRULE_INVALID_ARGUMENT, "the memory for ", what,
                " must be aligned to 16 bytes");
}

Instance::Instance(std::shared_ptr<Model> of, DeviceAddress workspace,
                   size_t workspaceBytes)
    : model(std::move(of)), device(model->getDevice()),
      program(model->getProgram()), sizes(getDefaultSizes(program)) {
  const schema::SequenceT &run = *program.run;
  checkAligned("the workspace", workspace);
  if (workspace != 0 && workspaceBytes < run.workspace_bytes)
    throw Error(FERRULE_INVALID_ARGUMENT, "the workspace needs ",
                run.workspace_bytes, " bytes, got ", workspaceBytes);
  if (workspace == 0) {
    ownWorkspace = allocate(run.workspace_bytes);
    workspace = ownWorkspace->address;
  }
  state = allocate(run.state_bytes);
  frame = {workspace, state->address, {}, sizes};
  for (Storage role : {Storage::Input, Storage::Output})
    for (const BufferT *port : getBuffers(program, role))
      frame.ports[port] = locate(*port);
  launches = model->resolve(run, frame);
}

std::unique_ptr<Device::Memory> Instance::allocate(size_t bytes) {
  std::unique_ptr<Device::Memory> memory = device.allocate(bytes);
  device.fill(memory->address, 0, bytes, nullptr);
  return memory;
}

const TensorType &Instance::getType(const BufferT &buffer) {
  auto known = types.find(&buffer);
  if (known == types.end())
    known =
        types.emplace(&buffer, ferrule::getType(program, buffer, sizes)).first;
  return known->second;
}

DeviceAddress Instance::locate(const BufferT &buffer) {
  Port &port = ports[&buffer];
  if (port.bound != 0) {
    checkBytes(buffer.name, getType(buffer), port.boundBytes);
    return port.bound;
  }
  if (size_t bytes = getType(buffer).getBytes();
      !port.own || bytes > port.ownBytes) {
    // A launch that is under way may still use the old memory.
    if (port.own)
      device.synchronize();
    port.own = allocate(bytes);
    port.ownBytes = bytes;
  }
  return port.own->address;
}

void Instance::setSize(std::string_view name, int64_t size) {
  if (std::exchange(sizes[checkSize(program, name, size)], size) == size)
    return;
  types.clear();
  hasChanged = true;
}

void Instance::bind(Storage role, std::string_view name, DeviceAddress address,
                    size_t bytes) {
  const BufferT &buffer = findBuffer(program, role, name);
  if (address != 0) {
    checkBytes(name, getType(buffer), bytes);
    checkAligned("'" + buffer.name + "'", address);
  }
  Port &port = ports.at(&buffer);
  hasChanged |= std::exchange(port.bound, address) != address;
  port.boundBytes = bytes;
}

/// Kernels read and write in no particular order, so only inputs may overlap.
void Instance::checkApart(const Model::Frame &next) {
  for (auto entry : next.ports) {
    const BufferT &port = *entry.first;
    auto check = [&](std::string_view other, DeviceAddress start,
                     size_t bytes) {
      if (bytes != 0 && entry.second < start + bytes &&
          start < entry.second + getType(port).getBytes())
        throw Error(FERRULE_INVALID_ARGUMENT, "'", port.name, "' overlaps '",
                    other, "'; only inputs may share memory");
    };
    check("workspace", next.workspace, program.run->workspace_bytes);
    for (auto [other, start] : next.ports)
      if (other != &port && port.storage == Storage::Output)
        check(other->name, start, getType(*other).getBytes());
  }
}

/// Bindings are judged together, so that an input and an output can swap.
void Instance::applyChanges() {
  if (!hasChanged)
    return;
  Model::Frame next = frame;
  next.sizes = sizes;
  for (auto &[port, address] : next.ports)
    address = locate(*port);
  checkApart(next);

  for (size_t node = 0; node < launches.size(); ++node) {
    Device::Launch &launch = launches[node];
    bool isStale = launch.sizes != sizes;
    if (isStale)
      model->resize(launch, sizes);
    for (size_t index = 0; index < launch.arguments.size(); ++index) {
      const BufferT *port =
          program.buffers[launch.info->arguments[index]].get();
      if (port->storage != Storage::Input && port->storage != Storage::Output)
        continue;
      DeviceAddress distance = next.ports.at(port) - frame.ports.at(port);
      launch.arguments[index] += distance;
      isStale |= distance != 0;
    }
    if (isStale)
      staleNodes.insert(node);
  }
  frame = std::move(next);
  hasChanged = false;
}

void Instance::setInput(std::string_view name, Bytes data, Stream stream) {
  const BufferT &port = findBuffer(program, Storage::Input, name);
  checkBytes(name, getType(port), data.size());
  device.write(locate(port), data, stream);
}

void Instance::getOutput(std::string_view name, std::span<std::byte> data,
                         Stream stream) {
  const BufferT &port = findBuffer(program, Storage::Output, name);
  checkBytes(name, getType(port), data.size());
  device.read(data, locate(port), stream);
}

void Instance::poison() {
  constexpr uint8_t nanInEveryType = 0xff;
  device.fill(frame.workspace, nanInEveryType, program.run->workspace_bytes,
              nullptr);
  for (const BufferT *port : getBuffers(program, Storage::Output))
    device.fill(locate(*port), nanInEveryType, getType(*port).getBytes(),
                nullptr);
}

void Instance::capture() {
  applyChanges();
  if (graph)
    for (size_t node : staleNodes)
      graph->update(node, launches[node]);
  else
    graph = device.capture(launches);
  staleNodes.clear();
}

void Instance::launch(Stream stream) {
  applyChanges();
  if (device.joinCapture(launches, stream))
    return;
  capture();
  graph->replay(stream);
}

void Instance::launchKernels(Stream stream) {
  applyChanges();
  for (const Device::Launch &launch : launches)
    device.launch(launch, stream);
}
