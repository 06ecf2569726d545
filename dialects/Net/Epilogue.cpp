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
  if (isa<ReshapeOp>(op))
    return true;
  if (isa<TransposeOp>(op))
    return openUses == 1;
  if (isa<RowOp>(op))
    return openUses == 1 && !hasRowOp;
  return isa<Elementwise>(op) &&
         llvm::none_of(op->getOperands(), [&](Value operand) {
           return holds(operand) && sizeOf(operand) != sizeOf(op->getResult(0));
         });
}

void Epilogue::append(Operation *op) {
  openUses -= llvm::count_if(op->getOperands(),
                             [&](Value operand) { return holds(operand); });
  openUses += op->getResult(0).getNumUses();
  hasRowOp |= isa<RowOp>(op);
  ops.insert(op);
}

bool Epilogue::isClosed() const {
  return openUses == ops.back()->getResult(0).getNumUses();
}

LogicalResult verifyFusedBody(Operation *owner, Block &body, TypeRange inputs,
                              Type result) {
  auto yield = dyn_cast_or_null<YieldOp>(body.empty() ? nullptr : &body.back());
  if (!yield || yield.getValue().getType() != result)
    return owner->emitOpError("must end by yielding a ") << result;
  if (TypeRange(body.getArgumentTypes()) != inputs)
    return owner->emitOpError("needs a block argument for each input, of the "
                              "input's type");

  for (Type input : inputs)
    if (!isTensorOfNet(input))
      return owner->emitOpError("takes only tensors of net, got ") << input;

  std::optional<Epilogue> epilogue;
  for (Operation &op : body.without_terminator()) {
    if (!isPointwise(&op) && !isAnchor(&op))
      return op.emitOpError("is not a general form, so it cannot be fused");
    if (op.use_empty())
      return op.emitOpError("is fused, but its result is not used");
    if (!epilogue) {
      if (isAnchor(&op))
        epilogue.emplace(&op);
    } else if (isAnchor(&op) || epilogue->feeds(&op)) {
      if (!epilogue->feeds(&op) || !epilogue->accepts(&op))
        return op.emitOpError("cannot follow the anchor in one kernel")
                   .attachNote(epilogue->getOps().front()->getLoc())
               << "the anchor is here";
      epilogue->append(&op);
    }
  }
  return success();
}

} // namespace ferrule::net
