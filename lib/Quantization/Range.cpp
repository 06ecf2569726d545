//===- Range.cpp - Layers that f16 would overflow -------------------------===//

#include "Probe.h"

#include "ferrule/Analysis/Describe.h"
#include "ferrule/Transforms/Exponents.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// A quarter of f16's range, since other inputs may reach further.
constexpr double largestSafe = 1 << 14;

static bool isProduct(Operation *op) {
  return isa_and_present<ConvOp, MatmulOp, LinearOp, ContractOp, AttentionOp>(
      op);
}

/// The operands that f16 would round.
static ValueRange getFactors(Operation *op) {
  if (!isProduct(op) || op->hasAttr("precision") ||
      !elementOf(op->getOperand(0)).isF32())
    return {};
  return op->getOperands().take_front(isa<AttentionOp>(op) ? 3 : 2);
}

static bool isNorm(Operation *op) {
  return isa<NormalizeOp, LayerNormOp, RmsNormOp, GroupNormOp, InstanceNormOp>(
      op);
}

/// Whether the result of `op` may be the last of a product's epilogue, and so
/// be stored in f16. Squares, exponentials and masks never are.
static bool mayEndEpilogue(Operation *op) {
  if (!(isa<Elementwise, BatchNormOp>(op) || isNorm(op)) ||
      isa<PowOp, ExpOp, Expm1Op, ReciprocalOp>(op) ||
      (isa<MulOp>(op) && llvm::all_equal(op->getOperands())) ||
      (isa<SelectOp>(op) && llvm::any_of(op->getOperands(), [](Value choice) {
         return getNumber(choice).value_or(0) != 0;
       })))
    return false;
  Value result = op->getResult(0);
  Operation *next = result.hasOneUse() ? *result.user_begin() : nullptr;
  // Another product's epilogue may take an op that joins two tensors.
  return !isa_and_present<Elementwise>(next) ||
         llvm::any_of(next->getOperands(), [&](Value other) {
           return other != result && sizeOf(other) >= sizeOf(result);
         });
}

/// Scores stay in f32 anyway, and a softmax cannot be large.
static SetVector<Value> listRounded(ModuleOp module) {
  SetVector<Value> values;
  DenseSet<Value> exponents;
  module.walk(
      [&](Block *block) { exponents.insert_range(findExponents(*block)); });
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value factor : getFactors(op))
      if (!skipViews(factor).getDefiningOp<SoftmaxOp>())
        values.insert(factor);
    if ((!getFactors(op).empty() || mayEndEpilogue(op)) &&
        elementOf(op->getResult(0)).isF32() &&
        !exponents.contains(op->getResult(0)))
      values.insert(op->getResult(0));
    return isa<AttentionOp, CustomKernelOp, FusionOp>(op)
               ? WalkResult::skip()
               : WalkResult::advance();
  });
  return values;
}

std::vector<std::string> ferrule::widenLargeLayers(ModuleOp module,
                                                   const SampleRunner &run) {
  SetVector<Value> rounded = listRounded(module);
  DenseSet<Operation *> wide;
  SetVector<Value> large;
  for (auto [value, peak] : measurePeaks(module, rounded.getArrayRef(), run))
    if (peak > largestSafe) {
      large.insert(value);
      for (Operation *user : value.getUsers())
        if (llvm::is_contained(getFactors(user), value))
          wide.insert(user);
    }
  // Any product that leads to a large value may have that in its kernel.
  size_t measured = large.size();
  for (size_t next = 0; next < large.size(); ++next)
    if (Operation *op = large[next].getDefiningOp(); isProduct(op))
      wide.insert(op);
    else if (op && (next < measured || !isNorm(op)))
      large.insert_range(op->getOperands());

  std::vector<std::string> names;
  module.walk([&](Operation *op) {
    if (!wide.contains(op) || getFactors(op).empty())
      return;
    op->setAttr("precision",
                PrecisionAttr::get(op->getContext(), Precision::TF32));
    if (std::string name = describe(op->getLoc());
        !llvm::is_contained(names, name))
      names.push_back(name);
  });
  return names;
}
