//===- Trial.cpp - Ops as a fusion of their own, to be priced -------------===//

#include "Trial.h"

#include "dialects/Net/Model.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Trial::Trial(Operation *original)
    : module(ModuleOp::create(original->getLoc())),
      b(original->getLoc(), original->getContext()) {
  // The target is among the attributes of the module.
  if (auto parent = original->getParentOfType<ModuleOp>())
    module.get()->setDiscardableAttrs(parent->getDiscardableAttrDictionary());
  b.setInsertionPointToEnd(module->getBody());
  auto model = func::FuncOp::create(b, "trial", b.getFunctionType({}, {}));
  b.setInsertionPointToEnd(model.addEntryBlock());
}

Trial::Trial(ArrayRef<Operation *> ops, bool hasWeights) : Trial(ops.front()) {
  IRMapping mapping;
  SmallVector<Operation *> copies;
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands())
      if (!mapping.contains(use.get()))
        mapping.map(use.get(), addOperand(use.get(), use.get().getType(),
                                          hasWeights && copies.empty() &&
                                              use.getOperandNumber() == 1));
    copies.push_back(b.clone(*op, mapping));
  }
  fuse(copies);
}

Trial Trial::asMatrices(ContractOp op, bool hasWeights) {
  Contraction shape(op);
  int64_t batches =
      std::max<int64_t>(shape.channels.expectSize(op) / shape.siblings, 1);
  int64_t m = shape.positions.expectSize(op);
  int64_t n = shape.siblings;
  int64_t k = llvm::product_of(op.getOver());
  auto pitch = static_cast<int64_t>(
      llvm::alignTo(k, tile::vectorBytes / bytesOf(elementOf(op.getLhs()))));

  Trial trial(op);
  Index at = identityIndex(op.getContext(), 4);
  auto readAt = [&](AffineExpr row) {
    return AffineMap::get(4, 0, {at[0], row, at[3]}, op.getContext());
  };
  Value lhs = trial.addOperand(
      op.getLhs(), typeOf(op.getLhs()).clone({batches, m, pitch}), false);
  Value rhs = trial.addOperand(
      op.getRhs(), typeOf(op.getRhs()).clone({batches, n, pitch}), hasWeights);
  Operation *product = ContractOp::create(
      trial.b, typeOf(op).clone({batches, m, n}), lhs, rhs, readAt(at[1]),
      readAt(at[2]), ShapeRef(k), op.getPrecisionAttr());
  trial.fuse(product);
  return trial;
}

Value Trial::addOperand(Value original, Type type, bool isWeight) {
  if (isWeight)
    return WeightOp::create(b, type, "weight");
  Value input = b.getBlock()->addArgument(type, b.getLoc());
  // A kernel that follows a launch may start early, so a copy stands for that.
  Value source = skipViews(original);
  return isInMemory(source) && !source.getDefiningOp<FusionOp>()
             ? input
             : buildFusion(b, {}, input).getResult(0);
}

void Trial::fuse(ArrayRef<Operation *> copies) {
  fusion = buildFusion(b, copies, copies.back()->getResult(0));
}

Anchors Trial::getAnchors() const {
  return Anchors(*FusionOp(fusion).getBody());
}

Candidate FusionPrices::choose(FusionOp fusion, bool strict) {
  auto [entry, isNew] = known[strict].try_emplace(getPriceKey(fusion));
  if (isNew)
    entry->second = chooseSchedule(*fusion.getBody(), strict)
                        .value_or(Candidate{
                            nullptr, std::numeric_limits<double>::infinity()});
  return entry->second;
}

std::string ferrule::getPriceKey(FusionOp fusion) {
  // Types and attributes are uniqued, so their addresses stand for them.
  std::string key;
  llvm::raw_string_ostream out(key);
  for (Value input : fusion->getOperands())
    out << input.getType().getAsOpaquePointer() << isInvariant(input)
        << isa<BlockArgument>(input);
  out << fusion->getAttr(boxesAttribute).getAsOpaquePointer();
  DenseMap<Value, size_t> numbers;
  fusion.getRegion().walk([&](Block *block) {
    for (Value argument : block->getArguments())
      numbers.try_emplace(argument, numbers.size());
    for (Operation &op : *block) {
      out << op.getName() << op.getAttrDictionary().getAsOpaquePointer();
      for (Value operand : op.getOperands())
        out << '%' << numbers.lookup(operand);
      for (Value result : op.getResults()) {
        out << ':' << result.getType().getAsOpaquePointer();
        numbers.try_emplace(result, numbers.size());
      }
    }
  });
  return key;
}
