//===- Simulator.cpp - A GPU made of fibers -------------------------------===//

#include "ferrule/Simulator/Simulator.h"

#include "Jit.h"
#include "Machine.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Gpu.h"

using namespace ferrule;
using namespace ferrule::sim;

static std::byte *toHost(DeviceAddress address) {
  return reinterpret_cast<std::byte *>(address); // NOLINT(*-no-int-to-ptr)
}

static void checkLimits(const schema::KernelT &kernel, const Gpu &gpu) {
  auto limit = [&](int64_t wanted, int64_t most, const char *what) {
    if (wanted > most)
      throw Error(FERRULE_DEVICE_ERROR, "kernel '", kernel.name, "' needs ",
                  wanted, " ", what, ", but ", gpu.name, " allows ", most);
  };
  limit(kernel.threads, gpu.maxThreads, "threads in a block");
  limit(int64_t{kernel.threads} * kernel.registers, gpu.maxRegisters,
        "registers in a block");
  limit(kernel.shared_bytes, gpu.maxSharedBytes, "bytes of shared memory");
  limit(kernel.cluster, gpu.maxCluster, "blocks in a cluster");
}

namespace {

struct HostMemory : Device::Memory {
  Mapping mapping;
};

class HostGraph : public Device::Graph {
public:
  HostGraph(std::span<const Device::Launch> nodes, Stacks &stacks,
            Random &random)
      : nodes(nodes.begin(), nodes.end()), stacks(stacks), random(random) {}

  void update(size_t node, const Device::Launch &launch) override {
    nodes[node] = launch;
  }

  void replay(Stream) override { runLaunches(nodes, stacks, random); }

private:
  std::vector<Device::Launch> nodes;
  Stacks &stacks;
  Random &random;
};

class Simulator : public Device {
public:
  explicit Simulator(uint64_t seed) : random(seed), isSmall(seed % 2 == 1) {}

  std::string getName() override { return "simulator"; }

  /// Persistent kernels get their smallest grid, or else their largest.
  uint32_t countMultiprocessors() override { return isSmall ? 1 : UINT16_MAX; }

  void checkCanRun(const Program &program) override {
    const Gpu *gpu = findTarget(program.target);
    if (!gpu)
      throw Error(FERRULE_NO_DEVICE, "the simulator does not know the target ",
                  program.target);
    for (const auto &kernel : program.kernels) {
      checkLimits(*kernel, *gpu);
      if (kernel->bitcode.empty())
        throw Error(FERRULE_INVALID_ARGUMENT,
                    "the simulator needs the IR, which --strip left out of "
                    "this artifact");
    }
  }

  std::unique_ptr<Memory> allocate(size_t bytes) override {
    auto memory = std::make_unique<HostMemory>();
    memory->mapping = Mapping::ofZeros(bytes);
    std::ranges::fill(memory->mapping.getWritableBytes(), poison);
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

  std::unique_ptr<Kernel> load(const schema::KernelT &info,
                               std::string_view /*target*/) override {
    auto kernel = std::make_unique<HostKernel>();
    kernel->info = &info;
    kernel->entry = jit.compile(info);
    return kernel;
  }

  void launch(const Launch &launch, Stream) override {
    runLaunches({&launch, 1}, stacks, random);
  }

  std::unique_ptr<Graph> capture(std::span<const Launch> launches,
                                 std::span<const Signal> /*signals*/) override {
    return std::make_unique<HostGraph>(launches, stacks, random);
  }

  void synchronize() override {}

private:
  Random random;
  bool isSmall;
  Jit jit;
  Stacks stacks;
};

} // namespace

std::shared_ptr<Device> ferrule::openSimulator(uint64_t seed) {
  return std::make_shared<Simulator>(seed);
}
