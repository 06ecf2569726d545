//===- Custom.cpp - Kernels and gradients that come with a model ----------===//

#include "dialects/Net/Net.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

SmallVector<Value> net::inlineBody(OpBuilder &builder, Block &body,
                                   ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value value) {
    return mapping.lookup(value);
  });
}

SmallVector<Value> net::selectFloats(ValueRange values) {
  return llvm::filter_to_vector(
      values, [](Value value) { return isa<FloatType>(elementOf(value)); });
}

static LogicalResult verifyBody(Operation *owner, Block &body, TypeRange taken,
                                TypeRange yielded) {
  if (TypeRange(body.getArgumentTypes()) != taken)
    return owner->emitOpError("needs a body that takes ") << taken;
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getOperandTypes() != yielded)
    return owner->emitOpError("needs a body that ends by yielding ") << yielded;
  return success();
}

//===----------------------------------------------------------------------===//
// net.custom_kernel
//===----------------------------------------------------------------------===//

/// The tensor that "in0" or "out0" names.
static std::optional<unsigned> findTensor(CustomKernelOp op, StringRef name) {
  bool isResult = name.consume_front("out");
  unsigned number = 0;
  if ((!isResult && !name.consume_front("in")) ||
      name.getAsInteger(10, number) ||
      number >= (isResult ? op.getNumResults() : op.getNumOperands()))
    return std::nullopt;
  return number + (isResult ? op.getNumOperands() : 0);
}

SmallVector<CustomKernelOp::Argument> CustomKernelOp::listArguments() {
  if (!getArgumentsAttr())
    return llvm::map_to_vector(
        llvm::seq(getNumOperands() + getNumResults()),
        [](unsigned tensor) { return Argument{tensor}; });
  return llvm::map_to_vector(getArgumentsAttr(), [&](Attribute given) {
    auto name = dyn_cast<StringAttr>(given);
    return name ? Argument{findTensor(*this, name)}
                : Argument{std::nullopt, given};
  });
}

OpOperand *CustomKernelOp::findStart(unsigned result) {
  int64_t operand = getStarts() ? (*getStarts())[result] : -1;
  return operand < 0 ? nullptr : &(*this)->getOpOperand(operand);
}

std::string CustomKernelOp::explainUndefined(StringRef device) {
  return (device + " cannot run the custom kernel '" + getEntry() +
          "', which only a GPU can: " +
          getUndefined().value_or("it has no body that says what it means"))
      .str();
}

static bool isStart(CustomKernelOp op, size_t operand) {
  return llvm::is_contained(op.getStarts().value_or(ShapeRef()),
                            static_cast<int64_t>(operand));
}

/// The kernel sees only memory, so it needs no copy in another shape.
LogicalResult CustomKernelOp::fold(FoldAdaptor,
                                   SmallVectorImpl<OpFoldResult> &) {
  bool hasChanged = false;
  for (OpOperand &use : getInputsMutable())
    if (auto reshape = use.get().getDefiningOp<ReshapeOp>();
        reshape && getDefinition().empty() &&
        !isStart(*this, use.getOperandNumber())) {
      use.set(reshape.getInput());
      hasChanged = true;
    }
  return success(hasChanged);
}

static LogicalResult verifySizes(CustomKernelOp op, StringRef name,
                                 ShapeRef sizes, ShapeRef limits,
                                 int64_t mostInAll) {
  auto fits = [](auto pair) {
    auto [size, limit] = pair;
    return size >= 1 && size <= limit;
  };
  if (!sizes.empty() && sizes.size() <= limits.size() &&
      llvm::all_of(llvm::zip(sizes, limits), fits) &&
      llvm::product_of(sizes) <= mostInAll)
    return success();
  return op.emitOpError("needs a ")
         << name << " of one to three positive sizes, within "
         << describe(limits) << " and at most " << mostInAll << " in all, got "
         << describe(sizes);
}

static LogicalResult verifyArguments(CustomKernelOp op) {
  SmallVector<CustomKernelOp::Argument> arguments = op.listArguments();
  for (auto [place, argument] : llvm::enumerate(arguments)) {
    if (!argument.tensor &&
        !isa_and_present<IntegerAttr, FloatAttr>(argument.number))
      return op.emitOpError("has the argument ")
             << op.getArgumentsAttr()[place]
             << ", which is no number, and names no operand or result";
    if (argument.tensor && isStart(op, *argument.tensor))
      return op.emitOpError("cannot pass operand ")
             << *argument.tensor << ", which a result starts as; pass that";
  }
  for (unsigned result : llvm::seq(op.getNumResults()))
    if (llvm::none_of(arguments, [&](const CustomKernelOp::Argument &each) {
          return each.tensor == op.getNumOperands() + result;
        }))
      return op.emitOpError("does not pass result ")
             << result << " to its kernel";
  return success();
}

static LogicalResult verifyStarts(CustomKernelOp op, ShapeRef starts) {
  auto fits = [&](int64_t start, Type result) {
    return start == -1 || (start >= 0 && start < op.getNumOperands() &&
                           op.getOperand(start).getType() == result &&
                           llvm::count(starts, start) == 1);
  };
  if (llvm::all_of_zip(starts, op.getResultTypes(), fits))
    return success();
  return op.emitOpError("needs in 'starts', for each result, -1 or an operand "
                        "of its own and of its type");
}

LogicalResult CustomKernelOp::verify() {
  // These are CUDA's, on every GPU.
  constexpr int64_t maxThreads = 1024;
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  if (!isPTX() && !getFile().ends_with(".cu"))
    return emitOpError("needs a file that ends in .cu or .ptx, got ")
           << getFileAttr();
  return success(
      succeeded(verifySizes(*this, "grid", getGrid(),
                            {INT32_MAX, UINT16_MAX, UINT16_MAX}, INT32_MAX)) &&
      succeeded(verifySizes(*this, "block", getBlock(),
                            {maxThreads, maxThreads, 64}, maxThreads)) &&
      (!getStarts() || succeeded(verifyStarts(*this, *getStarts()))) &&
      succeeded(verifyArguments(*this)));
}

LogicalResult CustomKernelOp::verifyRegions() {
  return getDefinition().empty()
             ? success()
             : verifyBody(*this, getDefinition().front(), getOperandTypes(),
                          getResultTypes());
}

//===----------------------------------------------------------------------===//
// net.custom_gradient
//===----------------------------------------------------------------------===//

LogicalResult CustomGradientOp::verifyRegions() {
  if (getValues().empty() || getValues().getTypes() != getResultTypes())
    return emitOpError("needs a result for each value, of the value's type");
  SmallVector<Value> taken(getSources());
  llvm::append_range(taken, getValues());
  taken.append(selectFloats(getValues()));
  return verifyBody(*this, *getBody(), ValueRange(taken),
                    ValueRange(selectFloats(getSources())));
}
