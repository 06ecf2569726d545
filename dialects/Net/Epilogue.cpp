//===- Epilogue.cpp - Which ops may follow an anchor in one kernel --------===//

#include "dialects/Net/Epilogue.h"

using namespace mlir;

namespace ferrule::net {

bool Epilogue::holds(Value value) const {
  return ops.contains(value.getDefiningOp());
}

bool Epilogue::feeds(Operation *op) const {
  return llvm::any_of(op->getOperands(),
                      [&](Value operand) { return holds(operand); });
}

bool Epilogue::accepts(Operation *op) const {
  if (isa<ReshapeOp, TransposeOp, CropOp>(op))
    return true;
  if (auto slice = dyn_cast<SliceOp>(op))
    return llvm::all_of(slice.getStep().value_or(ShapeRef()),
                        [](int64_t step) { return step == 1; });
  if (isa<RowOp>(op))
    return openUses == 1 && !hasRowOp && !hasSlice;
  if (!isa<Elementwise>(op))
    return false;
  SmallVector<Operation *> met;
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
  return next && holds(next.getLhs()) && openUses == 1 && !hasRowOp &&
         !hasSlice;
}

void Epilogue::append(Operation *op) {
  Operation *order = op;
  for (Value operand : op->getOperands())
    if (holds(operand)) {
      --openUses;
      if (isa<Elementwise, ReshapeOp>(op))
        order = orders.at(operand.getDefiningOp());
    }
  openUses += op->getResult(0).getNumUses();
  hasRowOp |= isa<RowOp, AttentionOp>(op);
  hasSlice |= isa<SliceOp>(op);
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
      if (isAnchor(&op))
        epilogue.emplace(&op);
    } else if (!isChain && epilogue->leadsInto(&op)) {
      epilogue.emplace(&op);
      isChain = true;
    } else if (isAnchor(&op) || epilogue->feeds(&op)) {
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

  for (Operation &op : body.without_terminator()) {
    if (!isPointwise(&op) && !isAnchor(&op))
      return op.emitOpError("is not a general form, so it cannot be fused");
    if (op.use_empty())
      return op.emitOpError("is fused, but its result is not used");
    if (op.getNumResults() > 1 &&
        llvm::any_of(op.getResult(1).getUses(), [&](OpOperand &use) {
          return use.getOwner() != yield || use.getOperandNumber() == 0;
        }))
      return op.emitOpError("is fused, so its second result can only be a "
                            "further result of the kernel");
  }
  std::optional<Epilogue> epilogue;
  if (Operation *stray = followAnchors(body, epilogue))
    return stray->emitOpError("cannot follow the anchor in one kernel")
               .attachNote(epilogue->getOps().front()->getLoc())
           << "the anchor is here";
  if (results.size() > 1 && !llvm::all_of(yield.getValues(), [&](Value value) {
        return epilogue && epilogue->holds(value);
      }))
    return owner->emitOpError(
        "has several results, so all must come from an anchor");
  return success();
}

} // namespace ferrule::net
