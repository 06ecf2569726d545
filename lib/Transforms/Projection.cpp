//===- Projection.cpp - Products whose channels can be rearranged ---------===//

#include "Projection.h"

#include "Quantized/Dequantized.h"
#include "ferrule/Analysis/Anchors.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

std::optional<Projection> Projection::find(ContractOp op,
                                           const DenseSet<Value> &dependent) {
  unsigned last = rankOf(op) - 1;
  if (!dependent.contains(op.getLhs()) || dependent.contains(op.getRhs()) ||
      !llvm::equal(Contraction(op).channels.getDims(), ArrayRef(last)) ||
      op.getLhsMap().isFunctionOfDim(last))
    return std::nullopt;
  AffineMap map = op.getRhsMap();
  std::optional<unsigned> dim =
      map.getResultPosition(getAffineDimExpr(last, op.getContext()));
  if (!dim || map.dropResult(*dim).isFunctionOfDim(last) ||
      shapeOf(op.getRhs())[*dim] != shapeOf(op).back())
    return std::nullopt;
  return Projection{op, *dim};
}

bool Projection::isLike(Projection other) {
  if (op.getLhs() != other.op.getLhs() ||
      elementOf(op.getRhs()) != elementOf(other.op.getRhs()) ||
      op.getProperties() != other.op.getProperties())
    return false;
  Shape weights(shapeOf(other.op.getRhs()));
  weights[dim] = shapeOf(op).back();
  return ShapeRef(weights) == shapeOf(op.getRhs()) &&
         shapeOf(op).drop_back() == shapeOf(other.op).drop_back() &&
         areCodedAlike(op.getRhs(), other.op.getRhs());
}

ContractOp Projection::rebuild(TensorBuilder &b, Value weights) {
  Shape shape(shapeOf(op));
  shape.back() = shapeOf(weights)[dim];
  return ContractOp::create(b, typeOf(op).clone(shape), op.getLhs(), weights,
                            op.getLhsMap(), op.getRhsMap(), op.getOver(),
                            op.getPrecisionAttr());
}

Value ferrule::interleave(TensorBuilder &b, Value first, Value second,
                          int64_t axis, int64_t run) {
  Shape shape(shapeOf(first));
  int64_t length = run * llvm::product_of(ShapeRef(shape).drop_front(axis + 1));
  Shape runs{sizeOf(first) / length, length};
  shape[axis] *= 2;
  return b.reshape(
      b.make<ConcatOp>(
          ValueRange{b.reshape(first, runs), b.reshape(second, runs)}, 1),
      shape);
}

void ferrule::raiseWeights(func::FuncOp model) {
  DenseSet<Value> dependent = findInputDependent(model);
  Operation *firstDependent = nullptr;
  for (Operation &op :
       llvm::make_early_inc_range(model.front().without_terminator()))
    if (dependent.contains(op.getResult(0)))
      firstDependent = firstDependent ? firstDependent : &op;
    else if (firstDependent)
      op.moveBefore(firstDependent);
}
