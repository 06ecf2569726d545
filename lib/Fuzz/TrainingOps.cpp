//===- TrainingOps.cpp - Random dropout and gradients ---------------------===//

#include "Draft.h"

#include "dialects/Net/Loops.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

void fuzz::addDropout(Draft &draft) {
  Dice &dice = draft.dice;
  Value x = draft.pick();
  Shape shape(shapeOf(x));
  for (int64_t &extent : shape)
    extent = dice.oneIn(4) ? 1 : extent;
  Value draws = RandomOp::create(
      draft, RankedTensorType::get(shape, draft.getF32Type()),
      draft.makeParameter(2, draft.getI64Type()), dice.between(0, 3));
  double rate = static_cast<double>(dice.among({0, 2, 2, 3, 4})) / 4;
  draft.tryAdd("dropout", {x, draws}, {{"rate", draft.getF64FloatAttr(rate)}});
  if (dice.oneIn(3))
    draft.tryAdd("detach", draft.pick());
}

/// Whether `op` has a gradient, and the reference can work it out soon.
static bool isAffordable(Operation &op) {
  if (!isa<RemapOp, ContractOp, GatherOp>(op))
    return !isControlFlow(&op);
  int64_t pairs = sizeOf(op.getResult(0));
  if (auto product = dyn_cast<ContractOp>(op))
    pairs *= llvm::product_of(product.getOver());
  return llvm::all_of(op.getOperands(), [&](Value operand) {
    return pairs * sizeOf(operand) <= 1 << 19;
  });
}

void fuzz::addGradient(Draft &draft) {
  Block &body = *draft.getBlock();
  if (!isa<func::FuncOp>(body.getParentOp()) ||
      !llvm::all_of(body, isAffordable))
    return;
  SmallVector<Value> leaves(body.getArguments());
  for (Operation &op : body)
    if (isa<WeightOp, StateOp>(op))
      leaves.push_back(op.getResult(0));
  llvm::erase_if(leaves,
                 [](Value leaf) { return !isa<FloatType>(elementOf(leaf)); });
  SmallVector<Value> sources(draft.dice.between(1, 3));
  std::ranges::generate(sources, [&] { return draft.dice.among(leaves); });
  // A weighted sum gives each element a gradient of its own.
  Value last = draft.pick();
  Value loss = MulOp::create(
      draft, last, draft.makeParameter(shapeOf(last), elementOf(last)));
  draft.offer(
      GradientOp::create(draft, ValueRange(sources).getTypes(), loss, sources)
          .getResults());
}
