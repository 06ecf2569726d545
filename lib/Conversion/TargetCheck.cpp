//===- TargetCheck.cpp - Whether kernels keep to their target -------------===//
//
// Generators ask the target before they emit an op, but a kernel may also be
// written by hand. ptxas would refuse that with no source line, and the
// simulator would run it.
//
//===----------------------------------------------------------------------===//

#include "TargetCheck.h"

#include "dialects/Net/Target.h"
#include "dialects/Tile/Tile.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

/// An op that is not listed here has a lowering for every target.
static std::optional<Feature> findNeededFeature(Operation *op) {
  if (isa<PrefetchMapOp, BulkLoadOp, BulkStoreOp, BulkWaitOp>(op))
    return Feature::TMA;
  if (isa<BulkSendOp, AsyncFenceOp>(op))
    return Feature::BulkCopy;
  if (isa<WgmmaOp, WgmmaRegistersOp, WgmmaFenceOp, WgmmaCommitOp, WgmmaWaitOp>(
          op))
    return Feature::WarpgroupMma;
  if (isa<arith::TruncFOp, arith::ExtFOp>(op) &&
      (op->getOperand(0).getType().isFloat(8) ||
       op->getResult(0).getType().isFloat(8)))
    return Feature::FP8;
  if (isa<SetRegistersOp>(op))
    return Feature::RegisterSharing;
  if (isa<GridWaitOp, GridTriggerOp>(op))
    return Feature::ProgrammaticLaunch;
  if (isa<MbarrierExpectOp, MbarrierAnnounceOp, StoreAsyncOp, ClusterMapOp,
          ClusterArriveOp, ClusterWaitOp>(op))
    return Feature::TransactionBarriers;
  return std::nullopt;
}

static LogicalResult checkMma(Operation *op, const Gpu &gpu, MmaScope scope,
                              Type element, int64_t n) {
  const MmaShape *shape = net::findMma(gpu, scope, element);
  if (shape && n <= shape->n)
    return success();
  return op->emitOpError("needs an MMA shape for ")
         << element << " with N = " << n << ", which the target lacks";
}

static LogicalResult checkInstruction(Operation *op, const Gpu &gpu) {
  if (std::optional<Feature> feature = findNeededFeature(op);
      feature && !gpu.has(*feature))
    return op->emitOpError("needs the feature '")
           << net::spell(*feature) << "', which the target lacks";
  // In all these instructions, a thread has two accumulators for every four
  // columns.
  if (auto mma = dyn_cast<MmaOp>(op))
    return checkMma(op, gpu, MmaScope::Warp, mma.getElement(),
                    2 * mma.getAccumulators().getType().getNumElements());
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<WgmmaOp, WgmmaRegistersOp>([&](auto wgmma) {
        return checkMma(op, gpu, MmaScope::Warpgroup,
                        wgmma.getRhs().getType().getElementType(),
                        2 * wgmma.getAccumulators().getType().getNumElements());
      })
      .Default(success());
}

LogicalResult ferrule::checkInstructions(ModuleOp module) {
  const Gpu &gpu = net::getTarget(module);
  bool isValid = true;
  for (FuncOp func : module.getOps<FuncOp>()) {
    if (func.isBlockLevel())
      return func.emitOpError(
          "is at block level; run --tile-lower-blocks first");
    func.walk([&](Operation *op) {
      isValid &= succeeded(checkInstruction(op, gpu));
    });
  }
  return success(isValid);
}

LogicalResult ferrule::checkLaunchLimits(ModuleOp module) {
  const Gpu &gpu = net::getTarget(module);
  bool isValid = true;
  for (FuncOp func : module.getOps<FuncOp>()) {
    auto limit = [&](int64_t wanted, int64_t most, StringRef what) {
      if (wanted <= most)
        return;
      func.emitOpError("needs ")
          << wanted << " " << what << ", but the target allows " << most;
      isValid = false;
    };
    limit(func.getThreads(), gpu.maxThreads, "threads in a block");
    limit(func.getSharedBytes(), gpu.maxSharedBytes, "bytes of shared memory");
    limit(func.getCluster(), gpu.maxCluster, "blocks in a cluster");
  }
  return success(isValid);
}
