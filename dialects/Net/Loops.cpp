//===- Loops.cpp - The rules of loops, and which loop an op is in ---------===//

#include "dialects/Net/Loops.h"

using namespace mlir;

namespace ferrule::net {

EnterOp getLoopOf(Value iteration) {
  auto loop = iteration ? iteration.getDefiningOp<EnterOp>() : nullptr;
  return loop && loop.getIteration() == iteration ? loop : nullptr;
}

EnterOp getParent(EnterOp loop) { return getLoopOf(loop.getWithin()); }

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

static LogicalResult verifyCarried(Operation *op, TypeRange carried,
                                   StringRef role, TypeRange given) {
  if (carried.empty())
    return op->emitOpError("must carry at least one value");
  if (given != carried)
    return op->emitOpError("carries (")
           << carried << "), but " << role << " (" << given << ")";
  return success();
}

static LogicalResult verifyIterationType(Operation *op, Type type) {
  Type expected = RankedTensorType::get({}, Builder(op).getI64Type());
  if (type != expected)
    return op->emitOpError("must first give the number of the iteration, as a ")
           << expected;
  return success();
}

static LogicalResult verifyIteration(Operation *op, Value iteration) {
  if (!getLoopOf(iteration))
    return op->emitOpError("needs the iteration that a net.enter gives");
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  Block &body = *getBody();
  TypeRange carried = getInputs().getTypes();
  TypeRange arguments(body.getArguments());
  if (body.empty() || !isa<YieldOp>(body.back()))
    return emitOpError("must end by yielding the carried values");
  return success(succeeded(verifyIterationType(
                     *this, arguments.empty() ? Type() : arguments[0])) &&
                 succeeded(verifyCarried(*this, carried, "its body takes",
                                         arguments.drop_front())) &&
                 succeeded(verifyCarried(*this, carried, "its body yields",
                                         body.back().getOperandTypes())) &&
                 succeeded(verifyCarried(*this, carried, "its results are",
                                         getResultTypes())));
}

LogicalResult EnterOp::verify() {
  return success(
      succeeded(verifyIterationType(*this, getIteration().getType())) &&
      succeeded(verifyCarried(*this, getInputs().getTypes(), "gives",
                              getCarried().getTypes())) &&
      (!getWithin() || succeeded(verifyIteration(*this, getWithin()))));
}

LogicalResult EachOp::verify() {
  if (failed(verifyIteration(*this, getIteration())))
    return failure();
  ShapeRef shape = shapeOf(getTable());
  uint64_t count = getLoopOf(getIteration()).getCount();
  if (shape.empty() || std::cmp_less(shape.front(), count))
    return emitOpError("needs a table with at least ") << count << " rows";
  int64_t row = llvm::product_of(shape.drop_front());
  if (elementOf(*this) != elementOf(getTable()) || sizeOf(*this) > row ||
      row * bytesOf(elementOf(*this)) % 16 != 0)
    return emitOpError("needs rows of a multiple of 16 bytes that hold a ")
           << getType() << ", got " << getTable().getType();
  return success();
}

LogicalResult LeaveOp::verify() {
  if (failed(verifyIteration(*this, getIteration())))
    return failure();
  if (llvm::count_if(getIteration().getUses(), [](OpOperand &use) {
        return isa<LeaveOp>(use.getOwner()) &&
               use.getOperandNumber() + 1 == use.getOwner()->getNumOperands();
      }) > 1)
    return emitOpError("ends a loop that has another end");
  TypeRange carried = getLoopOf(getIteration()).getCarried().getTypes();
  return success(
      succeeded(
          verifyCarried(*this, carried, "is given", getInputs().getTypes())) &&
      succeeded(verifyCarried(*this, carried, "gives", getResultTypes())));
}

//===----------------------------------------------------------------------===//
// LoopNest
//===----------------------------------------------------------------------===//

/// Whether `inner` is `outer`, or lies in it.
static bool isWithin(EnterOp inner, EnterOp outer) {
  while (inner && inner != outer)
    inner = getParent(inner);
  return inner == outer;
}

LoopNest::LoopNest(Block &block) : block(block) {
  for (Operation &op : block) {
    EnterOp loop = dyn_cast<EnterOp>(op);
    if (auto leave = dyn_cast<LeaveOp>(op))
      loop = getParent(getLoopOf(leave.getIteration()));
    else if (!loop)
      for (Value operand : op.getOperands())
        if (isWithin(getLoop(operand), loop))
          loop = getLoop(operand);
    if (loop)
      for (Value result : op.getResults())
        loops[result] = loop;
  }
}

LogicalResult LoopNest::verify() const {
  for (Operation &op : block)
    for (OpOperand &use : op.getOpOperands()) {
      // The loop in which the op reads the operand.
      EnterOp reader = op.getNumResults() > 0 ? getLoop(&op) : nullptr;
      if (auto leave = dyn_cast<LeaveOp>(op))
        reader = getLoopOf(leave.getIteration());
      else if (auto enter = dyn_cast<EnterOp>(op))
        reader = getParent(enter);
      else if (auto each = dyn_cast<EachOp>(op))
        reader = use.getOperandNumber() == 0
                     ? getParent(getLoopOf(each.getIteration()))
                     : getLoopOf(each.getIteration());
      if (isa<GradientOp>(op) && reader)
        return op.emitOpError("cannot be inside a loop");
      if (!isWithin(reader, getLoop(use.get())))
        return op.emitOpError("uses a value outside the loop that makes it")
                   .attachNote(use.get().getLoc())
               << "the value is made here";
    }
  return success();
}

} // namespace ferrule::net
