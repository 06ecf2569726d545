//===- CudaDevice.cpp - Memory, kernels and graphs on a GPU ---------------===//

#include "GraphNodes.h"
#include "GraphOwner.h"
#include "ferrule/Support/Error.h"

#include <algorithm>
#include <mutex>

using namespace ferrule;
using cuda::Context;
using cuda::InContext;

namespace {

struct CudaMemory : InContext<Device::Memory> {
  using InContext::InContext;
  ~CudaMemory() override {
    Context::Scope scope(context);
    if (address != 0)
      driver.cuMemFree.unchecked(address);
    cuda::releaseOrphans();
  }
};

/// As 10 * major + minor.
int getCapability(CUdevice device) {
  int major = 0;
  int minor = 0;
  const cuda::Driver &driver = cuda::getDriver();
  driver.cuDeviceGetAttribute(
      &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver.cuDeviceGetAttribute(
      &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return 10 * major + minor;
}

std::string getDeviceName(CUdevice device) {
  std::array<char, 256> name{};
  cuda::getDriver().cuDeviceGetName(name.data(), name.size(), device);
  return name.data();
}

/// What a stream has captured so far.
struct Capture {
  explicit Capture(Stream stream) {
    const CUgraphNode *nodes = nullptr;
    const CUgraphEdgeData *kinds = nullptr;
    size_t count = 0;
    cuda::getDriver().cuStreamGetCaptureInfo_v3(stream, &status, &number,
                                                &graph, &nodes, &kinds, &count);
    last.assign(nodes, nodes + count);
  }
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t number = 0;
  CUgraph graph = nullptr;
  std::vector<CUgraphNode> last;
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

  void build(std::span<const Device::Launch> launches,
             std::span<const Device::Signal> signals,
             const cuda::Kernel *setter, Stream side) {
    Context::Scope scope(context);
    driver.cuGraphCreate(&graph, 0);
    nodes = cuda::GraphNodes(graph, launches, {}, setter).all;
    for (const Device::Signal &signal : signals) {
      std::vector<CUgraphNode> before;
      before.reserve(signal.after.size());
      for (size_t launch : signal.after)
        before.push_back(nodes[launch]);
      CUgraphNode node = nullptr;
      driver.cuGraphAddEventRecordNode(&node, graph, before.data(),
                                       before.size(), signal.event);
    }
    driver.cuGraphInstantiate(&executable, graph, 0);
    // Otherwise the first replay would allocate.
    driver.cuGraphUpload(executable, side);
    driver.cuStreamSynchronize(side);
  }

  void update(size_t index, const Device::Launch &launch) override {
    Context::Scope scope(context);
    cuda::KernelNode node(launch);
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
  CudaDevice() {
    Context::Scope scope(context);
    driver.cuDeviceGetAttribute(&multiprocessors,
                                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                context.getDevice());
    driver.cuStreamCreate(&side, CU_STREAM_NON_BLOCKING);
  }
  CudaDevice(const CudaDevice &) = delete;
  CudaDevice &operator=(const CudaDevice &) = delete;
  ~CudaDevice() override {
    Context::Scope scope(context);
    driver.cuStreamDestroy.unchecked(side);
  }

  std::string getName() override { return getDeviceName(context.getDevice()); }

  int getOrdinal() override { return context.getDevice(); }

  uint32_t countMultiprocessors() override { return multiprocessors; }

  void checkCanRun(const Program &program) override {
    int own = getCapability(context.getDevice());
    const Gpu *target = findTarget(program.target);
    if (target && target->runsOn(own))
      return;
    const Gpu *suited = findTargetFor(own);
    throw Error(FERRULE_NO_DEVICE, "the model is compiled for ", program.target,
                ", which the ", getName(), " (sm_", own, ") cannot run; ",
                suited ? concat("compile it with --target ", suited->name)
                       : concat("Ferrule needs ", allTargets.back()->name,
                                " or later"));
  }

  std::unique_ptr<Memory> allocate(size_t bytes) override {
    cuda::releaseOrphans();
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

  std::unique_ptr<Kernel> load(const schema::KernelT &info,
                               std::string_view target) override {
    Context::Scope scope(context);
    auto kernel = std::make_unique<cuda::Kernel>(context);
    kernel->info = &info;
    // Machine code runs within its generation. Offering it to a later one would
    // put a failed call into a debugger's or a sanitizer's report.
    const Gpu *gpu = findTarget(target);
    bool isNative =
        gpu && getCapability(context.getDevice()) / 10 == gpu->capability / 10;
    CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (isNative && !info.cubin.empty())
      result =
          driver.cuModuleLoadData.unchecked(&kernel->module, info.cubin.data());
    // A driver refuses the machine code of a toolkit much newer than itself.
    if (result != CUDA_SUCCESS && !info.ptx.empty())
      result =
          driver.cuModuleLoadData.unchecked(&kernel->module, info.ptx.c_str());
    cuda::check(result, info.ptx.empty()
                            ? "loading machine code that came with no PTX "
                              "(compile the model again for this driver)"
                            : "cuModuleLoadData");
    driver.cuModuleGetFunction(&kernel->function, kernel->module,
                               info.entry.c_str());
    if (gpu)
      spreadBlocks(*kernel, *gpu);
    driver.cuFuncSetAttribute(
        kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        static_cast<int>(std::max(info.shared_bytes, kernel->loneBytes)));
    if (info.cluster > 1)
      allowClusters(*kernel);
    return kernel;
  }

  void launch(const Launch &launch, Stream stream) override {
    Context::Scope scope(context);
    cuda::KernelNode node(launch);
    const CUDA_KERNEL_NODE_PARAMS &call = node.params;
    driver.cuLaunchKernel(call.func, call.gridDimX, call.gridDimY,
                          call.gridDimZ, call.blockDimX, call.blockDimY,
                          call.blockDimZ, call.sharedMemBytes, stream,
                          call.kernelParams, nullptr);
  }

  std::unique_ptr<Graph> capture(std::span<const Launch> launches,
                                 std::span<const Signal> signals) override {
    auto graph = std::make_unique<CudaGraph>(context);
    graph->build(launches, signals, findSetter(launches), side);
    return graph;
  }

  void record(Event event, Stream stream) override {
    Context::Scope scope(context);
    driver.cuEventRecord(event, stream);
  }

  Stream getSideStream() override { return side; }

  std::optional<uint64_t> findCapture(Stream stream) override {
    Context::Scope scope(context);
    Capture capture(stream);
    if (capture.status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
      return std::nullopt;
    return capture.number;
  }

  void joinCapture(std::span<const Launch> launches, Stream stream) override {
    if (launches.empty())
      return;
    Context::Scope scope(context);
    Capture capture(stream);
    std::vector<CUgraphNode> last =
        cuda::GraphNodes(capture.graph, launches, capture.last,
                         findSetter(launches))
            .last;
    driver.cuStreamUpdateCaptureDependencies_v2(
        stream, last.data(), nullptr, last.size(),
        CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }

  void keepWithCapture(const std::shared_ptr<void> &held,
                       Stream stream) override {
    Context::Scope scope(context);
    cuda::giveToGraph(Capture(stream).graph, held);
  }

  void synchronize() override {
    Context::Scope scope(context);
    driver.cuCtxSynchronize();
  }

private:
  /// It is loaded only if there is a loop, since the driver has to assemble it.
  const cuda::Kernel *findSetter(std::span<const Launch> launches) {
    if (std::ranges::all_of(launches, &Launch::kernel))
      return nullptr;
    std::call_once(hasSetter,
                   [&] { setter = cuda::loadConditionSetter(context); });
    return setter.get();
  }

  template <typename Start>
  void transfer(size_t bytes, Stream stream, Start start) {
    if (bytes == 0)
      return;
    Context::Scope scope(context);
    start();
    driver.cuStreamSynchronize(stream);
  }

  /// Blocks that start early go wherever there is room, so some multiprocessors
  /// would get several and others none. Tensor-core kernels hardly use L1, and
  /// so can spare the memory that keeps their blocks apart.
  void spreadBlocks(cuda::Kernel &kernel, const Gpu &gpu) const {
    const schema::KernelT &info = *kernel.info;
    if (!gpu.has(Feature::TMA) ||
        (info.family != "tensor" && info.family != "attention"))
      return;
    kernel.loneBlocks =
        gpu.countUsable(info.cluster) * multiprocessors / gpu.multiprocessors;
    kernel.loneBytes =
        std::max<int64_t>(info.shared_bytes, gpu.maxSharedBytes / 2 + 256);
  }

  /// Clusters of more than 8 blocks are an opt-in, and a part of a GPU may have
  /// no room for one.
  void allowClusters(const cuda::Kernel &kernel) {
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
  int multiprocessors = 0;
  Stream side = nullptr;
  std::once_flag hasSetter;
  std::unique_ptr<cuda::Kernel> setter;
};

} // namespace

std::shared_ptr<Device> ferrule::openCudaDevice() {
  return std::make_shared<CudaDevice>();
}

const Gpu &ferrule::chooseTarget() {
  try {
    CUdevice device = 0;
    cuda::getDriver().cuDeviceGet(&device, 0);
    // A GPU that is too old is refused at load, with the reason.
    const Gpu *suited = findTargetFor(getCapability(device));
    return suited ? *suited : *allTargets.back();
  } catch (const Error &) {
    return hopper;
  }
}

std::string ferrule::findGpuName() {
  try {
    CUdevice device = 0;
    cuda::getDriver().cuDeviceGet(&device, 0);
    return getDeviceName(device);
  } catch (const Error &) {
    return "";
  }
}
