//===- NetOps.cpp - Constants, contractions, row ops and fusions ----------===//

#include "dialects/Net/Epilogue.h"
#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

Value ferrule::net::buildNumber(ImplicitLocOpBuilder &builder, Type element,
                                double number) {
  auto type = RankedTensorType::get({}, element);
  Attribute own = toElement(element, number);
  return ConstantOp::create(builder, type, DenseElementsAttr::get(type, own));
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

LogicalResult ConstantOp::verify() {
  if (!isa<DenseElementsAttr>(getValue()))
    return emitOpError("must be written as dense<...>");
  return success();
}

LogicalResult IotaOp::verify() {
  auto axis = static_cast<int64_t>(getAxis());
  if (failed(verifyAxes(getLoc(), axis, rankOf(*this))))
    return failure();
  if (!llvm::isInt<32>(getFrom() +
                       shapeOf(*this)[resolveAxis(axis, rankOf(*this))]))
    return emitOpError("counts beyond 32 bits");
  return success();
}

LogicalResult ContractOp::verify() {
  if (!isWithinLimits(getOver()))
    return emitOpError("needs positive extents to sum over, got ")
           << describe(getOver());
  Shape domain(shapeOf(*this));
  llvm::append_range(domain, getOver());
  return success(
      succeeded(verifyIndexMap(*this, getLhsMap(), domain, rankOf(getLhs()))) &&
      succeeded(verifyIndexMap(*this, getRhsMap(), domain, rankOf(getRhs()))));
}

double ferrule::net::getNeutralValue(ReduceKind kind) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (kind) {
  case ReduceKind::Max:
    return -infinity;
  case ReduceKind::Min:
    return infinity;
  case ReduceKind::Prod:
    return 1;
  default:
    return 0;
  }
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  if (failed(verifyAxes(loc, op.getAxes(), rankOf(input))))
    return failure();
  if (op.getFirst() && op.getKind() != ReduceKind::Max &&
      op.getKind() != ReduceKind::Min)
    return emitOptionalError(loc, "only a maximum or a minimum has a 'first'");
  Shape shape(shapeOf(input));
  for (int64_t axis : op.getAxes())
    shape[resolveAxis(axis, rankOf(input))] = op.getKeepDims() ? 1 : 0;
  llvm::erase(shape, 0);
  return inferTensor(loc, shape, elementOf(input), types);
}

LogicalResult SoftmaxOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  if (op.getLog() && op.getSafe())
    return emitOptionalError(loc, "a logarithm of a softmax cannot be 'safe'");
  types.push_back(op.getInput().getType());
  return verifyAxes(loc, op.getAxes(), rankOf(op.getInput()));
}

LogicalResult NormalizeOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  if (failed(verifyEpsilon(loc, op.getEpsilon())))
    return failure();
  types.push_back(op.getInput().getType());
  return verifyAxes(loc, op.getAxes(), rankOf(op.getInput()));
}

Value ferrule::net::getYielded(OpResult result) {
  return cast<FusionOp>(result.getOwner())
      .getBody()
      ->back()
      .getOperand(result.getResultNumber());
}

/// A part is a place in one buffer, so it is the same as no other value.
void FusionOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpResult result : getResults())
    if (findPlace(result))
      effects.emplace_back(MemoryEffects::Allocate::get(), result);
}

LogicalResult FusionOp::verifyRegions() {
  return verifyFusedBody(*this, *getBody(), getInputs().getTypes(),
                         getResultTypes());
}
