//===- Helpers.cpp - Functions that a model calls -------------------------===//

#include "dialects/Net/Model.h"

#include "mlir/IR/SymbolTable.h"

using namespace mlir;
using namespace ferrule;

namespace {

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}
  /// Leaves `func` with no calls.
  LogicalResult flatten(func::FuncOp func);
  bool isCalled(func::FuncOp func) const { return called.contains(func); }

private:
  LogicalResult expand(func::CallOp call);

  SymbolTable symbols;
  /// `open` has the functions whose calls are being expanded.
  DenseSet<Operation *> called, open;
  size_t addedOps = 0;
};

} // namespace

LogicalResult Inliner::expand(func::CallOp call) {
  constexpr size_t maxDepth = 64;
  auto helper = symbols.lookup<func::FuncOp>(call.getCallee());
  if (open.contains(helper) || open.size() > maxDepth)
    return call.emitOpError("is recursive, or more than ")
           << maxDepth << " calls deep";
  if (!helper.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(helper.front().back()))
    return call.emitOpError("needs a function of one block that ends in a "
                            "return");
  if (called.insert(helper).second && failed(flatten(helper)))
    return failure();
  helper.walk([&](Operation *) { ++addedOps; });
  if (addedOps > net::maxModelOps)
    return call.emitOpError("takes the model beyond ")
           << net::maxModelOps << " ops";

  Block copies;
  OpBuilder builder(call.getContext());
  builder.setInsertionPointToEnd(&copies);
  call.replaceAllUsesWith(
      net::inlineBody(builder, helper.front(), call.getOperands()));
  copies.walk([&](Operation *op) {
    op->setLoc(CallSiteLoc::get(op->getLoc(), call.getLoc()));
  });
  call->getBlock()->getOperations().splice(call->getIterator(),
                                           copies.getOperations());
  call.erase();
  return success();
}

LogicalResult Inliner::flatten(func::FuncOp func) {
  SmallVector<func::CallOp> calls;
  func.walk([&](func::CallOp call) { calls.push_back(call); });
  open.insert(func);
  for (func::CallOp call : calls)
    if (failed(expand(call)))
      return failure();
  open.erase(func);
  return success();
}

LogicalResult net::inlineHelpers(ModuleOp module) {
  Inliner inliner(module);
  SmallVector<func::FuncOp> functions = getBranches(module);
  for (func::FuncOp func : functions)
    if (failed(inliner.flatten(func)))
      return failure();
  if (functions.size() > 1)
    for (func::FuncOp func : functions)
      if (func.isPrivate() || inliner.isCalled(func))
        func.erase();
  return success();
}
