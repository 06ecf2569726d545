//===- Recomputation.cpp - Values cheaper to make than to keep ------------===//

#include "Recomputation.h"

#include "ferrule/Transforms/Fusions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// A smaller value stays in L2, where it costs little to keep.
constexpr int64_t minSize = 1 << 20;
constexpr int64_t maxOps = 8;
/// An operand is small if each of its elements serves at least so many.
constexpr int64_t minReuse = 4;

/// Whether each element that `op` gives is one that it was given.
static bool picksElements(Operation &op) {
  std::optional<ReduceKind> kind =
      TypeSwitch<Operation *, std::optional<ReduceKind>>(&op)
          .Case<ReduceOp, ScanOp, ReduceBagsOp>(
              [](auto reduction) { return reduction.getKind(); })
          .Default(std::nullopt);
  return kind == ReduceKind::Max || kind == ReduceKind::Min ||
         isa<View, ConcatOp, GatherOp, CastOp, SelectOp, MaxOp, MinOp>(op);
}

DenseSet<Value> ferrule::findCompared(Block &block) {
  auto isConstant = [](Value value) {
    return isa_and_present<ConstantOp>(skipViews(value).getDefiningOp());
  };
  DenseSet<Value> compared;
  for (Operation &op : llvm::reverse(block)) {
    bool compares =
        isa<CompareOp>(op) && llvm::none_of(op.getOperands(), isConstant);
    if (compares || (picksElements(op) && compared.contains(op.getResult(0))))
      compared.insert_range(op.getOperands());
  }
  return compared;
}

namespace {
/// What it takes to make one element of a value.
struct Recipe {
  int64_t ops = 0;
  /// How many large tensors it reads, and so how many bytes.
  int64_t sources = 0, bytes = 0;
};
} // namespace

static bool isCheap(Operation &op) {
  return isa<AddOp, SubOp, MulOp, NegOp, ReluOp, CastOp, CompareOp, SelectOp,
             AndOp, OrOp, ReshapeOp, TransposeOp, BroadcastOp>(op);
}

static std::optional<Recipe> findRecipe(Operation &op,
                                        const DenseMap<Value, Recipe> &known) {
  Recipe recipe{.ops = isa<View, CastOp>(op) ? 0 : 1};
  for (Value operand : op.getOperands()) {
    if (sizeOf(operand) * minReuse <= sizeOf(op.getResult(0)) ||
        isImmediate(operand.getDefiningOp()))
      continue;
    if (!known.contains(operand) && operand.hasOneUse() && !isInMemory(operand))
      return std::nullopt;
    Recipe own = known.lookup_or(
        operand, Recipe{.sources = 1, .bytes = bytesOf(elementOf(operand))});
    recipe = {recipe.ops + own.ops, recipe.sources + own.sources,
              recipe.bytes + own.bytes};
  }
  return recipe.ops <= maxOps && recipe.sources <= 1 ? std::optional(recipe)
                                                     : std::nullopt;
}

DenseMap<Value, int64_t> ferrule::findRecomputable(Block &block) {
  // Two kernels may round differently, as one of them forms an FMA.
  DenseSet<Value> compared = findCompared(block);
  DenseMap<Value, Recipe> recipes;
  DenseMap<Value, int64_t> found;
  for (Operation &op : block) {
    if (!isCheap(op) || sizeOf(op.getResult(0)) < minSize)
      continue;
    Value result = op.getResult(0);
    std::optional<Recipe> recipe = findRecipe(op, recipes);
    if (!recipe || (compared.contains(result) && recipe->ops > 0 &&
                    isa<FloatType>(elementOf(result))))
      continue;
    recipes[result] = *recipe;
    if (recipe->bytes <= bytesOf(elementOf(result)))
      found[result] = recipe->sources == 0 ? minReuse : 1;
  }
  return found;
}
