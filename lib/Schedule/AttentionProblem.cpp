//===- AttentionProblem.cpp - An attention as a batch of matrices ---------===//

#include "ferrule/Schedule/AttentionProblem.h"

#include "dialects/Net/Target.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Schedule/AttentionLayout.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

AttentionProblem::AttentionProblem(Attending op)
    : op(op), gpu(getTarget(op)), element(elementOf(op.getQuery())),
      queries(shapeOf(op.getQuery()).end()[-2]), keys(op.countKeys()),
      depth(shapeOf(op.getQuery()).back()),
      width(shapeOf(op.getValue()).back()), parts(op.countParts()),
      query{op.getQuery()}, key{op.getKey()}, value{op.getValue()}, probe{} {
  if (auto gradient = dyn_cast<AttentionGradientOp>(*op))
    analyzeWeights(gradient);
  else
    analyzeScores(cast<AttentionOp>(*op));
  Boxes work = getWork(op, getDomain(op));
  const Box &ownQueries = work.end()[-2];
  pack(1, /*byQuery=*/true);
  if (ownQueries.isWhole() && !isGradient())
    packHeads();
  liveBatches = Box::join(ArrayRef(work).drop_back(2)).inRuns(packedHeads);
  liveRows = {rows, ownQueries.getEnd() * packedHeads};
  liveKeys =
      op.getPresentKeys() ? getExtent(op.getPresentKeys().value_or("")) : keys;
  mayLackKeys = liveKeys.getRange(getDims(op).ranges).min < 1;
  expectedBatches = expectSize(op, liveBatches);
  expectedRows = expectSize(op, liveRows);
  for (MatrixOperand *operand : getOperands()) {
    operand->findTiled(/*mayTranspose=*/!element.isF32());
    operand->measure(/*mayRunAlongLines=*/true);
  }

  if (!isa<net::YieldOp>(op->getBlock()->getTerminator()) ||
      !gpu.has(Feature::TMA))
    return;
  Anchors anchors(*op->getBlock());
  if (anchors.result == anchors.results.front())
    bulkResult = BulkAccess::findTiled(
        anchors.getStored(0), {parts * sums * batches, rows, 1, width},
        /*mayTranspose=*/false, [&](IndexSpace &space, IndexRef at) {
          return traceResult(space, op.getResult(),
                             getResultIndex(at[0], at[1], at[3]));
        });
  if (bulkResult && !bulkResult->follow(anchors.findStoredBox(0), Box()))
    bulkResult.reset();
}

/// The lengths in one range of sizes differ widely, and short steps suit few.
AttentionProblem AttentionProblem::atExpectedSizes() const {
  constexpr int64_t leastKeys = 64;
  AttentionProblem other = *this;
  other.liveBatches = Box(other.batches = expectedBatches);
  other.liveRows = Box(other.rows = expectedRows);
  other.liveKeys = other.keys =
      std::max(expectSize(op, {keys, liveKeys}), std::min(keys, leastKeys));
  return other;
}

Index AttentionProblem::getIndex(AffineExpr batch, AffineExpr row,
                                 AffineExpr column) const {
  AffineExpr head = packsByQuery ? row % packedHeads : row.floorDiv(queries);
  Index index = delinearize(batch * packedHeads + head,
                            shapeOf(op.getQuery()).drop_back(2));
  index.append(
      {packsByQuery ? row.floorDiv(packedHeads) : row % queries, column});
  return index;
}

Index AttentionProblem::getResultIndex(AffineExpr batch, AffineExpr row,
                                       AffineExpr column) const {
  Index index = getIndex(batch % batches, row, column);
  if (op.getPart() || sums > 1)
    index.insert(index.begin(), batch.floorDiv(batches));
  return index;
}

bool AttentionProblem::isUneven() const {
  return op.getSpans() && shapeOf(op.getSpans()).end()[-2] > 1;
}

SmallVector<MatrixOperand *, 4> AttentionProblem::getOperands() {
  SmallVector<MatrixOperand *, 4> operands{&query, &key, &value};
  if (isGradient())
    operands.push_back(&probe);
  return operands;
}

void AttentionProblem::pack(int64_t heads, bool byQuery) {
  packedHeads = heads;
  packsByQuery = byQuery;
  rows = heads * queries;
  batches = sizeOf(op.getQuery()) / depth / rows;
  query.setDomain({batches, rows, 1, depth},
                  [&](IndexRef at) { return getIndex(at[0], at[1], at[3]); });
  auto find = [&](Value operand, AffineExpr batch, IndexRef inHead) {
    Index index =
        op.findHead(operand, delinearize(batch * heads,
                                         shapeOf(op.getQuery()).drop_back(2)));
    llvm::append_range(index, inHead);
    return index;
  };
  key.setDomain({batches, keys, 1, depth}, [&](IndexRef at) {
    return find(key.value, at[0], {at[1], at[3]});
  });
  if (isGradient()) {
    probe = {probe.value, query.domain, query.map};
    value = {value.value, key.domain, key.map};
    return;
  }
  value.setDomain({batches, width, 1, keys}, [&](IndexRef at) {
    return find(value.value, at[0], {at[3], at[1]});
  });
}

/// The most heads that are worth packing.
constexpr int64_t maxPackedHeads = 128;

/// Whether each `heads` neighbours among the batches of `problem`, which is not
/// packed, have the same keys, values and spans.
static bool shareKeys(const AttentionProblem &problem, int64_t heads) {
  IndexSpace space(problem.op.getContext());
  AffineExpr member = space.addDim(heads);
  AffineExpr batch = space.addDim(problem.batches / heads) * heads + member;
  Index places;
  for (const MatrixOperand *operand : {&problem.key, &problem.value}) {
    Index at = space.addDims(operand->domain);
    at.front() = batch;
    places.push_back(operand->locate(space, at));
  }
  if (Value spans = problem.op.getSpans()) {
    AffineExpr zero = getAffineConstantExpr(0, batch.getContext());
    places.append(space.simplify(
        unbroadcast(problem.getIndex(batch, zero, zero), shapeOf(spans))));
  }
  return llvm::all_of(places, [](AffineExpr place) {
    return place && !place.isFunctionOfDim(0);
  });
}

void AttentionProblem::packHeads() {
  int64_t heads = queries < wgmmaRows ? std::min(batches, maxPackedHeads) : 1;
  while (heads > 1 && (batches % heads != 0 || !shareKeys(*this, heads)))
    --heads;
  if (heads == 1)
    return;
  for (bool byQuery : {false, true}) {
    pack(heads, byQuery);
    query.findTiled(/*mayTranspose=*/false);
    if (query.bulk)
      return;
  }
  // Threads must gather the packed queries, which pays if it halves the tiles.
  if (2 * queries > wgmmaRows)
    pack(1, /*byQuery=*/true);
}

void AttentionProblem::analyzeScores(AttentionOp attention) {
  std::tie(unscaled, scale) = attention.splitScale();
  // A kernel's exponentials take a factor of up to 1 on any score.
  if (scale > 1)
    std::tie(unscaled, scale) = std::pair(attention.getNewScores(), 1.0);
  readsBias =
      unscaled != op.getScores() &&
      llvm::any_of(op.getCaptures(), [&](Value capture) {
        return isWideFloat(elementOf(capture)) && sizeOf(capture) >= keys;
      });
}

void AttentionProblem::analyzeWeights(AttentionGradientOp gradient) {
  constexpr size_t maxColumnValues = 4;
  probe.value = gradient.getProbe();
  sums = std::ssize(op.getYields());
  DenseSet<Value> members =
      findDependents(*op.getBody(), gradient.getProducts());
  for (Operation &each : op.getBody()->without_terminator())
    for (Value input : each.getOperands()) {
      if (!members.contains(each.getResult(0)) || members.contains(input) ||
          isSplat(input.getDefiningOp()) || rankOf(input) == 0 ||
          shapeOf(input).back() == 1 || columnValues.contains(input))
        continue;
      if ((rankOf(input) == 1 || shapeOf(input).end()[-2] == 1) &&
          elementOf(input).isF32() && columnValues.size() < maxColumnValues)
        columnValues.insert(input);
      else if (!skipViews(input).getDefiningOp<RandomOp>())
        readsBias = true;
    }
}

std::optional<StringRef> AttentionProblem::findFault() const {
  if (std::max(depth, width) > maxBox)
    return "its heads are larger than 256";
  if (elementOf(op.getValue()) != element)
    return "its values have another type than its queries";
  if (isGradient() && (element.isF32() || depth > maxGradientDepth))
    return "a gradient needs 16-bit heads of at most 128";
  bool usesWgmma = gpu.has(Feature::WarpgroupMma);
  const MmaShape *mma =
      findMma(gpu, usesWgmma ? MmaScope::Warpgroup : MmaScope::Warp, element);
  if (!mma || (usesWgmma && AttentionLayout::padWidth(width) > mma->n))
    return "the target has no MMA shape for it";
  auto least = AttentionAttr::get(
      op.getContext(), wgmmaRows, wgmmaDepthBytes / bytesOf(element),
      /*stages=*/1, Drain::Direct, /*producers=*/1, /*resident=*/1,
      /*strict=*/false, /*limit=*/0);
  if (!AttentionLayout(*this, least).fits())
    return "its heads are too large for the target's shared memory";
  return std::nullopt;
}
