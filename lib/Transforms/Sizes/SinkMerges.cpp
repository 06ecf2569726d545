//===- SinkMerges.cpp - Products on a batch that is not flattened ---------===//
//
// Frameworks flatten `[b, n, c]` to `[b * n, c]` before a product, and restore
// it after. On padded tensors each of the two would move every element.
//
//===----------------------------------------------------------------------===//

#include "Padder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

class MergeSinker {
public:
  explicit MergeSinker(SymbolicShapes &shapes) : shapes(shapes) {}
  void visit(Operation *op);

private:
  Value reshape(OpBuilder &builder, Value value, const Extents &extents);
  void visit(ReshapeOp op);
  /// The axes that the first of `op`'s result stands for, if its operands
  /// agree.
  std::optional<Extents> findRows(Operation *op) const;

  SymbolicShapes &shapes;
  /// For a value whose first axis is a merge, the same with its own axes there.
  DenseMap<Value, Value> unmerged;
};

} // namespace

Value MergeSinker::reshape(OpBuilder &builder, Value value,
                           const Extents &extents) {
  Shape shape = llvm::map_to_vector<6>(extents, [&](const Extent &extent) {
    return shapes.dims.evaluate(extent);
  });
  Value result = ReshapeOp::create(builder, value.getLoc(),
                                   typeOf(value).clone(shape), value);
  shapes.values[result] = extents;
  return result;
}

void MergeSinker::visit(ReshapeOp op) {
  while (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    op.getInputMutable().assign(inner.getInput());
  Extents from = shapes.get(op.getInput());
  Extents to = shapes.get(op.getResult());
  for (; from.size() > 1 && !to.empty(); from.pop_back())
    if (multiplyAll(from) == to.front() && !from.back().getConstant()) {
      from.insert(from.end(), to.begin() + 1, to.end());
      OpBuilder builder(op);
      unmerged[op] = reshape(builder, op.getInput(), from);
      return;
    }
}

std::optional<Extents> MergeSinker::findRows(Operation *op) const {
  auto product = dyn_cast<MatmulOp>(op);
  bool isProduct =
      isa<LinearOp>(op) ||
      (product && !product.getTransposeLhs() && rankOf(product) == 2);
  if (!isProduct && !isa<Elementwise>(op))
    return std::nullopt;
  int64_t rank = rankOf(op->getResult(0));
  std::optional<Extents> rows;
  for (OpOperand &use : op->getOpOperands()) {
    Value operand = use.get();
    if (shapes.uses.contains(&use))
      return std::nullopt;
    if (isProduct ? use.getOperandNumber() > 0
                  : rank == 0 || rankOf(operand) < rank ||
                        shapes.get(operand)[0] == 1)
      continue;
    if (!unmerged.contains(operand) || (isProduct && rank < 2))
      return std::nullopt;
    Extents own = shapes.get(unmerged.at(operand));
    own.resize(own.size() - rank + 1);
    if (rows && rows != own)
      return std::nullopt;
    rows = own;
  }
  return rows;
}

void MergeSinker::visit(Operation *op) {
  if (auto view = dyn_cast<ReshapeOp>(op))
    return visit(view);
  std::optional<Extents> extents = findRows(op);
  if (!extents)
    return;
  OpBuilder builder(op);
  Operation *copy = builder.clone(*op);
  int64_t rank = rankOf(op->getResult(0));
  for (OpOperand &use : copy->getOpOperands())
    if (isa<Elementwise>(op) ? rankOf(use.get()) == rank
                             : use.getOperandNumber() == 0)
      use.set(unmerged.lookup_or(use.get(), use.get()));
  Extents merged = shapes.get(op->getResult(0));
  extents->insert(extents->end(), merged.begin() + 1, merged.end());
  Value result = copy->getResult(0);
  shapes.values[result] = *extents;
  result.setType(typeOf(result).clone(
      llvm::map_to_vector(*extents, [&](const Extent &extent) {
        return shapes.dims.evaluate(extent);
      })));
  Value flat = reshape(builder, result, merged);
  unmerged[flat] = result;
  op->getResult(0).replaceAllUsesWith(flat);
}

void ferrule::sinkMerges(func::FuncOp model, SymbolicShapes &shapes) {
  MergeSinker sinker(shapes);
  model.walk<WalkOrder::PreOrder>([&](Operation *op) { sinker.visit(op); });
}
