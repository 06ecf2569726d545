//===- SplitKeys.cpp - An attention with few queries, over more blocks ----===//

#include "Trial.h"

#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Prices.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

namespace ferrule {
#define GEN_PASS_DEF_TILESPLITKEYS
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// The kernel that joins the parts has code for each.
constexpr int64_t maxParts = 32;
/// A part is a multiple of this, so that steps of a good size divide it.
constexpr int64_t partUnit = 64;

static AttentionOp findAttention(FusionOp fusion) {
  return dyn_cast_if_present<AttentionOp>(Anchors(*fusion.getBody()).getLast());
}

/// A fusion before `whole` that attends to each `part` keys on their own. It
/// gives their results, and the logarithms of their sums.
static FusionOp buildParts(FusionOp whole, int64_t part) {
  AttentionOp original = findAttention(whole);
  Shape shape(shapeOf(original.getResult()));
  shape.insert(shape.begin(), divideCeilSigned(original.countKeys(), part));
  Type results = typeOf(original.getResult()).clone(shape);
  shape.back() = 1;
  Type sums =
      RankedTensorType::get(shape, Float32Type::get(whole.getContext()));

  FusionOp fusion = copyFusion(whole, {results, sums});
  fusion->setLoc(original.getLoc());
  AttentionOp copy = findAttention(fusion);
  TensorBuilder b(copy);
  auto op = AttentionOp::create(
      b, results, sums, copy.getQuery(), copy.getKey(), copy.getValue(),
      copy.getCaptures(), copy.getSpans(), /*safe=*/true, /*clears_nan=*/false,
      copy.getDropoutAttr(), b.getI64IntegerAttr(part), copy.getPrecisionAttr(),
      copy.getPresentKeysAttr());
  op->setDiscardableAttrs(copy->getDiscardableAttrDictionary());
  op.getRegion().takeBody(copy.getRegion());
  fusion.getBody()->back().setOperands(op.getResults());
  dropUnusedInputs(fusion);
  return fusion;
}

/// The result of `op`, from those of its parts.
static Value joinParts(TensorBuilder &b, AttentionOp op, Value results,
                       Value logarithms) {
  auto listParts = [&](Value all) {
    return llvm::map_to_vector(
        llvm::seq(shapeOf(all).front()),
        [&](int64_t part) { return b.widen(b.slice(all, 0, part, 1)); });
  };
  SmallVector<Value> sizes = listParts(logarithms);
  Value peak = b.scalar(std::numeric_limits<float>::lowest());
  for (Value size : sizes)
    peak = b.make<MaxOp>(peak, size);
  Value sum = b.scalar(-0.0);
  Value total = sum;
  for (auto [size, result] : llvm::zip_equal(sizes, listParts(results))) {
    Value weight = b.make<ExpOp>(b.make<SubOp>(size, peak));
    sum = b.make<AddOp>(sum, b.make<MulOp>(result, weight));
    total = b.make<AddOp>(total, weight);
  }

  // A total is at least 1, unless it is NaN or its query sees no key.
  Value divisor = op.getSafe() ? b.make<MaxOp>(total, b.scalar(1)) : total;
  Value mean = b.make<MulOp>(sum, b.make<ReciprocalOp>(divisor));
  if (op.getClearsNan())
    mean =
        b.make<SelectOp>(b.make<CompareOp>(Comparison::Gt, total, b.scalar(0)),
                         mean, b.scalar(0));
  return b.convert(b.reshape(mean, shapeOf(op.getResult())),
                   elementOf(op.getResult()));
}

/// A copy of `whole` that takes its attention's result from `parts`.
static FusionOp buildJoin(FusionOp whole, FusionOp parts) {
  FusionOp fusion = copyFusion(whole, whole.getResultTypes());
  Value results = addInput(fusion, parts.getResult(0));
  Value logarithms = addInput(fusion, parts.getResult(1));
  AttentionOp op = findAttention(fusion);
  TensorBuilder b(op);
  replaceOp(op, joinParts(b, op, results, logarithms));
  dropUnusedInputs(fusion);
  return fusion;
}

namespace {
struct TileSplitKeys
    : ModelPass<ferrule::impl::TileSplitKeysBase<TileSplitKeys>> {
  using ModelPass::ModelPass;
  void runOnModel(func::FuncOp model) override;

private:
  void split(FusionOp whole);

  FusionPrices prices;
};
} // namespace

void TileSplitKeys::split(FusionOp whole) {
  AttentionProblem problem(findAttention(whole));
  int64_t tiles = problem.expectedBatches *
                  divideCeilSigned(problem.expectedRows, tile::wgmmaRows);
  int64_t most = std::min(problem.gpu.multiprocessors / tiles, maxParts);
  // Parts are cut from all the keys that there may be, and the join knows none
  // that are absent.
  if (problem.mayLackKeys || 4 * problem.atExpectedSizes().keys < problem.keys)
    return;
  SetVector<int64_t> sizes;
  for (int64_t count = 2; count <= most; ++count)
    if (int64_t part =
            divideCeilSigned(problem.keys, count * partUnit) * partUnit;
        part < problem.keys)
      sizes.insert(part);
  if (sizes.empty())
    return;

  double joining = getPrices(problem.gpu).joinOfParts;
  double alone = prices.get(whole, strict);
  double least = alone;
  FusionOp best;
  for (int64_t part : sizes) {
    FusionOp parts = buildParts(whole, part);
    FusionOp join = buildJoin(whole, parts);
    if (double time =
            prices.get(parts, strict) + prices.get(join, strict) + joining;
        time < least)
      std::tie(least, best) = std::pair(time, join);
  }
  if (!best)
    return;
  remark::passed(problem.op.getLoc(), aboutFusion) << remark::add(
      "its keys are split among blocks, and a second launch joins the parts; "
      "that is estimated at {0}, and one launch at {1}",
      spellTime(least), spellTime(alone));
  whole.replaceAllUsesWith(best);
}

void TileSplitKeys::runOnModel(func::FuncOp model) {
  prices = {};
  Block &body = model.front();
  // A kernel with no anchor has only one result.
  for (FusionOp fusion : llvm::to_vector(body.getOps<FusionOp>()))
    if (AttentionOp op = findAttention(fusion); op && !op.getPart() &&
                                                fusion.getNumResults() == 1 &&
                                                !fusion.getScheduleAttr())
      split(fusion);
  eraseDeadOps(body);
}
