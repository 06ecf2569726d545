//===- CudaDevice.cpp - Memory, kernels and graphs on a GPU ---------------===//

#include "TensorMap.h"
#include "ferrule/Support/Error.h"

#include <utility>

using namespace ferrule;
using cuda::Context;

namespace {

/// A resource that gives its handles back in the context that they came from.
template <typename Base>
struct InContext : Base {
  explicit InContext(const Context &context)
      : context(context), driver(cuda::getDriver()) {}
  const Context &context;
  const cuda::Driver &driver;
};

struct CudaMemory : InContext<Device::Memory> {
  using InContext::InContext;
  ~CudaMemory() override {
    Context::Scope scope(context);
    if (address != 0)
      driver.cuMemFree.unchecked(address);
  }
};

struct CudaKernel : InContext<Device::Kernel> {
  using InContext::InContext;
  ~CudaKernel() override {
    Context::Scope scope(context);
    if (module)
      driver.cuModuleUnload.unchecked(module);
  }
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

/// A launch as the driver takes it. The cluster size is part of the kernel.
struct Node {
  explicit Node(const Device::Launch &launch) {
    for (const DeviceAddress &argument : launch.arguments)
      pointers.push_back(const_cast<DeviceAddress *>(&argument));
    const schema::KernelT &info = *launch.kernel->info;
    // A map holds its buffer's address, so each binding gets new ones.
    for (const auto &map : info.maps)
      maps.push_back(cuda::encode(*map, launch.arguments[map->argument]));
    for (CUtensorMap &map : maps)
      pointers.push_back(&map);
    params.func = static_cast<const CudaKernel *>(launch.kernel)->function;
    params.gridDimX = info.blocks;
    params.blockDimX = info.threads;
    params.gridDimY = params.gridDimZ = params.blockDimY = params.blockDimZ = 1;
    params.sharedMemBytes = info.shared_bytes;
    params.kernelParams = pointers.data();
  }
  std::vector<CUtensorMap> maps;
  std::vector<void *> pointers;
  CUDA_KERNEL_NODE_PARAMS params{};
};

class CudaGraph : public InContext<Device::Graph> {
public:
  using InContext::InContext;
  ~CudaGraph() override {
    Context::Scope scope(context);
    if (executable)
      driver.cuGraphExecDestroy.unchecked(executable);
    if (graph)
      driver.cuGraphDestroy.unchecked(graph);
  }

  void build(std::span<const Device::Launch> launches) {
    Context::Scope scope(context);
    driver.cuGraphCreate(&graph, 0);
    for (const Device::Launch &launch : launches) {
      Node node(launch);
      driver.cuGraphAddKernelNode(&nodes.emplace_back(), graph, nullptr, 0,
                                  &node.params);
      for (schema::Edge edge : launch.edges) {
        CUgraphEdgeData kind{};
        if (edge.early()) {
          kind.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
          kind.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
        }
        driver.cuGraphAddDependencies_v2(graph, &nodes[edge.launch()],
                                         &nodes.back(), &kind, 1);
      }
    }
    driver.cuGraphInstantiate(&executable, graph, 0);
    // Otherwise the first replay would allocate.
    driver.cuGraphUpload(executable, CU_STREAM_PER_THREAD);
    driver.cuStreamSynchronize(CU_STREAM_PER_THREAD);
  }

  void update(size_t index, const Device::Launch &launch) override {
    Context::Scope scope(context);
    Node node(launch);
    driver.cuGraphExecKernelNodeSetParams(executable, nodes[index],
                                          &node.params);
  }

  void replay(Stream stream) override {
    Context::Scope scope(context);
    driver.cuGraphLaunch(executable, stream);
  }

private:
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  std::vector<CUgraphNode> nodes;
};

class CudaDevice : public Device {
public:
  std::string getName() override {
    std::array<char, 256> name{};
    driver.cuDeviceGetName(name.data(), name.size(), context.getDevice());
    return name.data();
  }

  void checkCanRun(const Program &program) override {
    int major = getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    int minor = getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (std::cmp_not_equal(10 * major + minor, program.capability))
      throw Error(FERRULE_NO_DEVICE, "the model is compiled for ",
                  program.target, ", which the ", getName(), " (sm_", major,
                  minor, ") cannot run");
  }

  std::unique_ptr<Memory> allocate(size_t bytes) override {
    Context::Scope scope(context);
    auto memory = std::make_unique<CudaMemory>(context);
    CUdeviceptr address = 0;
    CUresult result = bytes == 0 ? CUDA_SUCCESS
                                 : driver.cuMemAlloc.unchecked(&address, bytes);
    cuda::check(result,
                concat("allocating ", bytes, " bytes on the GPU").c_str());
    memory->address = address;
    return memory;
  }

  void write(DeviceAddress to, Bytes from, Stream stream) override {
    transfer(from.size(), stream, [&] {
      driver.cuMemcpyHtoDAsync(to, from.data(), from.size(), stream);
    });
  }

  void read(std::span<std::byte> to, DeviceAddress from,
            Stream stream) override {
    transfer(to.size(), stream, [&] {
      driver.cuMemcpyDtoHAsync(to.data(), from, to.size(), stream);
    });
  }

  void fill(DeviceAddress to, uint8_t value, size_t bytes,
            Stream stream) override {
    transfer(bytes, stream,
             [&] { driver.cuMemsetD8Async(to, value, bytes, stream); });
  }

  std::unique_ptr<Kernel> load(const schema::KernelT &info) override {
    Context::Scope scope(context);
    auto kernel = std::make_unique<CudaKernel>(context);
    kernel->info = &info;
    driver.cuModuleLoadData(&kernel->module,
                            info.cubin.empty()
                                ? static_cast<const void *>(info.ptx.c_str())
                                : info.cubin.data());
    driver.cuModuleGetFunction(&kernel->function, kernel->module,
                               info.entry.c_str());
    driver.cuFuncSetAttribute(kernel->function,
                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              static_cast<int>(info.shared_bytes));
    if (info.cluster > 1)
      allowClusters(*kernel);
    return kernel;
  }

  void launch(const Launch &launch, Stream stream) override {
    Context::Scope scope(context);
    Node node(launch);
    driver.cuLaunchKernel(node.params.func, node.params.gridDimX, 1, 1,
                          node.params.blockDimX, 1, 1,
                          node.params.sharedMemBytes, stream,
                          node.params.kernelParams, nullptr);
  }

  std::unique_ptr<Graph> capture(std::span<const Launch> launches) override {
    auto graph = std::make_unique<CudaGraph>(context);
    graph->build(launches);
    return graph;
  }

  void synchronize() override {
    Context::Scope scope(context);
    driver.cuCtxSynchronize();
  }

private:
  int getAttribute(CUdevice_attribute attribute) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, attribute, context.getDevice());
    return value;
  }

  template <typename Start>
  void transfer(size_t bytes, Stream stream, Start start) {
    if (bytes == 0)
      return;
    Context::Scope scope(context);
    start();
    driver.cuStreamSynchronize(stream);
  }

  /// Clusters of more than 8 blocks are an opt-in, and a part of a GPU may have
  /// no room for one.
  void allowClusters(const CudaKernel &kernel) {
    const schema::KernelT &info = *kernel.info;
    driver.cuFuncSetAttribute(
        kernel.function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
        1);
    CUlaunchAttribute size{};
    size.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    size.value.clusterDim = {info.cluster, 1, 1};
    CUlaunchConfig config{
        info.blocks, 1,     1, info.threads, 1, 1, info.shared_bytes,
        nullptr,     &size, 1};
    int clusters = 0;
    driver.cuOccupancyMaxActiveClusters(&clusters, kernel.function, &config);
    if (clusters == 0)
      throw Error(FERRULE_NO_DEVICE, "the ", getName(), " has no room for the ",
                  info.cluster, "-block clusters of kernel '", info.name, "'");
  }

  const cuda::Driver &driver = cuda::getDriver();
  Context context;
};

} // namespace

std::shared_ptr<Device> ferrule::openCudaDevice() {
  return std::make_shared<CudaDevice>();
}
