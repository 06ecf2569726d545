//===- PackWeights.cpp - Weights in the order of their use ----------------===//

#include "LayoutEditor.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Schedule/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILEPACKWEIGHTS
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

namespace {
/// The two directions of a packed layout.
struct Packing {
  Shape shape;
  /// The contraction's index, in terms of the packed one.
  Index source;
  /// The packed index, in terms of the contraction's.
  Index read;
};
} // namespace

/// In one step, a streaming thread needs a *slab* of weights: those of its
/// channels and all taps, at one depth. The packed tensor is
///
///   [channel / channels][slab element / vector][depth][slab element % vector]
///
/// so that threads at consecutive depths read consecutive vectors.
static Packing packInSlabs(const Contraction &shape, int64_t channels) {
  ContractOp op = shape.op;
  MLIRContext *context = op.getContext();
  int64_t taps = shape.taps.getSize();
  int64_t vector =
      std::gcd(channels * taps, tile::vectorBytes / bytesOf(elementOf(op)));
  Index packed = identityIndex(context, 4);
  AffineExpr inSlab = packed[1] * vector + packed[3];
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  AffineExpr channel = shape.channels.gather(context, at);
  AffineExpr element =
      channel % channels * taps + shape.taps.gather(context, at);
  return {{shape.channels.getSize() / channels, channels * taps / vector,
           shape.depth.getSize(), vector},
          shape.getIndex(packed[0] * channels + inSlab.floorDiv(taps),
                         getAffineConstantExpr(0, context), packed[2],
                         inSlab % taps),
          {channel.floorDiv(channels), element.floorDiv(vector),
           shape.depth.gather(context, at), element % vector}};
}

/// As [depth][tap][channel].
static Packing packChannelsLast(const Contraction &shape) {
  ContractOp op = shape.op;
  MLIRContext *context = op.getContext();
  Index packed = identityIndex(context, 3);
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  return {
      {shape.depth.getSize(), shape.taps.getSize(), shape.channels.getSize()},
      shape.getIndex(packed[2], getAffineConstantExpr(0, context), packed[0],
                     packed[1]),
      {shape.depth.gather(context, at), shape.taps.gather(context, at),
       shape.channels.gather(context, at)}};
}

/// Whether the activations of adjacent groups lie closer than those of
/// adjacent positions.
static bool hasGroupsLast(const Contraction &shape) {
  ContractOp op = shape.op;
  AffineExpr zero = getAffineConstantExpr(0, op.getContext());
  Shape strides = measureStrides(
      op.getContext(),
      {shape.channels.getSize() / shape.siblings, shape.positions.getSize()},
      [&](IndexSpace &space, IndexRef at) {
        Index index = shape.getIndex(at[0] * shape.siblings, at[1], zero, zero);
        return traceElement(space, op.getLhs(),
                            space.apply(op.getLhsMap(), index))
            .offset;
      });
  return strides[0] > 0 && strides[0] < strides[1];
}

static std::optional<Packing> choosePacking(ContractOp op, Attribute schedule) {
  Contraction shape(op);
  if (auto stream = dyn_cast<tile::StreamAttr>(schedule))
    return packInSlabs(shape, stream.getChannels());
  if (!isa<tile::DirectAttr>(schedule) || !hasGroupsLast(shape))
    return std::nullopt;
  Packing packing = packChannelsLast(shape);
  return canCopy(op.getRhs(), llvm::product_of(packing.shape))
             ? std::optional(packing)
             : std::nullopt;
}

/// The prepared result of `packer` or, where layers share a weight, of an
/// earlier fusion that packs it alike.
static Value getPacked(OpBuilder &builder, FusionOp packer) {
  for (Operation *other : packer.getOperand(0).getUsers())
    if (other != packer &&
        OperationEquivalence::isEquivalentTo(
            other, packer, OperationEquivalence::IgnoreLocations))
      for (Operation *user : other->getUsers())
        if (isa<PreparedOp>(user) && user->isBeforeInBlock(packer))
          return user->getResult(0);
  return PreparedOp::create(builder, packer.getLoc(), packer.getResult(0));
}

static void pack(FusionOp fusion, ContractOp op, const Packing &packing) {
  Value weight = findStoredWeights(op);
  if (!weight)
    return;
  SmallVector<Operation *> views;
  Value source = op.getRhs();
  for (; source.getDefiningOp<View>(); source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  // The unpacked value need not outlive the prepare plan on our account.
  if (auto prepared = weight.getDefiningOp<PreparedOp>())
    weight = prepared.getInput();

  OpBuilder builder(fusion);
  IRMapping outside;
  outside.map(source, weight);
  SmallVector<Operation *> ops;
  for (Operation *view : llvm::reverse(views))
    ops.push_back(builder.clone(*view, outside));
  auto unpack =
      AffineMap::get(packing.shape.size(), 0, packing.source, op.getContext());
  auto remap =
      RemapOp::create(builder, op.getLoc(), typeOf(op).clone(packing.shape),
                      outside.lookup(op.getRhs()),
                      op.getRhsMap().compose(unpack), APFloat(0.0));
  ops.push_back(remap);
  FusionOp packer = buildFusion(builder, ops, remap);
  packer.setScheduleAttr(chooseGenericSchedule(Anchors(*packer.getBody())));

  Value packed = getPacked(builder, packer);
  fusion.getInputsMutable().append(packed);
  op.getRhsMutable().assign(
      fusion.getBody()->addArgument(packed.getType(), op.getLoc()));
  op.setRhsMap(AffineMap::get(op.getRhsMap().getNumDims(), 0, packing.read,
                              op.getContext()));
  dropUnusedInputs(fusion);
}

namespace {
struct TilePackWeights : ferrule::impl::TilePackWeightsBase<TilePackWeights> {
  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Attribute schedule = fusion.getScheduleAttr();
      if (failed(verifySchedule(fusion, *fusion.getBody(), schedule)))
        return signalPassFailure();
      if (ContractOp op = Anchors(*fusion.getBody()).contraction)
        if (std::optional<Packing> packing = choosePacking(op, schedule))
          pack(fusion, op, *packing);
    }
    for (Block &block : getOperation())
      eraseDeadOps(block);
  }
};
} // namespace
