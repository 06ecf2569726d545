//===- PlaceConcats.cpp - Kernels that write straight into a concat -------===//

#include "dialects/Net/Dims.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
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

static bool hasAnchor(FusionOp fusion) {
  return Anchors(*fusion.getBody()).getLast();
}

/// The concat that `fusion` stores, in whatever order.
static ConcatOp findConcat(FusionOp fusion) {
  Value value = getYielded(fusion->getResult(0));
  while (isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return hasAnchor(fusion) ? nullptr : value.getDefiningOp<ConcatOp>();
}

/// Builds the `net.place` of an input of `concat` in the fusion's `result`, if
/// that has a stride for each of its axes.
static Value buildPlace(TensorBuilder &b, ConcatOp concat, size_t number,
                        Value result) {
  Value input = concat.getInputs()[number];
  int64_t axis = axisOf(concat);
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

/// Where `part` puts each element of its one input. It is null unless that can
/// be read there as well as before: in the same order, and in whole vectors.
static AffineMap findPlaces(FusionOp part) {
  constexpr int64_t vectorBytes = 16;
  Value input = part.getBody()->getArgument(0);
  PlaceOp place = findPlace(part.getResult(0));
  auto isAligned = [&](int64_t offset) {
    return offset * bytesOf(elementOf(input)) % vectorBytes == 0;
  };
  if (!llvm::all_of(part.getBody()->without_terminator(),
                    llvm::IsaPred<ReshapeOp, TransposeOp, PlaceOp>) ||
      !isAligned(place.getAt()) ||
      !llvm::all_of(place.getStrides().drop_back(), isAligned))
    return {};
  MLIRContext *context = part.getContext();
  IndexSpace space(context);
  Index dims = space.addDims(shapeOf(input));
  Index index = pushIndex(space, input, dims, place.getInput());
  if (space.simplify(
          net::linearize(context, index, shapeOf(place.getInput()))) !=
      space.simplify(net::linearize(context, dims, shapeOf(input))))
    return {};
  return AffineMap::get(dims.size(), 0,
                        space.simplify(place.locate(index))
                            .replaceDims(IndexSpace::listAxes(dims)));
}

/// Has the fusions that read `value` find it at `places` in `placed`.
static void redirectReaders(Value value, Value placed, AffineMap places) {
  for (OpOperand &use : llvm::make_early_inc_range(value.getUses())) {
    Block *body = cast<FusionOp>(use.getOwner()).getBody();
    Value input = body->getArgument(use.getOperandNumber());
    use.set(placed);
    input.setType(placed.getType());
    auto builder = ImplicitLocOpBuilder::atBlockBegin(input.getLoc(), body);
    auto view =
        RemapOp::create(builder, typeOf(value), input, places, APFloat(0.0));
    input.replaceAllUsesExcept(view, view);
  }
}

namespace {

class ConcatPlacer {
public:
  explicit ConcatPlacer(Block &body) : nest(body) {}
  void place(FusionOp whole);

private:
  /// The fusion that makes `part`'s one input, with `part` as a further result.
  /// One with no anchor can keep only that, so its readers must follow.
  OwningOpRef<FusionOp> absorb(FusionOp part, EnterOp loop) const;

  LoopNest nest;
};

} // namespace

OwningOpRef<FusionOp> ConcatPlacer::absorb(FusionOp part, EnterOp loop) const {
  auto maker = part.getInputs().size() == 1
                   ? part.getOperand(0).getDefiningOp<FusionOp>()
                   : nullptr;
  if (!maker || nest.getLoop(maker) != loop)
    return nullptr;
  if (hasAnchor(maker))
    return absorbFusion(maker, part);
  auto isFree = [](Operation *op) {
    return isa<FusionOp>(op) && !cast<FusionOp>(op).getScheduleAttr();
  };
  if (!isFree(maker) || !llvm::all_of(maker->getUsers(), isFree) ||
      findConcat(maker) || findPlace(maker.getResult(0)) ||
      findOverwritten(maker.getResult(0)) || !findPlaces(part))
    return nullptr;
  return joinFusions(maker, part, /*keepsMade=*/false);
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
    if (hasAnchor(joined))
      maker->replaceAllUsesWith(joined.getResults().drop_back());
    else
      redirectReaders(maker->getResult(0), joined.getResult(0),
                      findPlaces(part));
    part.replaceAllUsesWith(joined.getResults().take_back());
    nest.add(joined, loop);
  }
}

namespace {
struct NetPlaceConcats
    : ModelPass<ferrule::impl::NetPlaceConcatsBase<NetPlaceConcats>> {
  void runOnModel(func::FuncOp model) override {
    if (sizesVary(model))
      return;
    Block &body = model.front();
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
