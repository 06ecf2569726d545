//===- Padder.cpp - The walk that pads a model, and its masks -------------===//

#include "Padder.h"

#include "dialects/Net/Loops.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// A condition keeps each extent from being negative where the model runs.
Extents Padder::simplify(Extents extents) const {
  for (Extent &extent : extents)
    extent = shapes.dims.simplify(extent.max(0));
  return extents;
}

Extents Padder::getExtents(Value value) const {
  return simplify(shapes.get(value));
}

Shape Padder::getCapacity(const Extents &extents) const {
  return llvm::map_to_vector<6>(extents, [&](const Extent &extent) {
    return std::max<int64_t>(extent.getRange(shapes.dims.ranges).max, 1);
  });
}

Padder::Axes Padder::listPadded(Value value, ShapeRef axes) const {
  Extents extents = getExtents(value);
  Axes padded;
  for (int64_t axis : axes)
    if (axis = resolveAxis(axis, rankOf(value));
        extents[axis] != shapeOf(value)[axis])
      padded.push_back(axis);
  return padded;
}

Padder::Axes Padder::listPadded(Value value) const {
  return listPadded(value, llvm::to_vector(llvm::seq(rankOf(value))));
}

Value Padder::size(const Extent &extent, Type element) {
  return b.size(shapes.dims.simplify(extent), element);
}

Value Padder::with(Value value, const Extents &extents) {
  shapes.values[value] = extents;
  return value;
}

Value Padder::grow(Value value, ShapeRef shape) {
  if (shapeOf(value) == shape)
    return value;
  return RemapOp::create(
      b, typeOf(value).clone(shape), value,
      AffineMap::getMultiDimIdentityMap(shape.size(), b.getContext()),
      APFloat(0.0));
}

Value Padder::fit(Value value, const Extents &extents) {
  Value fitted = grow(value, getCapacity(extents));
  // Other readers may know the value by other extents.
  if (fitted == value && shapes.values.contains(value) &&
      getExtents(value) != extents)
    fitted = ReshapeOp::create(b, value.getType(), value);
  return with(fitted, extents);
}

static Value buildSplat(TensorBuilder &b, RankedTensorType type,
                        double number) {
  Type element = type.getElementType();
  Attribute own;
  if (unsigned bits = element.getIntOrFloatBitWidth();
      element.isInteger() && std::isinf(number))
    own =
        b.getIntegerAttr(element, number > 0 ? APInt::getSignedMaxValue(bits)
                                             : APInt::getSignedMinValue(bits));
  else
    own = toElement(element, number);
  return ConstantOp::create(b, type, DenseElementsAttr::get(type, own));
}

/// Whether `value` is an input with its elements in some order, and so is zero
/// beyond its extents already.
static bool isPermutedInput(Value value) {
  while (isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(value) &&
         isa<func::FuncOp>(value.getParentBlock()->getParentOp());
}

Value Padder::mask(Value value, ShapeRef axes, double filler) {
  Extents extents = getExtents(value);
  std::optional<Mask> earlier = Mask::find(value);
  Extents kept(shapeOf(value).begin(), shapeOf(value).end());
  bool isNeeded = false;
  for (int64_t axis : listPadded(value, axes)) {
    if (extents[axis] == 0)
      return with(buildSplat(b, typeOf(value), filler), extents);
    kept[axis] = extents[axis];
    isNeeded |= !earlier || earlier->filler != filler ||
                earlier->kept[axis] != Box(shapeOf(value)[axis], kept[axis]);
  }
  if (!isNeeded || (filler == 0 && isPermutedInput(value)))
    return value;
  return with(b.mask(value, kept,
                     buildSplat(b, typeOf(value).clone(ShapeRef()), filler)),
              extents);
}

Value Padder::reinfer(Operation *op) {
  Operation *copy = b.clone(*op);
  SmallVector<Type> types;
  if (succeeded(cast<InferTypeOpInterface>(op).inferReturnTypes(
          b.getContext(), std::nullopt, op->getOperands(),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
          op->getRegions(), types)))
    copy->getResult(0).setType(types.front());
  return copy->getResult(0);
}

/// A gradient sums along any axis, also where an operand was broadcast. A mask
/// on each operand keeps it zero there, and what it is multiplied by finite.
void Padder::maskForGradient(Operation *op) {
  if (isa<View, ConcatOp>(op) || isControlFlow(op))
    return;
  for (OpOperand &use : op->getOpOperands()) {
    if (!isWideFloat(elementOf(use.get())) || getNumber(use.get()) ||
        (isa<GradientOp>(op) && use.getOperandNumber() > 0))
      continue;
    if (isa<Elementwise>(op)) {
      Extents own = getExtents(op->getResult(0));
      Shape shape = getCapacity(own);
      if (own != Extents(shape.begin(), shape.end()) &&
          shapeOf(use.get()) != ShapeRef(shape))
        use.set(with(
            BroadcastOp::create(b, typeOf(use.get()).clone(shape), use.get()),
            own));
    }
    mask(use, listPadded(use.get()), 0);
  }
}

Value Padder::rewrite(Operation *op, const Extents &own) {
  if (llvm::is_contained(own, 0) || isSplat(op)) {
    RankedTensorType type = typeOf(op->getResult(0)).clone(getCapacity(own));
    return isSplat(op)
               ? ConstantOp::create(
                     b, type,
                     cast<ConstantOp>(op).getElements().resizeSplat(type))
               : buildSplat(b, type, 0);
  }
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](SizeOp request) {
        return size(shapes.dims.parse(request.getExtent()).value_or(0),
                    elementOf(request));
      })
      .Case<ReshapeOp, SliceOp, PadOp, RemapOp, ConcatOp, ContractOp, ConvOp,
            MaxPoolOp, AvgPoolOp, RowOp>(
          [&](auto known) { return rewrite(known, own); })
      .Case<GatherOp, ScatterOp, ArgmaxOp, ArgsortOp, SearchOp, ReduceBagsOp>(
          [&](auto) { return rewriteIndexing(op); })
      .Default([&](Operation *) { return rewriteLayer(op); });
}

void Padder::padOp(Operation *op) {
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  op->removeAttr(dimsAttribute);
  for (OpOperand &use : op->getOpOperands())
    if (shapes.uses.contains(&use))
      use.set(fit(use.get(), simplify(shapes.get(use))));
  if (gradient)
    maskForGradient(op);
  if (op == gradient)
    gradient = nullptr;

  auto retype = [&](Value value) {
    value.setType(typeOf(value).clone(getCapacity(getExtents(value))));
  };
  if (isControlFlow(op)) {
    for (Region &region : op->getRegions()) {
      llvm::for_each(region.getArguments(), retype);
      padBlock(region.front());
    }
  } else if (op->getNumResults() == 1 && !isa<GradientOp>(op)) {
    Extents own = getExtents(op->getResult(0));
    // The op stays until the end, so that no other takes its place in a table.
    if (Value other = rewrite(op, own))
      return op->getResult(0).replaceAllUsesWith(fit(other, own));
  }
  llvm::for_each(op->getResults(), retype);
}

void Padder::padBlock(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    padOp(op);
}

LogicalResult Padder::run() {
  for (GradientOp request : model.getOps<GradientOp>())
    gradient = request;
  // An op that is built on a type beyond the limits would not be sound.
  for (const auto &[value, extents] : shapes.values)
    if (Shape shape = getCapacity(simplify(extents)); !isWithinLimits(shape))
      return emitError(value.getLoc(), "at the largest sizes, this would be ")
             << describe(shape) << ", which is over 2^48 elements";
  for (BlockArgument input : model.getArguments())
    input.setType(typeOf(input).clone(getCapacity(getExtents(input))));
  padBlock(model.front());
  model.walk([](Block *block) { eraseDeadOps(*block); });
  model.setType(FunctionType::get(model.getContext(),
                                  model.front().getArgumentTypes(),
                                  model.front().back().getOperandTypes()));
  return verify(model);
}
