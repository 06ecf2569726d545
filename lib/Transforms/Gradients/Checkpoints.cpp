//===- Checkpoints.cpp - Ops that a gradient computes again ---------------===//

#include "Checkpoints.h"

#include "ferrule/Analysis/Dependents.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

constexpr StringLiteral checkpointAttribute = "net.checkpoint";

static Attribute findCheckpoint(Operation *op) {
  auto marked = op->getLoc()->findInstanceOf<FusedLocWith<DictionaryAttr>>();
  return marked && (isPointwise(op) || isAnchor(op)) && op->getNumOperands() > 0
             ? marked.getMetadata().get(checkpointAttribute)
             : nullptr;
}

Checkpoints::Checkpoints(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    if (Attribute checkpoint = findCheckpoint(op))
      members[checkpoint].push_back(op);
  if (members.empty())
    return;
  Block &body = *ops.front()->getBlock();
  activations = findDependents(body, body.getArguments());
}

/// The copies read activations and generators through marks of their own, or
/// CSE would take them for the originals. It does so for those that read only
/// weights.
void Checkpoints::copy(OpBuilder &builder, Attribute checkpoint) {
  IRMapping again;
  for (Operation *op : members.at(checkpoint)) {
    for (Value operand : op->getOperands())
      if (!again.contains(operand) &&
          (isa<RandomOp>(op) || (activations.contains(operand) &&
                                 isa<FloatType>(elementOf(operand))))) {
        auto kept = StoredOp::create(builder, op->getLoc(), operand);
        kept->setDiscardableAttr("checkpoint", checkpoint);
        again.map(operand, kept);
      }
    copies[op] = builder.clone(*op, again);
  }
}

Operation *Checkpoints::find(OpBuilder &builder, Operation *op) {
  Attribute checkpoint = findCheckpoint(op);
  if (!checkpoint)
    return op;
  if (!copies.contains(op))
    copy(builder, checkpoint);
  return copies.at(op);
}
