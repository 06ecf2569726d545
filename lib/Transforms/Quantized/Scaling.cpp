//===- Scaling.cpp - Constant factors, multiplied together at load --------===//

#include "Scaling.h"

#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// An epilogue has no longer chain of ops that a factor could pass.
constexpr int64_t maxDepth = 12;

/// The value before any casts that a kernel need not carry out.
static Value skipIdleCasts(Value value) {
  for (CastOp cast; (cast = value.getDefiningOp<CastOp>()) &&
                    isWideFloat(elementOf(cast.getInput())) &&
                    (cast.getRelaxed() || elementOf(cast).isF32()) &&
                    !cast.getInput().getDefiningOp<ContractOp>();)
    value = cast.getInput();
  return value;
}

static bool isFromBytes(Value value) {
  value = skipIdleCasts(value);
  Operation *op = value.getDefiningOp();
  if (isa_and_present<CastOp>(op))
    return isByte(elementOf(op->getOperand(0))) ||
           elementOf(op->getOperand(0)).isInteger(32);
  return isa_and_present<ContractOp>(op) &&
         isByte(elementOf(op->getOperand(0)));
}

/// Whether `value` is in the epilogue of a product.
static bool followsProduct(Value value, int64_t depth = 0) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<ContractOp>(op) ||
         (depth < maxDepth &&
          isa_and_present<AddOp, SubOp, MulOp, ReluOp, CastOp>(op) &&
          llvm::any_of(
              op->getOperands(),
              [&](Value operand) {
                return sizeOf(operand) == sizeOf(value) &&
                       followsProduct(operand, depth + 1);
              }));
}

namespace {

class ScaleFolder {
public:
  explicit ScaleFolder(func::FuncOp model)
      : dependent(findInputDependent(model)) {}

  void fold(MulOp op);
  void fold(QuantizeOp op);

private:
  bool isConstant(Value value) const { return !dependent.contains(value); }
  /// Keeps `dependent` up to date.
  Value note(Value value) {
    dependent.insert(value);
    return value;
  }
  bool absorbs(Value value, bool isPositive, int64_t depth = 0) const;
  Value multiply(TensorBuilder &b, Value value, Value factor);

  DenseSet<Value> dependent;
};

} // namespace

/// Whether a constant factor can go into `value` with no further work in a run.
bool ScaleFolder::absorbs(Value value, bool isPositive, int64_t depth) const {
  if (isConstant(value))
    return true;
  Value own = skipIdleCasts(value);
  Operation *op = own.getDefiningOp();
  // Dequantising again for another reader costs nothing.
  if (isa_and_present<MulOp>(op) && isConstant(op->getOperand(1)) &&
      isFromBytes(op->getOperand(0)))
    return true;
  if (depth == maxDepth || !value.hasOneUse() || !own.hasOneUse() ||
      !(isa_and_present<AddOp>(op) ||
        (isa_and_present<MulOp>(op) && isConstant(op->getOperand(1))) ||
        (isa_and_present<ReluOp>(op) && isPositive)))
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return isa<MulOp>(op) || absorbs(operand, isPositive, depth + 1);
  });
}

/// `value`, which absorbs it, times `factor`, in f32.
Value ScaleFolder::multiply(TensorBuilder &b, Value value, Value factor) {
  if (isConstant(value))
    return b.make<MulOp>(b.widen(value), factor);
  Operation *op = skipIdleCasts(value).getDefiningOp();
  Value first = op->getOperand(0);
  if (isa<MulOp>(op))
    return note(b.make<MulOp>(note(b.widen(first)),
                              multiply(b, op->getOperand(1), factor)));
  first = multiply(b, first, factor);
  if (isa<ReluOp>(op))
    return note(b.make<ReluOp>(first));
  return note(b.make<AddOp>(first, multiply(b, op->getOperand(1), factor)));
}

void ScaleFolder::fold(MulOp op) {
  auto inner = skipIdleCasts(op.getLhs()).getDefiningOp<MulOp>();
  if (isConstant(op) || !isConstant(op.getRhs()) || !inner ||
      !isConstant(inner.getRhs()) || !isFromBytes(inner.getLhs()) ||
      !op.getLhs().hasOneUse() || sizeOf(op.getRhs()) == sizeOf(op))
    return;
  TensorBuilder b(op);
  op.replaceAllUsesWith(note(b.convert(
      multiply(b, op.getLhs(), b.widen(op.getRhs())), elementOf(op))));
}

/// What comes of a product has been rounded a few times already, so a
/// reciprocal may take the place of a division.
void ScaleFolder::fold(QuantizeOp op) {
  auto sum = op.getInput().getDefiningOp<AddOp>();
  auto rounding = sum ? sum.getLhs().getDefiningOp<RoundOp>() : nullptr;
  Value scaled = rounding ? rounding.getInput() : op.getInput();
  Operation *scaling = scaled.getDefiningOp();
  if (isConstant(op) || !isa_and_present<MulOp, DivOp>(scaling) ||
      !isConstant(scaling->getOperand(1)))
    return;
  Value value = scaling->getOperand(0);
  Value factor = scaling->getOperand(1);
  if (!followsProduct(value) || !absorbs(value, getNumber(factor) > 0))
    return;
  TensorBuilder b(op);
  factor = b.widen(factor);
  if (isa<DivOp>(scaling))
    factor = b.make<ReciprocalOp>(factor);
  // For a scale of 0, the terms of a sum must not become infinities that
  // cancel.
  constexpr double largest = 0x1p80;
  value = multiply(b, value,
                   b.make<ClampOp>(factor, b.getF64FloatAttr(-largest),
                                   b.getF64FloatAttr(largest)));
  if (rounding) {
    // An even zero point leaves ties as they are, so one rounding will do.
    if (!elementOf(op).isInteger() ||
        std::fmod(getNumber(sum.getRhs()).value_or(1), 2) != 0)
      value = note(b.make<RoundOp>(value));
    value = note(b.make<AddOp>(value, b.widen(sum.getRhs())));
  }
  op.replaceAllUsesWith(note(b.make<QuantizeOp>(op.getType(), value)));
}

void ferrule::foldScales(func::FuncOp model) {
  Block &body = model.front();
  ScaleFolder folder(model);
  for (MulOp op : llvm::to_vector(body.getOps<MulOp>()))
    if (isWideFloat(elementOf(op)))
      folder.fold(op);
  // Dead ops would count as readers.
  eraseDeadOps(body);
  folder = ScaleFolder(model);
  for (QuantizeOp op : llvm::to_vector(body.getOps<QuantizeOp>()))
    folder.fold(op);
}
