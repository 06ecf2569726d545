//===- Training.cpp - State, randomness and gradients ---------------------===//

#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

// The start carries the type, so it is not written twice.
ParseResult StateOp::parse(OpAsmParser &parser, OperationState &result) {
  auto &properties = result.getOrAddProperties<Properties>();
  if (parser.parseAttribute(properties.name, parser.getBuilder().getNoneType()))
    return failure();
  if (failed(parser.parseOptionalKeyword("starts")))
    return parser.parseColonType(result.types.emplace_back());
  if (parser.parseAttribute(properties.start))
    return failure();
  result.addTypes(properties.start.getType());
  return success();
}

void StateOp::print(OpAsmPrinter &printer) {
  printer << " " << getNameAttr();
  if (getStartAttr())
    printer << " starts " << getStartAttr();
  else
    printer << " : " << getType();
}

LogicalResult StateOp::verify() {
  if (ElementsAttr start = getStartAttr();
      start && (!isa<DenseElementsAttr>(start) || start.getType() != getType()))
    return emitOpError("must start as a dense<...> of its own type");
  return success();
}

LogicalResult RandomOp::verify() {
  if (shapeOf(getGenerator()) != ShapeRef{2} ||
      !elementOf(getGenerator()).isInteger(64))
    return emitOpError("takes the seed and the step as a tensor<2xi64>, got ")
           << getGenerator().getType();
  if (!elementOf(*this).isF32() || !llvm::isInt<32>(sizeOf(*this)))
    return emitOpError("gives fewer than 2^31 elements of f32, got ")
           << getType();
  return success();
}

LogicalResult DropoutOp::verify() {
  if (double rate = getRate().convertToDouble();
      std::isnan(rate) || rate < 0 || rate > 1)
    return emitOpError("needs a rate from 0 to 1, got ") << rate;
  FailureOr<Shape> joined =
      broadcastShapes(std::nullopt, shapeOf(getDraws()), shapeOf(*this));
  if (!elementOf(getDraws()).isF32() || failed(joined) ||
      ShapeRef(*joined) != shapeOf(*this))
    return emitOpError("needs f32 draws that broadcast to ")
           << describe(shapeOf(*this)) << ", got " << getDraws().getType();
  return success();
}

LogicalResult GradientOp::verify() {
  if (getSources().empty() || getSources().getTypes() != getResultTypes())
    return emitOpError("needs a result for each source, of the source's type");
  for (Value source : getSources())
    if (Operation *op = source.getDefiningOp();
        op && !isa<WeightOp, StateOp>(op))
      return emitOpError("takes only inputs, weights and states as sources")
                 .attachNote(op->getLoc())
             << "this one is computed";
  return success();
}
