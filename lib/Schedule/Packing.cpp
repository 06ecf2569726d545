//===- Packing.cpp - Layouts of weights that threads load -----------------===//

#include "ferrule/Schedule/Packing.h"

#include "LayoutEditor.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Strides.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// In one step, a streaming thread needs a *slab* of weights: those of its
/// channels and all taps, at one depth. The packed tensor is
///
///   [depth / run][slab element / vector][channel / channels][depth % run]
///   [slab element % vector]
///
/// so that the threads of a `run` of depths read consecutive vectors, and the
/// whole grid goes through memory from front to back.
Packing ferrule::packInSlabs(const Contraction &shape, int64_t channels,
                             int64_t lanes) {
  ContractOp op = shape.op;
  MLIRContext *context = op.getContext();
  int64_t taps = shape.taps.getSize();
  int64_t depths = shape.depth.getSize();
  int64_t run = depths % lanes == 0 ? lanes : depths;
  int64_t vector = std::gcd(
      channels * taps, tile::vectorBytes / bytesOf(elementOf(op.getRhs())));
  Index packed = identityIndex(context, 5);
  AffineExpr inSlab = packed[1] * vector + packed[4];
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  AffineExpr channel = shape.channels.gather(context, at);
  AffineExpr depth = shape.depth.gather(context, at);
  AffineExpr element =
      channel % channels * taps + shape.taps.gather(context, at);
  return {{depths / run, channels * taps / vector,
           shape.channels.getSize() / channels, run, vector},
          shape.getIndex(packed[2] * channels + inSlab.floorDiv(taps),
                         getAffineConstantExpr(0, context),
                         packed[0] * run + packed[3], inSlab % taps),
          {depth.floorDiv(run), element.floorDiv(vector),
           channel.floorDiv(channels), depth % run, element % vector}};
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

std::optional<Packing> ferrule::packChannelsLast(const Contraction &shape) {
  ContractOp op = shape.op;
  Shape sizes{shape.depth.getSize(), shape.taps.getSize(),
              shape.channels.getSize()};
  if (!hasGroupsLast(shape) || !canCopy(op.getRhs(), llvm::product_of(sizes)))
    return std::nullopt;
  MLIRContext *context = op.getContext();
  Index packed = identityIndex(context, 3);
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  return Packing{sizes,
                 shape.getIndex(packed[2], getAffineConstantExpr(0, context),
                                packed[0], packed[1]),
                 {shape.depth.gather(context, at),
                  shape.taps.gather(context, at),
                  shape.channels.gather(context, at)}};
}
