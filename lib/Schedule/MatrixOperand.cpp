//===- MatrixOperand.cpp - A tensor as a batch of matrices ----------------===//

#include "ferrule/Schedule/MatrixOperand.h"

#include "dialects/Tile/Tile.h"
#include "ferrule/Transforms/Fusions.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

bool ferrule::canBeInMemory(Value value) {
  Operation *op = value.getDefiningOp();
  return !op ||
         (!isSplat(op) && !isa<YieldOp>(op->getBlock()->getTerminator()));
}

void MatrixOperand::setDomain(ShapeRef shape,
                              function_ref<Index(IndexRef)> indexOf) {
  MLIRContext *context = value.getContext();
  domain = Shape(shape);
  map = AffineMap::get(shape.size(), 0,
                       indexOf(identityIndex(context, std::ssize(shape))),
                       context);
}

AffineExpr MatrixOperand::locate(IndexSpace &space, IndexRef at) const {
  Index index = space.apply(map, at);
  if (!space.isWithin(index, shapeOf(value)))
    return nullptr;
  Value source = value;
  while (auto view = source.getDefiningOp<View>()) {
    // Where the views have strides, no division needs to cancel.
    if (std::optional<StridedView> strided = StridedView::of(source))
      return space.simplify(strided->getOffset(index));
    source = view->getOperand(0);
    index = space.apply(view.getIndexMap(), index);
    if (view.getOutsideValue() && !space.isWithin(index, shapeOf(source)))
      return nullptr;
  }
  return space.simplify(linearize(value.getContext(), index, shapeOf(source)));
}

void MatrixOperand::findTiled(bool mayTranspose) {
  if (Value source = skipViews(value); canBeInMemory(source))
    bulk = BulkAccess::findTiled(
        source, domain, mayTranspose,
        [&](IndexSpace &space, IndexRef at) { return locate(space, at); });
  if (bulk && !bulk->follow(findBox(bulk->tensor), lines))
    bulk.reset();
}

void MatrixOperand::measure(bool mayRunAlongLines) {
  MLIRContext *context = value.getContext();
  auto offsetOf = [&](IndexSpace &space, IndexRef at) {
    return traceElement(space, value, space.apply(map, at)).offset;
  };
  Shape strides = measureStrides(context, domain, offsetOf);
  int64_t vector = tile::vectorBytes / bytesOf(elementOf(value));
  // A dense tensor's lines are only as well aligned as each size makes them.
  IndexSpace space(context);
  std::optional<Box> memory =
      findBox(traceElement(space, value, space.addDims(shapeOf(value))).tensor);
  if (memory && !memory->isWhole())
    vector = std::gcd(vector, memory->getParts().back().stride);
  if ((memory || !lines.isPrefix()) &&
      !getTarget(value.getParentBlock()->getParentOp()).has(Feature::TMA))
    bulk.reset();
  isStrided = StridedView::of(value).has_value();
  batchStride = strides[0];
  lineStride = strides[1];
  depthStride = strides[3];
  lineRun = mayRunAlongLines && lines.isPrefix()
                ? measureRun(context, domain, 1, vector, offsetOf)
                : 1;
  depthRun = measureRun(context, domain, 3, vector, offsetOf);
  // The weights of a run share their word, and so one load.
  if (findUnpacking(value)) {
    depthStride = 1;
    lineStride = domain[3];
    depthRun = vector;
  }
}
