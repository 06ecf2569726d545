//===- OwnElements.cpp - Whether a fusion may write over an input ---------===//

#include "OwnElements.h"

#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Strides.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static bool sumsOneTerm(Operation *op) {
  return isa_and_present<ReduceOp>(op) &&
         sizeOf(op->getOperand(0)) == sizeOf(op->getResult(0));
}

bool ferrule::readsOnlyOwnElements(OpResult result, ValueRange old) {
  auto fusion = cast<FusionOp>(result.getOwner());
  Block &body = *fusion.getBody();
  DenseSet<Value> fromOld;
  for (BlockArgument input : body.getArguments())
    if (llvm::is_contained(old, fusion.getOperand(input.getArgNumber())))
      fromOld.insert(input);
  if (fromOld.empty())
    return true;
  for (Operation &op : body.without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return fromOld.contains(operand);
        })) {
      if (!isa<Elementwise, View>(op) && !sumsOneTerm(&op))
        return false;
      fromOld.insert(op.getResult(0));
    }

  // Follow one thread's element of each result back to the old values.
  Anchors anchors(body);
  Operation *anchor = anchors.getLast();
  Value start = anchor ? anchor->getResult(0) : anchors.result;
  IndexSpace space(fusion.getContext());
  DenseMap<Value, Index> held =
      mapEpilogue(space, start, space.addDims(shapeOf(start)));
  SmallVector<std::pair<Value, Index>> work;
  for (Value each : anchors.results) {
    if (!held.contains(each))
      return false;
    work.emplace_back(each, held.at(each));
  }
  auto offsetOf = [&](Value value, IndexRef index) {
    return space.simplify(linearize(value.getContext(), index, shapeOf(value)));
  };
  auto [written, place] = work[result.getResultNumber()];
  AffineExpr own = offsetOf(written, place);
  DenseSet<std::pair<Value, AffineExpr>> seen;
  while (!work.empty()) {
    auto [value, index] = work.pop_back_val();
    AffineExpr offset = offsetOf(value, index);
    if (!fromOld.contains(value) || !seen.insert({value, offset}).second)
      continue;
    Operation *op = value.getDefiningOp();
    if (!op && offset != own)
      return false;
    if (auto view = dyn_cast_if_present<View>(op))
      work.emplace_back(op->getOperand(0),
                        space.apply(view.getIndexMap(), index));
    else if (sumsOneTerm(op))
      work.emplace_back(op->getOperand(0),
                        delinearize(offset, shapeOf(op->getOperand(0))));
    else if (op)
      for (Value operand : op->getOperands())
        work.emplace_back(operand, unbroadcast(index, shapeOf(operand)));
  }
  return true;
}
