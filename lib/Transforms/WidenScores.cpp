//===- WidenScores.cpp - f32 from a 16-bit product to its softmax ---------===//

#include "ferrule/Transforms/Exponents.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETWIDENSCORES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static bool isNarrow(Value value) {
  return elementOf(value).isF16() || elementOf(value).isBF16();
}

namespace {
/// An operand of a product, as `unscaled` times or over one `number`.
struct Scaled {
  Value unscaled, number;
  bool divides;
};
} // namespace

/// Sees through views, and through the casts around a scaling done in f32.
static std::optional<Scaled> findScale(Value operand) {
  Value value = operand;
  while (auto view = value.getDefiningOp<View>()) {
    if (view.getOutsideValue())
      return std::nullopt;
    value = view->getOperand(0);
  }
  if (auto cast = value.getDefiningOp<CastOp>(); cast && cast.getRelaxed())
    value = cast.getInput();
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<MulOp, DivOp>(op))
    return std::nullopt;
  Scaled scaled{op->getOperand(0), op->getOperand(1), isa<DivOp>(op)};
  if (!scaled.divides && sizeOf(scaled.number) > 1)
    std::swap(scaled.unscaled, scaled.number);
  if (auto cast = scaled.unscaled.getDefiningOp<CastOp>();
      cast && !isNarrow(cast))
    scaled.unscaled = cast.getInput();
  if (sizeOf(scaled.number) > 1 ||
      scaled.unscaled.getType() != skipViews(operand).getType())
    return std::nullopt;
  return scaled;
}

/// A cast that is a product's only reader joins its kernel, and so gets the
/// accumulators as they are. Scales move behind the product, since a scaled
/// operand would be rounded once more.
static Value widenProduct(TensorBuilder &b, ContractOp op) {
  SmallVector<Scaled, 2> scales;
  IRMapping operands;
  for (Value operand : op.getOperands())
    if (std::optional<Scaled> scaled = findScale(operand)) {
      operands.map(operand, b.viewAlike(operand, scaled->unscaled));
      scales.push_back(*scaled);
    }
  Value scores = b.widen(b.clone(*op, operands)->getResult(0));
  for (const Scaled &scaled : scales) {
    Value number = b.reshape(b.widen(scaled.number), {});
    if (scaled.divides)
      number = b.make<DivOp>(b.number(b.getF32Type(), 1), number);
    scores = b.make<MulOp>(scores, number);
  }
  return scores;
}

/// A product that is spelt as a multiplication and a sum.
static bool isSpeltProduct(Operation *op) {
  return isa<ReduceOp>(op) && isNarrow(op->getResult(0)) &&
         skipViews(op->getOperand(0)).getDefiningOp<MulOp>();
}

/// Builds `op` in f32, on the wide forms that its operands have.
static Value widenOp(TensorBuilder &b, Operation *op, const IRMapping &wide) {
  if (isa<CastOp>(op))
    return wide.lookup(op->getOperand(0));
  IRMapping operands;
  for (Value operand : op->getOperands())
    if (wide.contains(operand))
      operands.map(operand, wide.lookup(operand));
    else if (isNarrow(operand))
      operands.map(operand, b.widen(operand));
  Value result = b.clone(*op, operands)->getResult(0);
  result.setType(typeOf(result).clone(b.getF32Type()));
  return result;
}

namespace {
struct NetWidenScores
    : ModelPass<ferrule::impl::NetWidenScoresBase<NetWidenScores>> {
  void runOnModel(func::FuncOp model) override {
    Block &body = model.front();
    DenseSet<Value> exponents = findExponents(body);

    // The wide form of each value from a product up to an exponential.
    IRMapping wide;
    SmallVector<Value> replaced;
    auto isWide = [&](Value value) { return wide.contains(value); };
    for (Operation &op : body.without_terminator()) {
      Value result = op.getResult(0);
      auto product = dyn_cast<ContractOp>(op);
      auto cast = dyn_cast<CastOp>(op);
      bool isOnPath = exponents.contains(result) &&
                      (product || isPointwise(&op) || isa<ReduceOp>(op));
      bool rounds = cast && isNarrow(cast) && !cast.getRelaxed();
      if (rounds || !(isOnPath || isa<SoftmaxOp, ExpOp>(op)))
        continue;
      TensorBuilder b(&op);
      if (product)
        wide.map(result, isNarrow(result) ? widenProduct(b, product) : result);
      else if (isSpeltProduct(&op) || llvm::any_of(op.getOperands(), isWide))
        wide.map(result, widenOp(b, &op, wide));
      if (wide.lookupOrDefault(result) != result)
        replaced.push_back(result);
    }

    // Other readers all get the same rounded value, wherever they are fused.
    for (Value value : replaced) {
      TensorBuilder b(value.getDefiningOp());
      value.replaceAllUsesWith(
          b.make<CastOp>(value.getType(), wide.lookup(value)));
    }
    eraseDeadOps(body);
  }
};
} // namespace
