//===- PackWeights.cpp - Streamed weights in the order of their use -------===//
//
// In one step, a thread needs a *slab* of weights: those of its channels and
// all taps, at one depth. The packed tensor is
//
//   [channel / channels][slab element / vector][depth][slab element % vector]
//
// so that threads at consecutive depths read consecutive vectors.
//
//===----------------------------------------------------------------------===//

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
/// The two directions of the packed layout.
class Packing {
public:
  Packing(ContractOp op, int64_t channels)
      : shape(op), context(op.getContext()), channels(channels),
        taps(shape.taps.getSize()),
        vector(std::gcd(channels * taps,
                        tile::vectorBytes / bytesOf(elementOf(op)))) {}

  Shape getShape() const {
    return {shape.channels.getSize() / channels, channels * taps / vector,
            shape.depth.getSize(), vector};
  }

  /// From a packed index to one of the original weight.
  AffineMap getSourceMap() {
    Index at = identityIndex(context, 4);
    AffineExpr element = at[1] * vector + at[3];
    Index index = shape.getIndex(at[0] * channels + element.floorDiv(taps),
                                 getAffineConstantExpr(0, context), at[2],
                                 element % taps);
    return shape.op.getRhsMap().compose(AffineMap::get(4, 0, index, context));
  }

  /// From the contraction's index to a packed one.
  AffineMap getReadMap() {
    unsigned dims = shape.op.getRhsMap().getNumDims();
    Index at = identityIndex(context, dims);
    AffineExpr channel = shape.channels.gather(context, at);
    AffineExpr element =
        channel % channels * taps + shape.taps.gather(context, at);
    return AffineMap::get(dims, 0,
                          {channel.floorDiv(channels), element.floorDiv(vector),
                           shape.depth.gather(context, at), element % vector},
                          context);
  }

private:
  Contraction shape;
  MLIRContext *context;
  int64_t channels, taps, vector;
};
} // namespace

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

static void pack(FusionOp fusion, tile::StreamAttr schedule) {
  ContractOp op = Anchors(*fusion.getBody()).contraction;
  SmallVector<Operation *> views;
  Value source = op.getRhs();
  for (; source.getDefiningOp<View>(); source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  auto argument = dyn_cast<BlockArgument>(source);
  Value weight =
      argument ? fusion.getOperand(argument.getArgNumber()) : Value();
  if (!weight || !isa_and_present<WeightOp, ConstantOp, PreparedOp>(
                     weight.getDefiningOp()))
    return;
  // The unpacked value need not outlive the prepare plan on our account.
  if (auto prepared = weight.getDefiningOp<PreparedOp>())
    weight = prepared.getInput();

  OpBuilder builder(fusion);
  IRMapping outside;
  outside.map(source, weight);
  SmallVector<Operation *> ops;
  for (Operation *view : llvm::reverse(views))
    ops.push_back(builder.clone(*view, outside));
  Packing packing(op, schedule.getChannels());
  auto remap = RemapOp::create(
      builder, op.getLoc(), typeOf(op).clone(packing.getShape()),
      outside.lookup(op.getRhs()), packing.getSourceMap(), APFloat(0.0));
  ops.push_back(remap);
  FusionOp packer = buildFusion(builder, ops, remap);
  packer.setScheduleAttr(chooseGenericSchedule(Anchors(*packer.getBody())));

  Value packed = getPacked(builder, packer);
  fusion.getInputsMutable().append(packed);
  op.getRhsMutable().assign(
      fusion.getBody()->addArgument(packed.getType(), op.getLoc()));
  op.setRhsMap(packing.getReadMap());
  dropUnusedInputs(fusion);
}

namespace {
struct TilePackWeights : ferrule::impl::TilePackWeightsBase<TilePackWeights> {
  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Attribute schedule = fusion.getScheduleAttr();
      if (failed(verifySchedule(fusion, *fusion.getBody(), schedule)))
        return signalPassFailure();
      if (auto stream = dyn_cast<tile::StreamAttr>(schedule))
        pack(fusion, stream);
    }
    for (Block &block : getOperation())
      eraseDeadOps(block);
  }
};
} // namespace
