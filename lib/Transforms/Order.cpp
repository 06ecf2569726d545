//===- Order.cpp - Edges between launches ---------------------------------===//

#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace ferrule::plan;

namespace ferrule {
#define GEN_PASS_DEF_PLANORDER
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static bool overlap(BufferOp a, BufferOp b) {
  if (a == b)
    return true;
  std::optional<uint64_t> aStart = a.getOffset();
  std::optional<uint64_t> bStart = b.getOffset();
  return a.getStorage() == b.getStorage() && aStart && bStart &&
         *aStart < *bStart + b.getBytes() && *bStart < *aStart + a.getBytes();
}

/// Whether `writer` writes any byte that `other` reads or writes.
static bool disturbs(LaunchOp writer, LaunchOp other) {
  for (BufferOp used : other.getBuffers())
    for (Value written : writer.getWrites())
      if (overlap(written.getDefiningOp<BufferOp>(), used))
        return true;
  return false;
}

static void order(SequenceOp sequence, bool early) {
  auto launches = llvm::to_vector(sequence.getOps<LaunchOp>());
  SmallVector<BitVector> ancestors(launches.size(), BitVector(launches.size()));
  for (auto [index, launch] : llvm::enumerate(launches)) {
    // Going from the latest back finds implied edges already covered.
    SmallVector<Value> edges;
    for (size_t before : llvm::reverse(llvm::seq(index))) {
      LaunchOp other = launches[before];
      if (ancestors[index].test(before) ||
          !(disturbs(other, launch) || disturbs(launch, other)))
        continue;
      edges.insert(edges.begin(), other.getDone());
      ancestors[index] |= ancestors[before];
      ancestors[index].set(before);
    }
    launch.getAfterMutable().assign(early ? ValueRange() : ValueRange(edges));
    launch.getEarlyMutable().assign(early ? ValueRange(edges) : ValueRange());
  }
}

namespace {
struct PlanOrder : ferrule::impl::PlanOrderBase<PlanOrder> {
  using PlanOrderBase::PlanOrderBase;

  void runOnOperation() override {
    for (SequenceOp sequence : getOperation().getOps<SequenceOp>())
      order(sequence, early && sequence.getPhase() == Phase::Run);
  }
};
} // namespace
