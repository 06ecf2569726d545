//===- Resize.cpp - A model at other sizes than it is written for ---------===//

#include "Padder.h"
#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETRESIZE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {
struct NetResize : ferrule::impl::NetResizeBase<NetResize> {
  using NetResizeBase::NetResizeBase;
  void runOnOperation() override {
    if (!hasDims(getOperation()) && failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult resize(func::FuncOp model, SymbolicShapes &shapes,
                       const Dims &given);
  LogicalResult run();
};
} // namespace

LogicalResult NetResize::resize(func::FuncOp model, SymbolicShapes &shapes,
                                const Dims &given) {
  MLIRContext *context = &getContext();
  Dims &dims = shapes.dims;
  if (!fix)
    sinkMerges(model, shapes);
  SmallVector<Extents> inputs = llvm::map_to_vector(
      model.getArguments(), [&](Value input) { return shapes.get(input); });
  for (auto &[name, range] : dims.ranges) {
    int64_t size = dims.sizes[name] =
        std::clamp(given.sizes.at(name), range.min, range.max);
    range = fix ? Interval{size, size} : range;
  }
  Padder padder(model, shapes);
  if (failed(padder.run()))
    return failure();

  // The reference needs the extents too, to tell which ports are empty.
  for (auto [number, result] :
       llvm::enumerate(model.front().back().getOperands()))
    model.setResultAttr(
        number, dimsAttribute,
        spellExtents(context, padder.getExtents(result), shapeOf(result)));
  for (BlockArgument input : model.getArguments())
    model.setArgAttr(input.getArgNumber(), dimsAttribute,
                     spellExtents(context,
                                  fix ? padder.getExtents(input)
                                      : inputs[input.getArgNumber()],
                                  shapeOf(input)));
  model->removeAttr(rangesAttribute);
  model->removeAttr(whenAttribute);
  if (fix)
    return success();
  setDims(getOperation(), dims);
  getOperation()->setAttr(
      whenAttribute, Builder(context).getStrArrayAttr(
                         llvm::to_vector_of<StringRef>(shapes.conditions)));
  return success();
}

LogicalResult NetResize::run() {
  SmallVector<func::FuncOp> branches = getBranches(getOperation());
  for (func::FuncOp model : branches)
    if (failed(verifyModel(model)))
      return failure();
  FailureOr<Dims> given = readDeclaredDims(getOperation(), sizes);
  if (failed(given))
    return failure();
  if (given->empty())
    return success();
  for (func::FuncOp model : branches) {
    decomposeAttention(model);
    FailureOr<SymbolicShapes> shapes = SymbolicShapes::infer(model);
    if (failed(shapes))
      return failure();
    std::optional<std::string> unmet = shapes->findUnmet(*given);
    if (unmet && model != branches.back())
      continue;
    if (unmet && (fix || branches.size() > 1))
      return emitError(model.getLoc(), "the model needs ")
             << *unmet << ", but got " << llvm::join(given->listSizes(), ", ");
    for (func::FuncOp other : branches)
      if (other != model)
        other.erase();
    return resize(model, *shapes, *given);
  }
  return success();
}
