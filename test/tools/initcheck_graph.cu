//===- initcheck_graph.cu - A correct graph that faults under initcheck ---===//
//
// Launches a kernel, allocates 24 buffers, and launches a graph of 12
// independent kernels. Under initcheck, while other processes create and
// destroy contexts, the graph sometimes ends with an illegal address, though
// the tool reports no error. `initcheck_graph churn` is such a process.
//
//   nvcc -arch=sm_90 -cubin initcheck_graph.cu
//   nvcc -arch=sm_90 initcheck_graph.cu -lcuda -o initcheck_graph
//   for i in 1 2 3; do
//     timeout 20 ./initcheck_graph churn &
//     compute-sanitizer --tool initcheck ./initcheck_graph &
//   done; wait
//
//===----------------------------------------------------------------------===//

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int branches = 12;
constexpr int floats = 8192;
constexpr size_t bytes = floats * sizeof(float);

extern "C" __global__ void sumSquares(const float *__restrict__ input,
                                      const float *__restrict__ weights,
                                      float *output, int terms) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int term = 0; term < terms; ++term) {
    float value = __ldg(input + (thread + term) % floats);
    sum += value * value * __ldg(weights + term % 1024);
  }
  output[thread] = sum;
}

static int graphs = 0;

static void check(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS)
    return;
  std::printf("error %d in %s, after %d good graphs\n", result, call, graphs);
  std::exit(1);
}
#define CHECK(call) check(call, #call)

static CUdeviceptr allocateZeros(size_t size) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, size));
  CHECK(cuMemsetD8Async(address, 0, size, nullptr));
  return address;
}

static void runGraph() {
  CUmodule module;
  CUfunction kernel;
  CHECK(cuModuleLoad(&module, "initcheck_graph.cubin"));
  CHECK(cuModuleGetFunction(&kernel, module, "sumSquares"));
  int terms = 1;

  // The fault does not appear without this launch.
  CUdeviceptr weights = allocateZeros(2 * bytes);
  CUdeviceptr scratch = weights + bytes;
  CHECK(cuStreamSynchronize(nullptr));
  void *first[] = {&weights, &weights, &scratch, &terms};
  CHECK(cuLaunchKernel(kernel, 4, 1, 1, 128, 1, 1, 0, nullptr, first, nullptr));
  CHECK(cuCtxSynchronize());

  // Nor does it with two buffers in place of these.
  CUdeviceptr buffers[2 * branches];
  for (CUdeviceptr &buffer : buffers)
    buffer = allocateZeros(bytes);
  CHECK(cuCtxSynchronize());

  CUgraph graph;
  CHECK(cuGraphCreate(&graph, 0));
  for (int i = 0; i < branches; ++i) {
    void *arguments[] = {&buffers[i], &weights, &buffers[branches + i], &terms};
    CUDA_KERNEL_NODE_PARAMS launch{kernel, 36, 1, 1, 128, 1, 1, 0, arguments};
    CUgraphNode node;
    CHECK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  }
  CUgraphExec executable;
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, nullptr));
  CHECK(cuCtxSynchronize()); // Returns 700, CUDA_ERROR_ILLEGAL_ADDRESS.

  CHECK(cuGraphExecDestroy(executable));
  CHECK(cuGraphDestroy(graph));
  for (CUdeviceptr buffer : buffers)
    CHECK(cuMemFree(buffer));
  CHECK(cuMemFree(weights));
  CHECK(cuModuleUnload(module));
}

int main(int argc, char **argv) {
  CUcontext context;
  CHECK(cuInit(0));
  while (argc > 1 && std::strcmp(argv[1], "churn") == 0) {
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuDevicePrimaryCtxRelease(0));
  }
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  for (; graphs < 300; ++graphs)
    runGraph();
  std::printf("%d good graphs\n", graphs);
}
