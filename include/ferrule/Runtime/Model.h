//===- Model.h - A program loaded on a device, and its instances ----------===//

#ifndef FERRULE_RUNTIME_MODEL_H
#define FERRULE_RUNTIME_MODEL_H

#include "ferrule/Runtime/Device.h"

#include <set>

namespace ferrule {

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

  /// These two run in order with `stream`, and wait for it.
  void setState(std::string_view name, Bytes data, Stream stream = nullptr);
  void getWeight(std::string_view name, std::span<std::byte> data,
                 Stream stream = nullptr) const;

  /// The memory that a sequence has beside the model's.
  struct Frame {
    DeviceAddress workspace = 0, state = 0;
    std::map<const schema::BufferT *, DeviceAddress> ports;
  };
  std::vector<Device::Launch> resolve(const schema::SequenceT &sequence,
                                      const Frame &frame) const;

private:
  void prepare();

  std::shared_ptr<Device> device;
  std::shared_ptr<const Program> program;
  std::vector<std::unique_ptr<Device::Kernel>> kernels;
  std::unique_ptr<Device::Memory> weights, prepared;
};

/// The memory and the graph for one run of a model at a time.
class Instance {
public:
  /// With no `workspace`, the instance allocates its own.
  explicit Instance(std::shared_ptr<Model> model, DeviceAddress workspace = 0,
                    size_t workspaceBytes = 0);

  Model &getModel() const { return *model; }

  /// Makes an input or output use `address`, or its own memory given 0.
  void bind(schema::Storage role, std::string_view name, DeviceAddress address,
            size_t bytes);
  void setInput(std::string_view name, Bytes data, Stream stream = nullptr);
  void getOutput(std::string_view name, std::span<std::byte> data,
                 Stream stream = nullptr);
  /// Fills the outputs and the workspace with NaN, so that a check notices
  /// what a run fails to write.
  void poison();

  void capture();
  /// Replays the graph, capturing it first if need be.
  void launch(Stream stream = nullptr);
  void launchKernels(Stream stream = nullptr);

private:
  void checkApart() const;
  void applyBindings();
  DeviceAddress allocate(size_t bytes);

  std::shared_ptr<Model> model;
  Device &device;
  const Program &program;
  std::vector<std::unique_ptr<Device::Memory>> allocations;
  std::map<const schema::BufferT *, DeviceAddress> ownPorts;
  Model::Frame frame;
  std::vector<Device::Launch> launches;
  std::unique_ptr<Device::Graph> graph;
  /// The bindings that `launches` have, and the nodes that the graph has yet to
  /// learn them for.
  std::map<const schema::BufferT *, DeviceAddress> appliedPorts;
  std::set<size_t> staleNodes;
};

} // namespace ferrule

#endif // FERRULE_RUNTIME_MODEL_H
