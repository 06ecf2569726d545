//===- Check.cpp - A run against the reference ----------------------------===//

#include "Check.h"

#include "ferrule/Analysis/Describe.h"
#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Reference/Reference.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/Format.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::driver;

namespace {

struct Difference {
  Difference(const Tensor &actual, const Tensor &expected);
  bool isWithin(double bound) const {
    return misplaced == 0 && relative <= bound;
  }

  /// The norm of the difference over that of the reference.
  double relative = 0;
  double largest = 0;
  /// Elements where one side is NaN or infinite, and the other is not the same.
  size_t misplaced = 0;
};

} // namespace

Difference::Difference(const Tensor &actual, const Tensor &expected) {
  double error = 0;
  double signal = 0;
  for (auto [got, exact] :
       llvm::zip_equal(actual.getValues(), expected.getValues())) {
    // A result may be too large, or too small, for its type.
    double stored = roundTo(actual.type.element, exact);
    if (!std::isfinite(got) || !std::isfinite(stored)) {
      if (got != stored && !(std::isnan(got) && std::isnan(stored)))
        ++misplaced;
      continue;
    }
    double gap = got == 0 && stored == 0 ? 0 : std::abs(got - exact);
    largest = std::max(largest, gap);
    error += gap * gap;
    signal += exact * exact;
  }
  relative = error == 0 ? 0 : std::sqrt(error / signal);
}

/// The relative error that the least precise arithmetic in `model` explains.
static double chooseBound(func::FuncOp model, const Program &program) {
  struct Bounds {
    double fused, network;
  };
  constexpr Bounds f32{1e-5, 1e-4};
  constexpr Bounds tf32{1e-3, 3e-3};
  constexpr Bounds f16{2e-3, 1e-2};
  constexpr Bounds bf16{1e-2, 5e-2};
  // The least error can move a number to the next code, and those of later
  // layers too.
  constexpr Bounds bytes{1e-2, 1e-1};

  const schema::SequenceT &run = Sizes(program).getRun();
  double bound = 0;
  auto allow = [&](Bounds bounds) {
    bound = std::max(bound, run.launches.size() == 1 && run.loops.empty()
                                ? bounds.fused
                                : bounds.network);
  };
  allow(f32);
  bool usesTF32 = llvm::any_of(program.kernels, [](const auto &kernel) {
    // A chain or an attention has one name, whether or not it is strict.
    return kernel->family == "tensor"
               ? static_cast<DType>(kernel->element) == DType::F32
               : kernel->family != "split" &&
                     llvm::any_of(kernel->maps,
                                  [](const auto &map) { return map->tf32; });
  });
  // In the order of `Precision`.
  std::array products{tf32, f32, f16, bf16, usesTF32 ? tf32 : f32};
  DenseSet<Value> dependent = net::findInputDependent(model);
  model.walk([&](Operation *op) {
    if (isa<net::ConvOp, net::MatmulOp, net::LinearOp, net::ContractOp,
            net::Attending>(op))
      allow(products.at(static_cast<size_t>(program.precision)));
    for (Type element : llvm::map_range(op->getResults(), net::elementOf))
      if (element.isF16() || element.isBF16())
        allow(element.isF16() ? f16 : bf16);
    if ((isa<net::QuantizeOp>(op) && dependent.contains(op->getResult(0))) ||
        llvm::any_of(op->getOperands(), [](Value operand) {
          return net::elementOf(operand).isFloat(8);
        }))
      allow(bytes);
  });
  return bound;
}

/// A copy of `model` that stops after `count` ops, and returns every computed
/// value that the rest would use. Null if there is none.
static OwningOpRef<ModuleOp> cutAfter(func::FuncOp model, size_t count) {
  OwningOpRef<ModuleOp> module = model->getParentOfType<ModuleOp>().clone();
  auto cut = cast<func::FuncOp>(module->getBody()->front());
  Block &body = cut.front();
  Operation &next = *std::next(body.begin(), static_cast<ptrdiff_t>(count));
  SmallVector<Value> live;
  for (Operation &op : llvm::make_range(body.begin(), next.getIterator()))
    for (Value result : op.getResults())
      if (op.getNumOperands() > 0 &&
          llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !body.findAncestorOpInBlock(*user)->isBeforeInBlock(&next);
          }))
        live.push_back(result);
  if (live.empty())
    return nullptr;

  body.back().setOperands(live);
  cut.removeResAttrsAttr();
  cut.setType(FunctionType::get(cut.getContext(), cut.getArgumentTypes(),
                                ValueRange(live).getTypes()));
  return module;
}

static bool divergesAfter(const Trial &trial, func::FuncOp model, size_t count,
                          double bound) {
  OwningOpRef<ModuleOp> module = cutAfter(model, count);
  if (!module)
    return false;
  CompileOptions options = trial.compileOptions;
  options.tune = nullptr;
  // The artifact has only the name, to which the model may add its own limits.
  const Gpu &own = net::getTarget(model);
  if (const Gpu *target = findTarget(trial.artifact.getProgram()->target))
    options.target = target->name == own.name ? &own : target;
  Runner runner(trial.device, trial.file.compile(*module, options),
                trial.inputs, trial.weights);
  runner.launch(trial.options.useGraph);
  auto cut = cast<func::FuncOp>(module->getBody()->front());
  return !llvm::all_of_zip(
      runner.readOutputs(), interpret(cut, trial.inputs, trial.weights).outputs,
      [&](const Tensor &actual, const Tensor &expected) {
        return Difference(actual, expected).isWithin(bound);
      });
}

/// Bisects the model. Each part is compiled as a whole, so a fault in a fusion
/// shows at the op that completes the faulty fusion.
static std::string findDivergence(const Trial &trial, func::FuncOp model,
                                  double bound) {
  auto ops = llvm::to_vector(
      llvm::make_pointer_range(model.front().without_terminator()));
  auto counts = llvm::seq_inclusive<size_t>(1, ops.size());
  if (ops.empty() || !divergesAfter(trial, model, ops.size(), bound))
    return "no op diverges when the model is compiled again";
  size_t count = *llvm::partition_point(counts, [&](size_t count) {
    return !divergesAfter(trial, model, count, bound);
  });
  return concat("the first op that diverges is ",
                ops[count - 1]->getName().getStringRef().str(), " at ",
                describe(ops[count - 1]->getLoc()));
}

void driver::check(const Trial &trial, const Outcome &outcome, unsigned steps,
                   llvm::raw_ostream &report) {
  func::FuncOp model = trial.file.getPlainSource("--check");
  double bound = trial.options.tolerance.value_or(
      chooseBound(model, *trial.artifact.getProgram()));
  bool isRight = true;
  auto compare = [&](StringRef name, const Tensor &actual,
                     const Tensor &expected) {
    Difference difference(actual, expected);
    isRight &= difference.isWithin(bound);
    report << name
           << llvm::format(
                  ": relative error %.2e (bound %.0e), largest difference %.2e",
                  difference.relative, bound, difference.largest);
    if (difference.misplaced > 0)
      report << ", " << difference.misplaced
             << " NaN or infinite elements differ";
    report << (difference.isWithin(bound) ? ": ok\n" : ": MISMATCH\n");
  };
  Outcome expected = trial.file.interpret(trial.inputs, trial.weights, steps);
  for (auto [index, output] : llvm::enumerate(expected.outputs))
    compare(net::getOutputName(model, index), outcome.outputs[index], output);
  for (const auto &[name, state] : expected.states)
    compare(name, outcome.states.at(name), state);
  if (isRight)
    return;

  std::string cause;
  try {
    cause = findDivergence(trial, model, bound);
  } catch (const Error &error) {
    cause = concat("the search for the cause failed: ", error.what());
  }
  throw Error(FERRULE_DEVICE_ERROR, "the result differs from the reference; ",
              cause);
}
