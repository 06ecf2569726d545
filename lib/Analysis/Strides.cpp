//===- Strides.cpp - Where a value's elements lie in memory ---------------===//

#include "ferrule/Analysis/Strides.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Place ferrule::traceElement(IndexSpace &space, Value value, IndexRef start) {
  assert(std::ssize(start) == rankOf(value) && "the index is not the value's");
  Index index(start);
  for (Operation *op; isa_and_present<View, Elementwise, ConcatOp>(
           op = value.getDefiningOp());) {
    // Strides also hold on padding, where a reshape's indices would wrap.
    if (auto strided = isa<View>(op) ? StridedView::of(value) : std::nullopt;
        strided && !isa_and_present<Elementwise, ConcatOp>(
                       strided->source.getDefiningOp()))
      return {strided->source, space.simplify(strided->getOffset(index))};
    value = *llvm::max_element(op->getOperands(), [](Value a, Value b) {
      return sizeOf(a) < sizeOf(b);
    });
    if (auto view = dyn_cast<View>(op))
      index = space.apply(view.getIndexMap(), index);
    else if (isa<Elementwise>(op))
      index = unbroadcast(index, shapeOf(value));
    // Interleaved inputs are each read along the axis before.
    else if (int64_t axis = axisOf(cast<ConcatOp>(op));
             axis > 0 && shapeOf(value)[axis] == 1)
      index[axis - 1] = index[axis - 1] + index[axis];
  }
  return {value,
          space.simplify(linearize(value.getContext(), index, shapeOf(value)))};
}

AffineExpr ferrule::traceResult(IndexSpace &space, Value anchor,
                                IndexRef index) {
  Anchors anchors(*anchor.getParentBlock());
  Index at = space.simplify(index);
  for (OpOperand *use : findPath(anchor, anchors.results.front()))
    if (auto slice = dyn_cast<SliceOp>(use->getOwner()))
      for (auto [position, extent] : llvm::zip_equal(at, shapeOf(slice)))
        position = space.simplify(position % extent);
    else
      at = passThrough(space, *use, at);
  return space.simplify(anchors.locate(0, at));
}

Shape ferrule::measureStrides(MLIRContext *context, ShapeRef domain,
                              OffsetFn offsetOf) {
  IndexSpace space(context);
  Index origin(domain.size(), getAffineConstantExpr(0, context));
  Shape strides;
  for (auto [dim, extent] : llvm::enumerate(domain)) {
    Index next = origin;
    next[dim] = next[dim] + (extent > 1 ? 1 : 0);
    strides.push_back(std::abs(
        space.decompose(offsetOf(space, next) - offsetOf(space, origin))
            .constant));
  }
  return strides;
}

int64_t ferrule::measureRun(MLIRContext *context, ShapeRef domain, size_t dim,
                            int64_t most, OffsetFn offsetOf) {
  assert(dim < domain.size() && "a run goes along one of the dimensions");
  for (int64_t run = std::gcd(domain[dim], most); run > 1; run /= 2) {
    IndexSpace space(context);
    Index index = space.addDims(domain);
    AffineExpr step = space.addDim(run);
    index[dim] = space.addDim(domain[dim] / run) * run + step;
    IndexSpace::Sum start = space.decompose(offsetOf(space, index) - step);
    if (start.stepsBy(run) && start.constant % run == 0 &&
        !space.compose(start).isFunctionOfDim(
            cast<AffineDimExpr>(step).getPosition()))
      return run;
  }
  return 1;
}

Shape ferrule::measureResultStrides(Value anchor) {
  return measureStrides(anchor.getContext(), shapeOf(anchor),
                        [&](IndexSpace &space, IndexRef index) {
                          return traceResult(space, anchor, index);
                        });
}

bool ferrule::areChannelsLast(const Contraction &shape) {
  Value accumulators = shape.op->getResult(0);
  Shape strides =
      measureStrides(accumulators.getContext(),
                     {shape.channels.getSize(), shape.positions.getSize()},
                     [&](IndexSpace &space, IndexRef at) {
                       return traceResult(space, accumulators,
                                          shape.getResultIndex(at[0], at[1]));
                     });
  return strides[0] < strides[1];
}

std::optional<unsigned> ferrule::findAdjacentAxis(ShapeRef strides) {
  std::optional<unsigned> found;
  for (auto [axis, stride] : llvm::enumerate(strides))
    if (stride > 0 && (!found || stride <= strides[*found]))
      found = axis;
  return found;
}

Shape ferrule::measureOperandStrides(Value value) {
  return measureStrides(value.getContext(), shapeOf(value),
                        [&](IndexSpace &space, IndexRef index) {
                          return traceElement(space, value, index).offset;
                        });
}

bool ferrule::reducesPairs(RowOp op) {
  auto stack = op->getOperand(0).getDefiningOp<ConcatOp>();
  return isa<ReduceOp>(op) && stack && stack.getInputs().size() == 2 &&
         axisOf(stack) + 1 == rankOf(stack) && shapeOf(stack).back() == 2 &&
         !llvm::is_contained(RowShape(op).columns.getDims(), axisOf(stack));
}

Shape ferrule::measureRowStrides(RowOp op) {
  Shape read = measureOperandStrides(op->getOperand(0));
  if (reducesPairs(op))
    read.back() = 0;
  // An epilogue with several results outweighs a few terms.
  constexpr int64_t fewTerms = 8;
  if (RowShape shape(op);
      isa<ReduceOp>(op) && shape.columns.getSize() <= fewTerms &&
      op->getBlock()->getTerminator()->getNumOperands() > 1 &&
      !reducesPairs(op) &&
      std::cmp_equal(shape.rows.getDims().size(), rankOf(op->getResult(0)))) {
    llvm::fill(read, 0);
    for (auto [dim, stride] : llvm::zip_equal(
             shape.rows.getDims(), measureResultStrides(op->getResult(0))))
      read[dim] = stride;
  }
  if (isReduction(op))
    return read;
  Shape written = measureResultStrides(op->getResult(0));
  auto liesAlongRows = [columns = RowShape(op).columns](ShapeRef strides) {
    return llvm::is_contained(columns.getDims(), findAdjacentAxis(strides));
  };
  return !liesAlongRows(written) && liesAlongRows(read) ? read : written;
}

RowShape ferrule::orderRows(RowOp op) {
  RowShape shape(op);
  Shape strides = measureRowStrides(op);
  // An axis that a broadcast makes up is the slowest.
  llvm::replace(strides, int64_t{0}, INT64_MAX);
  if (reducesPairs(op))
    strides.back() = 0;
  shape.columns.sortBy(strides);
  // One thread needs all three moments of a tile.
  if (isa<MergeTileMomentsOp>(op))
    return shape;
  Value reduced = op->getResult(0);
  bool isPool = isa<ReduceOp>(op) && !reducesPairs(op) &&
                llvm::equal(shape.rows.getDims(), llvm::seq(rankOf(reduced)));
  shape.rows.sortBy(isPool ? measureResultStrides(reduced) : strides);
  return shape;
}

std::optional<StridedView> StridedView::of(Value value) {
  IndexSpace space(value.getContext());
  Index dims = space.addDims(shapeOf(value));
  Index index = dims;
  while (auto view = value.getDefiningOp<View>()) {
    value = view->getOperand(0);
    index = space.apply(view.getIndexMap(), index);
    if (view.getOutsideValue() && !space.isWithin(index, shapeOf(value)))
      return std::nullopt;
  }

  IndexSpace::Sum offset =
      space.decompose(linearize(value.getContext(), index, shapeOf(value)));
  StridedView view{value, offset.constant, Shape(dims.size())};
  for (auto [atom, factor] : offset.terms) {
    if (atom->kind != AffineExprKind::DimId || factor < 0)
      return std::nullopt;
    view.strides[llvm::find(dims, atom->expr) - dims.begin()] = factor;
  }
  return view;
}

AffineExpr StridedView::getOffset(IndexRef index) const {
  AffineExpr sum = getAffineConstantExpr(offset, source.getContext());
  for (auto [position, stride] : llvm::zip_equal(index, strides))
    sum = sum + position * stride;
  return sum;
}
