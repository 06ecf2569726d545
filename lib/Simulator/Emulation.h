//===- Emulation.h - What the emulated instructions share -----------------===//

#ifndef FERRULE_LIB_SIMULATOR_EMULATION_H
#define FERRULE_LIB_SIMULATOR_EMULATION_H

#include "Cluster.h"
#include "ferrule/Support/Error.h"

namespace ferrule::sim {

inline Thread &self() { return Cluster::getCurrent().getThread(); }

template <typename... Parts>
[[noreturn]] void fault(const Parts &...parts) {
  throw Error(FERRULE_DEVICE_ERROR, parts...);
}

/// Arrives at `barrier`, and waits for it to open.
void synchronize(Barrier &barrier, const char *source);

/// The block of the cluster whose shared memory holds `address`.
const Block &findOwner(const void *address, const char *source);
TransactionBarrier &findMbarrier(const void *address, const char *source);
/// Adds to the bytes that `barrier` waits for. Those that land are negative.
void countBytes(TransactionBarrier &barrier, int64_t announced);

float roundToTF32(float value);
/// An element as the tensor cores read it.
float decode(const std::byte *place, DType type);
/// Adds one instruction's `sum` of products of `type`. For integers that is
/// exact, and the accumulator has the bits of an i32.
void accumulate(float &accumulator, float sum, DType type);

/// Where a swizzle of `span` bytes puts the byte at `offset` in shared memory:
/// address bits from 7 up are XORed onto those from 4 up.
inline size_t swizzle(size_t offset, size_t span) {
  return offset ^ (offset >> 7 & (span / 16 - 1)) << 4;
}

/// The 16 bytes at `offset`, as TMA or the tensor cores read them.
inline const std::byte *readAsynchronously(const Block &block, size_t offset,
                                           const char *source) {
  if (offset + 16 > block.shared.size())
    fault("reads byte ", offset, " of ", block.shared.size(),
          " in shared memory, out of bounds, for ", source);
  if (block.unfenced[offset / 16] != 0)
    fault("reads shared memory asynchronously with no fence after a thread's "
          "access to it, for ",
          source);
  return &block.shared[offset];
}

/// Emulated instructions, by the symbols that kernels call.
struct Functions {
  template <typename Function>
  void define(const std::string &name, Function *function) {
    symbols["ferrule_sim_" + name] = reinterpret_cast<void *>(function);
  }

  std::map<std::string, void *> symbols;
};

void defineTma(Functions &functions);
void defineTensorCores(Functions &functions);
void defineWarpOps(Functions &functions);

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_EMULATION_H
