//===- FoldedNorm.cpp - A norm that the products around it compute --------===//
//
// With V = W * gain / peak for each channel's own peak, a reader's product is
//
//   ((x - mean) * scale * gain + shift) W^T
//     = (x V^T - mean * sum(V)) * scale * peak + shift W^T
//
// The peak keeps V within the range of a 16-bit type, whatever the gain is.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Schedule/FoldedNorm.h"

#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

//===----------------------------------------------------------------------===//
// Finding one
//===----------------------------------------------------------------------===//

static bool movesOrConverts(Operation *op) {
  return isa_and_present<ReshapeOp, TransposeOp, CastOp>(op) &&
         isWideFloat(elementOf(op->getOperand(0))) &&
         isWideFloat(elementOf(op->getResult(0)));
}

/// Whether `op` rounds more coarsely than storing as `element` does.
static bool quantizes(Operation &op, Type element) {
  auto cast = dyn_cast<CastOp>(op);
  return cast && !cast.getRelaxed() && !elementOf(cast).isF32() &&
         elementOf(cast) != element;
}

/// The earliest value that has the same numbers as `value` in the same order,
/// apart from their rounding. Null if they come in another order.
static Value findSame(Value value) {
  IndexSpace space(value.getContext());
  Index index = space.addDims(shapeOf(value));
  auto offset = [&] {
    return space.simplify(linearize(value.getContext(), index, shapeOf(value)));
  };
  AffineExpr own = offset();
  for (Operation *op; movesOrConverts(op = value.getDefiningOp());
       value = op->getOperand(0))
    if (auto view = dyn_cast<View>(op))
      index = space.apply(view.getIndexMap(), index);
  return offset() == own ? value : nullptr;
}

/// The input of the fusion that `value` is the same as, if there is one.
static Value findInput(Value value) {
  auto argument = dyn_cast_if_present<BlockArgument>(findSame(value));
  return argument ? argument.getOwner()->getParentOp()->getOperand(
                        argument.getArgNumber())
                  : nullptr;
}

/// Whether `fusion` is one tensor-core product, with rows of its last axis.
static bool isPlainProduct(FusionOp fusion, const Anchors &anchors) {
  if (fusion.getScheduleAttr() || !anchors.contraction || anchors.earlier ||
      anchors.rowOp ||
      Choice::of(anchors.contraction).reading != Reading::Tiled)
    return false;
  Contraction shape(anchors.contraction);
  return shape.siblings > 1 && shape.channels.getSize() == shape.siblings &&
         shape.channels.getDims().back() + 1 == rankOf(shape.op) &&
         shape.siblings == shapeOf(shape.op).back();
}

/// Whether `value`, in the epilogue of `product`, has the elements in its
/// order.
static bool keepsOrder(ContractOp product, Value value) {
  IndexSpace space(product.getContext());
  Index index = space.addDims(shapeOf(product));
  Index own = mapEpilogue(space, product, index).lookup(value);
  return !own.empty() &&
         space.simplify(linearize(value.getContext(), own, shapeOf(value))) ==
             space.simplify(
                 linearize(value.getContext(), index, shapeOf(product)));
}

/// Follows the fusion's result back through a shift, a gain and the norm.
bool FoldedNorm::findChain() {
  Value value = findSame(getYielded(fusion->getResult(0)));
  auto takeVector = [&](Operation *step, Value &vector) {
    if (!step)
      return true;
    bool isFirst = sizeOf(step->getOperand(0)) < sizeOf(step->getOperand(1));
    Value own = step->getOperand(isFirst ? 0 : 1);
    vector = findInput(own);
    value = findSame(step->getOperand(isFirst ? 1 : 0));
    return value && vector && isInvariant(vector) && sizeOf(own) == length &&
           shapeOf(own).back() == length;
  };
  if (!value || !takeVector(value.getDefiningOp<AddOp>(), shift) ||
      !takeVector(value.getDefiningOp<MulOp>(), gain) ||
      value != op.getResult())
    return false;
  input = dyn_cast_if_present<OpResult>(findInput(op.getInput()));
  return input && isa<FusionOp>(input.getOwner()) &&
         llvm::none_of(*fusion.getBody(), [&](Operation &each) {
           return quantizes(each, elementOf(input));
         });
}

/// The uses in `reader` of the norm's result, beyond views and casts.
SmallVector<OpOperand *> FoldedNorm::listReads(FusionOp reader) {
  SmallVector<Value> values;
  for (BlockArgument argument : reader.getBody()->getArguments())
    if (reader.getOperand(argument.getArgNumber()) == fusion.getResult(0))
      values.push_back(argument);
  SmallVector<OpOperand *> reads;
  while (!values.empty())
    for (OpOperand &use : values.pop_back_val().getUses())
      if (movesOrConverts(use.getOwner()) &&
          !quantizes(*use.getOwner(), elementOf(input)))
        values.push_back(use.getOwner()->getResult(0));
      else
        reads.push_back(&use);
  return reads;
}

/// Whether each row of `product` sums over one whole row of `length` in its
/// first operand.
static bool sumsOverRows(ContractOp product, int64_t length) {
  if (product.getOver() != ShapeRef(length))
    return false;
  MLIRContext *context = product.getContext();
  IndexSpace space(context);
  Index index = space.addDims(shapeOf(product));
  AffineExpr row = linearize(context, IndexRef(index).drop_back(),
                             shapeOf(product).drop_back());
  index.push_back(space.addDim(length));
  Index read = space.apply(product.getLhsMap(), index);
  ShapeRef shape = shapeOf(product.getLhs());
  return space.isWithin(read, shape) &&
         space.simplify(linearize(context, read, shape)) ==
             space.simplify(row * length + index.back());
}

bool FoldedNorm::canTake(FusionOp reader) {
  Anchors anchors(*reader.getBody());
  ContractOp product = anchors.contraction;
  if (!isPlainProduct(reader, anchors) || anchors.statistics ||
      sizeOf(product) / shapeOf(product).back() != sizeOf(input) / length)
    return false;
  return llvm::all_of(listReads(reader), [&](OpOperand *use) {
    Operation *user = use->getOwner();
    if (!findSame(use->get()))
      return false;
    if (user != product)
      return isa<Elementwise>(user) && shapeOf(product).back() == length &&
             sizeOf(use->get()) == sizeOf(product) &&
             keepsOrder(product, user->getResult(0));
    return use == &product.getLhsMutable() && findStoredWeights(product) &&
           elementOf(product) == elementOf(input) &&
           sumsOverRows(product, length);
  });
}

std::optional<FoldedNorm> FoldedNorm::find(FusionOp fusion) {
  Anchors anchors(*fusion.getBody());
  FoldedNorm norm;
  norm.fusion = fusion;
  norm.op = dyn_cast_if_present<NormalizeOp>(anchors.getLast());
  if (!norm.op || anchors.contraction || fusion.getNumResults() != 1 ||
      fusion.getScheduleAttr())
    return std::nullopt;
  RowShape shape(norm.op);
  norm.length = shapeOf(norm.op).back();
  if (shape.columns.getSize() != norm.length ||
      shape.columns.getDims().back() + 1 != rankOf(norm.op) ||
      !norm.findChain())
    return std::nullopt;

  // Beside a large mean, f32 has digits that the sums of its products would
  // lose.
  if (norm.op.getCentered() && elementOf(norm.input).isF32())
    return std::nullopt;
  Anchors made(*norm.getMaker().getBody());
  if (!isPlainProduct(norm.getMaker(), made) || made.moments || made.swap ||
      shapeOf(made.contraction).back() != norm.length ||
      !keepsOrder(made.contraction, getYielded(norm.input)))
    return std::nullopt;
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, fusion->getUsers())) {
    auto reader = dyn_cast<FusionOp>(user);
    if (!reader || !norm.canTake(reader))
      return std::nullopt;
    norm.readers.push_back(reader);
  }
  return norm;
}

//===----------------------------------------------------------------------===//
// Folding it
//===----------------------------------------------------------------------===//

FusionOp FoldedNorm::buildMaker(int64_t part) {
  FusionOp maker = getMaker();
  ShapeRef shape = shapeOf(Anchors(*maker.getBody()).contraction);
  Shape parts(shape.drop_back());
  parts.append({length / part, op.getCentered() ? 2 : 1});
  SmallVector<Type> types(maker.getResultTypes());
  types.push_back(
      RankedTensorType::get(parts, Float32Type::get(op.getContext())));

  FusionOp copy = copyFusion(maker, types);
  Operation *yield = copy.getBody()->getTerminator();
  TensorBuilder b(yield);
  b.setLoc(op.getLoc());
  Value rows = yield->getOperand(input.getResultNumber());
  yield->insertOperands(
      yield->getNumOperands(),
      MomentsOp::create(b, b.reshape(rows, shape), part, op.getCentered())
          .getResult());
  return copy;
}

/// Gives V, and for each channel minus its sum, its peak and what the shift
/// adds.
ArrayRef<Value> FoldedNorm::foldWeights(FusionOp reader, Folds &folds) {
  ContractOp product = Anchors(*reader.getBody()).contraction;
  Value stored = findStoredWeights(product);
  MLIRContext *context = op.getContext();
  Index index(rankOf(product) - 1, getAffineConstantExpr(0, context));
  index.append(identityIndex(context, 2));
  AffineMap map =
      product.getRhsMap().compose(AffineMap::get(2, 0, index, context));
  RankedTensorType type =
      typeOf(product).clone({shapeOf(product).back(), length});

  SmallVector<const void *> key{
      stored.getAsOpaquePointer(), gain.getAsOpaquePointer(),
      shift.getAsOpaquePointer(), map.getAsOpaquePointer()};
  for (Value view = product.getRhs(); view.getDefiningOp();
       view = view.getDefiningOp()->getOperand(0))
    key.append(
        {view.getType().getAsOpaquePointer(),
         view.getDefiningOp()->getAttrDictionary().getAsOpaquePointer()});
  key.push_back(type.getAsOpaquePointer());
  SmallVector<Value, 4> &folded = folds[key];
  if (!folded.empty() &&
      folded.front().getDefiningOp()->isBeforeInBlock(reader))
    return folded;

  TensorBuilder b(reader);
  b.setLoc(product.getLoc());
  // Each reader builds its own products, or they would have to be stored.
  auto weigh = [&](Value vector) {
    Value weights = b.widen(b.make<RemapOp>(
        type, b.viewAlike(product.getRhs(), skipPrepared(stored)), map,
        APFloat(0.0)));
    return vector
               ? b.make<MulOp>(weights,
                               b.widen(b.reshape(skipPrepared(vector), length)))
               : weights;
  };
  auto reduce = [&](ReduceKind kind, Value x) {
    return b.make<ReduceOp>(kind, x, ShapeRef{1}, /*keep_dims=*/false);
  };
  Value peaks =
      b.make<MaxOp>(reduce(ReduceKind::Max, b.make<AbsOp>(weigh(gain))),
                    b.scalar(std::numeric_limits<float>::min()));
  Value scaled = b.make<DivOp>(weigh(gain), b.alongAxis(peaks, 0, 2));
  Value weights = b.make<CastOp>(type, scaled, /*relaxed=*/false);
  Value sums = b.make<NegOp>(reduce(ReduceKind::Sum, b.widen(weights)));
  folded = {weights, sums, peaks};
  if (shift)
    folded.push_back(reduce(ReduceKind::Sum, weigh(shift)));
  for (Value &value : folded)
    value = PreparedOp::create(b, value);
  return folded;
}

FusionOp FoldedNorm::buildReader(FusionOp original, FusionOp maker,
                                 Folds &folds) {
  ArrayRef<Value> folded;
  if (llvm::any_of(listReads(original), [](OpOperand *use) {
        return isa<ContractOp>(use->getOwner());
      }))
    folded = foldWeights(original, folds);
  FusionOp reader = copyFusion(original, original.getResultTypes());
  ContractOp product = Anchors(*reader.getBody()).contraction;
  TensorBuilder b(product);
  b.setLoc(op.getLoc());
  auto readRows = [&](Value value, ShapeRef trailing) {
    Shape shape(shapeOf(product).drop_back());
    llvm::append_range(shape, trailing);
    return b.reshape(addInput(reader, value), shape);
  };
  Value x = readRows(maker.getResult(input.getResultNumber()), length);
  Value moments = maker.getResults().back();
  auto statistics = MergeMomentsOp::create(
      b, readRows(moments, shapeOf(moments).take_back(2)), op.getEpsilon());
  auto readVector = [&](Value vector) {
    return b.widen(b.reshape(addInput(reader, vector), sizeOf(vector)));
  };
  auto finish = [&](Value centred, Value factor, Value addend, Type element) {
    Value y = b.make<MulOp>(centred, statistics.getScale());
    y = factor ? b.make<MulOp>(y, readVector(factor)) : y;
    return b.convert(addend ? b.make<AddOp>(y, readVector(addend)) : y,
                     element);
  };

  for (OpOperand *use : listReads(reader)) {
    if (use->getOwner() != product) {
      b.setInsertionPoint(use->getOwner());
      Value y = b.widen(x);
      y = op.getCentered() ? b.make<SubOp>(y, statistics.getMean()) : y;
      use->set(b.reshape(finish(y, gain, shift, elementOf(use->get())),
                         shapeOf(use->get())));
      continue;
    }
    Index at = identityIndex(b.getContext(), rankOf(product) + 1);
    auto toMap = [&](IndexRef index) {
      return AffineMap::get(at.size(), 0, index, b.getContext());
    };
    product->setOperands({x, addInput(reader, folded[0])});
    product.setLhsMap(toMap(at).dropResult(rankOf(product) - 1));
    product.setRhsMap(toMap(IndexRef(at).take_back(2)));
    auto uses = llvm::to_vector(llvm::make_pointer_range(product->getUses()));
    b.setInsertionPointAfter(product);
    Value y = b.widen(product);
    if (op.getCentered())
      y = b.make<AddOp>(
          b.make<MulOp>(statistics.getMean(), readVector(folded[1])), y);
    y = finish(y, folded[2], shift ? folded[3] : nullptr, elementOf(product));
    for (OpOperand *each : uses)
      each->set(y);
  }
  dropUnusedInputs(reader);
  return reader;
}
