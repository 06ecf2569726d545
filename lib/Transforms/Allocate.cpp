//===- Allocate.cpp - Offsets for buffers ---------------------------------===//

#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace ferrule::plan;

namespace ferrule {
#define GEN_PASS_DEF_PLANALLOCATE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// What CUDA's own allocations have, and a whole number of cache lines.
constexpr int64_t alignment = 256;

static int64_t roomFor(BufferOp buffer) {
  return llvm::divideCeilSigned(buffer.getBytes(), alignment) * alignment;
}

/// Lays out the buffers of the given storages in `block` one after another.
static void placeInTurn(Block &block, std::initializer_list<Storage> storages) {
  int64_t offset = 0;
  for (BufferOp buffer : block.getOps<BufferOp>())
    if (llvm::is_contained(storages, buffer.getStorage())) {
      buffer.setOffset(offset);
      offset += roomFor(buffer);
    }
}

namespace {
/// A temporary buffer, and the first and last launch that use it.
struct Life {
  BufferOp buffer;
  size_t first = 0, last = 0;
  int64_t offset = 0;
};
} // namespace

static SmallVector<Life> findLives(SequenceOp sequence) {
  llvm::MapVector<Operation *, Life> lives;
  for (auto [time, launch] : llvm::enumerate(sequence.getOps<LaunchOp>()))
    for (BufferOp buffer : launch.getBuffers())
      if (buffer.getStorage() == Storage::Temporary)
        lives.insert({buffer, {buffer, time}}).first->second.last = time;
  return llvm::to_vector(llvm::make_second_range(lives));
}

/// Puts each temporary, largest first, at the lowest offset that is free for
/// all of its life.
static void placeByLife(SequenceOp sequence) {
  SmallVector<Life> lives = findLives(sequence);
  llvm::stable_sort(lives, [](Life a, Life b) {
    return a.buffer.getBytes() > b.buffer.getBytes();
  });
  SmallVector<Life> placed; // By offset.
  for (Life life : lives) {
    for (const Life &other : placed)
      if (other.first <= life.last && life.first <= other.last &&
          other.offset < life.offset + roomFor(life.buffer))
        life.offset =
            std::max(life.offset, other.offset + roomFor(other.buffer));
    life.buffer.setOffset(life.offset);
    placed.insert(llvm::partition_point(placed,
                                        [&](const Life &other) {
                                          return other.offset < life.offset;
                                        }),
                  life);
  }
}

namespace {
struct PlanAllocate : ferrule::impl::PlanAllocateBase<PlanAllocate> {
  void runOnOperation() override {
    Block &program = *getOperation().getBody();
    placeInTurn(program, {Storage::Weight, Storage::Constant});
    placeInTurn(program, {Storage::Prepared});
    for (SequenceOp sequence : program.getOps<SequenceOp>()) {
      placeInTurn(*sequence.getBody(), {Storage::State});
      placeByLife(sequence);
    }
  }
};
} // namespace
