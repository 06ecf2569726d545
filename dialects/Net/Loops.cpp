//===- Loops.cpp - The rules of loops, and which loop an op is in ---------===//

#include "dialects/Net/Loops.h"

using namespace mlir;

namespace ferrule::net {

EnterOp getLoopOf(Value iteration) {
  auto loop = iteration ? iteration.getDefiningOp<EnterOp>() : nullptr;
  return loop && loop.getIteration() == iteration ? loop : nullptr;
}

EnterOp getParent(EnterOp loop) { return getLoopOf(loop.getWithin()); }

LeaveOp getEnd(EnterOp loop) {
  for (Operation *user : loop.getIteration().getUsers())
    if (auto leave = dyn_cast<LeaveOp>(user);
        leave && leave.getIteration() == loop.getIteration())
      return leave;
  return nullptr;
}

Carrying getCarrying(EnterOp loop, size_t number) {
  LeaveOp end = getEnd(loop);
  Value carried = loop.getCarried()[number];
  Value next = end.getInputs()[number];
  if (!loop.getConditional())
    return next != carried && skipOverwrites(next) == carried
               ? Carrying::InPlace
               : Carrying::InTurns;
  return number > 0 && next == carried && end.getResult(number).use_empty()
             ? Carrying::Unchanged
             : Carrying::InPlace;
}

RankedTensorType getTableType(EnterOp loop, RankedTensorType row) {
  uint64_t pitch = llvm::alignTo(row.getNumElements(),
                                 rowAlignment / bytesOf(row.getElementType()));
  return row.clone(
      {static_cast<int64_t>(loop.getCount()), static_cast<int64_t>(pitch)});
}

MutableArrayRef<OpOperand> getStacked(LeaveOp leave) {
  return leave->getOpOperands().drop_back().drop_front(
      getLoopOf(leave.getIteration()).getCarried().size());
}

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

static LogicalResult verifyCarried(Operation *op, TypeRange carried,
                                   StringRef role, TypeRange given) {
  if (given != carried)
    return op->emitOpError("carries (")
           << carried << "), but " << role << " (" << given << ")";
  return success();
}

/// Checks that the results are the carried values, and then a table for each
/// further value that an iteration has `yielded`.
static LogicalResult
verifyResults(Operation *op, TypeRange carried, TypeRange yielded,
              function_ref<Type(RankedTensorType)> getTable) {
  if (op->getNumResults() == 0)
    return op->emitOpError("must carry or stack at least one value");
  SmallVector<Type> expected(carried);
  for (Type row : yielded.drop_front(carried.size()))
    expected.push_back(getTable(cast<RankedTensorType>(row)));
  if (!llvm::equal(op->getResultTypes(), expected))
    return op->emitOpError("should give (")
           << TypeRange(expected) << "), but its results are ("
           << op->getResultTypes() << ")";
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

/// The types that `body` yields, if it ends so.
static std::optional<TypeRange> findYielded(Block &body) {
  if (body.empty() || !isa<YieldOp>(body.back()))
    return std::nullopt;
  return body.back().getOperandTypes();
}

static LogicalResult verifyArguments(Operation *op, TypeRange carried) {
  TypeRange arguments(op->getRegion(0).getArguments());
  return success(succeeded(verifyIterationType(
                     op, arguments.empty() ? Type() : arguments[0])) &&
                 succeeded(verifyCarried(op, carried, "its body takes",
                                         arguments.drop_front())));
}

LogicalResult WhileOp::verifyRegions() {
  TypeRange carried = getInputs().getTypes();
  if (findYielded(*getBody()) != TypeRange(getOperandTypes()))
    return emitOpError("must end by yielding a condition and then (")
           << carried << ")";
  return success(succeeded(verifyArguments(*this, carried)) &&
                 succeeded(verifyResults(*this, carried, carried, nullptr)));
}

LogicalResult IfOp::verifyRegions() {
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  for (Region &branch : (*this)->getRegions())
    if (findYielded(branch.front()) != TypeRange(getResultTypes()))
      return emitOpError("must end each region by yielding (")
             << getResultTypes() << ")";
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  TypeRange carried = getInputs().getTypes();
  if (!findYielded(*getBody()))
    return emitOpError("must end by yielding the carried values");
  TypeRange yielded = getBody()->back().getOperandTypes();
  if (failed(verifyArguments(*this, carried)) ||
      failed(verifyCarried(*this, carried, "its body yields",
                           yielded.take_front(carried.size()))))
    return failure();
  return verifyResults(*this, carried, yielded, [&](RankedTensorType row) {
    Shape shape{static_cast<int64_t>(getCount())};
    llvm::append_range(shape, row.getShape());
    return row.clone(shape);
  });
}

LogicalResult EnterOp::verify() {
  if (getConditional() &&
      (getCount() != 1 || getInputs().empty() || rankOf(getOperand(0)) != 0 ||
       !elementOf(getOperand(0)).isInteger(1)))
    return emitOpError("is conditional, so it needs a count of 1, and must "
                       "first carry a tensor<i1>");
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
      row * bytesOf(elementOf(*this)) % rowAlignment != 0)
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
  EnterOp loop = getLoopOf(getIteration());
  TypeRange carried = loop.getCarried().getTypes();
  TypeRange given = getInputs().getTypes();
  if (failed(verifyCarried(*this, carried, "is given",
                           given.take_front(carried.size()))))
    return failure();
  if (loop.getConditional() && given.size() > carried.size())
    return emitOpError("ends a conditional loop, which cannot stack values");
  return verifyResults(*this, carried, given, [&](RankedTensorType row) {
    return getTableType(loop, row);
  });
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
