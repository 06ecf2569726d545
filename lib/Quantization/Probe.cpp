//===- Probe.cpp - Measuring a model's values on samples ------------------===//

#include "Probe.h"

#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

TensorBuilder ferrule::buildAfter(Value value) {
  ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  return TensorBuilder(builder);
}

Probe::Probe(ModuleOp module, ReduceKind kind)
    : module(cast<ModuleOp>(module->clone(copies))), kind(kind) {}

void Probe::read(StringRef name, Value tensor) {
  TensorBuilder b = buildAfter(tensor);
  if (rankOf(tensor) > 0)
    tensor = b.make<ReduceOp>(kind, tensor,
                              llvm::to_vector(llvm::seq(rankOf(tensor))));
  readings[tensor.getParentBlock()].emplace_back(
      slots.try_emplace(name, slots.size()).first->second,
      b.reshape(tensor, 1));
}

Value Probe::getZeros(TensorBuilder &b) const {
  return b.constant(static_cast<int64_t>(slots.size()), 0.0F);
}

/// A vector of all that is read in `block`, or null if nothing is.
Value Probe::collect(Block &block) {
  TensorBuilder b(block.getTerminator());
  Value all;
  auto take = [&](Value &sum, Value part) {
    sum = sum ? b.combine(kind, sum, part) : part;
  };
  for (Operation &op : llvm::make_early_inc_range(block))
    if (Value inner =
            isa<LoopOp, WhileOp, IfOp>(op) ? collectWithin(&op) : nullptr)
      take(all, inner);
  if (!readings.contains(&block))
    return all;
  SmallVector<Value> numbers(slots.size());
  for (auto [slot, number] : readings.at(&block))
    take(numbers[slot], number);
  llvm::replace(numbers, Value(), b.constant(1, 0.0F));
  take(all, b.make<ConcatOp>(numbers, 0));
  return all;
}

/// Replaces a loop or a branch by one that has such a vector as its first
/// result. A loop carries it.
Value Probe::collectWithin(Operation *op) {
  auto vectors = llvm::map_to_vector(op->getRegions(), [&](Region &region) {
    return collect(region.front());
  });
  if (llvm::none_of(vectors, std::identity()))
    return nullptr;
  TensorBuilder b(op);
  Value zeros = getZeros(b);
  unsigned conditions = isa<WhileOp>(op) ? 1 : 0;
  for (auto [region, vector] : llvm::zip_equal(op->getRegions(), vectors)) {
    Operation *yield = region.front().getTerminator();
    if (!isa<IfOp>(op))
      vector = TensorBuilder(yield).combine(
          kind, region.insertArgument(1U, zeros.getType(), op->getLoc()),
          vector);
    yield->insertOperands(conditions, vector ? vector : zeros);
  }
  if (!isa<IfOp>(op))
    op->insertOperands(conditions, zeros);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       zeros.getType(), op->getAttrDictionary().getValue());
  state.addTypes(op->getResultTypes());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *wider = b.create(state);
  op->replaceAllUsesWith(wider->getResults().drop_front());
  op->erase();
  return wider->getResult(0);
}

llvm::StringMap<double> Probe::measure(const SampleRunner &run) {
  llvm::StringMap<double> numbers;
  if (slots.empty())
    return numbers;
  for (func::FuncOp branch : getBranches(*module)) {
    Operation *end = branch.front().getTerminator();
    Value vector = collect(branch.front());
    TensorBuilder b(end);
    vector = vector ? vector : getZeros(b);
    BitVector outputs(end->getNumOperands());
    outputs.set(0, countOutputs(branch));
    end->eraseOperands(outputs);
    end->insertOperands(0, vector);
    std::ignore = branch.eraseResults(outputs);
    std::ignore = branch.insertResult(0, vector.getType(), {});
    eraseDeadOps(branch.front());
  }
  for (const std::vector<double> &sample : run(*module))
    for (const auto &[name, slot] : slots) {
      double &number = numbers[name];
      number = kind == ReduceKind::Max ? std::max(number, sample[slot])
                                       : number + sample[slot];
    }
  return numbers;
}

/// What stays the same of `value` from one branch to another: the weight of a
/// layer that reads it, or else its location.
static std::string identify(Value value) {
  for (Operation *user : value.getUsers())
    if (isa<ConvOp, LinearOp, MatmulOp>(user) && user->getOperand(0) == value)
      if (auto weight =
              skipViews(user->getOperand(1)).getDefiningOp<WeightOp>())
        return "meets " + weight.getName().str();
  return "at " + describe(value.getLoc());
}

DenseMap<Value, double> ferrule::measurePeaks(ModuleOp module,
                                              ArrayRef<Value> values,
                                              const SampleRunner &run) {
  Probe probe(module, ReduceKind::Max);
  for (auto [number, value] : llvm::enumerate(values)) {
    TensorBuilder b = buildAfter(probe.getCopy(value));
    Value size = b.make<AbsOp>(b.widen(probe.getCopy(value)));
    probe.read(
        std::to_string(number),
        b.make<SelectOp>(b.compare(Comparison::Lt, size, b.scalar(INFINITY)),
                         size, b.scalar(0)));
  }
  llvm::StringMap<double> numbers = probe.measure(run);
  DenseMap<Value, double> peaks;
  llvm::StringMap<double> shared;
  for (auto [number, value] : llvm::enumerate(values)) {
    peaks[value] = numbers.lookup(std::to_string(number));
    double &most = shared[identify(value)];
    most = std::max(most, peaks[value]);
  }
  for (auto &[value, peak] : peaks)
    if (peak == 0)
      peak = shared.lookup(identify(value));
  return peaks;
}
