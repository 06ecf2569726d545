//===- Device.h - What the runtime needs from a GPU or its simulator ------===//

#ifndef FERRULE_RUNTIME_DEVICE_H
#define FERRULE_RUNTIME_DEVICE_H

#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Gpu.h"
#include "ferrule/runtime.h"

#include <optional>

namespace ferrule {

using DeviceAddress = uint64_t;
using Stream = ferrule_stream;
using Event = ferrule_event;

class Device {
public:
  /// Something on the device, which lives as long as this object.
  struct Resource {
    Resource() = default;
    Resource(const Resource &) = delete;
    Resource &operator=(const Resource &) = delete;
    virtual ~Resource() = default;
  };

  struct Memory : Resource {
    DeviceAddress address = 0;
  };

  struct Kernel : Resource {
    const schema::KernelT *info = nullptr;
  };

  /// A step of the plan, with its arguments resolved. The head of a loop has no
  /// kernel, and the address of the condition for its one argument.
  struct Launch {
    const schema::LaunchT *info;
    const Kernel *kernel;
    std::vector<DeviceAddress> arguments;
    std::vector<schema::Edge> edges;
    /// As in `Step`.
    uint32_t body = 0;
    /// The sizes of the named dimensions, and the grid and maps for those.
    std::vector<uint32_t> sizes = {};
    uint32_t blocks = 0;
    std::vector<schema::TensorMapT> maps = {};
  };

  /// An event to record once some launches have ended.
  struct Signal {
    Event event;
    std::vector<size_t> after;
  };

  struct Graph : Resource {
    /// Gives a node new arguments, for later replays.
    virtual void update(size_t node, const Launch &launch) = 0;
    virtual void replay(Stream stream) = 0;
  };

  virtual ~Device() = default;

  virtual std::string getName() = 0;
  /// Its number among the GPUs.
  virtual int getOrdinal() { return 0; }
  virtual uint32_t countMultiprocessors() = 0;
  /// Throws unless this device can run `program`.
  virtual void checkCanRun(const Program &program) = 0;

  virtual std::unique_ptr<Memory> allocate(size_t bytes) = 0;
  /// These three run in order with `stream`, and wait for it.
  virtual void write(DeviceAddress to, Bytes from, Stream stream) = 0;
  virtual void read(std::span<std::byte> to, DeviceAddress from,
                    Stream stream) = 0;
  virtual void fill(DeviceAddress to, uint8_t value, size_t bytes,
                    Stream stream) = 0;

  virtual std::unique_ptr<Kernel> load(const schema::KernelT &kernel,
                                       std::string_view target) = 0;
  /// Runs one kernel.
  virtual void launch(const Launch &launch, Stream stream) = 0;
  virtual std::unique_ptr<Graph> capture(std::span<const Launch> launches,
                                         std::span<const Signal> signals) = 0;
  virtual void record(Event /*event*/, Stream /*stream*/) {}
  /// A stream that waits for no other, for work beside the caller's.
  virtual Stream getSideStream() { return nullptr; }
  /// The number of the caller's capture that `stream` is in, if any.
  virtual std::optional<uint64_t> findCapture(Stream /*stream*/) {
    return std::nullopt;
  }
  /// Adds the launches to the graph that `stream` is capturing.
  virtual void joinCapture(std::span<const Launch> /*launches*/,
                           Stream /*stream*/) {}
  /// Has `held` live as long as the graph that `stream` is capturing.
  virtual void keepWithCapture(const std::shared_ptr<void> & /*held*/,
                               Stream /*stream*/) {}
  /// Waits for all streams.
  virtual void synchronize() = 0;
};

/// The GPU of the calling thread's CUDA context or, without one, the first.
std::shared_ptr<Device> openCudaDevice();
/// The target that suits the first GPU or, with none, the newest.
const Gpu &chooseTarget();
/// The name of the first GPU, or nothing.
std::string findGpuName();

} // namespace ferrule

#endif // FERRULE_RUNTIME_DEVICE_H
