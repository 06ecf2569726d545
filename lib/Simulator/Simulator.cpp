//===- Simulator.cpp - A GPU made of fibers -------------------------------===//

#include "ferrule/Simulator/Simulator.h"

#include "Jit.h"
#include "ferrule/Support/Error.h"

#include <numeric>

using namespace ferrule;
using namespace ferrule::sim;

static std::byte *toHost(DeviceAddress address) {
  return reinterpret_cast<std::byte *>(address); // NOLINT(*-no-int-to-ptr)
}

namespace {

struct HostMemory : Device::Memory {
  Mapping mapping;
};

struct HostKernel : Device::Kernel {
  Entry entry = nullptr;
};

/// Runs the nodes one at a time, in a random order that the edges allow.
class HostGraph : public Device::Graph {
public:
  HostGraph(Device &device, Random &random,
            std::span<const Device::Launch> nodes)
      : device(device), random(random), nodes(nodes.begin(), nodes.end()) {}

  void update(size_t node, const Device::Launch &launch) override {
    nodes[node] = launch;
  }

  void replay(Stream stream) override {
    std::vector<std::vector<size_t>> followers(nodes.size());
    std::vector<size_t> missing;
    std::vector<size_t> ready;
    for (size_t node = 0; node < nodes.size(); ++node) {
      for (schema::Edge edge : nodes[node].info->edges)
        followers[edge.launch()].push_back(node);
      if (missing.emplace_back(nodes[node].info->edges.size()) == 0)
        ready.push_back(node);
    }
    while (!ready.empty()) {
      std::swap(ready[random() % ready.size()], ready.back());
      size_t node = ready.back();
      ready.pop_back();
      device.launch(nodes[node], stream);
      for (size_t follower : followers[node])
        if (--missing[follower] == 0)
          ready.push_back(follower);
    }
  }

private:
  Device &device;
  Random &random;
  std::vector<Device::Launch> nodes;
};

class Simulator : public Device {
public:
  explicit Simulator(uint64_t seed) : random(seed) {}

  std::string getName() override { return "simulator"; }

  void checkCanRun(const Program &program) override {
    for (const auto &kernel : program.kernels)
      if (kernel->bitcode.empty())
        throw Error(FERRULE_INVALID_ARGUMENT,
                    "the simulator needs the IR, which --strip left out of "
                    "this artifact");
  }

  std::unique_ptr<Memory> allocate(size_t bytes) override {
    auto memory = std::make_unique<HostMemory>();
    memory->mapping = Mapping::ofZeros(bytes);
    std::ranges::fill(memory->mapping.getBytes(), poison);
    memory->address =
        reinterpret_cast<DeviceAddress>(memory->mapping.getBytes().data());
    return memory;
  }

  void write(DeviceAddress to, Bytes from, Stream) override {
    std::ranges::copy(from, toHost(to));
  }

  void read(std::span<std::byte> to, DeviceAddress from, Stream) override {
    std::copy_n(toHost(from), to.size(), to.begin());
  }

  void fill(DeviceAddress to, uint8_t value, size_t bytes, Stream) override {
    std::fill_n(toHost(to), bytes, std::byte{value});
  }

  std::unique_ptr<Kernel> load(const schema::KernelT &info) override {
    auto kernel = std::make_unique<HostKernel>();
    kernel->info = &info;
    kernel->entry = jit.compile(info);
    return kernel;
  }

  void launch(const Launch &launch, Stream) override {
    const auto &kernel = static_cast<const HostKernel &>(*launch.kernel);
    std::vector<uint32_t> order(kernel.info->blocks / kernel.info->cluster);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    try {
      for (uint32_t index : order)
        Cluster(*kernel.info, index, stacks, random)
            .run(kernel.entry, launch.arguments.data());
    } catch (const Error &error) {
      throw Error(error.getCode(), "in kernel '", kernel.info->name, "' (",
                  launch.info->label, "), ", error.what());
    }
  }

  std::unique_ptr<Graph> capture(std::span<const Launch> launches) override {
    return std::make_unique<HostGraph>(*this, random, launches);
  }

  void synchronize() override {}

private:
  Random random;
  Jit jit;
  StackPool stacks;
};

} // namespace

std::shared_ptr<Device> ferrule::openSimulator(uint64_t seed) {
  return std::make_shared<Simulator>(seed);
}
