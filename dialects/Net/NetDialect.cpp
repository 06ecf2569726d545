//===- NetDialect.cpp - Registration and the generated op definitions -----===//

#include "dialects/Net/Box.h"
#include "dialects/Net/Target.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace ferrule::net;

#include "dialects/Net/NetDialect.cpp.inc"
#include "dialects/Net/NetEnums.cpp.inc"
#include "dialects/Net/NetInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Net/NetOps.cpp.inc"

void NetDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/Net/NetOps.cpp.inc"
      >();
  addTargetAttribute();
}

Operation *NetDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  return ConstantOp::create(builder, loc, type, cast<ElementsAttr>(value));
}

static LogicalResult verifyName(Operation *op, NamedAttribute attribute,
                                ArrayRef<StringRef> known) {
  if (attribute.getName() == dimsAttribute)
    return verifyDimsAttribute(op, attribute);
  if (!llvm::is_contained(known, attribute.getName()))
    return op->emitError("unknown attribute ") << attribute.getName();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return op->emitError("'")
           << attribute.getName().strref()
           << "' must be a non-empty string, got " << attribute.getValue();
  return success();
}

LogicalResult NetDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  if (llvm::is_contained<StringRef>(
          {dimsAttribute, rangesAttribute, whenAttribute, sizesAttribute},
          attribute.getName()))
    return verifyDimsAttribute(op, attribute);
  if (attribute.getName() == workAttribute ||
      attribute.getName() == boxesAttribute)
    return verifyBoxesAttribute(op, attribute);
  if (attribute.getName() == targetAttribute)
    return verifyTarget(op, attribute.getValue());
  if (attribute.getName() == sharingAttribute)
    return success();
  return op->emitError("unknown attribute ") << attribute.getName();
}

LogicalResult NetDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyName(op, attribute, {nameAttribute});
}

LogicalResult
NetDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyName(op, attribute, {nameAttribute, updatesAttribute});
}

bool ferrule::net::sharesWeights(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  return module && module->hasAttr(sharingAttribute);
}

bool ferrule::net::isSplat(Operation *op) {
  auto constant = dyn_cast_or_null<ConstantOp>(op);
  return constant && constant.getValue().isSplat();
}

std::optional<double> ferrule::net::getNumber(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!isSplat(constant))
    return std::nullopt;
  return toNumber(constant.getElements().getSplatValue<Attribute>());
}

bool ferrule::net::isImmediate(Operation *op) {
  return isa_and_present<IotaOp, SizeOp, PresentOp>(op) || isSplat(op);
}

bool ferrule::net::isPointwise(Operation *op) {
  return isa<Elementwise, View, ConcatOp, GatherOp, SearchOp, ReduceBagsOp,
             RandomOp>(op) ||
         isImmediate(op);
}

bool ferrule::net::isMoments(Operation *op) {
  return isa_and_present<MomentsOp, TileMomentsOp>(op);
}

bool ferrule::net::isAnchor(Operation *op) {
  return isa<ContractOp, RowOp, Attending>(op);
}
