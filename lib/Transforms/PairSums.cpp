//===- PairSums.cpp - Two sums over the same terms in one pass ------------===//

#include "Recomputation.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETPAIRSUMS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// A reduction like `plain`, of its terms times weights that are there before
/// it.
static ReduceOp findWeighted(ReduceOp plain) {
  Value terms = plain.getInput();
  for (Operation *user : terms.getUsers()) {
    auto product = dyn_cast<MulOp>(user);
    if (!product || product.getLhs() != terms || !product->hasOneUse() ||
        product.getRhs().getType() != terms.getType())
      continue;
    Operation *weights = product.getRhs().getDefiningOp();
    if (auto other = dyn_cast<ReduceOp>(*product->user_begin());
        other && other.getProperties() == plain.getProperties() &&
        (!weights || weights->isBeforeInBlock(plain)))
      return other;
  }
  return nullptr;
}

static void pair(ReduceOp plain, ReduceOp weighted) {
  TensorBuilder b(plain->isBeforeInBlock(weighted) ? plain : weighted);
  int64_t rank = rankOf(plain.getInput());
  auto stack = [&](Value terms) { return b.alongAxis(terms, 0, rank + 1); };
  Value product = b.clone(*weighted.getInput().getDefiningOp())->getResult(0);
  auto axes = llvm::map_to_vector(
      plain.getAxes(), [&](int64_t axis) { return resolveAxis(axis, rank); });
  Value both = b.make<ReduceOp>(
      plain.getKind(),
      b.make<ConcatOp>(ValueRange{stack(plain.getInput()), stack(product)},
                       rank),
      axes, plain.getKeepDims());
  plain.replaceAllUsesWith(b.takeStatistic(both, 0));
  weighted.replaceAllUsesWith(b.takeStatistic(both, 1));
}

namespace {
struct NetPairSums : ModelPass<ferrule::impl::NetPairSumsBase<NetPairSums>> {
  void runOnModel(func::FuncOp model) override {
    if (sizesVary(model))
      return;
    for (ReduceOp op : llvm::to_vector(model.getOps<ReduceOp>())) {
      Shape stacked(shapeOf(op.getInput()));
      stacked.push_back(2);
      if (!llvm::is_contained({ReduceKind::Sum, ReduceKind::Mean},
                              op.getKind()) ||
          op->use_empty() || !isLarge(op.getInput()) ||
          !isWithinLimits(stacked))
        continue;
      if (ReduceOp weighted = findWeighted(op);
          weighted && !weighted->use_empty())
        pair(op, weighted);
    }
    eraseDeadOps(model.front());
  }
};
} // namespace
