//===- GraphNodes.h - Launches as the nodes of a CUDA graph ---------------===//

#ifndef FERRULE_LIB_RUNTIME_GRAPHNODES_H
#define FERRULE_LIB_RUNTIME_GRAPHNODES_H

#include "ferrule/Runtime/Cuda.h"
#include "ferrule/Runtime/Device.h"

namespace ferrule::cuda {

/// A resource that gives its handles back in the context that they came from.
template <typename Base>
struct InContext : Base {
  explicit InContext(const Context &context)
      : context(context), driver(getDriver()) {}
  const Context &context;
  const Driver &driver;
};

struct Kernel : InContext<Device::Kernel> {
  using InContext::InContext;
  ~Kernel() override;

  CUmodule module = nullptr;
  CUfunction function = nullptr;
  /// A launch that follows another, with at most `loneBlocks`, asks for so much
  /// shared memory that no two of its blocks fit on a multiprocessor.
  uint32_t loneBlocks = 0, loneBytes = 0;
};

/// Loads the kernel that hands a boolean in memory to a WHILE node.
std::unique_ptr<Kernel> loadConditionSetter(const Context &context);

/// A launch as the driver takes it. The cluster size is part of the kernel.
struct KernelNode {
  explicit KernelNode(const Device::Launch &launch);

  CUDA_KERNEL_NODE_PARAMS params{};

private:
  void passGenerated(const Device::Launch &launch);
  void passCustom(const Device::Launch &launch,
                  const schema::CustomCallT &call);

  std::vector<CUtensorMap> maps;
  std::vector<void *> pointers;
};

struct GraphNodes {
  /// Adds `launches` to `graph`. Those that follow no other follow `before`.
  /// The `setter` is needed only if there is a loop.
  GraphNodes(CUgraph graph, std::span<const Device::Launch> launches,
             std::span<const CUgraphNode> before, const Kernel *setter);

  /// The node of each launch, and those that no other follows.
  std::vector<CUgraphNode> all, last;

private:
  /// Adds the launches from `first` to before `end`, and returns the last
  /// nodes.
  std::vector<CUgraphNode> addRange(CUgraph graph, size_t first, size_t end,
                                    std::span<const CUgraphNode> before);
  void addKernel(CUgraph graph, size_t index,
                 std::span<const CUgraphNode> before);
  void addLoop(CUgraph graph, size_t head, std::span<const CUgraphNode> before);

  CUgraph root;
  std::span<const Device::Launch> launches;
  const Kernel *setter;
};

} // namespace ferrule::cuda

#endif // FERRULE_LIB_RUNTIME_GRAPHNODES_H
