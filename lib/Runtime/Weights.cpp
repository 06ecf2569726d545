//===- Weights.cpp - A model's weights, each held where it is needed ------===//

#include "ferrule/Runtime/Weights.h"

#include <algorithm>

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

/// Up to this many bytes, the host keeps a copy of its own, and the artifact's
/// file may then be written over.
constexpr uint64_t maxCopiedBytes = 1 << 28;

static SharedBytes copyOf(Bytes data) {
  return std::vector(data.begin(), data.end());
}

Weights::Weights(Device &device, const Artifact &artifact) : device(device) {
  const Program &program = *artifact.getProgram();
  memory = device.allocate(measureResidents(program));
  DeviceAddress next = memory->address;
  for (const BufferT *buffer : getResidents(program)) {
    addresses[buffer] = next;
    device.write(next, artifact.getData(*buffer).get(), nullptr);
    next += measureRoom(*buffer);
  }

  uint64_t bytes = 0;
  for (Storage storage : {Storage::Weight, Storage::Constant})
    for (const BufferT *buffer : getBuffers(program, storage))
      if (buffer->changing || !addresses.contains(buffer))
        bytes += (onHost[buffer] = artifact.getData(*buffer)).get().size();
  if (bytes > maxCopiedBytes)
    file = artifact.getFile();
  else if (artifact.getFile())
    for (auto &[buffer, data] : onHost)
      data = copyOf(data.get());
}

DeviceAddress Weights::locate(const BufferT &buffer) const {
  auto found = addresses.find(&buffer);
  return found == addresses.end() ? 0 : found->second;
}

void Weights::checkHost() const {
  if (file)
    file->check();
}

void Weights::write(const BufferT &buffer, Bytes data, Stream stream) {
  if (addresses.contains(&buffer))
    device.write(locate(buffer), data, stream);
  else
    onHost[&buffer] = copyOf(data);
}

void Weights::read(const BufferT &buffer, std::span<std::byte> data,
                   Stream stream) const {
  if (addresses.contains(&buffer))
    return device.read(data, locate(buffer), stream);
  checkHost();
  std::ranges::copy(onHost.at(&buffer).get(), data.begin());
}

void Weights::upload(const BufferT &buffer, DeviceAddress address,
                     Stream stream) const {
  device.write(address, onHost.at(&buffer).get(), stream);
}
