//===- Model.cpp - A module seen as one network ---------------------------===//

#include "dialects/Net/Model.h"

#include "dialects/Net/Box.h"
#include "dialects/Net/Loops.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace ferrule::net {

std::string getInputName(func::FuncOp model, unsigned index) {
  auto name = model.getArgAttrOfType<StringAttr>(index, nameAttribute);
  return name ? name.str() : "input" + std::to_string(index);
}

std::string getOutputName(func::FuncOp model, unsigned index) {
  auto name = model.getResultAttrOfType<StringAttr>(index, nameAttribute);
  return name ? name.str() : "output" + std::to_string(index);
}

StringRef getUpdatedName(func::FuncOp model, unsigned index) {
  auto name = model.getResultAttrOfType<StringAttr>(index, updatesAttribute);
  return name ? name.strref() : StringRef();
}

unsigned countOutputs(func::FuncOp model) {
  unsigned count = model.getNumResults();
  while (count > 0 && !getUpdatedName(model, count - 1).empty())
    --count;
  return count;
}

StringRef getDeclaredName(Operation *op) {
  if (auto weight = dyn_cast_if_present<WeightOp>(op))
    return weight.getName();
  auto state = dyn_cast_if_present<StateOp>(op);
  return state ? state.getName() : StringRef();
}

DenseSet<Value> findInputDependent(func::FuncOp model) {
  DenseSet<Value> dependent(llvm::from_range, model.getArguments());
  for (Operation &op : model.front())
    if (isControlFlow(&op) || isa<EnterOp, StateOp, SizeOp, PresentOp>(op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return dependent.contains(operand);
        }))
      dependent.insert_range(op.getResults());
  return dependent;
}

static LogicalResult
verifyPorts(func::FuncOp model, StringRef role, TypeRange types,
            std::string (*nameOf)(func::FuncOp, unsigned)) {
  llvm::StringSet<> names;
  for (auto [index, type] : llvm::enumerate(types)) {
    std::string name = nameOf(model, index);
    if (!names.insert(name).second)
      return model.emitError("two ") << role << "s are named '" << name << "'";
    if (!isTensorOfNet(type))
      return model.emitError(role)
             << " '" << name << "' must be a statically shaped, non-empty "
             << "tensor of f32, f16, bf16, i32, i64, bytes or i1, got " << type;
  }
  return success();
}

/// All ops that declare one name must agree.
static LogicalResult verifyDeclaration(Operation *op,
                                       llvm::StringMap<Operation *> &weights) {
  StringRef name = getDeclaredName(op);
  if (name.empty())
    return op->emitOpError("needs a name");
  Operation *first = weights.try_emplace(name, op).first->second;
  Type type = op->getResult(0).getType();
  Type firstType = first->getResult(0).getType();
  if (type != firstType) {
    InFlightDiagnostic error = op->emitError("weight '")
                               << name << "' is " << type << " here";
    error.attachNote(first->getLoc()) << "but " << firstType << " here";
    return error;
  }
  if (op->getName() != first->getName() ||
      op->getAttr("start") != first->getAttr("start"))
    return op->emitOpError("declares '")
               .append(name, "' otherwise than before")
               .attachNote(first->getLoc())
           << "which was here";
  return success();
}

/// What is only a part of a tensor must become a whole one.
static LogicalResult verifyPartial(Operation &op) {
  if (isMoments(&op) ||
      isa<MergeMomentsOp, MergeTileMomentsOp, PlaceOp, PrenormalizeOp>(op))
    return op.emitOpError("can stand only in a net.fusion");
  if (auto whole = dyn_cast<OverlayOp>(op))
    return whole.verifyParts();
  for (Value result : op.getResults())
    if (findPlace(result) &&
        (llvm::count_if(result.getUsers(), llvm::IsaPred<OverlayOp>) > 1 ||
         !llvm::all_of(result.getUsers(), llvm::IsaPred<OverlayOp, FusionOp>)))
      return op.emitOpError(
          "places a part, which only one net.overlay and fusions can read");
  return success();
}

/// The body of a custom kernel or gradient is a function of its arguments
/// alone.
static LogicalResult verifyClosed(Operation *owner) {
  WalkResult result = owner->walk([&](Operation *op) -> WalkResult {
    if (isa<WeightOp, StateOp, SizeOp, PreparedOp, EnterOp, EachOp, LeaveOp,
            GradientOp, OverwriteOp, FusionOp>(op) ||
        op->hasAttr(dimsAttribute) ||
        (isControlFlow(op) && isa<CustomGradientOp>(owner)))
      return op->emitOpError("cannot be inside a ")
             << owner->getName().getStringRef();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyBody(Block &body, const DenseSet<Value> &dependent,
                                llvm::StringMap<Operation *> &weights) {
  for (Operation &op : body.without_terminator()) {
    if (!isa_and_present<NetDialect>(op.getDialect()))
      return op.emitOpError("is not a net op, so it cannot be in a model");
    if (isa<PreparedOp>(op) && dependent.contains(op.getResult(0)))
      return op.emitOpError("must not depend on an input");
    if (failed(verifyPartial(op)))
      return failure();
    if (Operation *owner = body.getParentOp();
        isControlFlow(owner) &&
        isa<PreparedOp, EnterOp, EachOp, LeaveOp, GradientOp, OverwriteOp>(op))
      return op.emitOpError("cannot be inside a ")
             << owner->getName().getStringRef();
    bool isCustom = isa<CustomKernelOp, CustomGradientOp>(op);
    if (isCustom && failed(verifyClosed(&op)))
      return failure();
    if (isControlFlow(&op) || isCustom)
      for (Region &region : op.getRegions())
        if (!region.empty() &&
            failed(verifyBody(region.front(), dependent, weights)))
          return failure();
    if (isa<WeightOp, StateOp>(op) && failed(verifyDeclaration(&op, weights)))
      return failure();
  }
  return success();
}

static LogicalResult
verifyUpdates(func::FuncOp model, const llvm::StringMap<Operation *> &weights) {
  llvm::StringSet<> updated;
  for (auto [index, type] : llvm::enumerate(model.getResultTypes())) {
    StringRef name = getUpdatedName(model, index);
    if (name.empty())
      continue;
    if (index < countOutputs(model))
      return model.emitError("the update of '")
             << name << "' must come after all outputs";
    if (!updated.insert(name).second)
      return model.emitError("two results update '") << name << "'";
    if (!isTensorOfNet(type))
      return model.emitError("the update of '")
             << name << "' is no tensor of net, but " << type;
    if (Operation *op = weights.lookup(name);
        op && (!isa<StateOp>(op) || op->getResult(0).getType() != type)) {
      InFlightDiagnostic error = model.emitError("the update of '")
                                 << name << "' needs a net.state of " << type;
      error.attachNote(op->getLoc()) << "but this declares it";
      return error;
    }
  }
  return success();
}

/// Sizes are those of named dimensions.
static LogicalResult verifySizes(func::FuncOp model) {
  if (hasDims(model))
    return success();
  bool isNamed = llvm::any_of(model.getArguments(), [&](BlockArgument input) {
    return model.getArgAttr(input.getArgNumber(), dimsAttribute) != nullptr;
  });
  WalkResult result = model.walk([&](Operation *op) -> WalkResult {
    if (isa<PresentOp>(op) || op->hasAttr("present_keys") ||
        op->hasAttr(workAttribute) || op->hasAttr(boxesAttribute))
      return op->emitOpError(
          "is in a form that needs a module with 'net.sizes'");
    if (isa<SizeOp>(op) && !isNamed)
      return op->emitOpError("needs a model with named dimensions");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyModel(func::FuncOp model,
                                 llvm::StringMap<Operation *> &weights) {
  if (!model.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(model.front().back()))
    return emitError(model.getLoc(),
                     "a model's body is one block that ends in a return");
  if (model.getNumResults() == 0)
    return emitError(model.getLoc(), "a model needs at least one output");
  return success(succeeded(verifyPorts(model, "input", model.getArgumentTypes(),
                                       getInputName)) &&
                 succeeded(verifyPorts(
                     model, "output",
                     model.getResultTypes().take_front(countOutputs(model)),
                     getOutputName)) &&
                 succeeded(verifyBody(model.front(), findInputDependent(model),
                                      weights)) &&
                 succeeded(verifyUpdates(model, weights)) &&
                 succeeded(verifySizes(model)) &&
                 succeeded(LoopNest(model.front()).verify()));
}

LogicalResult verifyModel(func::FuncOp model) {
  llvm::StringMap<Operation *> weights;
  return verifyModel(model, weights);
}

/// Branches differ only in how they compute their outputs, and in what extents
/// those have.
static LogicalResult verifyBranch(func::FuncOp first, func::FuncOp branch) {
  auto describePorts = [](func::FuncOp model) {
    std::string text;
    llvm::raw_string_ostream out(text);
    for (BlockArgument input : model.getArguments()) {
      unsigned number = input.getArgNumber();
      auto names = model.getArgAttrOfType<ArrayAttr>(number, dimsAttribute);
      out << getInputName(model, number) << ' ' << elementOf(input);
      for (auto [axis, extent] : llvm::enumerate(shapeOf(input)))
        if (names && axis < names.size() &&
            !cast<StringAttr>(names[axis]).empty())
          out << names[axis];
        else
          out << ' ' << extent;
    }
    for (auto [number, result] :
         llvm::enumerate(model.front().back().getOperands()))
      if (number < countOutputs(model))
        out << getOutputName(model, number) << ' ' << elementOf(result) << ' '
            << rankOf(result);
    return text;
  };
  if (first == branch || describePorts(first) == describePorts(branch))
    return success();
  return emitError(branch.getLoc(),
                   "a branch needs the inputs of the first, and "
                   "outputs of the same names, types and ranks");
}

SmallVector<func::FuncOp> getBranches(ModuleOp module) {
  return llvm::to_vector(module.getOps<func::FuncOp>());
}

FailureOr<func::FuncOp> getModel(ModuleOp module, size_t maxOps) {
  constexpr size_t maxBranches = 8;
  Block &top = *module.getBody();
  SmallVector<func::FuncOp> branches = getBranches(module);
  // Kernels that are written by hand stand below it.
  auto isKernel = [](Operation &op) {
    return op.getName().getStringRef() == "tile.func";
  };
  bool mayBranch = !branches.empty() && !hasDims(module) &&
                   branches.front()->hasAttr(rangesAttribute);
  if (branches.empty() || branches.size() > (mayBranch ? maxBranches : 1) ||
      !llvm::all_of(llvm::drop_begin(top, branches.size()), isKernel))
    return emitError(module.getLoc(),
                     "a model is one func.func, or with 'net.ranges' up to ")
           << maxBranches << ", with nothing beside but tile.funcs below, got "
           << top.getOperations().size() << " top-level ops";

  llvm::StringMap<Operation *> weights;
  for (func::FuncOp model : branches) {
    size_t ops = 0;
    model.walk([&](Operation *op) {
      ops += isa<FusionOp>(op->getParentOp()) ? 0 : 1;
    });
    if (ops > maxOps)
      return emitError(model.getLoc(), "a model may have at most ")
             << maxOps << " ops, got " << ops;
    if (failed(verifyModel(model, weights)) ||
        failed(verifyBranch(branches.front(), model)))
      return failure();
  }
  return branches.front();
}

} // namespace ferrule::net
