//===- GraphNodes.cpp - Launches as the nodes of a CUDA graph -------------===//

#include "GraphNodes.h"

#include "TensorMap.h"

using namespace ferrule;
using namespace ferrule::cuda;

/// A condition's handle belongs to one graph, so no compiled kernel can know
/// it. The driver supplies the function.
constexpr const char *setterPTX = R"(
.version 8.0
.target sm_80
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry set_condition(.param .u64 handle, .param .u64 condition) {
  .reg .b32 %value;
  .reg .b64 %handle, %condition;
  .param .b64 first;
  .param .b32 second;
  ld.param.u64 %handle, [handle];
  ld.param.u64 %condition, [condition];
  ld.u8 %value, [%condition];
  st.param.b64 [first], %handle;
  st.param.b32 [second], %value;
  call.uni cudaGraphSetConditional, (first, second);
  ret;
})";

Kernel::~Kernel() {
  Context::Scope scope(context);
  if (module)
    driver.cuModuleUnload.unchecked(module);
}

std::unique_ptr<Kernel> cuda::loadConditionSetter(const Context &context) {
  Context::Scope scope(context);
  auto kernel = std::make_unique<Kernel>(context);
  getDriver().cuModuleLoadData(&kernel->module, setterPTX);
  getDriver().cuModuleGetFunction(&kernel->function, kernel->module,
                                  "set_condition");
  return kernel;
}

static CUDA_KERNEL_NODE_PARAMS describeCall(CUfunction function,
                                            uint32_t blocks, uint32_t threads,
                                            void **arguments) {
  CUDA_KERNEL_NODE_PARAMS params{};
  params.func = function;
  params.gridDimX = blocks;
  params.blockDimX = threads;
  params.gridDimY = params.gridDimZ = params.blockDimY = params.blockDimZ = 1;
  params.kernelParams = arguments;
  return params;
}

void KernelNode::passGenerated(const Device::Launch &launch) {
  for (const DeviceAddress &argument : launch.arguments)
    pointers.push_back(const_cast<DeviceAddress *>(&argument));
  // A map holds its buffer's address, so each binding gets new ones.
  for (const schema::TensorMapT &map : launch.maps)
    maps.push_back(encode(map, launch.arguments[map.argument]));
  for (CUtensorMap &map : maps)
    pointers.push_back(&map);
  for (const uint32_t &size : launch.sizes)
    pointers.push_back(const_cast<uint32_t *>(&size));
}

/// The driver reads as many of a number's low bytes as its parameter has.
void KernelNode::passCustom(const Device::Launch &launch,
                            const schema::CustomCallT &call) {
  for (const auto &parameter : call.parameters)
    pointers.push_back(parameter->argument < 0
                           ? &parameter->bits
                           : const_cast<DeviceAddress *>(
                                 &launch.arguments[parameter->argument]));
  std::tie(params.gridDimX, params.gridDimY, params.gridDimZ) =
      std::tie(call.grid[0], call.grid[1], call.grid[2]);
  std::tie(params.blockDimX, params.blockDimY, params.blockDimZ) =
      std::tie(call.block[0], call.block[1], call.block[2]);
}

KernelNode::KernelNode(const Device::Launch &launch) {
  const schema::KernelT &info = *launch.kernel->info;
  const auto &kernel = *static_cast<const Kernel *>(launch.kernel);
  params = describeCall(kernel.function, launch.blocks, info.threads, nullptr);
  if (info.custom)
    passCustom(launch, *info.custom);
  else
    passGenerated(launch);
  params.kernelParams = pointers.data();
  bool isSpread = !launch.edges.empty() && launch.blocks <= kernel.loneBlocks;
  params.sharedMemBytes = isSpread ? kernel.loneBytes : info.shared_bytes;
}

GraphNodes::GraphNodes(CUgraph graph, std::span<const Device::Launch> launches,
                       std::span<const CUgraphNode> before,
                       const Kernel *setter)
    : all(launches.size()), root(graph), launches(launches), setter(setter) {
  last = addRange(graph, 0, launches.size(), before);
}

std::vector<CUgraphNode>
GraphNodes::addRange(CUgraph graph, size_t first, size_t end,
                     std::span<const CUgraphNode> before) {
  std::vector<CUgraphNode> unfollowed(end - first);
  for (size_t index = first; index < end; index += launches[index].body + 1) {
    const Device::Launch &launch = launches[index];
    std::span own = before.first(launch.edges.empty() ? before.size() : 0);
    if (launch.kernel)
      addKernel(graph, index, own);
    else
      addLoop(graph, index, own);
    unfollowed[index - first] = all[index];
    for (schema::Edge edge : launch.edges)
      unfollowed[edge.launch() - first] = nullptr;
  }
  std::erase(unfollowed, nullptr);
  return unfollowed;
}

void GraphNodes::addKernel(CUgraph graph, size_t index,
                           std::span<const CUgraphNode> before) {
  KernelNode node(launches[index]);
  getDriver().cuGraphAddKernelNode(&all[index], graph, before.data(),
                                   before.size(), &node.params);
  for (schema::Edge edge : launches[index].edges) {
    CUgraphEdgeData kind{};
    if (edge.early()) {
      kind.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      kind.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    getDriver().cuGraphAddDependencies_v2(graph, &all[edge.launch()],
                                          &all[index], &kind, 1);
  }
}

/// The condition is handed to the node before it, and at the end of its body.
void GraphNodes::addLoop(CUgraph graph, size_t head,
                         std::span<const CUgraphNode> before) {
  const Driver &driver = getDriver();
  CUgraphNodeParams loop{};
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
  loop.conditional.size = 1;
  driver.cuCtxGetCurrent(&loop.conditional.ctx);
  driver.cuGraphConditionalHandleCreate(&loop.conditional.handle, root,
                                        loop.conditional.ctx, 0, 0);
  auto addSetter = [&](CUgraph to, std::span<const CUgraphNode> after) {
    DeviceAddress condition = launches[head].arguments.front();
    std::array<void *, 2> arguments{&loop.conditional.handle, &condition};
    CUDA_KERNEL_NODE_PARAMS params =
        describeCall(setter->function, 1, 1, arguments.data());
    CUgraphNode node = nullptr;
    driver.cuGraphAddKernelNode(&node, to, after.data(), after.size(), &params);
    return node;
  };

  std::vector<CUgraphNode> earlier(before.begin(), before.end());
  for (schema::Edge edge : launches[head].edges)
    earlier.push_back(all[edge.launch()]);
  CUgraphNode start = addSetter(graph, earlier);
  driver.cuGraphAddNode_v2(&all[head], graph, &start, nullptr, 1, &loop);
  CUgraph body = loop.conditional.phGraph_out[0];
  addSetter(body, addRange(body, head + 1, head + 1 + launches[head].body, {}));
}
