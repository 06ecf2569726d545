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
      program(model->getProgram()), sizes(program) {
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
  Model::Frame frame{workspace, state->address, {}, sizes};
  for (Storage role : {Storage::Input, Storage::Output})
    for (const BufferT *port : getBuffers(program, role))
      frame.ports[port] = 0;
  for (const schema::SequenceT *each : getRuns(program))
    courses.push_back({frame, model->resolve(*each, frame)});
}

std::unique_ptr<Device::Memory> Instance::allocate(size_t bytes) {
  std::unique_ptr<Device::Memory> memory = device.allocate(bytes);
  device.fill(memory->address, 0, bytes, device.getSideStream());
  return memory;
}

const TensorType &Instance::getType(const BufferT &buffer) {
  auto known = types.find(&buffer);
  if (known == types.end())
    known = types.emplace(&buffer, sizes.getType(buffer)).first;
  return known->second;
}

DeviceAddress Instance::locate(const BufferT &buffer) {
  Port &port = ports[&buffer];
  size_t bytes = getType(buffer).getBytes();
  if (port.bound != 0)
    checkBytes(buffer.name, getType(buffer), port.boundBytes);
  if (port.bound != 0 && bytes > 0)
    return port.bound;
  // A kernel reads the start of a tensor in place of what lies beyond it, so an
  // empty one needs memory too.
  if (bytes == 0)
    bytes = ferrule::getType(buffer).getBytes();
  if (!port.own || bytes > port.ownBytes) {
    // A launch that is under way may still use the old memory.
    if (port.own)
      device.synchronize();
    port.own = allocate(bytes);
    port.ownBytes = bytes;
    hasChanged = true;
  }
  return port.own->address;
}

DeviceAddress Instance::pin(const BufferT &buffer) {
  Port &port = ports[&buffer];
  size_t largest = ferrule::getType(buffer).getBytes();
  if (port.ownBytes == largest)
    return port.own->address;
  std::unique_ptr<Device::Memory> memory = allocate(largest);
  if (port.own && buffer.storage == Storage::Input) {
    std::vector<std::byte> contents(port.ownBytes);
    device.read(contents, port.own->address, device.getSideStream());
    device.write(memory->address, contents, device.getSideStream());
  }
  port.retired = std::exchange(port.own, std::move(memory));
  port.ownBytes = largest;
  hasChanged = true;
  return port.own->address;
}

DeviceAddress Instance::pin(Storage role, std::string_view name) {
  return pin(findBuffer(program, role, name));
}

void Instance::setSize(std::string_view name, int64_t size) {
  if (sizes.getAll()[checkSize(program, name, size)] == size)
    return;
  sizes.set(name, size);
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
  Port &port = ports[&buffer];
  hasChanged |= std::exchange(port.bound, address) != address;
  port.boundBytes = bytes;
}

/// Kernels read and write in no particular order, so only inputs may overlap.
void Instance::checkApart(const Model::Frame &next) {
  for (auto entry : next.ports) {
    const BufferT &port = *entry.first;
    auto check = [&](std::string_view other, DeviceAddress start,
                     size_t bytes) {
      if (bytes != 0 && getType(port).getBytes() != 0 &&
          entry.second < start + bytes &&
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

void Instance::update(Course &course, Model::Frame next) const {
  for (size_t node = 0; node < course.launches.size(); ++node) {
    Device::Launch &launch = course.launches[node];
    if (!launch.kernel)
      continue;
    bool isStale = launch.sizes != next.sizes.getAll();
    if (isStale)
      model->resize(launch, next.sizes);
    for (size_t index = 0; index < launch.arguments.size(); ++index) {
      const BufferT *port =
          program.buffers[launch.info->arguments[index]].get();
      if (port->storage != Storage::Input && port->storage != Storage::Output)
        continue;
      DeviceAddress distance =
          next.ports.at(port) - course.frame.ports.at(port);
      launch.arguments[index] += distance;
      isStale |= distance != 0;
    }
    if (isStale)
      course.staleNodes.insert(node);
  }
  course.frame = std::move(next);
}

/// Bindings are judged together, so that an input and an output can swap.
Instance::Course &Instance::applyChanges() {
  if (hasChanged) {
    current = sizes.getVariant();
    Model::Frame next = courses[current].frame;
    next.sizes = sizes;
    for (auto &[port, address] : next.ports)
      address = locate(*port);
    checkApart(next);
    update(courses[current], std::move(next));
    hasChanged = false;
  }
  return courses[current];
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
  device.fill(courses[current].frame.workspace, nanInEveryType,
              program.run->workspace_bytes, nullptr);
  for (const BufferT *port : getBuffers(program, Storage::Output))
    device.fill(locate(*port), nanInEveryType, getType(*port).getBytes(),
                nullptr);
}

void Instance::signal(std::string_view output, Event event) {
  const BufferT *port = &findBuffer(program, Storage::Output, output);
  if (event)
    events[port] = event;
  else
    events.erase(port);
  for (Course &course : courses)
    course.graph.reset();
}

/// Readers count too, so that the caller may then change the output. A loop on
/// data is one node.
std::vector<Device::Signal> Instance::listSignals(const Course &course) const {
  std::span launches(course.launches);
  std::vector<Device::Signal> signals;
  for (auto [port, event] : events) {
    auto usesPort = [&](const Device::Launch &launch) {
      return launch.kernel &&
             std::ranges::any_of(launch.info->arguments, [&](uint32_t buffer) {
               return program.buffers[buffer].get() == port;
             });
    };
    Device::Signal &signal = signals.emplace_back(event);
    for (size_t node = 0; node < launches.size();
         node += launches[node].body + 1)
      if (std::ranges::any_of(launches.subspan(node, launches[node].body + 1),
                              usesPort))
        signal.after.push_back(node);
  }
  return signals;
}

/// Outside a graph of its own, the instance signals only at its end.
void Instance::recordSignals(Stream stream) {
  for (auto [port, event] : events)
    device.record(event, stream);
}

/// Building a graph takes far longer than patching one, so no later size should
/// have to. Each is built for the sizes that its kernels are scheduled for.
void Instance::buildGraphs() {
  for (size_t number = 0; number < courses.size(); ++number) {
    Course &course = courses[number];
    if (number != current) {
      Model::Frame typical = courses[current].frame;
      typical.sizes.setAll(program.variants[number]->sizes);
      if (course.graph || typical.sizes.findVariant() != number)
        continue;
      update(course, std::move(typical));
    }
    course.graph = device.capture(course.launches, listSignals(course));
    course.staleNodes.clear();
  }
}

void Instance::capture() {
  Course &course = applyChanges();
  if (!course.graph)
    buildGraphs();
  for (size_t node : course.staleNodes)
    course.graph->update(node, course.launches[node]);
  course.staleNodes.clear();
}

/// The caller's graph may run beside this instance and beside other such
/// graphs, and may outlive them. So it gets scratch memory of its own, unless
/// the caller has chosen the workspace, and it holds on to all else that it
/// uses.
std::optional<std::vector<Device::Launch>> Instance::record(Stream stream) {
  std::optional<uint64_t> capture = device.findCapture(stream);
  if (!capture)
    return std::nullopt;
  const schema::SequenceT &run = *program.run;
  std::shared_ptr<Recording> recording = lastRecording.lock();
  if (!recording || recording->capture != *capture) {
    recording = std::make_shared<Recording>(
        model, *capture, ownWorkspace ? allocate(run.workspace_bytes) : nullptr,
        allocate(run.state_bytes));
    device.keepWithCapture(recording, stream);
    lastRecording = recording;
  }
  for (const auto &entry : courses[current].frame.ports)
    if (const Port &port = ports[entry.first];
        port.bound == 0 || getType(*entry.first).getBytes() == 0) {
      pin(*entry.first);
      recording->ports.insert(port.own);
    }

  Model::Frame recorded = applyChanges().frame;
  recorded.state = recording->state->address;
  if (recording->workspace)
    recorded.workspace = recording->workspace->address;
  return model->resolve(sizes.getRun(), recorded);
}

void Instance::launch(Stream stream) {
  if (std::optional<std::vector<Device::Launch>> recorded = record(stream)) {
    device.joinCapture(*recorded, stream);
    return recordSignals(stream);
  }
  capture();
  courses[current].graph->replay(stream);
}

/// The host reads each condition, and so waits for `stream` there.
void Instance::launchInTurn(std::span<const Device::Launch> launches,
                            Stream stream) {
  auto isTrue = [&](DeviceAddress condition) {
    std::byte flag{};
    device.read({&flag, 1}, condition, stream);
    return flag != std::byte{};
  };
  for (size_t next = 0; next < launches.size(); next += launches[next].body + 1)
    if (const Device::Launch &launch = launches[next]; launch.kernel)
      device.launch(launch, stream);
    else
      while (isTrue(launch.arguments.front()))
        launchInTurn(launches.subspan(next + 1, launch.body), stream);
}

void Instance::launchKernels(Stream stream) {
  std::optional<std::vector<Device::Launch>> recorded = record(stream);
  // Nothing can be read during a capture.
  if (recorded && !sizes.getRun().conditions.empty())
    device.joinCapture(*recorded, stream);
  else
    launchInTurn(recorded ? *recorded : applyChanges().launches, stream);
  recordSignals(stream);
}
