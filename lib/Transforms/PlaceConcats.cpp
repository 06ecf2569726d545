//===- PlaceConcats.cpp - Kernels that write straight into a concat -------===//

#include "dialects/Net/Dims.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETPLACECONCATS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// The concat that `fusion` stores, in whatever order.
static ConcatOp findConcat(FusionOp fusion) {
  Value value = getYielded(fusion->getResult(0));
  while (isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return Anchors(*fusion.getBody()).getLast() ? nullptr
                                              : value.getDefiningOp<ConcatOp>();
}

/// Builds the `net.place` of an input of `concat` in the fusion's `result`, if
/// that has a stride for each of its axes.
static Value buildPlace(TensorBuilder &b, ConcatOp concat, size_t number,
                        Value result) {
  Value input = concat.getInputs()[number];
  int64_t axis =
      resolveAxis(static_cast<int64_t>(concat.getAxis()), rankOf(concat));
  IndexSpace space(b.getContext());
  Index dims = space.addDims(shapeOf(input));
  Index index = dims;
  for (Value earlier : concat.getInputs().take_front(number))
    index[axis] = index[axis] + shapeOf(earlier)[axis];
  IndexSpace::Sum offset = space.decompose(
      net::linearize(b.getContext(), pushIndex(space, concat, index, result),
                     shapeOf(result)));
  Shape strides(dims.size());
  for (auto [atom, factor] : offset.terms) {
    if (atom->kind != AffineExprKind::DimId)
      return nullptr;
    strides[llvm::find(dims, atom->expr) - dims.begin()] = factor;
  }
  // Kernels lay their threads out along the last axis of what they store.
  auto order = llvm::to_vector(llvm::seq(rankOf(input)));
  std::ranges::stable_sort(order, {}, [&](int64_t dim) {
    return shapeOf(input)[dim] == 1 ? INT64_MIN : -strides[dim];
  });
  return PlaceOp::create(b, typeOf(result).clone(sizeOf(result)),
                         b.make<TransposeOp>(input, order), offset.constant,
                         applyPermutation(strides, order));
}

/// A fusion before `whole` for each input of its concat, or none.
static SmallVector<FusionOp> buildParts(FusionOp whole) {
  Value result = whole.getResult(0);
  SmallVector<FusionOp> parts;
  for (size_t number : llvm::seq(findConcat(whole).getInputs().size())) {
    FusionOp part = copyFusion(whole, result.getType());
    ConcatOp concat = findConcat(part);
    Operation *yield = part.getBody()->getTerminator();
    TensorBuilder b(yield);
    Value placed = buildPlace(b, concat, number, yield->getOperand(0));
    if (!placed)
      return {};
    yield->setOperand(0, placed);
    part.getResult(0).setType(placed.getType());
    dropUnusedInputs(part);
    parts.push_back(part);
  }
  return parts;
}

namespace {

class ConcatPlacer {
public:
  explicit ConcatPlacer(Block &body) : nest(body) {}
  void place(FusionOp whole);

private:
  /// The fusion that makes `part`'s one input, with `part` as a further result.
  OwningOpRef<FusionOp> absorb(FusionOp part, EnterOp loop) const;

  LoopNest nest;
  /// The loops of the fusions that `nest` does not know.
  DenseMap<Operation *, EnterOp> joinedLoops;
};

} // namespace

OwningOpRef<FusionOp> ConcatPlacer::absorb(FusionOp part, EnterOp loop) const {
  auto maker = part.getInputs().size() == 1
                   ? part.getOperand(0).getDefiningOp<FusionOp>()
                   : nullptr;
  if (!maker || joinedLoops.lookup_or(maker, nest.getLoop(maker)) != loop)
    return nullptr;
  return absorbFusion(maker, part);
}

void ConcatPlacer::place(FusionOp whole) {
  EnterOp loop = nest.getLoop(whole);
  SmallVector<FusionOp> parts = buildParts(whole);
  auto left = static_cast<size_t>(llvm::count_if(
      parts, [&](FusionOp part) { return !absorb(part, loop); }));
  if (left > 1 || left == parts.size())
    return;
  remark::passed(findConcat(whole).getLoc(), aboutFusion)
      << "the kernels that make its inputs write straight into it";
  SmallVector<Value> placed;
  for (FusionOp part : parts)
    placed.push_back(part.getResult(0));
  OpBuilder builder(whole);
  whole.replaceAllUsesWith(
      OverlayOp::create(builder, whole.getLoc(), whole.getType(0), placed));
  for (FusionOp part : parts) {
    FusionOp joined = absorb(part, loop).release();
    if (!joined)
      continue;
    Operation *maker = part.getOperand(0).getDefiningOp();
    OpBuilder(maker).insert(joined);
    maker->replaceAllUsesWith(joined.getResults().drop_back());
    part.replaceAllUsesWith(joined.getResults().take_back());
    joinedLoops[joined] = loop;
  }
}

namespace {
struct NetPlaceConcats : ferrule::impl::NetPlaceConcatsBase<NetPlaceConcats> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    if (!getDims(getOperation()).empty())
      return;
    Block &body = getOperation().front();
    ConcatPlacer placer(body);
    for (FusionOp fusion : llvm::to_vector(body.getOps<FusionOp>()))
      if (!fusion.getScheduleAttr() && findConcat(fusion) &&
          llvm::isInt<32>(sizeOf(fusion.getResult(0))) &&
          llvm::all_of(fusion->getUsers(), llvm::IsaPred<FusionOp>))
        placer.place(fusion);
    eraseDeadOps(body);
    for (FusionOp fusion : llvm::make_early_inc_range(body.getOps<FusionOp>()))
      dropUnusedResults(fusion);
  }
};
} // namespace
