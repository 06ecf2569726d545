//===- Differentiate.cpp - Gradients into ordinary ops --------------------===//

#include "Checkpoints.h"
#include "Rules.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETDIFFERENTIATE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

class Differentiator {
public:
  explicit Differentiator(GradientOp request) : request(request), b(request) {}
  LogicalResult run();

private:
  /// What stands for `value`: ops that declare one name are one tensor.
  const void *identify(Value value) const;
  void findActive();
  /// The rule takes its values from `stand`, which is `op` or a copy of it.
  LogicalResult pullBack(Operation *op, Operation *stand);
  void pullBack(CustomGradientOp op);
  void accumulate(Value value, Value part);
  void joinSlices(Value whole);
  Value fill(Value like, double number);

  GradientOp request;
  TensorBuilder b;
  /// The floats that change with a source.
  DenseSet<const void *> active;
  DenseMap<const void *, Value> gradients;
  DenseMap<Value, Slicing> slicings;
};

} // namespace

const void *Differentiator::identify(Value value) const {
  StringRef name = getDeclaredName(value.getDefiningOp());
  return name.empty() ? value.getAsOpaquePointer() : name.data();
}

void Differentiator::findActive() {
  for (Value source : request.getSources())
    active.insert(identify(source));
  for (Operation &op :
       llvm::make_range(request->getBlock()->begin(), request->getIterator())) {
    // A loop's body reads values from outside.
    bool isActive =
        op.walk([&](Operation *part) {
            return llvm::any_of(part->getOperands(),
                                [&](Value operand) {
                                  return active.contains(identify(operand));
                                })
                       ? WalkResult::interrupt()
                       : WalkResult::advance();
          }).wasInterrupted();
    for (Value result : op.getResults())
      if (isActive && isa<FloatType>(elementOf(result)))
        active.insert(identify(result));
  }
}

Value Differentiator::fill(Value like, double number) {
  return ConstantOp::create(
      b, typeOf(like),
      DenseElementsAttr::get(typeOf(like),
                             Attribute(toElement(elementOf(like), number))));
}

void Differentiator::accumulate(Value value, Value part) {
  if (Value &sum = gradients[identify(value)]; part)
    sum = sum ? b.make<AddOp>(sum, part) : part;
}

void Differentiator::pullBack(CustomGradientOp op) {
  SmallVector<Value> arguments(op.getSources());
  llvm::append_range(arguments, op.getValues());
  for (Value result : selectFloats(op.getResults())) {
    Value gradient = gradients.lookup(identify(result));
    arguments.push_back(gradient ? gradient : fill(result, 0));
  }
  op.getBody()->walk([&](Operation *part) { part->setLoc(b.getLoc()); });
  for (auto [source, part] :
       llvm::zip_equal(selectFloats(op.getSources()),
                       inlineBody(b, *op.getBody(), arguments)))
    if (active.contains(identify(source)))
      accumulate(source, part);
}

LogicalResult Differentiator::pullBack(Operation *op, Operation *stand) {
  auto refuse = [&](StringRef reason) -> LogicalResult {
    InFlightDiagnostic error = op->emitOpError(reason);
    error.attachNote(request.getLoc()) << "the gradient is asked for here";
    return error;
  };
  b.setLoc(NameLoc::get(b.getStringAttr("backward"), op->getLoc()));
  if (auto custom = dyn_cast<CustomGradientOp>(op)) {
    pullBack(custom);
    return success();
  }
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return elementOf(operand).isFloat(8) &&
               active.contains(identify(operand));
      }))
    return refuse("has no gradient for 8-bit floats");
  auto rule = dyn_cast<Differentiable>(stand);
  if (!rule)
    return refuse(
        isa<CustomKernelOp>(op)
            ? "has no gradient, unless a net.custom_gradient gives one"
            : "has no gradient rule");
  for (OpOperand &operand : op->getOpOperands()) {
    if (!active.contains(identify(operand.get())))
      continue;
    Pulled part = rule.pullBack(b, gradients.at(identify(op->getResult(0))),
                                operand.getOperandNumber());
    if (failed(part))
      return refuse("has no gradient in this form, or at this size");
    accumulate(operand.get(), *part);
  }
  return success();
}

/// Where slices share `whole` out, its gradient is the concat of theirs.
void Differentiator::joinSlices(Value whole) {
  auto found = slicings.find(whole);
  if (found == slicings.end())
    return;
  const Slicing &slicing = found->second;
  auto getGradient = [&](SliceOp part) {
    return gradients.lookup(identify(part));
  };
  if (llvm::none_of(slicing.parts, getGradient))
    return;
  auto parts = llvm::map_to_vector(slicing.parts, [&](SliceOp part) {
    return getGradient(part) ? getGradient(part) : fill(part, 0);
  });
  gradients[identify(whole)] = b.make<ConcatOp>(parts, slicing.axis);
}

LogicalResult Differentiator::run() {
  findActive();
  auto ops = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(request->getBlock()->begin(), request->getIterator())));
  b.setLoc(NameLoc::get(b.getStringAttr("backward"), request.getLoc()));
  if (active.contains(identify(request.getLoss())))
    gradients[identify(request.getLoss())] = fill(request.getLoss(), 1);
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (auto slicing = Slicing::of(result); slicing &&
                                              op->getNumOperands() > 0 &&
                                              active.contains(identify(result)))
        slicings[result] = *slicing;
  Checkpoints checkpoints(ops);
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults())
      joinSlices(result);
    // The slices of a slicing wait for `joinSlices`.
    if (op->getNumOperands() > 0 && !slicings.contains(op->getOperand(0)) &&
        llvm::any_of(
            op->getResults(),
            [&](Value result) { return gradients.lookup(identify(result)); }) &&
        failed(pullBack(op, checkpoints.find(b, op))))
      return failure();
  }

  for (auto [source, result] :
       llvm::zip_equal(request.getSources(), request.getResults())) {
    Value gradient = gradients.lookup(identify(source));
    result.replaceAllUsesWith(gradient ? gradient : fill(source, 0));
  }
  request.erase();
  return success();
}

namespace {
struct NetDifferentiate
    : ModelPass<ferrule::impl::NetDifferentiateBase<NetDifferentiate>> {
  void getDependentDialects(DialectRegistry &registry) const override {
    NetDifferentiateBase::getDependentDialects(registry);
    registry.addExtension(+[](MLIRContext *context, NetDialect *) {
      attachElementwiseRules(*context);
      attachViewRules(*context);
      attachIndexingRules(*context);
      attachAnchorRules(*context);
      attachAttentionRule(*context);
    });
  }

  void runOnModel(func::FuncOp model) override {
    auto requests = llvm::to_vector(model.getOps<GradientOp>());
    if (!requests.empty())
      generalizeLayers(model, hasAttentionRule);
    for (GradientOp request : requests)
      if (failed(Differentiator(request).run()))
        return signalPassFailure();
    model.walk([](DetachOp op) { replaceOp(op, op.getInput()); });
    model.walk([](CustomGradientOp op) {
      IRRewriter(op).replaceOp(op, op.getValues());
    });
    eraseDeadOps(model.front());
  }
};
} // namespace
