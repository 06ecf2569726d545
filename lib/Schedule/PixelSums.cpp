//===- PixelSums.cpp - Products that sum over the pixels of images --------===//

#include "PixelSums.h"

#include "DepthOrder.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETORDERPIXELSUMS
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// A shorter sum is more likely one over channels.
constexpr int64_t minPixels = 256;

/// The longest dimension of an operand that no sum runs along. There is none if
/// a window's taps are summed, and not its positions.
static std::optional<int64_t> findUnsummed(ContractOp op, unsigned operand) {
  std::array maps{op.getLhsMap(), op.getRhsMap()};
  ShapeRef shape = shapeOf(op->getOperand(operand));
  Shape domain = getDomain(op);
  std::optional<int64_t> found;
  for (auto [axis, expr] : llvm::enumerate(maps[operand].getResults())) {
    int64_t kept = 1;
    int64_t summed = 1;
    for (auto [dim, extent] : llvm::enumerate(domain))
      if (expr.isFunctionOfDim(dim) && std::cmp_greater_equal(dim, rankOf(op)))
        summed *= extent;
      else if (expr.isFunctionOfDim(dim) &&
               !maps[1 - operand].isFunctionOfDim(dim))
        kept *= extent;
    if (summed > 1 && kept > summed)
      return std::nullopt;
    if (summed == 1 && kept > 1 && (!found || shape[axis] > shape[*found]))
      found = axis;
  }
  return found;
}

PixelSums ferrule::findPixelSums(func::FuncOp model) {
  PixelSums found;
  if (sizesVary(model))
    return found;
  DenseSet<Value> activations =
      findDependents(model.front(), model.getArguments());
  for (ContractOp op : model.getOps<ContractOp>()) {
    int64_t pixels = llvm::product_of(op.getOver());
    if (!elementOf(op).isFloat(16) || pixels < minPixels ||
        llvm::is_contained(op.getOver(), pixels) ||
        !activations.contains(op.getLhs()) ||
        !activations.contains(op.getRhs()))
      continue;
    std::optional<int64_t> first = findUnsummed(op, 0);
    std::optional<int64_t> second = findUnsummed(op, 1);
    if (first && second)
      found[op] = {*first, *second};
  }
  return found;
}

/// Whether an operand has more or fewer pixels than the sum takes, or has them
/// in other places.
static bool hasWindows(ContractOp op, AffineMap map) {
  IndexSpace space(op.getContext());
  return llvm::any_of(
      space.apply(map, space.addDims(getDomain(op))), [](AffineExpr position) {
        return !isa<AffineDimExpr, AffineConstantExpr>(position);
      });
}

/// The last dimension of the result that takes several values.
static unsigned findLastDim(ContractOp op) {
  unsigned dim = rankOf(op) - 1;
  while (dim > 0 && shapeOf(op)[dim] == 1)
    --dim;
  return dim;
}

/// Has the result come with its taps first, and with the second operand's
/// channels last. The first operand's lie along `axis`.
static void putTapsFirst(ContractOp op, int64_t axis) {
  auto getRank = [&](int64_t dim) {
    if (op.getRhsMap().isFunctionOfDim(dim))
      return op.getLhsMap().isFunctionOfDim(dim) ? 0 : 3;
    return op.getLhsMap().getResult(axis).isFunctionOfDim(dim) ? 2 : 1;
  };
  auto order = llvm::to_vector(llvm::seq(rankOf(op)));
  if (llvm::none_of(order, [&](int64_t dim) {
        return getRank(dim) == 1 && shapeOf(op)[dim] > 1;
      }))
    return;
  std::ranges::stable_sort(order, {}, getRank);
  SmallVector<int64_t> back = invertPermutationVector(order);

  TensorBuilder b(op);
  Index at = identityIndex(b.getContext(), op.getLhsMap().getNumDims());
  llvm::transform(back, at.begin(),
                  [&](int64_t dim) { return b.getAffineDimExpr(dim); });
  auto rename = AffineMap::get(at.size(), 0, at, b.getContext());
  Value sums = b.make<ContractOp>(
      typeOf(op).clone(applyPermutation(shapeOf(op), order)), op.getLhs(),
      op.getRhs(), op.getLhsMap().compose(rename),
      op.getRhsMap().compose(rename), op.getOver(), op.getPrecisionAttr());
  replaceOp(op, b.make<TransposeOp>(sums, back));
}

namespace {
struct NetOrderPixelSums
    : ModelPass<ferrule::impl::NetOrderPixelSumsBase<NetOrderPixelSums>> {
  void runOnModel(func::FuncOp model) override {
    for (auto [op, axes] : findPixelSums(model)) {
      // Otherwise, a tile's columns should be adjacent in the result.
      bool swaps = !hasWindows(op, op.getLhsMap()) &&
                   (hasWindows(op, op.getRhsMap()) ||
                    !op.getRhsMap().isFunctionOfDim(findLastDim(op)));
      if (swaps)
        swapOperands(op);
      putTapsFirst(op, axes[swaps ? 1 : 0]);
    }
  }
};
} // namespace
