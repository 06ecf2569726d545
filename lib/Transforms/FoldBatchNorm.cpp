//===- FoldBatchNorm.cpp - Batch norms into the weights before them -------===//

#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFOLDBATCHNORM
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static bool sharesChannels(ConvOp conv, BatchNormOp norm) {
  return conv.getChannelsLast() == norm.getChannelsLast();
}

static bool sharesChannels(LinearOp linear, BatchNormOp norm) {
  return norm.getChannelsLast() || rankOf(linear) == 2;
}

/// Multiplies each output channel of `layer`'s weight by its gain.
static Value scaleWeight(TensorBuilder &b, Operation *layer, Value weight,
                         Value gain) {
  ShapeRef shape = shapeOf(weight);
  auto conv = dyn_cast<ConvOp>(layer);
  if (!conv || !conv.getTransposed())
    return b.make<MulOp>(weight, b.alongAxis(gain, 0, rankOf(weight)));

  // The weight is [in, out / groups, ...], so the group is part of `in`.
  auto groups = static_cast<int64_t>(conv.getGroups());
  Value grouped = b.reshape(weight, {groups, shape[0] / groups, shape[1],
                                     llvm::product_of(shape.drop_front(2))});
  return b.reshape(
      b.make<MulOp>(grouped, b.reshape(gain, {groups, 1, shape[1], 1})), shape);
}

template <typename Layer>
static bool tryFold(BatchNormOp norm, const DenseSet<Value> &dependent,
                    bool narrow) {
  auto layer = norm.getInput().getDefiningOp<Layer>();
  auto isFixed = [&](Operation *op) {
    return llvm::none_of(op->getOperands().drop_front(), [&](Value parameter) {
      return dependent.contains(parameter);
    });
  };
  if (!layer || !layer->hasOneUse() || !sharesChannels(layer, norm) ||
      !isFixed(layer) || !isFixed(norm))
    return false;

  TensorBuilder b(norm);
  Value gain = b.gainOf(norm);
  Value mean = b.widen(norm.getMean());
  Value bias = layer.getBias() ? b.make<SubOp>(b.widen(layer.getBias()), mean)
                               : b.make<NegOp>(mean);
  bias = b.make<MulOp>(bias, gain);
  if (norm.getShift())
    bias = b.make<AddOp>(bias, b.widen(norm.getShift()));

  Type element = elementOf(layer);
  layer->setLoc(b.getFusedLoc({layer.getLoc(), norm.getLoc()}));
  if (element.isF16() || (element.isF32() && narrow)) {
    // A scaled weight could leave the narrow range of f16, so the result is
    // scaled instead.
    int64_t rank = rankOf(layer);
    int64_t axis = norm.getChannelsLast() ? rank - 1 : 1;
    layer->setOperands({layer.getInput(), layer.getWeight()});
    Value scaled = b.make<MulOp>(b.widen(layer), b.alongAxis(gain, axis, rank));
    norm.replaceAllUsesWith(b.convert(
        b.make<AddOp>(scaled, b.alongAxis(bias, axis, rank)), element));
  } else {
    Value weight = scaleWeight(b, layer, b.widen(layer.getWeight()), gain);
    layer->setOperands({layer.getInput(), b.convert(weight, element),
                        b.convert(bias, element)});
    layer->moveBefore(norm);
    norm.replaceAllUsesWith(layer.getResult());
  }
  norm->dropAllReferences();
  return true;
}

namespace {
struct NetFoldBatchNorm
    : ModelPass<ferrule::impl::NetFoldBatchNormBase<NetFoldBatchNorm>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    DenseSet<Value> dependent = findInputDependent(model);
    // Erase last, so that no new value takes the address of one in the set.
    SmallVector<BatchNormOp> folded;
    for (BatchNormOp norm : model.getOps<BatchNormOp>())
      if (tryFold<ConvOp>(norm, dependent, narrow) ||
          tryFold<LinearOp>(norm, dependent, narrow))
        folded.push_back(norm);
    for (BatchNormOp norm : folded)
      norm.erase();
  }
};
} // namespace
