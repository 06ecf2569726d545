//===- Layers.cpp - What a scheme quantises in a model --------------------===//

#include "Layers.h"

#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Fewer bytes than this make no whole vector.
constexpr int64_t leastChannels = 16;
/// Errors in the first convolutions of a deep network grow through all the
/// others. So this share of its depth stays as it is.
constexpr int64_t earlyShare = 12;

namespace {

class LayerFinder {
public:
  explicit LayerFinder(func::FuncOp branch) {
    for (Value input : branch.getArguments())
      depths[input] = 0;
    visit(branch.front());
  }

  SmallVector<Layer> layers;

private:
  void visit(Block &block);

  /// Constants have none.
  DenseMap<Value, int64_t> depths;
};

} // namespace

void LayerFinder::visit(Block &block) {
  for (Operation &op : block) {
    if (isa<GradientOp>(op))
      throw Error(FERRULE_INVALID_ARGUMENT,
                  "a model with gradients cannot be quantised");
    int64_t depth = isa<StateOp, SizeOp, LoopOp, WhileOp, IfOp>(op) ? 0 : -1;
    for (Value operand : op.getOperands())
      depth = std::max(depth, depths.lookup_or(operand, -1));
    if (isa<ConvOp, LinearOp, MatmulOp>(op) &&
        isWideFloat(elementOf(op.getResult(0))) &&
        depths.contains(op.getOperand(0)) && !depths.contains(op.getOperand(1)))
      layers.push_back({&op, ++depth});
    if (isa<LoopOp, WhileOp, IfOp>(op))
      for (Region &region : op.getRegions()) {
        for (Value carried : region.getArguments())
          depths[carried] = depth;
        visit(region.front());
        for (Value yielded : region.front().back().getOperands())
          depth = std::max(depth, depths.lookup(yielded));
      }
    for (Value result : depth < 0 ? ValueRange() : ValueRange(op.getResults()))
      depths[result] = depth;
  }
}

static int64_t countInputChannels(Operation *op) {
  ShapeRef weight = shapeOf(op->getOperand(1));
  auto matmul = dyn_cast<MatmulOp>(op);
  return matmul ? weight.end()[matmul.getTransposeRhs() ? -1 : -2] : weight[1];
}

static bool gains(const Layer &layer, int64_t deepest, Scheme scheme) {
  if (countInputChannels(layer.op) < leastChannels)
    return false;
  auto conv = dyn_cast<ConvOp>(layer.op);
  if (!conv)
    return true;
  if (conv.getTransposed())
    return false;
  // Only a matrix of weights can stay packed.
  return quantizesActivations(scheme)
             ? layer.depth * earlyShare > deepest
             : llvm::product_of(shapeOf(conv.getWeight()).drop_front(2)) == 1;
}

/// Drops the layers that a pattern names, or that lie below such a name.
static void dropKept(SmallVector<Layer> &layers, ArrayRef<Layer> all,
                     const std::string &pattern) {
  auto parse = [&](const std::string &text) {
    llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(text);
    if (!glob)
      throw Error(FERRULE_INVALID_ARGUMENT, "cannot keep '", pattern,
                  "' in floats: ", llvm::toString(glob.takeError()));
    return *glob;
  };
  // A glob refers to its text.
  std::string below = pattern + "[./]*";
  std::array globs{parse(pattern), parse(below)};
  auto isNamed = [&](const Layer &layer) {
    std::string name = describe(layer.op->getLoc());
    return name == pattern || globs[0].match(name) || globs[1].match(name);
  };
  if (llvm::none_of(all, isNamed))
    throw Error(FERRULE_INVALID_ARGUMENT, "no layer with weights is named '",
                pattern, "', so it cannot be kept in floats",
                all.empty() ? ""
                            : "; the first is '" +
                                  describe(all.front().op->getLoc()) + "'");
  llvm::erase_if(layers, isNamed);
}

SmallVector<Layer> ferrule::selectLayers(ModuleOp module,
                                         const QuantizeOptions &options) {
  constexpr int64_t leastTokensPerChannel = 8;
  SmallVector<Layer> all;
  SmallVector<Layer> chosen;
  for (func::FuncOp branch : getBranches(module)) {
    SmallVector<Layer> own = LayerFinder(branch).layers;
    int64_t deepest = 0;
    for (const Layer &layer : own)
      deepest = std::max(deepest, layer.depth);
    for (Layer layer : own) {
      layer.isHead = deepest > 1 && layer.depth == deepest &&
                     !isa<ConvOp>(layer.op) &&
                     shapeOf(layer.op->getResult(0)).back() >=
                         leastTokensPerChannel * countInputChannels(layer.op);
      all.push_back(layer);
      if (gains(layer, deepest, options.scheme))
        chosen.push_back(layer);
    }
  }
  for (const std::string &pattern : options.keepFloat)
    dropKept(chosen, all, pattern);
  return chosen;
}

SetVector<Value> ferrule::findImages(ArrayRef<Layer> layers) {
  SetVector<Value> images;
  // What each convolution gives, with its batch norm, and its depth.
  llvm::MapVector<Value, int64_t> ends;
  for (const Layer &layer : layers) {
    auto conv = dyn_cast<ConvOp>(layer.op);
    if (!conv)
      continue;
    images.insert(conv.getInput());
    if (auto pool = conv.getInput().getDefiningOp<MaxPoolOp>())
      images.insert(pool.getInput());
    Value end = conv;
    if (end.hasOneUse() && isa<BatchNormOp>(*end.user_begin()))
      end = end.user_begin()->getResult(0);
    if (end.hasOneUse())
      ends[end] = layer.depth;
  }
  // Where two are added, the shorter branch is stored.
  for (auto [end, depth] : ends)
    if (auto sum = dyn_cast<AddOp>(*end.user_begin());
        sum &&
        ends.lookup(sum.getLhs() == end ? sum.getRhs() : sum.getLhs()) > depth)
      images.insert(end);
  return images;
}
