//===- HintCaches.cpp - Keeping in L2 what is read again soon -------------===//

#include "dialects/Net/Dims.h"
#include "dialects/Net/Loops.h"
#include "dialects/Net/Target.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/CacheHints.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILEHINTCACHES
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

static SmallVector<Value> listTensors(FusionOp fusion) {
  return llvm::to_vector(
      llvm::concat<Value>(fusion.getInputs(), fusion.getResults()));
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static bool canRunBackwards(FusionOp fusion) {
  return isa_and_present<tile::PointwiseAttr, tile::TransposingAttr,
                         tile::RowsAttr, tile::DirectAttr, tile::GemmAttr>(
      fusion.getScheduleAttr());
}

/// Whether the start of its tensors has left L2 by the time that it ends.
static bool leavesOnlyItsEnd(FusionOp fusion) {
  return !fusion->hasAttr(backwardsAttribute) &&
         llvm::sum_of(llvm::map_range(listTensors(fusion), sizeInBytes)) >
             surelyCachedBytes;
}

/// A reader that starts at the beginning of a large tensor has pushed the end
/// out of L2 before it gets there. So it should start at the end.
static void alternateDirections(func::FuncOp model) {
  // A smaller tensor is not worth a second copy of a kernel.
  constexpr int64_t minBytes = 8 << 20;
  DenseSet<Value> dependent = findInputDependent(model);
  DenseMap<Value, FusionOp> lastVisitors;
  for (FusionOp fusion : model.getOps<FusionOp>()) {
    FusionOp latest;
    for (Value input : fusion.getInputs())
      if (FusionOp visitor = lastVisitors.lookup(input);
          visitor && (!latest || latest->isBeforeInBlock(visitor)))
        latest = visitor;
    if (latest && leavesOnlyItsEnd(latest) && canRunBackwards(fusion))
      fusion->setAttr(backwardsAttribute, UnitAttr::get(model.getContext()));
    for (Value tensor : listTensors(fusion))
      if (dependent.contains(tensor) && sizeInBytes(tensor) >= minBytes)
        lastVisitors[tensor] = fusion;
  }
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// The numbers of the inputs that are weights which no other launch reads.
static SmallVector<int64_t> listOwnWeights(FusionOp fusion) {
  constexpr int64_t minBytes = 64 << 10;
  SmallVector<int64_t> numbers;
  for (auto [number, input] : llvm::enumerate(fusion.getInputs()))
    if (isInvariant(input) && input.hasOneUse() &&
        sizeInBytes(input) >= minBytes)
      numbers.push_back(static_cast<int64_t>(number));
  return numbers;
}

/// Weights that will have left L2 before their next use should not take
/// activations and the kernels' code with them.
static void evictWeightsFirst(func::FuncOp model) {
  // With more rows, a launch itself comes back to its weights much later.
  constexpr int64_t maxRows = 2048;
  // Of weights, which few multiprocessors share, L2 holds up to so much.
  constexpr int64_t mostCachedBytes = 40 << 20;
  DenseSet<Value> dependent = findInputDependent(model);
  LoopNest nest(model.front());
  auto products =
      llvm::filter_to_vector(model.getOps<FusionOp>(), [&](FusionOp fusion) {
        return dependent.contains(fusion.getResult(0)) &&
               Anchors(*fusion.getBody()).contraction;
      });
  DenseMap<Operation *, int64_t> bytesByLoop;
  for (FusionOp fusion : products)
    for (int64_t number : listOwnWeights(fusion))
      bytesByLoop[nest.getLoop(fusion)] +=
          sizeInBytes(fusion.getInputs()[number]);
  for (FusionOp fusion : products) {
    Contraction shape(Anchors(*fusion.getBody()).contraction);
    SmallVector<int64_t> numbers = listOwnWeights(fusion);
    if (!numbers.empty() &&
        bytesByLoop.lookup(nest.getLoop(fusion)) > mostCachedBytes &&
        shape.positions.expectSize(shape.op) <= maxRows)
      fusion->setAttr(evictFirstAttribute,
                      DenseI64ArrayAttr::get(model.getContext(), numbers));
  }
}

namespace {
struct TileHintCaches
    : ModelPass<ferrule::impl::TileHintCachesBase<TileHintCaches>> {
  void runOnModel(func::FuncOp model) override {
    if (!hasDims(model))
      alternateDirections(model);
    // Other GPUs' caches range from 4 to over 100 MB, and may hold the weights.
    if (getTarget(model).has(Feature::TMA))
      evictWeightsFirst(model);
  }
};
} // namespace
