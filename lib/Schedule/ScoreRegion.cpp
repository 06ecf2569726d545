//===- ScoreRegion.cpp - What an attention does to its scores -------------===//

#include "ScoreRegion.h"

#include "LayoutEditor.h"
#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// A bias that follows from weights is prepared at load if it has at most so
/// many elements: for one attention, and for several.
constexpr int64_t maxOwnBias = 1 << 22, maxSharedBias = 1 << 24;

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// The one number in `value`, through reshapes and broadcasts.
static std::optional<double> findNumber(Value value) {
  while (isa_and_present<ReshapeOp, BroadcastOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return getNumber(value);
}

static bool isMinusInfinity(Value value) {
  return findNumber(value) == -std::numeric_limits<double>::infinity();
}

bool ScoreRegion::isFromScores(Value value) const {
  Operation *op = value.getDefiningOp();
  return op == pattern.first || llvm::is_contained(pattern.scoreOps, op);
}

/// A choice between the scores and minus infinity, or the sum of the scores and
/// a choice between zero and minus infinity. A sum with zero has no choice.
std::optional<ScoreRegion::Hiding>
ScoreRegion::findHiding(Operation *op) const {
  Hiding hiding{nullptr, dyn_cast<SelectOp>(op), {}};
  if (isa<AddOp>(op)) {
    hiding.scores = op->getOperand(0);
    Value bias = op->getOperand(1);
    if (!isFromScores(hiding.scores))
      std::swap(hiding.scores, bias);
    for (Operation *maker;
         isa_and_present<CastOp, ReshapeOp, BroadcastOp, TransposeOp, SliceOp>(
             maker = bias.getDefiningOp()) &&
         isWideFloat(elementOf(maker->getOperand(0)));
         bias = maker->getOperand(0))
      if (!isa<CastOp>(maker))
        hiding.views.push_back(maker);
    if (findNumber(bias) == 0)
      return hiding;
    hiding.choice = bias.getDefiningOp<SelectOp>();
  }
  SelectOp choice = hiding.choice;
  if (!choice || isFromScores(choice.getCondition()))
    return std::nullopt;
  Value kept = choice.getOnTrue();
  Value hidden = choice.getOnFalse();
  if (isMinusInfinity(kept))
    std::swap(kept, hidden);
  if (!isMinusInfinity(hidden) ||
      (hiding.scores ? findNumber(kept) != 0 : !isFromScores(kept)))
    return std::nullopt;
  if (!hiding.scores)
    hiding.scores = kept;
  return hiding;
}

/// Goes back from the softmax, for as long as minus infinity would reach that
/// unchanged. A bias that is infinite itself makes no difference to a key that
/// is hidden anyway.
void ScoreRegion::separateMasks() {
  Value scores = pattern.softmax.getInput();
  while (scores != pattern.first && scores.hasOneUse()) {
    Operation *op = scores.getDefiningOp();
    auto own = llvm::filter_to_vector(op->getOperands(), [&](Value operand) {
      return isFromScores(operand);
    });
    if (std::optional<Hiding> hiding = findHiding(op))
      hidings[op] = *hiding;
    else if (!isa<View, AddOp>(op) && !findScaling(scores) &&
             !(isa<CastOp>(op) && isWideFloat(elementOf(own.front()))))
      return;
    if (own.size() > 1)
      return;
    scores = own.front();
  }
}

//===----------------------------------------------------------------------===//
// Other tensors
//===----------------------------------------------------------------------===//

/// Whether `value` follows from indices and numbers alone.
static bool isFromIndices(Value value, int depth = 8) {
  Operation *op = value.getDefiningOp();
  return isImmediate(op) ||
         (depth > 0 && isa_and_present<View, Elementwise>(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return isFromIndices(operand, depth - 1);
          }));
}

/// Whether `op` makes many more bytes than it reads.
static bool expands(Operation *op) {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return 2 * sizeInBytes(skipViews(operand)) <= sizeInBytes(op->getResult(0));
  });
}

/// Whether the kernel should work `value` out for each score, and not read it.
bool ScoreRegion::shouldRecompute(Value value, int64_t maxPrepared) const {
  constexpr int64_t maxOps = 32;
  Operation *op = value.getDefiningOp();
  if (isImmediate(op) || isa_and_present<RandomOp>(op))
    return true;
  if (recomputed >= maxOps ||
      !(isa_and_present<View, GatherOp, CompareOp, SelectOp, AndOp, OrOp, XorOp,
                        AddOp, SubOp, MulOp, NegOp, AbsOp, MinOp, MaxOp,
                        CastOp>(op) ||
        findScaling(value)))
    return false;
  if (isFromIndices(value))
    return true;
  bool canPrepare = !dependent.contains(value) && sizeOf(value) <= maxPrepared;
  // Threads read a bias fastest with its keys adjacent.
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return !canPrepare || transpose.getOrder().back() + 1 == rankOf(value) ||
           !canCopy(value, sizeOf(value));
  if (isa<View>(op))
    return true;
  // Rows whose length varies are read faster once they are narrow and aligned.
  if (isa<CastOp>(op) && hasDims(op) &&
      bytesOf(elementOf(value)) < bytesOf(elementOf(op->getOperand(0))))
    return false;
  // What has only queries or only keys is small, and all heads share it.
  int64_t queries = shape.end()[-2];
  if (rankOf(value) < 2 || shapeOf(value).back() == 1 ||
      (shapeOf(value).end()[-2] == 1 && queries > 1))
    return false;
  // An attention has too few warps to hide loads that depend on each other, and
  // to store what a large table gives takes no more room than the table.
  if (isa<GatherOp>(op))
    return !canPrepare && sizeOf(op->getOperand(0)) < sizeOf(value);
  return !canPrepare || expands(op);
}

Value ScoreRegion::import(Value value, int64_t maxPrepared) {
  if (Value known = inside.lookupOrNull(value))
    return known;
  if (!shouldRecompute(value, maxPrepared)) {
    captures.push_back(value);
    inside.map(value, region.addArgument(value.getType(), value.getLoc()));
    return inside.lookup(value);
  }
  Operation *op = value.getDefiningOp();
  recomputed += isImmediate(op) ? 0 : 1;
  for (Value operand : op->getOperands())
    import(operand, maxPrepared);
  return b.clone(*op, inside)->getResult(0);
}

/// `own`, which `user` broadcasts, as a tensor that broadcasts to the scores.
Value ScoreRegion::fitToScores(Value own, Operation *user) {
  ShapeRef seen = shapeOf(user->getResult(0));
  if (seen == shape)
    return own;
  // It need not grow if it varies only along dimensions that both shapes end
  // in.
  size_t same = 0;
  while (same < std::min(seen.size(), shape.size()) &&
         seen.rbegin()[same] == shape.rbegin()[same])
    ++same;
  ShapeRef last = shapeOf(own).take_back(same);
  if (llvm::product_of(last) == sizeOf(own))
    return b.reshape(own, last);
  return b.reshape(b.make<BroadcastOp>(typeOf(own).clone(seen), own), shape);
}

//===----------------------------------------------------------------------===//
// The region
//===----------------------------------------------------------------------===//

void ScoreRegion::addMask(Operation *op, Hiding hiding) {
  Value seen = import(hiding.choice.getCondition(), maxOwnBias);
  if (isMinusInfinity(hiding.choice.getOnTrue()))
    seen = b.make<XorOp>(seen, b.number(b.getI1Type(), 1));
  for (Operation *view : llvm::reverse(hiding.views)) {
    seen = b.make<BroadcastOp>(typeOf(view->getOperand(0)).clone(b.getI1Type()),
                               seen);
    seen = b.copy(view, seen, typeOf(view->getResult(0)).clone(b.getI1Type()));
  }
  seen = fitToScores(seen, op);
  mask = mask ? b.make<AndOp>(mask, seen) : seen;
}

void ScoreRegion::addOp(Operation *op) {
  Value result = op->getResult(0);
  b.setLoc(op->getLoc());
  if (isa<View>(op))
    return inside.map(result, inside.lookup(op->getOperand(0)));

  if (pattern.presentKeys && result == pattern.softmax.getInput())
    return inside.map(result, inside.lookup(cast<SelectOp>(op).getOnTrue()));
  if (auto found = hidings.find(op); found != hidings.end()) {
    if (found->second.choice)
      addMask(op, found->second);
    return inside.map(result, inside.lookup(found->second.scores));
  }

  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    int64_t maxPrepared = operand.hasOneUse() ? maxOwnBias : maxSharedBias;
    return isFromScores(operand)
               ? inside.lookup(operand)
               : fitToScores(import(operand, maxPrepared), op);
  });
  inside.map(result, b.copy(op, operands, typeOf(result).clone(shape)));
}

/// `x`, if `value` is `x` in a narrower type and widened again. Neither cast
/// rounds, so that is only how a 16-bit product hands on its accumulators.
static Value skipRoundTrip(Value value) {
  auto outer = value.getDefiningOp<CastOp>();
  auto inner = outer ? outer.getInput().getDefiningOp<CastOp>() : nullptr;
  return inner && inner.getRelaxed() &&
                 inner.getInput().getType() == value.getType()
             ? inner.getInput()
             : value;
}

/// An exact quotient takes a branch for each score. One that is only a term of
/// `sum` can as well be a product, since its last bit decides nothing.
static void avoidDivisions(Value sum) {
  Operation *op = sum.getDefiningOp();
  if (!op || !isWideFloat(elementOf(sum)))
    return;
  if (isa<AddOp, SubOp, CastOp, SelectOp, View>(op) || findScaling(sum))
    for (Value operand : llvm::to_vector(op->getOperands()))
      if (operand.hasOneUse())
        avoidDivisions(operand);
  if (auto scaling = findScaling(sum); scaling && isa<DivOp>(op)) {
    TensorBuilder b(op);
    replaceOp(
        op, b.convert(b.make<MulOp>(b.widen(scaling->first),
                                    b.number(b.getF32Type(), scaling->second)),
                      elementOf(sum)));
  }
}

ScoreRegion::ScoreRegion(const AttentionPattern &found,
                         const DenseSet<Value> &dependent)
    : pattern(found), dependent(dependent), b(pattern.first),
      shape(shapeOf(pattern.first)) {
  separateMasks();
  Block &body = region.emplaceBlock();
  b.setInsertionPointToEnd(&body);
  Value scores = body.addArgument(RankedTensorType::get(shape, b.getF32Type()),
                                  b.getLoc());
  inside.map(pattern.first.getResult(),
             b.convert(scores, elementOf(pattern.first)));
  for (Operation *op : pattern.scoreOps) {
    addOp(op);
    inside.map(op->getResult(0),
               skipRoundTrip(inside.lookup(op->getResult(0))));
  }
  SmallVector<Value> yielded{
      skipRoundTrip(b.widen(inside.lookup(pattern.softmax.getInput())))};
  if (pattern.dropout)
    yielded.push_back(fitToScores(
        import(pattern.dropout.getDraws(), maxOwnBias), pattern.dropout));
  if (mask)
    yielded.push_back(mask);
  auto yield = YieldOp::create(b, yielded);
  eraseDeadOps(body);
  avoidDivisions(yield.getOperand(0));
  eraseDeadOps(body);
}
