//===- Demand.cpp - Which elements the present sizes need -----------------===//

#include "ferrule/Analysis/Demand.h"

#include "ferrule/Analysis/IndexSpace.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

//===----------------------------------------------------------------------===//
// Through a map
//===----------------------------------------------------------------------===//

namespace {

/// A map's results, with a dimension for each digit of its domain.
class Image {
public:
  Image(ArrayRef<Box> domain, AffineMap map);

  /// The digits that result `axis`, which is below `extent`, has unchanged.
  Box findDigits(size_t axis, int64_t extent);
  Extent findLargest(size_t axis) {
    return findLargest(space.decompose(results[axis]));
  }

private:
  Extent findLargest(const IndexSpace::Sum &sum) const;

  IndexSpace space;
  Index results;
  DenseMap<AffineExpr, Box::Digit> partial;
};

} // namespace

Image::Image(ArrayRef<Box> domain, AffineMap map) : space(map.getContext()) {
  Index index;
  for (const Box &box : domain) {
    AffineExpr &position = index.emplace_back(space.addDim(1));
    for (const Box::Digit &digit : box.getDigits()) {
      AffineExpr dim = space.addDim(digit.capacity);
      position = position * digit.capacity + dim;
      if (!digit.isWhole() && digit.capacity > 1)
        partial.try_emplace(dim, digit);
    }
  }
  results = space.apply(map, index);
}

Box Image::findDigits(size_t axis, int64_t extent) {
  SmallVector<Box::Part> parts;
  for (auto [atom, factor] : space.decompose(results[axis]).terms)
    if (auto found = partial.find(atom->expr); found != partial.end())
      if (int64_t capacity = found->second.capacity;
          factor > 0 && extent % (factor * capacity) == 0 &&
          space.simplify(results[axis].floorDiv(factor) % capacity) ==
              atom->expr)
        parts.push_back({found->second, factor});
  return Box::of(extent, parts);
}

Extent Image::findLargest(const IndexSpace::Sum &sum) const {
  Extent largest = sum.constant;
  for (auto [atom, factor] : sum.terms) {
    Extent own = factor > 0 ? atom->range.max : atom->range.min;
    if (auto found = partial.find(atom->expr);
        factor > 0 && found != partial.end())
      own = found->second.size - 1;
    else if (factor > 0 && atom->kind == AffineExprKind::FloorDiv)
      own = findLargest(atom->operand).floorDiv(atom->divisor);
    largest = largest + own * factor;
  }
  return largest;
}

Boxes ferrule::pullDigits(ArrayRef<Box> domain, AffineMap map, ShapeRef shape) {
  Image image(domain, map);
  Boxes boxes;
  for (auto [axis, extent] : llvm::enumerate(shape))
    boxes.push_back(image.findDigits(axis, extent));
  return boxes;
}

/// As `pullDigits`, but a box also ends at the largest index that is read.
static Boxes pullBoxes(ArrayRef<Box> domain, AffineMap map, ShapeRef shape,
                       const Ranges &ranges) {
  if (llvm::all_of(domain, std::mem_fn(&Box::isWhole)))
    return getWholeBoxes(shape);
  Image image(domain, map);
  Boxes boxes;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    Box &box = boxes.emplace_back(image.findDigits(axis, extent));
    if (!box.isPrefix())
      continue;
    Extent end =
        (image.findLargest(axis) + 1).min(extent).max(0).simplify(ranges);
    // A strided read stops short of its last digit's end.
    if (!end.getConstant() && (box.getEnd() - end).getRange(ranges).min >= 0)
      box = {extent, end};
  }
  return boxes;
}

Extents ferrule::findLargest(ArrayRef<Box> domain, AffineMap map) {
  Image image(domain, map);
  Extents largest;
  for (size_t axis : llvm::seq(map.getNumResults()))
    largest.push_back(image.findLargest(axis));
  return largest;
}

//===----------------------------------------------------------------------===//
// Through ops
//===----------------------------------------------------------------------===//

bool Demand::need(Value value, const Boxes &boxes) {
  auto [known, isNew] = needed.try_emplace(value, boxes);
  if (isNew)
    return true;
  Boxes before = known->second;
  for (auto [box, more] : llvm::zip_equal(known->second, boxes))
    box = box.unite(more, ranges);
  return known->second != before;
}

std::optional<Boxes> Demand::find(Value value) const {
  auto found = needed.find(value);
  return found == needed.end() ? std::nullopt : std::optional(found->second);
}

Boxes Demand::get(Value value) const {
  return find(value).value_or(getWholeBoxes(shapeOf(value)));
}

void Demand::read(Value operand, const Boxes &domain, AffineMap map) {
  need(operand, pullBoxes(domain, map, shapeOf(operand), ranges));
}

/// `operand` broadcasts to `domain`, except that it has `own` axes, which are
/// needed whole, in place of the `count` from `first` on.
void Demand::readAlike(Value operand, const Boxes &domain, int64_t first,
                       int64_t count, int64_t own) {
  Boxes seen = domain;
  seen.insert(seen.erase(seen.begin() + first, seen.begin() + first + count),
              own, Box());
  Boxes boxes = getWholeBoxes(shapeOf(operand));
  for (auto [box, theirs] :
       llvm::zip(llvm::reverse(boxes), llvm::reverse(seen)))
    if (box.getCapacity() == theirs.getCapacity())
      box = theirs;
  need(operand, boxes);
}

Boxes Demand::getWork(Operation *anchor) const {
  Boxes work = getWholeBoxes(getDomain(anchor));
  Boxes results = get(anchor->getResult(0));
  if (auto attention = dyn_cast<Attending>(anchor)) {
    for (Value further : anchor->getResults().drop_front())
      if (std::optional<Boxes> sums = find(further))
        for (auto [box, more] : llvm::zip(results, ArrayRef(*sums).drop_back()))
          box = box.unite(more, ranges);
    llvm::copy(ArrayRef(results).take_back(work.size()).drop_back(),
               work.begin());
    if (std::optional<StringRef> keys = attention.getPresentKeys())
      work.back() = {attention.countKeys(), getExtent(*keys)};
  } else if (auto row = dyn_cast<RowOp>(anchor)) {
    auto reduce = dyn_cast<ReduceOp>(anchor);
    const Box *next = results.begin();
    for (auto [axis, box] : llvm::enumerate(work)) {
      bool isAlong = llvm::any_of(row.getAxes(), [&, axis = axis](int64_t own) {
        return std::cmp_equal(resolveAxis(own, std::ssize(work)), axis);
      });
      if (isAlong && reduce && !reduce.getKeepDims())
        continue;
      if (!isAlong && !isa<MergeTileMomentsOp>(anchor))
        box = *next;
      ++next;
    }
  } else {
    llvm::copy(results, work.begin());
  }
  return work;
}

void Demand::pullAttention(Attending op) {
  Boxes scores = getWork(op);
  int64_t rank = std::ssize(scores);
  readAlike(op.getQuery(), scores, rank - 1, 1, 1);
  if (auto gradient = dyn_cast<AttentionGradientOp>(*op))
    readAlike(gradient.getProbe(), scores, rank - 1, 1, 1);
  for (Value operand : {op.getKey(), op.getValue()}) {
    Index at = identityIndex(op.getContext(), rank);
    Index index = op.findHead(operand, IndexRef(at).drop_back(2));
    index.append({at.back(), getAffineConstantExpr(0, op.getContext())});
    read(operand, scores, AffineMap::get(rank, 0, index, op.getContext()));
  }
  // A tile takes the spans of all its queries, present or not.
  if (op.getSpans())
    readAlike(op.getSpans(), scores, rank - 2, 2, 2);
  Block &body = *op.getBody();
  for (Value yielded : body.back().getOperands())
    readAlike(yielded, scores);
  for (Operation &each : llvm::reverse(body.without_terminator()))
    pull(&each);
  for (auto [capture, argument] :
       llvm::zip_equal(op.getCaptures(), op.getCaptureArguments()))
    if (std::optional<Boxes> boxes = find(argument))
      need(capture, *boxes);
}

void Demand::pull(Operation *op, bool ignoresMasks) {
  if (llvm::none_of(op->getResults(),
                    [&](Value result) { return needed.contains(result); }))
    return;
  Value result = op->getResult(0);
  Boxes own = get(result);
  int64_t rank = rankOf(result);
  auto readWhole = [&](ValueRange operands) {
    for (Value operand : operands)
      need(operand, getWholeBoxes(shapeOf(operand)));
  };
  if (std::optional<Mask> mask =
          ignoresMasks ? std::nullopt : Mask::find(result))
    for (auto [box, kept] : llvm::zip_equal(own, mask->kept))
      box = kept.isWhole() ? box : kept;
  TypeSwitch<Operation *>(op)
      .Case<Elementwise, StoredOp>([&](auto) {
        for (Value operand : op->getOperands())
          readAlike(operand, own);
      })
      .Case<SwapOp, PrenormalizeOp>(
          [&](auto) { readAlike(op->getOperand(0), own, rank - 1, 1, 1); })
      .Case(
          [&](View view) { read(op->getOperand(0), own, view.getIndexMap()); })
      .Case([&](ConcatOp concat) {
        Index at = identityIndex(op->getContext(), rank);
        for (Value input : concat.getInputs()) {
          read(input, own, AffineMap::get(rank, 0, at, op->getContext()));
          at[axisOf(concat)] =
              at[axisOf(concat)] - shapeOf(input)[axisOf(concat)];
        }
      })
      .Case([&](GatherOp gather) {
        int64_t count = rankOf(gather.getIndices());
        readAlike(gather.getTable(), own, axisOf(gather), count, 1);
        need(gather.getIndices(),
             Boxes(ArrayRef(own).slice(axisOf(gather), count)));
      })
      .Case([&](ReduceBagsOp bags) {
        readAlike(bags.getTable(), own, axisOf(bags), 1, 1);
        readWhole(op->getOperands().drop_front());
      })
      .Case([&](SearchOp search) {
        readWhole(search.getList());
        readAlike(search.getValues(), own);
      })
      .Case([&](ContractOp product) {
        read(product.getLhs(), getWork(op), product.getLhsMap());
        read(product.getRhs(), getWork(op), product.getRhsMap());
      })
      .Case([&](RowOp) { need(op->getOperand(0), getWork(op)); })
      .Case([&](Attending attention) { pullAttention(attention); })
      .Case([&](MomentsOp moments) {
        readAlike(moments.getInput(), own, rank - 2, 2, 1);
      })
      .Case([&](MergeMomentsOp merge) {
        for (Value each : op->getResults())
          if (std::optional<Boxes> rows = find(each))
            readAlike(merge.getMoments(), *rows, rank - 1, 1, 2);
      })
      .Case([&](EachOp each) {
        readAlike(each.getTable(), own, 0, 0, 1);
        readWhole(each.getIteration());
      })
      .Default([&](Operation *) { readWhole(op->getOperands()); });
}
