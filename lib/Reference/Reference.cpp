//===- Reference.cpp - What a model means, in float64 ---------------------===//

#include "ferrule/Reference/Reference.h"

#include "Rounding.h"
#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Error.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

using Shared = std::shared_ptr<const Array>;
using Values = DenseMap<Value, Shared>;

Array reference::evaluateOp(Operation *op, Operands get) {
  for (auto *group :
       {evaluateElementwise, evaluateView, evaluateIndexing, evaluateProduct,
        evaluateWindowed, evaluateStatistic, evaluateRandom})
    if (std::optional<Array> result = group(op, get))
      return std::move(*result);
  throw Error(FERRULE_INTERNAL_ERROR, "the reference does not know ",
              op->getName().getStringRef().str());
}

/// Refuses an integer that may have lost digits on its way into a double. The
/// ends of the range pass, since casts saturate to them and models use them to
/// mean "no limit".
static void checkDigits(Value value, const Array &array) {
  if (!elementOf(value).isInteger(64) && !elementOf(value).isInteger(32))
    return;
  for (double element : array.values)
    if (std::abs(element) >= 0x1p53 && std::abs(element) != 0x1p63)
      throw Error(FERRULE_INVALID_ARGUMENT,
                  "the reference holds only integers below 2^53, but ",
                  describe(value.getLoc()), " has one of about ", element);
}

/// Calls `visit` with the offset of each element in `op`'s input, and with that
/// in its result.
static void forEachPlace(PlaceOp op, function_ref<void(size_t, size_t)> visit) {
  size_t from = 0;
  forEachPoint(shapeOf(op.getInput()), [&](PointRef at) {
    visit(from++,
          std::inner_product(at.begin(), at.end(), op.getStrides().begin(),
                             int64_t{op.getAt()}));
  });
}

static void copyElement(const Array &source, size_t from, Array &target,
                        size_t to) {
  target.values[to] = source.values[from];
  if (source.radii.empty())
    return;
  target.radii.resize(target.values.size(),
                      std::numeric_limits<double>::infinity());
  target.radii[to] = source.radii[from];
}

/// Anything will do where `op` places nothing.
static Array placeAlone(PlaceOp op, const Array &input) {
  Array result(shapeOf(op));
  forEachPlace(op, [&](size_t from, size_t to) {
    copyElement(input, from, result, to);
  });
  return result;
}

static Array overlay(OverlayOp op, ArrayRef<Shared> arrays) {
  Array result(shapeOf(op));
  for (auto [part, array] : llvm::zip_equal(op.getParts(), arrays))
    forEachPlace(findPlace(part), [&](size_t, size_t at) {
      copyElement(*array, at, result, at);
    });
  return result;
}

/// No radius could describe results that take another way.
static bool isTrue(const Array &condition, Operation *user) {
  if (!condition.radii.empty() && condition.radii[0] > 0)
    throw Error(FERRULE_INVALID_ARGUMENT,
                "rounding could change the condition ", "at ",
                describe(user->getLoc()), ", so no bound holds there");
  return condition.values[0] != 0;
}

namespace {

class Interpreter {
public:
  /// `states` take the place of `weights`. Arrays have radii only if `stored`
  /// is given.
  Interpreter(const NamedTensors &weights, const NamedTensors &states,
              std::optional<Stored> stored, bool hasTensorCores = false)
      : weights(weights), states(states), stored(stored),
        hasTensorCores(hasTensorCores) {}

  /// Returns the operands of `block`'s terminator. `values` are those from
  /// outside.
  SmallVector<Shared> run(Block &block, ArrayRef<Shared> arguments,
                          Values values = Values()) const;
  Shared load(const Tensor &tensor) const;

private:
  Shared shareExact(Array array) const;
  Shared shareIteration(uint64_t number) const {
    return shareExact(Array(ShapeRef(), static_cast<double>(number)));
  }
  Shared load(ConstantOp op) const;
  Shared count(IotaOp op) const;
  template <typename Op>
  SmallVector<Shared> decompose(Op op, ArrayRef<Shared> operands) const;
  Shared compute(Operation *op, ArrayRef<Shared> operands,
                 const Values &values) const;
  SmallVector<Shared> repeat(LoopOp loop, SmallVector<Shared> carried,
                             const Values &values) const;
  SmallVector<Shared> repeat(WhileOp loop, SmallVector<Shared> carried,
                             const Values &values) const;
  SmallVector<Shared> evaluate(Operation *op, const Values &values) const;

  const NamedTensors &weights, &states;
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
    llvm::transform(op.getElements().getValues<APInt>(), array.values.begin(),
                    [&](const APInt &value) {
                      return elementOf(op).isUnsignedInteger()
                                 ? value.roundToDouble()
                                 : integerToDouble(value.getSExtValue());
                    });
  else
    llvm::transform(
        op.getElements().getValues<APFloat>(), array.values.begin(),
        [](const APFloat &value) { return value.convertToDouble(); });
  return shareExact(std::move(array));
}

Shared Interpreter::count(IotaOp op) const {
  size_t axis = resolveAxis(static_cast<int64_t>(op.getAxis()), rankOf(op));
  return shareExact(Array::of(shapeOf(op), [&](PointRef at) {
    return static_cast<double>(op.getFrom() + at[axis]);
  }));
}

/// An op that offers a decomposition means that, and its kernel uses none of
/// it.
template <typename Op>
SmallVector<Shared> Interpreter::decompose(Op op,
                                           ArrayRef<Shared> operands) const {
  Block body;
  for (Value operand : op->getOperands())
    body.addArgument(operand.getType(), operand.getLoc());
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  builder.setInsertionPointToEnd(&body);
  YieldOp::create(builder, op.decompose(builder, body.getArguments()));
  // The scores are no tensor of the model, and so are not rounded.
  for (CastOp cast : body.getOps<CastOp>())
    if (cast.getInput().getDefiningOp<MatmulOp>())
      cast.setRelaxed(true);
  return run(body, operands);
}

SmallVector<Shared> Interpreter::evaluate(Operation *op,
                                          const Values &values) const {
  if (StringRef name = getDeclaredName(op); !name.empty())
    return {
        load((states.contains(name.str()) ? states : weights).at(name.str()))};
  if (auto constant = dyn_cast<ConstantOp>(op))
    return {load(constant)};
  if (auto iota = dyn_cast<IotaOp>(op))
    return {count(iota)};
  if (isa<EnterOp>(op))
    throw Error(FERRULE_INVALID_ARGUMENT, "the reference needs the loop at ",
                describe(op->getLoc()), " with its region");
  SmallVector<Shared> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return values.at(operand); });
  if (isa<PreparedOp, StoredOp>(op))
    return operands;
  auto share = [](Array array) {
    return SmallVector<Shared>{std::make_shared<const Array>(std::move(array))};
  };
  return TypeSwitch<Operation *, SmallVector<Shared>>(op)
      .Case([&](FusionOp fusion) { return run(*fusion.getBody(), operands); })
      .Case([&](CustomKernelOp kernel) {
        if (kernel.getDefinition().empty())
          throw Error(FERRULE_INVALID_ARGUMENT,
                      kernel.explainUndefined("the reference"));
        return run(kernel.getDefinition().front(), operands);
      })
      .Case<AttentionOp, AttentionGradientOp, MomentsOp, MergeMomentsOp,
            TileMomentsOp, MergeTileMomentsOp, PrenormalizeOp>(
          [&](auto known) { return decompose(known, operands); })
      .Case(
          [&](PlaceOp place) { return share(placeAlone(place, *operands[0])); })
      .Case([&](OverlayOp whole) { return share(overlay(whole, operands)); })
      .Case<LoopOp, WhileOp>(
          [&](auto loop) { return repeat(loop, operands, values); })
      .Case([&](IfOp) {
        Region &taken = op->getRegion(isTrue(*operands[0], op) ? 0 : 1);
        return run(taken.front(), {}, values);
      })
      .Default([&](Operation *) {
        return SmallVector<Shared>{compute(op, operands, values)};
      });
}

SmallVector<Shared> Interpreter::repeat(LoopOp loop,
                                        SmallVector<Shared> carried,
                                        const Values &values) const {
  size_t count = carried.size();
  SmallVector<Array> stacks;
  for (Value result : loop.getResults().drop_front(count)) {
    stacks.emplace_back(shapeOf(result));
    stacks.back().values.clear();
  }
  for (uint64_t iteration : llvm::seq(loop.getCount())) {
    carried.insert(carried.begin(), shareIteration(iteration));
    carried = run(*loop.getBody(), carried, values);
    for (auto [stack, row] :
         llvm::zip_equal(stacks, ArrayRef(carried).drop_front(count))) {
      llvm::append_range(stack.values, row->values);
      llvm::append_range(stack.radii, row->radii);
    }
    carried.truncate(count);
  }
  for (Array &stack : stacks)
    carried.push_back(std::make_shared<const Array>(std::move(stack)));
  return carried;
}

/// The first of `carried` is the condition.
SmallVector<Shared> Interpreter::repeat(WhileOp loop,
                                        SmallVector<Shared> carried,
                                        const Values &values) const {
  for (uint64_t iteration = 0; isTrue(*carried.front(), loop); ++iteration) {
    carried.front() = shareIteration(iteration);
    carried = run(*loop.getBody(), carried, values);
  }
  carried.erase(carried.begin());
  return carried;
}

Shared Interpreter::compute(Operation *op, ArrayRef<Shared> operands,
                            const Values &values) const {
  Array result = evaluateOp(op, [&](Value value) {
    return value ? values.at(value).get() : nullptr;
  });
  if (isa<ContractOp, ConvOp, MatmulOp>(op) &&
      elementOf(op->getResult(0)).isInteger()) {
    checkDigits(op->getResult(0), result);
    for (double &sum : result.values)
      sum = combine(ReduceKind::Sum, elementOf(op->getResult(0)), sum, 0);
  }
  if (stored) {
    auto arrays = llvm::to_vector<3>(llvm::make_pointee_range(operands));
    if (hasTensorCores && isa<ContractOp, ConvOp, MatmulOp, LinearOp>(op))
      for (Array &factor : MutableArrayRef(arrays).take_front(2))
        boundFactor(elementOf(op->getOperand(0)), factor);
    boundArithmetic(op, arrays, result, hasTensorCores);
  }
  if (stored == Stored::AllValues && !isa<View, ConcatOp>(op))
    boundStorage(elementOf(op->getResult(0)), result);
  return std::make_shared<const Array>(std::move(result));
}

/// The operands of `op`, and what its regions use from outside.
static SetVector<Value> listUsed(Operation &op) {
  SetVector<Value> used(llvm::from_range, op.getOperands());
  getUsedValuesDefinedAbove(op.getRegions(), used);
  return used;
}

SmallVector<Shared> Interpreter::run(Block &block, ArrayRef<Shared> arguments,
                                     Values values) const {
  // Compute only what the results need, and keep it only until its last use.
  DenseMap<Value, Operation *> lastUser;
  auto isNeeded = [&](Operation &op) {
    return llvm::any_of(op.getResults(), [&](Value result) {
      return lastUser.contains(result);
    });
  };
  for (Operation &op : llvm::reverse(block))
    if (&op == block.getTerminator() || isNeeded(op))
      for (Value operand : listUsed(op))
        lastUser.try_emplace(operand, &op);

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
    if (!isNeeded(op))
      continue;
    for (auto [result, array] :
         llvm::zip_equal(op.getResults(), evaluate(&op, values)))
      define(result, array);
    for (Value operand : listUsed(op))
      if (lastUser.at(operand) == &op)
        values.erase(operand);
  }
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return values.at(value); });
}

Outcome ferrule::interpret(func::FuncOp model, const NamedTensors &inputs,
                           const NamedTensors &weights, unsigned steps) {
  Outcome outcome;
  Interpreter interpreter(weights, outcome.states, std::nullopt);
  SmallVector<Shared> arguments;
  for (unsigned index : llvm::seq(model.getNumArguments()))
    arguments.push_back(
        interpreter.load(inputs.at(getInputName(model, index))));

  for (; steps > 0; --steps) {
    outcome.outputs.clear();
    for (auto [index, array, type] :
         llvm::enumerate(interpreter.run(model.front(), arguments),
                         model.getResultTypes())) {
      Type element = cast<ShapedType>(type).getElementType();
      Tensor tensor({element.isInteger() ? toDType(element) : DType::F64,
                     PointRef(array->shape).vec()},
                    array->values);
      if (index < countOutputs(model))
        outcome.outputs.push_back(std::move(tensor));
      else
        outcome.states.insert_or_assign(getUpdatedName(model, index).str(),
                                        std::move(tensor));
    }
    // Without updates, each step is like the first.
    if (outcome.states.empty())
      break;
  }
  return outcome;
}

std::vector<Estimate> ferrule::estimate(Block &body, ArrayRef<Tensor> arguments,
                                        const NamedTensors &weights,
                                        Arithmetic arithmetic) {
  Interpreter interpreter(weights, weights, arithmetic.stored,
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
