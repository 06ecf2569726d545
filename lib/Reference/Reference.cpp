//===- Reference.cpp - What a model means, in float64 ---------------------===//

#include "ferrule/Reference/Reference.h"

#include "Array.h"
#include "dialects/Net/Model.h"
#include "ferrule/Support/Error.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

using Shared = std::shared_ptr<const Array>;

static Shared share(Array array) {
  return std::make_shared<const Array>(std::move(array));
}

static Shared toArray(const Tensor &tensor) {
  Array array(tensor.type.shape);
  array.values = tensor.getValues();
  return share(std::move(array));
}

static Shared evaluateConstant(ConstantOp op) {
  Array array(shapeOf(op));
  if (elementOf(op).isInteger(1))
    llvm::copy(op.getElements().getValues<bool>(), array.values.begin());
  else
    llvm::transform(
        op.getElements().getValues<APFloat>(), array.values.begin(),
        [](const APFloat &value) { return value.convertToDouble(); });
  return share(std::move(array));
}

static SmallVector<Shared> run(Block &block, ArrayRef<Shared> arguments,
                               const NamedTensors &weights);

static Shared evaluate(Operation *op, const DenseMap<Value, Shared> &values,
                       const NamedTensors &weights) {
  if (auto weight = dyn_cast<WeightOp>(op))
    return toArray(weights.at(weight.getName().str()));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return evaluateConstant(constant);
  if (auto prepared = dyn_cast<PreparedOp>(op))
    return values.at(prepared.getInput());
  if (auto fusion = dyn_cast<FusionOp>(op))
    return run(*fusion.getBody(),
               llvm::map_to_vector(
                   fusion.getInputs(),
                   [&](Value input) { return values.at(input); }),
               weights)
        .front();

  auto get = [&](Value value) {
    return value ? values.at(value).get() : nullptr;
  };
  for (auto *group : {evaluateElementwise, evaluateView, evaluateProduct,
                      evaluateWindowed, evaluateStatistic})
    if (std::optional<Array> result = group(op, get))
      return share(std::move(*result));
  throw Error(FERRULE_INTERNAL_ERROR, "the reference does not know ",
              op->getName().getStringRef().str());
}

/// Returns the operands of `block`'s terminator. Only what they need is
/// computed, and it is kept only until its last use.
static SmallVector<Shared> run(Block &block, ArrayRef<Shared> arguments,
                               const NamedTensors &weights) {
  DenseMap<Value, Operation *> lastUser;
  for (Operation &op : llvm::reverse(block))
    if (&op == block.getTerminator() || lastUser.contains(op.getResult(0)))
      for (Value operand : op.getOperands())
        lastUser.try_emplace(operand, &op);

  DenseMap<Value, Shared> values;
  for (auto [argument, value] :
       llvm::zip_equal(block.getArguments(), arguments))
    values[argument] = value;
  for (Operation &op : block.without_terminator()) {
    if (!lastUser.contains(op.getResult(0)))
      continue;
    Shared result = evaluate(&op, values, weights);
    values[op.getResult(0)] = std::move(result);
    for (Value operand : op.getOperands())
      if (lastUser.at(operand) == &op)
        values.erase(operand);
  }
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return values.at(value); });
}

std::vector<Tensor> ferrule::interpret(func::FuncOp model,
                                       const NamedTensors &inputs,
                                       const NamedTensors &weights) {
  SmallVector<Shared> arguments;
  for (unsigned index : llvm::seq(model.getNumArguments()))
    arguments.push_back(toArray(inputs.at(getInputName(model, index))));

  std::vector<Tensor> outputs;
  for (auto [array, type] : llvm::zip_equal(
           run(model.front(), arguments, weights), model.getResultTypes())) {
    bool isCondition = cast<ShapedType>(type).getElementType().isInteger(1);
    outputs.emplace_back(
        ferrule::TensorType{isCondition ? DType::Bool : DType::F64,
                            PointRef(array->shape).vec()},
        array->values);
  }
  return outputs;
}
