//===- Reference.cpp - What a model means, in float64 ---------------------===//

#include "ferrule/Reference/Reference.h"

#include "Rounding.h"
#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Error.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

using Shared = std::shared_ptr<const Array>;

Array reference::evaluateOp(Operation *op, Operands get) {
  for (auto *group : {evaluateElementwise, evaluateView, evaluateProduct,
                      evaluateWindowed, evaluateStatistic})
    if (std::optional<Array> result = group(op, get))
      return std::move(*result);
  throw Error(FERRULE_INTERNAL_ERROR, "the reference does not know ",
              op->getName().getStringRef().str());
}

/// Refuses an integer that may have lost digits on its way into a double. The
/// ends of the range pass, since casts saturate to them and models use them to
/// mean "no limit".
static void checkDigits(Value value, const Array &array) {
  if (!elementOf(value).isInteger(64))
    return;
  for (double element : array.values)
    if (std::abs(element) >= 0x1p53 && std::abs(element) != 0x1p63)
      throw Error(FERRULE_INVALID_ARGUMENT,
                  "the reference holds only integers below 2^53, but ",
                  describe(value.getLoc()), " has one of about ", element);
}

namespace {

class Interpreter {
public:
  /// Arrays have radii only if `stored` is given.
  Interpreter(const NamedTensors &weights, std::optional<Stored> stored,
              bool hasTensorCores = false)
      : weights(weights), stored(stored), hasTensorCores(hasTensorCores) {}

  /// Returns the operands of `block`'s terminator.
  SmallVector<Shared> run(Block &block, ArrayRef<Shared> arguments) const;
  Shared load(const Tensor &tensor) const;

private:
  Shared shareExact(Array array) const;
  Shared load(ConstantOp op) const;
  Shared evaluate(Operation *op, const DenseMap<Value, Shared> &values) const;

  const NamedTensors &weights;
  std::optional<Stored> stored;
  bool hasTensorCores;
};

} // namespace

Shared Interpreter::shareExact(Array array) const {
  array.radii.resize(stored ? array.values.size() : 0);
  return std::make_shared<const Array>(std::move(array));
}

Shared Interpreter::load(const Tensor &tensor) const {
  Array array(tensor.type.shape);
  array.values = tensor.getValues();
  return shareExact(std::move(array));
}

Shared Interpreter::load(ConstantOp op) const {
  Array array(shapeOf(op));
  if (elementOf(op).isInteger(1))
    llvm::copy(op.getElements().getValues<bool>(), array.values.begin());
  else if (elementOf(op).isInteger())
    llvm::transform(
        op.getElements().getValues<APInt>(), array.values.begin(),
        [](const APInt &value) { return value.signedRoundToDouble(); });
  else
    llvm::transform(
        op.getElements().getValues<APFloat>(), array.values.begin(),
        [](const APFloat &value) { return value.convertToDouble(); });
  return shareExact(std::move(array));
}

Shared Interpreter::evaluate(Operation *op,
                             const DenseMap<Value, Shared> &values) const {
  if (auto weight = dyn_cast<WeightOp>(op))
    return load(weights.at(weight.getName().str()));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return load(constant);
  SmallVector<Shared> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return values.at(operand); });
  if (isa<PreparedOp, StoredOp>(op))
    return operands.front();
  if (auto fusion = dyn_cast<FusionOp>(op))
    return run(*fusion.getBody(), operands).front();

  Array result = evaluateOp(op, [&](Value value) {
    return value ? values.at(value).get() : nullptr;
  });
  if (stored) {
    auto arrays = llvm::to_vector<3>(llvm::make_pointee_range(operands));
    if (hasTensorCores && isa<ContractOp, ConvOp, MatmulOp, LinearOp>(op))
      for (Array &factor : MutableArrayRef(arrays).take_front(2))
        boundFactor(elementOf(op->getResult(0)), factor);
    boundArithmetic(op, arrays, result);
  }
  if (stored == Stored::AllValues && !isa<View, ConcatOp>(op))
    boundStorage(elementOf(op->getResult(0)), result);
  return std::make_shared<const Array>(std::move(result));
}

SmallVector<Shared> Interpreter::run(Block &block,
                                     ArrayRef<Shared> arguments) const {
  // Compute only what the results need, and keep it only until its last use.
  DenseMap<Value, Operation *> lastUser;
  for (Operation &op : llvm::reverse(block))
    if (&op == block.getTerminator() || lastUser.contains(op.getResult(0)))
      for (Value operand : op.getOperands())
        lastUser.try_emplace(operand, &op);

  DenseMap<Value, Shared> values;
  auto define = [&](Value value, Shared array) {
    // Estimates serve random programs, which may cast any float.
    if (!stored)
      checkDigits(value, *array);
    values[value] = std::move(array);
  };
  for (auto [argument, array] :
       llvm::zip_equal(block.getArguments(), arguments))
    define(argument, array);
  for (Operation &op : block.without_terminator()) {
    if (!lastUser.contains(op.getResult(0)))
      continue;
    define(op.getResult(0), evaluate(&op, values));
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
  Interpreter interpreter(weights, std::nullopt);
  SmallVector<Shared> arguments;
  for (unsigned index : llvm::seq(model.getNumArguments()))
    arguments.push_back(
        interpreter.load(inputs.at(getInputName(model, index))));

  std::vector<Tensor> outputs;
  for (auto [array, type] : llvm::zip_equal(
           interpreter.run(model.front(), arguments), model.getResultTypes())) {
    Type element = cast<ShapedType>(type).getElementType();
    outputs.emplace_back(
        ferrule::TensorType{element.isInteger() ? toDType(element) : DType::F64,
                            PointRef(array->shape).vec()},
        array->values);
  }
  return outputs;
}

std::vector<Estimate> ferrule::estimate(Block &body, ArrayRef<Tensor> arguments,
                                        const NamedTensors &weights,
                                        Arithmetic arithmetic) {
  Interpreter interpreter(weights, arithmetic.stored,
                          arithmetic.hasTensorCores);
  SmallVector<Shared> results = interpreter.run(
      body, llvm::map_to_vector(arguments, [&](const Tensor &argument) {
        return interpreter.load(argument);
      }));
  std::vector<Estimate> estimates;
  for (auto [shared, value] :
       llvm::zip_equal(results, body.getTerminator()->getOperands())) {
    Array result = *shared;
    if (arithmetic.stored == Stored::Results)
      boundStorage(elementOf(value), result);
    estimates.push_back({std::move(result.values), std::move(result.radii)});
  }
  return estimates;
}

bool Estimate::admits(size_t index, double actual) const {
  return std::isinf(radii[index]) ||
         distance(actual, values[index]) <= radii[index];
}
