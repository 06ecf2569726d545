//===- Model.h - A program loaded on a device, and its instances ----------===//

#ifndef FERRULE_RUNTIME_MODEL_H
#define FERRULE_RUNTIME_MODEL_H

#include "ferrule/Runtime/Weights.h"

#include <set>

namespace ferrule {

/// Throws unless the tensor `name` has `bytes`.
void checkBytes(std::string_view name, const TensorType &type, size_t bytes);

/// Kernels and weights on a device.
class Model {
public:
  Model(std::shared_ptr<Device> device, const Artifact &artifact);

  Device &getDevice() const { return *device; }
  const Program &getProgram() const { return *program; }

  struct Weight {
    std::string_view name;
    Bytes data;
  };
  /// Replaces weights and replays the prepare plan.
  void setWeights(std::span<const Weight> replacements);

  /// These three run in order with `stream`, and wait for it.
  void resetStates(Stream stream = nullptr);
  void setState(std::string_view name, Bytes data, Stream stream = nullptr);
  void getWeight(std::string_view name, std::span<std::byte> data,
                 Stream stream = nullptr) const;

  /// The memory that a sequence has beside the model's.
  struct Frame {
    DeviceAddress workspace = 0, state = 0;
    std::map<const schema::BufferT *, DeviceAddress> ports;
    Sizes sizes;
  };
  std::vector<Device::Launch> resolve(const schema::SequenceT &sequence,
                                      const Frame &frame) const;

  /// Gives `launch` the grid and the maps for `sizes`.
  void resize(Device::Launch &launch, const Sizes &sizes) const;

private:
  void prepare();

  std::shared_ptr<Device> device;
  std::shared_ptr<const Program> program;
  std::vector<std::unique_ptr<Device::Kernel>> kernels;
  Weights weights;
  std::unique_ptr<Device::Memory> prepared;
};

/// The memory and the graph for one run of a model at a time.
class Instance {
public:
  /// With no `workspace`, the instance allocates its own.
  explicit Instance(std::shared_ptr<Model> model, DeviceAddress workspace = 0,
                    size_t workspaceBytes = 0);

  Model &getModel() const { return *model; }

  /// Bindings must suit the new size by the next launch.
  void setSize(std::string_view name, int64_t size);
  /// A tensor's type at the present sizes. It lasts until those change.
  const TensorType &getType(const schema::BufferT &buffer);

  /// Makes an input or output use `address`, or its own memory given 0.
  void bind(schema::Storage role, std::string_view name, DeviceAddress address,
            size_t bytes);
  /// The same for each input and then each output, whose sizes are taken on
  /// trust. Only an empty one may have 0. A wrong address changes nothing.
  void bindAll(std::span<void *const> addresses);
  /// The address of an input's or an output's own memory, which from now on has
  /// the largest size and stays where it is. An input keeps its contents.
  DeviceAddress pin(schema::Storage role, std::string_view name);
  void setInput(std::string_view name, Bytes data, Stream stream = nullptr);
  void getOutput(std::string_view name, std::span<std::byte> data,
                 Stream stream = nullptr);
  /// Fills the outputs and the workspace with NaN, so that a check notices
  /// what a run fails to write.
  void poison();

  /// Has each launch record `event`, unless it is null, once it is done with an
  /// output.
  void signal(std::string_view output, Event event);

  void capture();
  /// Replays the graph, capturing it first if need be.
  void launch(Stream stream = nullptr);
  void launchKernels(Stream stream = nullptr);

private:
  /// An input or an output. Its own memory is allocated when it is first used,
  /// and grows with the sizes until it is pinned.
  struct Port {
    const schema::BufferT *buffer;
    /// At the present sizes.
    size_t bytes = 0;
    DeviceAddress bound = 0;
    size_t boundBytes = 0, ownBytes = 0;
    std::shared_ptr<Device::Memory> own = {};
    /// What `own` was before it was pinned, which a launch may still be using.
    std::shared_ptr<Device::Memory> retired = {};
  };

  /// Where one variant's launches have a port.
  struct Uses {
    DeviceAddress address = 0;
    /// A launch, and one of its arguments.
    std::vector<std::pair<size_t, size_t>> places;
  };

  /// All that a graph of the caller's uses. That graph owns it.
  struct Recording {
    std::shared_ptr<Model> model;
    uint64_t capture;
    std::unique_ptr<Device::Memory> workspace, state;
    std::set<std::shared_ptr<Device::Memory>> ports = {};
  };

  /// One variant's launches.
  struct Course {
    std::vector<Device::Launch> launches;
    /// The sizes that those have, and for each port, its uses.
    std::vector<uint32_t> sizes;
    std::vector<Uses> uses;
    std::unique_ptr<Device::Graph> graph = {};
    /// The nodes whose launches the graph has yet to learn.
    std::set<size_t> staleNodes = {};
  };

  Port &findPort(schema::Storage role, std::string_view name);
  void bind(Port &port, DeviceAddress address);
  DeviceAddress locate(Port &port);
  DeviceAddress pin(Port &port);
  /// `addresses` has one for each port, here and below.
  Model::Frame getFrame(std::span<const DeviceAddress> addresses) const;
  Course planCourse(const schema::SequenceT &run) const;
  void checkApart(std::span<const DeviceAddress> addresses) const;
  void update(Course &course, const Sizes &next,
              std::span<const DeviceAddress> addresses) const;
  std::vector<DeviceAddress> locateAll();
  /// The course of the present sizes, with the present bindings.
  Course &applyChanges();
  std::vector<Device::Signal> listSignals(const Course &course) const;
  void recordSignals(Stream stream);
  void buildGraphs();
  void launchInTurn(std::span<const Device::Launch> launches, Stream stream);
  /// The launches for the caller's graph, if `stream` is capturing one.
  std::optional<std::vector<Device::Launch>> record(Stream stream);
  std::unique_ptr<Device::Memory> allocate(size_t bytes);

  std::shared_ptr<Model> model;
  Device &device;
  const Program &program;
  std::unique_ptr<Device::Memory> ownWorkspace, state;
  DeviceAddress workspace;
  /// The inputs, and then the outputs.
  std::vector<Port> ports;
  std::map<const schema::BufferT *, Event> events;
  Sizes sizes;
  std::map<const schema::BufferT *, TensorType> types;
  std::vector<Course> courses;
  /// The course that last ran, and whether bindings or sizes have changed
  /// since.
  size_t current = 0;
  bool hasChanged = true;
  std::weak_ptr<Recording> lastRecording;
};

} // namespace ferrule

#endif // FERRULE_RUNTIME_MODEL_H
