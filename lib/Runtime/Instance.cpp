//===- Instance.cpp - The memory and the graph of one run at a time -------===//

#include "ferrule/Runtime/Model.h"
#include "ferrule/Support/Error.h"

#include <utility>

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

static bool isAligned(DeviceAddress address) { return address % 16 == 0; }

static void checkAligned(const BufferT &port, DeviceAddress address) {
  if (!isAligned(address))
    throw Error(FERRULE_INVALID_ARGUMENT, "the memory for '", port.name,
                "' must be aligned to 16 bytes");
}

Instance::Instance(std::shared_ptr<Model> of, DeviceAddress given,
                   size_t workspaceBytes)
    : model(std::move(of)), device(model->getDevice()),
      program(model->getProgram()), workspace(given), sizes(program) {
  const schema::SequenceT &run = *program.run;
  if (!isAligned(workspace))
    throw Error(FERRULE_INVALID_ARGUMENT,
                "the memory for the workspace must be aligned to 16 bytes");
  if (workspace != 0 && workspaceBytes < run.workspace_bytes)
    throw Error(FERRULE_INVALID_ARGUMENT, "the workspace needs ",
                run.workspace_bytes, " bytes, got ", workspaceBytes);
  if (workspace == 0) {
    ownWorkspace = allocate(run.workspace_bytes);
    workspace = ownWorkspace->address;
  }
  state = allocate(run.state_bytes);
  for (Storage role : {Storage::Input, Storage::Output})
    for (const BufferT *port : getBuffers(program, role))
      ports.push_back({port, getType(*port).getBytes()});
  for (const schema::SequenceT *each : getRuns(program))
    courses.push_back(planCourse(*each));
}

Model::Frame
Instance::getFrame(std::span<const DeviceAddress> addresses) const {
  Model::Frame frame{workspace, state->address, {}, sizes};
  for (size_t number = 0; number < ports.size(); ++number)
    frame.ports[ports[number].buffer] = addresses[number];
  return frame;
}

/// Its ports start at address 0.
Instance::Course Instance::planCourse(const schema::SequenceT &run) const {
  Course course{
      model->resolve(run, getFrame(std::vector<DeviceAddress>(ports.size()))),
      sizes.getAll(), std::vector<Uses>(ports.size())};
  std::map<const BufferT *, Uses *> uses;
  for (size_t number = 0; number < ports.size(); ++number)
    uses[ports[number].buffer] = &course.uses[number];
  for (size_t node = 0; node < course.launches.size(); ++node) {
    const Device::Launch &launch = course.launches[node];
    for (size_t index = 0; launch.kernel && index < launch.arguments.size();
         ++index)
      if (auto found =
              uses.find(program.buffers[launch.info->arguments[index]].get());
          found != uses.end())
        found->second->places.emplace_back(node, index);
  }
  return course;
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

Instance::Port &Instance::findPort(Storage role, std::string_view name) {
  return *std::ranges::find(ports, &findBuffer(program, role, name),
                            &Port::buffer);
}

DeviceAddress Instance::locate(Port &port) {
  if (port.bound != 0 && port.boundBytes != port.bytes)
    checkBytes(port.buffer->name, getType(*port.buffer), port.boundBytes);
  if (port.bound != 0 && port.bytes > 0)
    return port.bound;
  // A kernel reads the start of a tensor in place of what lies beyond it, so an
  // empty one needs memory too.
  size_t bytes =
      port.bytes > 0 ? port.bytes : ferrule::getType(*port.buffer).getBytes();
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

std::vector<DeviceAddress> Instance::locateAll() {
  std::vector<DeviceAddress> addresses;
  addresses.reserve(ports.size());
  for (Port &port : ports)
    addresses.push_back(locate(port));
  return addresses;
}

DeviceAddress Instance::pin(Port &port) {
  size_t largest = ferrule::getType(*port.buffer).getBytes();
  if (port.ownBytes == largest)
    return port.own->address;
  std::unique_ptr<Device::Memory> memory = allocate(largest);
  if (port.own && port.buffer->storage == Storage::Input) {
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
  return pin(findPort(role, name));
}

void Instance::setSize(std::string_view name, int64_t size) {
  if (sizes.getAll()[checkSize(program, name, size)] == size)
    return;
  sizes.set(name, size);
  types.clear();
  for (Port &port : ports)
    if (!port.buffer->formulas.empty())
      port.bytes = getType(*port.buffer).getBytes();
  hasChanged = true;
}

void Instance::bind(Port &port, DeviceAddress address) {
  hasChanged |= std::exchange(port.bound, address) != address;
  port.boundBytes = port.bytes;
}

void Instance::bind(Storage role, std::string_view name, DeviceAddress address,
                    size_t bytes) {
  Port &port = findPort(role, name);
  if (address != 0)
    checkBytes(name, getType(*port.buffer), bytes);
  checkAligned(*port.buffer, address);
  bind(port, address);
}

void Instance::bindAll(std::span<void *const> addresses) {
  if (addresses.size() != ports.size())
    throw Error(FERRULE_INVALID_ARGUMENT, "the model has ", ports.size(),
                " inputs and outputs, got ", addresses.size(), " pointers");
  auto addressOf = [&](size_t number) {
    return reinterpret_cast<DeviceAddress>(addresses[number]);
  };
  for (size_t number = 0; number < ports.size(); ++number) {
    const Port &port = ports[number];
    if (!addresses[number] && port.bytes > 0)
      throw Error(FERRULE_INVALID_ARGUMENT, "the pointer for '",
                  port.buffer->name, "' is null");
    checkAligned(*port.buffer, addressOf(number));
  }
  for (size_t number = 0; number < ports.size(); ++number)
    bind(ports[number], addressOf(number));
}

/// Kernels read and write in no particular order, so only inputs may overlap.
void Instance::checkApart(std::span<const DeviceAddress> addresses) const {
  struct Range {
    DeviceAddress start = 0, end = 0;
    std::string_view name;
    /// Of two that overlap, the message starts with the greater.
    enum Kind : uint8_t { Workspace, Input, Output } kind = Workspace;
  };
  std::vector<Range> ranges;
  ranges.reserve(ports.size() + 1);
  ranges.push_back(
      {workspace, workspace + program.run->workspace_bytes, "workspace"});
  for (size_t number = 0; number < ports.size(); ++number) {
    const Port &port = ports[number];
    ranges.push_back({addresses[number], addresses[number] + port.bytes,
                      port.buffer->name,
                      port.buffer->storage == Storage::Input ? Range::Input
                                                             : Range::Output});
  }
  std::erase_if(ranges, [](const Range &own) { return own.start == own.end; });
  std::ranges::sort(ranges, {}, &Range::start);
  // Of the ranges so far, these two reach furthest.
  Range read, written;
  for (const Range &range : ranges) {
    bool isInput = range.kind == Range::Input;
    const Range &other = isInput || written.end > read.end ? written : read;
    if (range.start < other.end) {
      auto [second, first] =
          std::ranges::minmax(other, range, {}, &Range::kind);
      throw Error(FERRULE_INVALID_ARGUMENT, "'", first.name, "' overlaps '",
                  second.name, "'; only inputs may share memory");
    }
    if (Range &furthest = isInput ? read : written; range.end > furthest.end)
      furthest = range;
  }
}

void Instance::update(Course &course, const Sizes &next,
                      std::span<const DeviceAddress> addresses) const {
  if (course.sizes != next.getAll()) {
    for (size_t node = 0; node < course.launches.size(); ++node)
      if (Device::Launch &launch = course.launches[node]; launch.kernel) {
        model->resize(launch, next);
        course.staleNodes.insert(node);
      }
    course.sizes = next.getAll();
  }
  for (size_t number = 0; number < ports.size(); ++number) {
    Uses &uses = course.uses[number];
    if (uses.address == addresses[number])
      continue;
    for (auto [node, index] : uses.places) {
      course.launches[node].arguments[index] +=
          addresses[number] - uses.address;
      course.staleNodes.insert(node);
    }
    uses.address = addresses[number];
  }
}

/// Bindings are judged together, so that an input and an output can swap.
Instance::Course &Instance::applyChanges() {
  if (hasChanged) {
    current = sizes.getVariant();
    std::vector<DeviceAddress> addresses = locateAll();
    checkApart(addresses);
    update(courses[current], sizes, addresses);
    hasChanged = false;
  }
  return courses[current];
}

void Instance::setInput(std::string_view name, Bytes data, Stream stream) {
  Port &port = findPort(Storage::Input, name);
  checkBytes(name, getType(*port.buffer), data.size());
  device.write(locate(port), data, stream);
}

void Instance::getOutput(std::string_view name, std::span<std::byte> data,
                         Stream stream) {
  Port &port = findPort(Storage::Output, name);
  checkBytes(name, getType(*port.buffer), data.size());
  device.read(data, locate(port), stream);
}

void Instance::poison() {
  constexpr uint8_t nanInEveryType = 0xff;
  device.fill(workspace, nanInEveryType, program.run->workspace_bytes, nullptr);
  for (Port &port : ports)
    if (port.buffer->storage == Storage::Output)
      device.fill(locate(port), nanInEveryType, port.bytes, nullptr);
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
      Sizes typical = sizes;
      typical.setAll(program.variants[number]->sizes);
      if (course.graph || typical.findVariant() != number)
        continue;
      update(course, typical, locateAll());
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
  for (Port &port : ports)
    if (port.bound == 0 || port.bytes == 0) {
      pin(port);
      recording->ports.insert(port.own);
    }

  applyChanges();
  Model::Frame recorded = getFrame(locateAll());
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
