//===- Weights.h - A model's weights, each held where it is needed --------===//

#ifndef FERRULE_RUNTIME_WEIGHTS_H
#define FERRULE_RUNTIME_WEIGHTS_H

#include "ferrule/Runtime/Device.h"

namespace ferrule {

/// The device has states, and the weights and constants that runs read. The
/// host has those that are only prepared, and what each state started as.
class Weights {
public:
  Weights(Device &device, const Artifact &artifact);

  /// Zero for a buffer that is on the host.
  DeviceAddress locate(const schema::BufferT &buffer) const;
  /// Throws unless what the host has is still what was loaded.
  void checkHost() const;

  // These run in order with `stream`, and wait for it.
  void write(const schema::BufferT &buffer, Bytes data, Stream stream);
  void read(const schema::BufferT &buffer, std::span<std::byte> data,
            Stream stream) const;
  /// Copies what the host has of `buffer` to `address`.
  void upload(const schema::BufferT &buffer, DeviceAddress address,
              Stream stream) const;

private:
  Device &device;
  std::unique_ptr<Device::Memory> memory;
  std::map<const schema::BufferT *, DeviceAddress> addresses;
  std::map<const schema::BufferT *, SharedBytes> onHost;
  /// The artifact's file, if those were too many to copy out of it.
  std::shared_ptr<const FileWatch> file;
};

} // namespace ferrule

#endif // FERRULE_RUNTIME_WEIGHTS_H
