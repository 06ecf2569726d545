//===- PadViews.cpp - Views and concats of padded tensors -----------------===//

#include "Padder.h"

#include "ferrule/Analysis/Demand.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The runs of present elements, from the longest: the capacity and the size of
/// each. Two tensors with the same runs have their elements in the same places.
static SmallVector<Box::Digit> listRuns(const Extents &extents,
                                        ShapeRef shape) {
  SmallVector<Box::Digit> runs{{1, 1}};
  for (auto [extent, capacity] : llvm::zip_equal(extents, shape)) {
    if (extent != capacity)
      runs.push_back({1, 1});
    runs.back() = {runs.back().capacity * capacity, runs.back().size * extent};
  }
  return runs;
}

/// The product of the whole axes that end `extents`, which lose them.
static int64_t takeWholeEnd(Extents &extents) {
  int64_t whole = 1;
  for (; !extents.empty() && extents.back().getConstant(); extents.pop_back())
    whole *= extents.back().getConstant().value_or(1);
  return whole;
}

/// Unless the padding stays where it is, the axes that change are gathered: an
/// index becomes a place among the present elements, and that an index again.
Value Padder::rewrite(ReshapeOp op, const Extents &own) {
  Value x = op.getInput();
  Extents from = getExtents(x);
  Extents to = own;
  if (listRuns(from, shapeOf(x)) == listRuns(to, getCapacity(to)))
    return nullptr;
  int64_t outer = 1;
  int64_t inner = 1;
  while (from.size() > 1 && to.size() > 1 && from.front() == to.front()) {
    outer *= getCapacity(from).front();
    from.erase(from.begin());
    to.erase(to.begin());
  }
  for (; from.size() > 1 && to.size() > 1 && from.back() == to.back();
       from.pop_back(), to.pop_back())
    inner *= getCapacity(from).back();
  int64_t fromEnd = takeWholeEnd(from);
  int64_t toEnd = takeWholeEnd(to);
  int64_t shared = std::gcd(fromEnd, toEnd);
  from.emplace_back(fromEnd / shared);
  to.emplace_back(toEnd / shared);

  Shape capacities = getCapacity(to);
  Value place = size(0);
  for (auto [axis, extent] : llvm::enumerate(to))
    place =
        b.make<AddOp>(b.make<MulOp>(place, size(extent)),
                      b.alongAxis(b.count(capacities[axis]),
                                  static_cast<int64_t>(axis), std::ssize(to)));
  Value index = size(0);
  int64_t stride = 1;
  for (const Extent &extent : llvm::reverse(from)) {
    Value radix = size(extent.max(1));
    index = b.make<AddOp>(index,
                          b.apply<MulOp>(b.make<RemOp>(place, radix), stride));
    place = b.make<DivOp>(place, radix);
    stride *= getCapacity({extent}).front();
  }
  Value table =
      b.reshape(mask(x, listPadded(x), 0), {outer, stride, shared * inner});
  return b.reshape(b.make<GatherOp>(table, index, 1), getCapacity(own));
}

/// A mask says how far an axis reaches, where the slice no longer shows that.
Value Padder::rewrite(SliceOp op, const Extents &own) {
  Value x = op.getInput();
  Axes lost = llvm::filter_to_vector(listPadded(x), [&](int64_t axis) {
    return own[axis].getConstant().has_value();
  });
  x = mask(x, lost, 0);
  Shape room(shapeOf(x));
  Shape counts = getCapacity(own);
  bool leaves = false;
  for (auto [axis, start] : llvm::enumerate(op.getStart())) {
    int64_t step = op.getStep() ? (*op.getStep())[axis] : 1;
    int64_t last = start + (counts[axis] - 1) * step;
    leaves |= std::max(start, last) >= room[axis] || last < 0;
  }
  op.getInputMutable().assign(x);
  return leaves ? RemapOp::create(b, typeOf(x).clone(counts), x,
                                  op.getIndexMap(), APFloat(0.0))
                : Value();
}

Value Padder::rewrite(PadOp op, const Extents &own) {
  maskBeyond(op.getInputMutable(), op.getIndexMap(), own,
             op.getValue().convertToDouble());
  // Padding that an empty tensor has in place of elements may be cut off.
  if (llvm::is_contained(getExtents(op.getInput()), 0))
    return RemapOp::create(b, typeOf(op).clone(getCapacity(own)), op.getInput(),
                           op.getIndexMap(), op.getValue());
  return reinfer(op);
}

void Padder::maskBeyond(OpOperand &use, AffineMap map, const Extents &domain,
                        double filler) {
  Extents largest = findLargest(getBoxes(domain, getCapacity(domain)), map);
  Extents extents = getExtents(use.get());
  mask(use,
       llvm::filter_to_vector(listPadded(use.get()),
                              [&](int64_t axis) {
                                return largest[axis].getConstant() ||
                                       (extents[axis] - largest[axis])
                                               .getRange(shapes.dims.ranges)
                                               .min < 1;
                              }),
       filler);
}

Value Padder::rewrite(RemapOp op, const Extents &own) {
  maskBeyond(op.getInputMutable(), op.getMap(), own,
             op.getOutside().convertToDouble());
  return nullptr;
}

/// Where padding would come between the parts, they are gathered across it.
Value Padder::rewrite(ConcatOp op, const Extents &own) {
  int64_t axis = axisOf(op);
  SmallVector<Value> parts = llvm::filter_to_vector(
      op.getInputs(), [&](Value part) { return getExtents(part)[axis] != 0; });
  if (llvm::all_of(ArrayRef(parts).drop_back(),
                   [&](Value part) { return listPadded(part, axis).empty(); }))
    return b.make<ConcatOp>(parts, axis);
  Value position = b.count(getCapacity(own)[axis]);
  Value index = position;
  Extent end;
  int64_t start = 0;
  for (Value &part : parts) {
    if (start > 0)
      index =
          b.make<SelectOp>(b.compare(Comparison::Lt, position, size(end)),
                           index, b.make<AddOp>(position, size(start - end)));
    end = end + getExtents(part)[axis];
    start += shapeOf(part)[axis];
    part = mask(part, axis, 0);
  }
  return b.make<GatherOp>(b.make<ConcatOp>(parts, axis), index, axis);
}
