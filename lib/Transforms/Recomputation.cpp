//===- Recomputation.cpp - Values cheaper to make than to keep ------------===//

#include "Recomputation.h"

#include "Compared.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

constexpr int64_t maxOps = 8;
/// An operand is small if each of its elements serves at least so many.
constexpr int64_t minReuse = 4;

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
  // A tile's epilogue makes one FMA of a scale and a shift, so two kernels may
  // round one value differently.
  DenseSet<Value> compared = findCompared(block);
  DenseMap<Value, Recipe> recipes;
  DenseMap<Value, int64_t> found;
  for (Operation &op : block) {
    if (!isCheap(op) || !isLarge(op.getResult(0)))
      continue;
    Value result = op.getResult(0);
    std::optional<Recipe> recipe = findRecipe(op, recipes);
    if (!recipe || (compared.contains(result) && recipe->ops > 0 &&
                    isWideFloat(elementOf(result))))
      continue;
    recipes[result] = *recipe;
    if (recipe->bytes <= bytesOf(elementOf(result)))
      found[result] = recipe->sources == 0 ? minReuse : 1;
  }
  return found;
}
