//===- Epilogue.cpp - Which ops may follow an anchor in one kernel --------===//

#include "dialects/Net/Epilogue.h"

using namespace mlir;

namespace ferrule::net {

bool readsStatistics(Operation *op) {
  return llvm::any_of(op->getOperands(), [](Value operand) {
    return operand.getDefiningOp<MergeMomentsOp>();
  });
}

bool isPrologue(Value value) {
  SetVector<Value> reached(llvm::from_range, ValueRange(value));
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses())
      if (isPointwise(use.getOwner()))
        reached.insert(use.getOwner()->getResult(0));
      else if (!isa<ContractOp>(use.getOwner()) || use.getOperandNumber() != 0)
        return false;
  return true;
}

bool Epilogue::holds(Value value) const {
  return ops.contains(value.getDefiningOp());
}

bool Epilogue::feeds(Operation *op) const {
  return readsStatistics(op) ||
         llvm::any_of(op->getOperands(),
                      [&](Value operand) { return holds(operand); });
}

static bool hasChannelsLast(Operation *anchor) {
  auto op = dyn_cast<ContractOp>(anchor);
  return op && rankOf(op) > 0 &&
         op.getRhsMap().isFunctionOfDim(rankOf(op) - 1) &&
         !op.getLhsMap().isFunctionOfDim(rankOf(op) - 1);
}

bool Epilogue::liesLikeProduct(Value value) const {
  Operation *anchor = ops.front();
  return hasChannelsLast(anchor) && !hasRowOp &&
         orders.lookup(value.getDefiningOp()) == anchor &&
         shapeOf(value) == shapeOf(anchor->getResult(0));
}

bool Epilogue::accepts(Operation *op) const {
  // No thread has the elements that an overwrite leaves as they are.
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return holds(operand) && operand.getDefiningOp<OverwriteOp>();
      }))
    return false;
  if (auto write = dyn_cast<OverwriteOp>(op))
    return !holds(write.getTable()) && !holds(write.getPlaces()) &&
           !readsStatistics(op);
  if (isa<ReshapeOp, TransposeOp, PlaceOp>(op))
    return !readsStatistics(op);
  if (auto slice = dyn_cast<SliceOp>(op))
    return !readsStatistics(op) &&
           llvm::all_of(slice.getStep().value_or(ShapeRef()),
                        [](int64_t step) { return step == 1; });
  if (isa<ReduceOp, SoftmaxOp, NormalizeOp>(op))
    return canBeFollowed() && !readsStatistics(op) &&
           isa<FloatType>(elementOf(op->getResult(0)));
  if (isa<MomentsOp>(op))
    return liesLikeProduct(op->getOperand(0));
  if (isa<TileMomentsOp>(op))
    return isa<ContractOp>(ops.front()) && !hasRowOp;
  // All the rest must follow from what is swapped.
  if (isa<SwapOp>(op))
    return liesLikeProduct(op->getOperand(0)) && isClosed() &&
           op->getOperand(0).getDefiningOp() == ops.back() &&
           llvm::none_of(ops, llvm::IsaPred<SwapOp>);
  if (!isa<Elementwise>(op))
    return false;
  SmallVector<Operation *> met;
  if (Value product = ops.front()->getResult(0); readsStatistics(op)) {
    if (!liesLikeProduct(product) ||
        shapeOf(op->getResult(0)) != shapeOf(product))
      return false;
    met.push_back(ops.front());
  }
  for (Value operand : op->getOperands()) {
    if (!holds(operand))
      continue;
    if (sizeOf(operand) != sizeOf(op->getResult(0)))
      return false;
    met.push_back(orders.at(operand.getDefiningOp()));
  }
  return llvm::all_equal(met);
}

bool Epilogue::leadsInto(Operation *op) const {
  auto next = dyn_cast<ContractOp>(op);
  return next && holds(next.getLhs()) && canBeFollowed() &&
         !readsStatistics(op);
}

/// Whether `op` lists its elements as its operands do.
static bool keepsOrder(Operation *op) {
  auto transpose = dyn_cast<TransposeOp>(op);
  if (!transpose)
    return isa<Elementwise, ReshapeOp, SwapOp>(op);
  ShapeRef shape = shapeOf(transpose.getInput());
  Shape moved;
  for (int64_t dim : transpose.getOrder())
    if (int64_t axis = resolveAxis(dim, std::ssize(shape)); shape[axis] > 1)
      moved.push_back(axis);
  return llvm::is_sorted(moved);
}

void Epilogue::append(Operation *op) {
  Operation *order = readsStatistics(op) ? ops.front() : op;
  for (Value operand : op->getOperands())
    if (holds(operand)) {
      --openUses;
      if (keepsOrder(op))
        order = orders.at(operand.getDefiningOp());
    }
  openUses += op->getResult(0).getNumUses();
  hasRowOp |= isa<RowOp, Attending>(op);
  hasSlice |= isa<SliceOp>(op);
  needsTiles |= isa<SwapOp>(op) || isMoments(op) || readsStatistics(op);
  orders[op] = order;
  ops.insert(op);
}

bool Epilogue::isClosed() const {
  return openUses == ops.back()->getResult(0).getNumUses();
}

/// Grows the last `epilogue` of `body`, and stops at an op that cannot join.
static Operation *followAnchors(Block &body,
                                std::optional<Epilogue> &epilogue) {
  bool isChain = false;
  for (Operation &op : body.without_terminator()) {
    if (!epilogue) {
      if (isMoments(&op) || readsStatistics(&op))
        return &op;
      if (isAnchor(&op))
        epilogue.emplace(&op);
    } else if (!isChain && epilogue->leadsInto(&op)) {
      epilogue.emplace(&op);
      isChain = true;
    } else if (isAnchor(&op) || isMoments(&op) || epilogue->feeds(&op)) {
      if (!epilogue->feeds(&op) || !epilogue->accepts(&op))
        return &op;
      epilogue->append(&op);
    }
  }
  return nullptr;
}

Operation *findStrayOp(Block &body) {
  std::optional<Epilogue> epilogue;
  return followAnchors(body, epilogue);
}

static LogicalResult verifyFusedOp(Operation &op, YieldOp yield) {
  if (!isPointwise(&op) && !isAnchor(&op) && !isMoments(&op) &&
      !isa<MergeMomentsOp, OverwriteOp, PlaceOp, PrenormalizeOp>(op))
    return op.emitOpError("is not a general form, so it cannot be fused");
  if (op.use_empty())
    return op.emitOpError("is fused, but its result is not used");
  auto isFurtherResult = [&](OpOperand &use) {
    return use.getOwner() == yield && use.getOperandNumber() > 0;
  };
  if (isa<AttentionOp>(op) && op.getNumResults() > 1 &&
      !llvm::all_of(op.getResult(1).getUses(), isFurtherResult))
    return op.emitOpError("is fused, so its second result can only be a "
                          "further result of the kernel");
  if (isMoments(&op) && (!op.hasOneUse() || !isFurtherResult(*op.use_begin())))
    return op.emitOpError("can only be one further result of the kernel");
  if (isa<OverwriteOp, PlaceOp>(op) &&
      (!op.hasOneUse() || *op.user_begin() != yield))
    return op.emitOpError("can only be a result of the kernel");
  if (isa<OverwriteOp>(op) && !isa<BlockArgument>(op.getOperand(0)))
    return op.emitOpError("is fused, so its table must be an input");
  if (isa<PrenormalizeOp>(op) && !isPrologue(op.getResult(0)))
    return op.emitOpError("can only lead to a contraction's first operand");
  if (isa<MergeMomentsOp>(op) && llvm::is_contained(op.getUsers(), yield))
    return op.emitOpError("cannot be a result of the kernel");
  if (isa<MomentsOp, MergeMomentsOp, PrenormalizeOp, TileMomentsOp>(op) &&
      llvm::count_if(*op.getBlock(), [&](Operation &other) {
        return other.getName() == op.getName();
      }) > 1)
    return op.emitOpError("can be in a kernel only once");
  return success();
}

LogicalResult verifyFusedBody(Operation *owner, Block &body, TypeRange inputs,
                              TypeRange results) {
  auto yield = dyn_cast_or_null<YieldOp>(body.empty() ? nullptr : &body.back());
  if (results.empty())
    return owner->emitOpError("needs a result");
  if (!yield || yield.getOperandTypes() != results)
    return owner->emitOpError("must end by yielding a ") << results;
  if (TypeRange(body.getArgumentTypes()) != inputs)
    return owner->emitOpError("needs a block argument for each input, of the "
                              "input's type");

  for (Type input : inputs)
    if (!isTensorOfNet(input))
      return owner->emitOpError("takes only tensors of net, got ") << input;

  for (Operation &op : body.without_terminator())
    if (failed(verifyFusedOp(op, yield)))
      return failure();
  std::optional<Epilogue> epilogue;
  if (Operation *stray = followAnchors(body, epilogue)) {
    if (!epilogue)
      return stray->emitOpError("must follow a contraction");
    return stray->emitOpError("cannot follow the anchor in one kernel")
               .attachNote(epilogue->getOps().front()->getLoc())
           << "the anchor is here";
  }
  if (results.size() > 1 && !llvm::all_of(yield.getValues(), [&](Value value) {
        return epilogue && epilogue->holds(value);
      }))
    return owner->emitOpError(
        "has several results, so all must come from an anchor");
  return success();
}

} // namespace ferrule::net
