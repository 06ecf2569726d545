//===- Plan.cpp - The plan dialect ----------------------------------------===//

#include "dialects/Plan/Plan.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::plan;

#include "dialects/Plan/PlanDialect.cpp.inc"
#include "dialects/Plan/PlanEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Plan/PlanTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Plan/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addTypes<EventType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Plan/PlanOps.cpp.inc"
      >();
}

static int64_t bytesOf(ShapedType type) {
  return type.getNumElements() * net::bytesOf(type.getElementType());
}

BufferOp plan::getBuffer(Value memory) {
  while (isa_and_present<SlotOp, PartOp>(memory.getDefiningOp()))
    memory = memory.getDefiningOp()->getOperand(0);
  return memory.getDefiningOp<BufferOp>();
}

net::CustomKernelOp ExternalOp::getKernel() {
  return cast<net::CustomKernelOp>(getBody()->front());
}

LogicalResult ExternalOp::verifyRegions() {
  Block &body = *getBody();
  if (!llvm::hasSingleElement(body) ||
      !isa<net::CustomKernelOp>(body.front()) ||
      !llvm::equal(body.front().getOperands(), body.getArguments()))
    return emitOpError("must hold one net.custom_kernel of its arguments");
  return success();
}

int64_t BufferOp::getBytes() { return bytesOf(getType()); }

LogicalResult BufferOp::verify() {
  using enum Storage;
  auto expect = [&](bool present, std::initializer_list<Storage> wanted,
                    StringRef what) -> LogicalResult {
    if (present == llvm::is_contained(wanted, getStorage()))
      return success();
    return emitOpError("of storage '")
           << stringifyStorage(getStorage())
           << (present ? "' must not " : "' must ") << what;
  };
  if (!getType().getElementType().isIntOrFloat())
    return emitOpError("must hold integers or floats");
  if (getChanging() && getStorage() != Weight)
    return emitOpError("can be 'changing' only if it is a weight");
  if (ElementsAttr value = getValueAttr();
      value && (value.getShapedType().getShape() != getType().getShape() ||
                value.getElementType() != getType().getElementType()))
    return emitOpError("is a ")
           << getType() << ", but holds a " << value.getType();
  return success(
      succeeded(expect(getName().has_value(), {Input, Output, Weight},
                       "have a name")) &&
      succeeded(expect(getValue().has_value(), {Constant}, "hold a value")) &&
      succeeded(expect(isa<SequenceOp>((*this)->getParentOp()),
                       {Temporary, State}, "be inside a sequence")));
}

int64_t SlotOp::getRowBytes() {
  return bytesOf(getSource().getType()) / getRows();
}

LogicalResult SlotOp::verify() {
  MemRefType source = getSource().getType();
  if (!getBuffer(getSource()) || getSource().getDefiningOp<PartOp>())
    return emitOpError("takes only a plan.buffer, or a slot of one");
  if (source.getRank() == 0 || getRows() == 0 ||
      source.getElementType() != getType().getElementType() ||
      getRowBytes() % 16 != 0 || getRowBytes() < bytesOf(getType()))
    return emitOpError("needs rows of a multiple of 16 bytes that hold a ")
           << getType() << ", got " << source;
  if (getIteration() &&
      (getIteration().getDefiningOp() ||
       !isa<LoopOp>(getIteration().getParentBlock()->getParentOp())))
    return emitOpError("needs the iteration that a plan.loop gives");
  return success();
}

LogicalResult PartOp::verify() {
  auto buffer = getSource().getDefiningOp<BufferOp>();
  if (!buffer || buffer.getBytes() != bytesOf(getType()))
    return emitOpError("takes only a plan.buffer of its own size");
  return success();
}

/// Edges stay within one block.
static LogicalResult verifyEdges(Operation *op) {
  for (Value operand : op->getOperands())
    if (isa<EventType>(operand.getType()) &&
        (operand.getParentBlock() != op->getBlock() ||
         !isa_and_present<LaunchOp, LoopOp>(operand.getDefiningOp())))
      return op->emitOpError("can follow only launches and loops beside it");
  return success();
}

LogicalResult LoopOp::verify() {
  Block &body = *getBody();
  if (body.getNumArguments() != 1 || !body.getArgument(0).getType().isIndex())
    return emitOpError("needs one argument, the iteration as an index");
  if (llvm::none_of(body, llvm::IsaPred<LaunchOp, LoopOp>))
    return emitOpError("needs a launch");
  if (!getCondition())
    return verifyEdges(*this);
  auto flag = getCondition().getDefiningOp<BufferOp>();
  if (getCount() != 1 || !flag || flag.getStorage() != Storage::Temporary ||
      llvm::none_of(body.getOps<LaunchOp>(), [&](LaunchOp launch) {
        return llvm::is_contained(launch.getWrites(), flag.getResult());
      }))
    return emitOpError("with a condition needs a count of 1, and a launch "
                       "that writes that temporary buffer");
  return verifyEdges(*this);
}

LogicalResult LaunchOp::verify() {
  using enum Storage;
  if (!llvm::all_of(getArguments(), getBuffer))
    return emitOpError(
        "takes only the results of plan.buffer, plan.slot and plan.part");
  if (getSerial() && !getEarly().empty())
    return emitOpError("is serial, so it cannot start early");
  Phase phase = (*this)->getParentOfType<SequenceOp>().getPhase();
  for (BufferOp buffer : llvm::map_range(getReads(), getBuffer))
    if (phase == Phase::Prepare && buffer.getName() &&
        (buffer.getStorage() != Weight || buffer.getChanging()))
      return emitOpError("in the prepare sequence must not read an input, an "
                         "output or a state");
  for (Value written : getWrites()) {
    Storage storage = getBuffer(written).getStorage();
    bool isUpdate = getBuffer(written).getChanging() && phase == Phase::Run;
    if (!isUpdate &&
        !llvm::is_contained(
            {Temporary, State, phase == Phase::Run ? Output : Prepared},
            storage))
      return emitOpError("in the ")
             << stringifyPhase(phase) << " sequence must not write a buffer of "
             << "storage '" << stringifyStorage(storage) << "'";
  }
  return verifyEdges(*this);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *kernel = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("names the unknown kernel ") << getKernelAttr();
  if (kernel->getNumRegions() == 0 || kernel->getRegion(0).empty())
    return success();

  // A kernel's arguments are its first buffers, flattened or not. Once they are
  // pointers, there is nothing to compare.
  ValueRange buffers = getArguments();
  for (auto [index, type] :
       llvm::enumerate(kernel->getRegion(0).getArgumentTypes())) {
    auto expected = dyn_cast<ShapedType>(type);
    if (expected && expected.hasStaticShape() &&
        (index >= buffers.size() ||
         bytesOf(cast<ShapedType>(buffers[index].getType())) !=
             bytesOf(expected)))
      return emitOpError("has no buffer of the right size for argument ")
             << index << " of its kernel, a " << type;
  }
  return success();
}
