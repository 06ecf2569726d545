//===- Model.cpp - A module seen as one network ---------------------------===//

#include "dialects/Net/Model.h"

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

DenseSet<Value> findInputDependent(func::FuncOp model) {
  DenseSet<Value> dependent(llvm::from_range, model.getArguments());
  for (Operation &op : model.front())
    if (isa<LoopOp, EnterOp>(op) ||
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
             << "tensor of f32, f16, bf16, i32, i64 or i1, got " << type;
  }
  return success();
}

static LogicalResult verifyBody(Block &body, const DenseSet<Value> &dependent,
                                llvm::StringMap<WeightOp> &weights) {
  for (Operation &op : body.without_terminator()) {
    if (!isa_and_present<NetDialect>(op.getDialect()))
      return op.emitOpError("is not a net op, so it cannot be in a model");
    if (isa<PreparedOp>(op) && dependent.contains(op.getResult(0)))
      return op.emitOpError("must not depend on an input");
    if (isa<LoopOp>(body.getParentOp()) &&
        isa<PreparedOp, EnterOp, EachOp, LeaveOp>(op))
      return op.emitOpError("cannot be inside a net.loop");
    if (auto loop = dyn_cast<LoopOp>(op);
        loop && failed(verifyBody(*loop.getBody(), dependent, weights)))
      return failure();
    auto weight = dyn_cast<WeightOp>(op);
    if (!weight)
      continue;
    if (weight.getName().empty())
      return weight.emitOpError("needs a name");
    WeightOp first =
        weights.try_emplace(weight.getName(), weight).first->second;
    if (first.getType() != weight.getType()) {
      InFlightDiagnostic error = weight.emitError("weight '")
                                 << weight.getName() << "' is "
                                 << weight.getType() << " here";
      error.attachNote(first.getLoc()) << "but " << first.getType() << " here";
      return error;
    }
  }
  return success();
}

LogicalResult verifyModel(func::FuncOp model) {
  if (!model.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(model.front().back()))
    return emitError(model.getLoc(),
                     "a model's body is one block that ends in a return");
  if (model.getNumResults() == 0)
    return emitError(model.getLoc(), "a model needs at least one output");
  llvm::StringMap<WeightOp> weights;
  return success(succeeded(verifyPorts(model, "input", model.getArgumentTypes(),
                                       getInputName)) &&
                 succeeded(verifyPorts(model, "output", model.getResultTypes(),
                                       getOutputName)) &&
                 succeeded(verifyBody(model.front(), findInputDependent(model),
                                      weights)) &&
                 succeeded(LoopNest(model.front()).verify()));
}

FailureOr<func::FuncOp> getModel(ModuleOp module) {
  Block &top = *module.getBody();
  if (!llvm::hasSingleElement(top) || !isa<func::FuncOp>(top.front()))
    return emitError(module.getLoc(),
                     "a model is one func.func with nothing beside it, got ")
           << top.getOperations().size() << " top-level ops";
  auto model = cast<func::FuncOp>(top.front());
  if (failed(verifyModel(model)))
    return failure();
  return model;
}

} // namespace ferrule::net
