//===- FoldUpsampling.cpp - Convolutions of repeated elements -------------===//
//
// Repeating each element s times is inserting s - 1 zeros after it, and then a
// convolution with s ones. Those ones can go into the weights that follow.
//
//===----------------------------------------------------------------------===//

#include "dialects/Net/Box.h"
#include "ferrule/Analysis/IndexSpace.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFOLDUPSAMPLING
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {
/// A tensor whose elements are each repeated by `factors` along its axes.
struct Upsampling {
  Value source;
  Shape factors;
};
} // namespace

static std::optional<Upsampling> findUpsampling(Value value) {
  IndexSpace space(value.getContext());
  Index dims = space.addDims(shapeOf(value));
  Index index = dims;
  std::optional<Upsampling> found;
  for (Value source = value; auto view = source.getDefiningOp<View>();) {
    source = view->getOperand(0);
    index = space.apply(view.getIndexMap(), index);
    if (!space.isWithin(index, shapeOf(source)))
      break;
    Upsampling own{source, {}};
    for (auto [dim, read, large, small] :
         llvm::zip(dims, index, shapeOf(value), shapeOf(source)))
      if (large % small == 0 &&
          read == space.simplify(dim.floorDiv(large / small)))
        own.factors.push_back(large / small);
    if (rankOf(source) == rankOf(value) && own.factors.size() == dims.size() &&
        sizeOf(source) < sizeOf(value))
      found = own;
  }
  return found;
}

/// The summed dimension t, if `op` reads `axis` of its first operand at
/// `p + t + c`, and t is a whole axis of the weights.
static std::optional<unsigned> findTap(ContractOp op, unsigned axis) {
  AffineMap map = op.getLhsMap();
  Shape domain = getDomain(op);
  IndexSpace space(op.getContext());
  Index dims = space.addDims(domain);
  IndexSpace::Sum read = space.decompose(space.apply(map, dims)[axis]);
  SmallVector<unsigned> used;
  for (auto [atom, factor] : read.terms)
    if (factor == 1 && atom->kind == AffineExprKind::DimId)
      used.push_back(llvm::find(dims, atom->expr) - dims.begin());
  llvm::sort(used);
  if (read.terms.size() != 2 || used.size() != 2 || used[0] >= rankOf(op) ||
      used[1] < rankOf(op) || map.dropResult(axis).isFunctionOfDim(used[1]))
    return std::nullopt;
  std::optional<unsigned> own = op.getRhsMap().getResultPosition(
      getAffineDimExpr(used[1], op.getContext()));
  if (!own || shapeOf(op.getRhs())[*own] != domain[used[1]] ||
      op.getRhsMap().dropResult(*own).isFunctionOfDim(used[1]))
    return std::nullopt;
  return used[1];
}

static void fold(ContractOp op, const Upsampling &upsampling) {
  constexpr int64_t maxFactor = 4;
  TensorBuilder b(op);
  Value weights = b.widen(op.getRhs());
  Index reads(op.getLhsMap().getResults());
  Shape guarded(shapeOf(upsampling.source));
  Shape over(op.getOver());
  for (auto [axis, factor] : llvm::enumerate(upsampling.factors)) {
    if (factor == 1)
      continue;
    std::optional<unsigned> tap = findTap(op, axis);
    if (!tap || factor > maxFactor)
      return;
    int64_t own =
        op.getRhsMap().getResultPosition(b.getAffineDimExpr(*tap)).value_or(0);
    Value sum = b.pad(weights, own, 0, factor - 1, 0);
    for (int64_t shift : llvm::seq<int64_t>(1, factor))
      sum =
          b.make<AddOp>(sum, b.pad(weights, own, shift, factor - 1 - shift, 0));
    weights = sum;
    over[*tap - rankOf(op)] += factor - 1;
    // This is how a transposed convolution reads its input.
    AffineExpr spread = reads[axis] - (factor - 1);
    reads[axis] = spread.floorDiv(factor);
    reads.push_back(spread % factor);
    guarded.push_back(1);
  }
  if (!isWithinLimits(guarded))
    return;
  op->setOperands({b.reshape(upsampling.source, guarded),
                   b.convert(weights, elementOf(op))});
  op.setLhsMap(
      AffineMap::get(op.getLhsMap().getNumDims(), 0, reads, b.getContext()));
  op.setOver(over);
}

namespace {
struct NetFoldUpsampling
    : ModelPass<ferrule::impl::NetFoldUpsamplingBase<NetFoldUpsampling>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    DenseSet<Value> dependent = findInputDependent(model);
    for (ContractOp op : model.getOps<ContractOp>())
      if (isWideFloat(elementOf(op.getRhs())) &&
          !dependent.contains(op.getRhs()) &&
          sizeOf(op) >= minTerms / llvm::product_of(op.getOver()))
        if (std::optional<Upsampling> upsampling = findUpsampling(op.getLhs()))
          fold(op, *upsampling);
    eraseDeadOps(model.front());
  }
};
} // namespace
