//===- SplitOperands.cpp - Products as accurate as f32, in TF32 -----------===//
//
// With each operand as a leading part and a rest, both of which TF32 holds,
//
//   a b = a.lead b.rest + a.rest b.lead + a.lead b.lead
//
// within 2^-21. The three products are one contraction with three times the K.
//
//===----------------------------------------------------------------------===//

#include "Trial.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILESPLITOPERANDS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

constexpr int64_t planes = 3;

namespace {
/// A summed dimension that is the index of one whole axis of each operand.
struct Depth {
  size_t number;
  std::array<int64_t, 2> axes;
};
} // namespace

static std::optional<Depth> findDepth(ContractOp op) {
  std::optional<Depth> longest;
  for (auto [number, extent] : llvm::enumerate(op.getOver())) {
    unsigned dim = rankOf(op) + number;
    auto findAxis = [&](Value operand, AffineMap map) -> int64_t {
      std::optional<unsigned> axis =
          map.getResultPosition(getAffineDimExpr(dim, op.getContext()));
      return axis && shapeOf(operand)[*axis] == extent &&
                     !map.dropResult(*axis).isFunctionOfDim(dim)
                 ? int64_t{*axis}
                 : -1;
    };
    Depth depth{number,
                {findAxis(op.getLhs(), op.getLhsMap()),
                 findAxis(op.getRhs(), op.getRhsMap())}};
    if (!llvm::is_contained(depth.axes, -1) &&
        llvm::isInt<32>(planes * extent) &&
        (!longest || extent > op.getOver()[longest->number]))
      longest = depth;
  }
  return longest;
}

/// The `parts` of `operand`, one after another along `axis`.
static Value stackParts(TensorBuilder &b, Value operand, int64_t axis,
                        Value parts) {
  Shape shape(shapeOf(operand));
  Shape apart{llvm::product_of(ShapeRef(shape).take_front(axis)), 1,
              shape[axis],
              llvm::product_of(ShapeRef(shape).drop_front(axis + 1))};
  shape[axis] *= planes;
  return b.reshape(
      b.make<TF32PartOp>(b.reshape(operand, apart), b.alongAxis(parts, 1, 4)),
      shape);
}

static ContractOp buildSplit(ContractOp op, Depth depth) {
  TensorBuilder b(op);
  // The second operand's parts are 1, 0 and 2.
  Value first = b.count(planes);
  Value second = b.make<RemapOp>(
      first.getType(), first,
      AffineMap::get(1, 0, (b.getAffineDimExpr(0) * 2 + 1) % planes),
      APFloat(0.0));
  Value lhs = stackParts(b, op.getLhs(), depth.axes[0], first);
  Value rhs = stackParts(b, op.getRhs(), depth.axes[1], second);
  Shape over(op.getOver());
  over[depth.number] *= planes;
  return ContractOp::create(
      b, op.getType(), lhs, rhs, op.getLhsMap(), op.getRhsMap(), over,
      PrecisionAttr::get(b.getContext(), Precision::Split));
}

namespace {

struct TileSplitOperands
    : ModelPass<ferrule::impl::TileSplitOperandsBase<TileSplitOperands>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    // Prices are for one size.
    if (sizesVary(model))
      return;
    DenseSet<Value> dependent = findInputDependent(model);
    FusionPrices known;
    int64_t room = maxWeightBytes;
    for (ContractOp op : llvm::to_vector(model.getOps<ContractOp>()))
      if (op.getPrecision() == Precision::F32 && dependent.contains(op) &&
          Choice::of(op).reading == Reading::Tiled &&
          !findUnpacking(op.getRhs()))
        if (std::optional<Depth> depth = findDepth(op))
          consider(op, *depth, dependent, known, room);
    eraseDeadOps(model.front());
  }

  void consider(ContractOp op, Depth depth, DenseSet<Value> &dependent,
                FusionPrices &known, int64_t &room) const {
    // FMAs do this many terms in about the time of one more launch.
    constexpr int64_t leastTerms = 1 << 26;
    if (!always && sizeOf(op) < leastTerms / llvm::product_of(op.getOver()))
      return;
    const Prices &prices = getPrices(getTarget(op));
    double time = 0;
    int64_t weightBytes = 0;
    for (Value operand : op.getOperands()) {
      int64_t bytes = sizeOf(operand) * int64_t{sizeof(float)};
      if (dependent.contains(operand))
        time += prices.launch + prices.genericByte * ((1 + planes) * bytes);
      else
        weightBytes += planes * bytes;
    }
    if (weightBytes > room)
      return;
    auto price = [&](ContractOp product) {
      return known.get(
          Trial::asMatrices(product, !dependent.contains(op.getRhs()))
              .getFusion(),
          /*strict=*/false);
    };
    ContractOp split = buildSplit(op, depth);
    if (!always && time + price(split) >= price(op))
      return;
    remark::passed(op.getLoc(), aboutFamily)
        << "its operands are split into TF32 parts, which is as accurate as "
           "FMAs and faster";
    room -= weightBytes;
    op.replaceAllUsesWith(split.getResult());
    dependent.insert(split);
  }
};

} // namespace
