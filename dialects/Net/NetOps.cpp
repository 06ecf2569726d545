//===- NetOps.cpp - Constants, contractions and fusions -------------------===//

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
  Type lhs = elementOf(getLhs());
  Type rhs = elementOf(getRhs());
  bool hasBytes = isByte(lhs) && isByte(rhs);
  for (Type factor : {lhs, rhs})
    if ((hasBytes ? getComputeType(factor) : factor) != elementOf(*this))
      return emitOpError("cannot multiply ")
             << lhs << " by " << rhs << " to give " << elementOf(*this);
  if (!isWithinLimits(getOver()))
    return emitOpError("needs positive extents to sum over, got ")
           << describe(getOver());
  Shape domain(shapeOf(*this));
  llvm::append_range(domain, getOver());
  return success(
      succeeded(verifyIndexMap(*this, getLhsMap(), domain, rankOf(getLhs()))) &&
      succeeded(verifyIndexMap(*this, getRhsMap(), domain, rankOf(getRhs()))));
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
