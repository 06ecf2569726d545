//===- Plan.cpp - The plan dialect ----------------------------------------===//

#include "dialects/Plan/Plan.h"

#include "dialects/Net/Shapes.h"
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

int64_t BufferOp::getBytes() {
  return getType().getNumElements() * net::bytesOf(getType().getElementType());
}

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

SmallVector<BufferOp> LaunchOp::getBuffers() {
  return llvm::map_to_vector(
      getOperands().take_front(getReads().size() + getWrites().size()),
      [](Value value) { return value.getDefiningOp<BufferOp>(); });
}

LogicalResult LaunchOp::verify() {
  using enum Storage;
  if (llvm::is_contained(getBuffers(), BufferOp()))
    return emitOpError("takes only the results of plan.buffer");
  Phase phase = cast<SequenceOp>((*this)->getParentOp()).getPhase();
  for (BufferOp buffer : getBuffers())
    if (phase == Phase::Prepare && buffer.getName() &&
        buffer.getStorage() != Weight &&
        llvm::is_contained(getReads(), buffer.getResult()))
      return emitOpError(
          "in the prepare sequence must not read an input or an output");
  for (Value written : getWrites()) {
    Storage storage = written.getDefiningOp<BufferOp>().getStorage();
    if (!llvm::is_contained(
            {Temporary, State, phase == Phase::Run ? Output : Prepared},
            storage))
      return emitOpError("in the ")
             << stringifyPhase(phase) << " sequence must not write a buffer of "
             << "storage '" << stringifyStorage(storage) << "'";
  }
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *kernel = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("names the unknown kernel ") << getKernelAttr();
  if (kernel->getNumRegions() == 0 || kernel->getRegion(0).empty())
    return success();

  // A kernel's arguments are its first buffers, flattened or not. Once they are
  // pointers, there is nothing to compare.
  SmallVector<BufferOp> buffers = getBuffers();
  for (auto [index, type] :
       llvm::enumerate(kernel->getRegion(0).getArgumentTypes())) {
    auto expected = dyn_cast<ShapedType>(type);
    if (expected && expected.hasStaticShape() &&
        (index >= buffers.size() ||
         buffers[index].getBytes() !=
             expected.getNumElements() *
                 net::bytesOf(expected.getElementType())))
      return emitOpError("has no buffer of the right size for argument ")
             << index << " of its kernel, a " << type;
  }
  return success();
}
