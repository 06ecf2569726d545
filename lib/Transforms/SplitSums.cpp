//===- SplitSums.cpp - Long sums with few results over many blocks --------===//

#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

namespace ferrule {
#define GEN_PASS_DEF_NETSPLITSUMS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// A cluster splits a sum into this many parts with no further launch.
constexpr int64_t clusterParts = 8;

/// How many parts of its sum would give each multiprocessor a tile of `op`.
static int64_t countWantedParts(ContractOp op, int64_t minTerms) {
  constexpr int64_t side = 128;
  Contraction shape(op);
  int64_t rows = shape.positions.getSize();
  int64_t tiles =
      shape.channels.getSize() / shape.siblings * divideCeilSigned(rows, side) *
      divideCeilSigned(shape.siblings, rows > maxStreamedRows ? side : 8);
  int64_t parts = std::min<int64_t>(shape.getTarget().multiprocessors / tiles,
                                    llvm::product_of(op.getOver()) / minTerms);
  return std::max<int64_t>(parts, 1);
}

/// Whether `op` takes longer than a launch, and several states of its size are
/// updated from it element by element. Tiles would read and write all those
/// while the tensor cores rest.
static bool feedsOptimizer(ContractOp op) {
  constexpr int64_t minProducts = 1 << 29;
  if (op.getOver().empty() ||
      sizeOf(op) * llvm::product_of(op.getOver()) < minProducts)
    return false;
  SetVector<Value> reached(llvm::from_range, op->getResults());
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers())
      if (isa<Elementwise, ReshapeOp, TransposeOp>(user) &&
          sizeOf(user->getResult(0)) == sizeOf(op))
        reached.insert(user->getResult(0));
  return llvm::count_if(reached, isUpdate) > 1;
}

/// Has `op` give a result for each of so many `parts` of its summed dimension
/// `number`, and adds those up.
static Value split(ContractOp op, size_t number, int64_t parts) {
  TensorBuilder b(op);
  Shape shape(shapeOf(op));
  shape.insert(shape.begin(), parts);
  Shape over(op.getOver());
  over[number] /= parts;
  Index at =
      identityIndex(b.getContext(), std::ssize(shape) + std::ssize(over));
  AffineExpr &term = at[shape.size() + number];
  term = at.front() * over[number] + term;
  auto original =
      AffineMap::get(at.size(), 0, IndexRef(at).drop_front(), b.getContext());
  Value sums = b.make<ContractOp>(typeOf(op).clone(shape), op.getLhs(),
                                  op.getRhs(), op.getLhsMap().compose(original),
                                  op.getRhsMap().compose(original), over,
                                  op.getPrecisionAttr());
  sums.getDefiningOp()->setAttr(partsAttribute, b.getUnitAttr());
  return b.convert(b.make<ReduceOp>(ReduceKind::Sum,
                                    b.make<StoredOp>(b.promote(sums)),
                                    ShapeRef(int64_t{0})),
                   elementOf(op));
}

/// Splits the first summed dimension that nearly as many parts divide.
static Value trySplit(ContractOp op, int64_t wanted) {
  for (auto [number, extent] : llvm::enumerate(op.getOver())) {
    unsigned dim = rankOf(op) + number;
    if (!op.getLhsMap().isFunctionOfDim(dim) ||
        !op.getRhsMap().isFunctionOfDim(dim))
      continue;
    // Parts that start on whole vectors come first.
    for (int64_t unit : {8, 1})
      for (int64_t parts = wanted; 3 * parts > wanted; --parts)
        if (extent % (parts * unit) == 0)
          return split(op, number, parts);
  }
  return nullptr;
}

namespace {
struct NetSplitSums : ModelPass<ferrule::impl::NetSplitSumsBase<NetSplitSums>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    if (sizesVary(model))
      return;
    for (ContractOp op : llvm::to_vector(model.getOps<ContractOp>())) {
      Shape larger(shapeOf(op));
      larger.push_back(countWantedParts(op, std::max<int64_t>(minTerms, 1)));
      bool needsOwnLaunch = feedsOptimizer(op);
      if ((larger.back() < 2 * clusterParts && !needsOwnLaunch) ||
          !isWithinLimits(larger))
        continue;
      if (Value sum = trySplit(op, larger.back()))
        replaceOp(op, sum);
      else if (needsOwnLaunch)
        replaceOp(op, split(op, 0, 1));
    }
  }
};
} // namespace
