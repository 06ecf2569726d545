//===- LayoutEditor.cpp - Writing layouts into a model --------------------===//

#include "LayoutEditor.h"

#include "ferrule/Analysis/Choice.h"
#include "ferrule/Schedule/GemmProblem.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

bool ferrule::canCopy(Value value, int64_t size) {
  return size <= 4 * sizeOf(skipViews(value)) + 4096;
}

void LayoutEditor::startAfter(Value value) {
  b.setLoc(value.getLoc());
  b.setInsertionPointAfterValue(value);
}

bool LayoutEditor::isMadeByKernel(Value value) const {
  Value source = value;
  while (isa_and_present<ReshapeOp, TransposeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return dependent.contains(value) && !isInMemory(source) &&
         !isa<View, ConcatOp>(source.getDefiningOp()) &&
         llvm::none_of(
             value.getUsers(),
             llvm::IsaPred<func::ReturnOp, StoredOp, EnterOp, LeaveOp>);
}

bool LayoutEditor::canBeStoredTwice(Value value) const {
  while (
      isa_and_present<ReshapeOp, TransposeOp, StoredOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return dependent.contains(value) && !isInMemory(value) &&
         !isa<View, ConcatOp>(value.getDefiningOp());
}

void LayoutEditor::keepInMemory(Value value) {
  if (isInMemory(value))
    return;
  startAfter(value);
  auto stored = StoredOp::create(b, value);
  value.replaceUsesWithIf(stored, [&](OpOperand &use) {
    return !isa<StoredOp, func::ReturnOp, LeaveOp>(use.getOwner());
  });
  if (dependent.contains(value))
    dependent.insert(stored);
}

/// Whether `use` is of a product whose K is contiguous as it is.
static bool wantsPresentOrder(OpOperand &use) {
  auto op = dyn_cast<ContractOp>(use.getOwner());
  if (!op || op.getOver().size() != 1 ||
      Choice::of(op).reading != Reading::Tiled)
    return false;
  GemmOperands operands(op);
  const MatrixOperand &operand =
      use.getOperandNumber() == 0 ? operands.lhs : operands.rhs;
  return operand.bulk && !operand.bulk->isTransposed;
}

void LayoutEditor::moveLast(OpOperand &use, int64_t dim, int64_t pitch) {
  Value value = use.get();
  bool isShared = (isMadeByKernel(value) ||
                   (needsInput(value) && value.getDefiningOp<ConcatOp>())) &&
                  pitch == shapeOf(value)[dim] &&
                  llvm::none_of(value.getUses(), wantsPresentOrder);
  ShapeRef shape = shapeOf(value);
  int64_t before = llvm::product_of(shape.take_front(dim));
  int64_t after = llvm::product_of(shape.drop_front(dim + 1));
  auto resize = [&](Value rows, int64_t by) {
    return b.createOrFold<PadOp>(rows, ShapeRef{0, 0, 0}, ShapeRef{0, 0, by},
                                 APFloat(0.0));
  };

  startAfter(value);
  auto flat = ReshapeOp::create(
      b, typeOf(value).clone({before, shape[dim], after}), value);
  Value copy = TransposeOp::create(b, flat, ShapeRef{0, 2, 1});
  copy = StoredOp::create(b, resize(copy, pitch - shape[dim]));
  copy = TransposeOp::create(b, resize(copy, shape[dim] - pitch),
                             ShapeRef{0, 2, 1});
  copy = ReshapeOp::create(b, typeOf(value), copy);
  use.set(copy);
  if (dependent.contains(value))
    dependent.insert(copy);
  if (isShared)
    value.replaceAllUsesExcept(copy, flat);
}

bool LayoutEditor::packWeights(ContractOp op, ShapeRef sizes,
                               function_ref<Index(IndexRef)> unpack,
                               IndexRef packedIndex) {
  if (!canCopy(op.getRhs(), llvm::product_of(sizes)))
    return false;
  MLIRContext *context = op.getContext();
  b.setLoc(op.getLoc());
  b.setInsertionPoint(op);
  auto source = AffineMap::get(
      sizes.size(), 0, unpack(identityIndex(context, std::ssize(sizes))),
      context);
  Value packed =
      RemapOp::create(b, typeOf(op.getRhs()).clone(sizes), op.getRhs(),
                      op.getRhsMap().compose(source), APFloat(0.0));
  op.getRhsMutable().assign(StoredOp::create(b, packed));
  op.setRhsMap(
      AffineMap::get(op.getRhsMap().getNumDims(), 0, packedIndex, context));
  return true;
}
