//===- PresentSizes.cpp - Extents and boxes as a kernel runs --------------===//
//
// A kernel counts through the places of its work, and each tensor is dense in
// its own box. Going from a place to an index takes divisions, and going back
// multiplications. Where the two boxes are alike, the way back is known without
// either, and both become dead code.
//
//===----------------------------------------------------------------------===//

#include "KernelBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using Kind = Extent::Kind;

void KernelBuilder::shrinkGrid(const Extent &blocks) {
  if (Extent simple = dims.simplify(blocks);
      !simple.getConstant() || simple.getConstant() < func.getBlocks())
    func.setGrid(simple.spell());
}

//===----------------------------------------------------------------------===//
// Extents
//===----------------------------------------------------------------------===//

/// Rounds down, and gives zero for a divisor of zero.
static Scalar divideAny(Scalar a, Scalar b) {
  Scalar isZero = b.compare(arith::CmpFPredicate::OEQ, b.like(0));
  Scalar quotient = a.apply<arith::DivSIOp>(select(isZero, b.like(1), b));
  Scalar left = a - quotient * b;
  Scalar isAbove = select(b < 0, left > 0, left < 0);
  return select(isZero, b.like(0), select(isAbove, quotient - 1, quotient));
}

Scalar KernelBuilder::buildSize(const Extent::Atom &atom) {
  if (atom.kind == Kind::Symbol)
    return {*this, tile::SizeOp::create(
                       *this, std::distance(dims.ranges.begin(),
                                            dims.ranges.find(atom.name)))};
  Scalar a = buildSize(atom.a);
  Scalar b = buildSize(atom.b);
  if (a.getValue().getType() != b.getValue().getType())
    std::tie(a, b) =
        std::pair(a.convertTo(getI64Type()), b.convertTo(getI64Type()));
  switch (atom.kind) {
  case Kind::Min:
    return minimum(a, b);
  case Kind::Max:
    return maximum(a, b);
  case Kind::Below:
    return select(a < b, a.like(1), a.like(0));
  case Kind::Equal:
    return select(a.compare(arith::CmpFPredicate::OEQ, b), a.like(1),
                  a.like(0));
  default:
    return atom.a.getRange(dims.ranges).min >= 0 &&
                   atom.b.getRange(dims.ranges).min > 0
               ? divideUnsigned(a, b)
               : divideAny(a, b);
  }
}

/// Terms may wrap around, as long as their sum does not.
Scalar KernelBuilder::buildSize(const Extent &extent) {
  unsigned bits = fitsWord(extent.getRange(dims.ranges)) ? 32 : 64;
  auto number = [&](int64_t value) {
    return Scalar::constant(*this,
                            getIntegerAttr(getIntegerType(bits),
                                           APInt(64, value, true).trunc(bits)));
  };
  Scalar sum = number(0);
  for (const Extent::Term &term : extent.getTerms()) {
    Scalar product = number(term.coefficient);
    for (const auto &atom : term.factors)
      product = buildSize(*atom).convertTo(getIntegerType(bits)) * product;
    sum = product + sum;
  }
  return sum;
}

Scalar KernelBuilder::getSize(const Extent &extent) {
  Value &size = sizes[extent.spell()];
  if (!size) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(func.getBody());
    size = buildSize(extent.simplify(dims.ranges)).getValue();
  }
  return {*this, size};
}

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

Box KernelBuilder::avoidEmpty(const Box &box) const {
  SmallVector<Box::Part, 2> parts = box.getParts();
  for (Box::Part &part : parts)
    part.size = part.size.max(1).simplify(dims.ranges);
  return Box::of(box.getCapacity(), parts);
}

Bounded &KernelBuilder::recallPlace(AffineExpr slower, AffineExpr position,
                                    const Box::Digit &digit) {
  return places[{space.simplify(slower), space.simplify(position),
                 getSize(digit.size).getValue(), digit.capacity}];
}

Bounded KernelBuilder::findPlace(const Box &box, AffineExpr index) {
  Bounded place{this->index(0), {}};
  int64_t stride = box.getCapacity();
  for (const Box::Digit &digit : box.getDigits()) {
    stride /= digit.capacity;
    AffineExpr position =
        space.simplify(index.floorDiv(stride) % digit.capacity);
    if (digit.isWhole()) {
      place.index = place.index * digit.capacity + position;
      continue;
    }
    Bounded &known = recallPlace(place.index, position, digit);
    if (!isVisible(known.inside.getValue())) {
      Scalar size = getSize(digit.size);
      Scalar inside = both(place.inside, compute(position) < size);
      Scalar own = compute(place.index) * size + compute(position);
      known = {
          bind(selectIf(inside, own, 0).getValue(), box.getCapacity() / stride),
          inside};
    }
    place = known;
  }
  return place;
}

Bounded KernelBuilder::findIndex(const Box &box, AffineExpr place) {
  if (box.isPrefix())
    return bound(place, box.getCapacity());
  // The whole digits at the end keep neighbours adjacent.
  SmallVector<Box::Part, 2> parts = box.getParts();
  if (int64_t run = parts.back().stride; run > 1) {
    Bounded runs = findIndex(box.inRuns(run), place.floorDiv(run));
    return {space.simplify(runs.index * run + place % run), runs.inside};
  }

  std::pair<AffineExpr, Attribute> key{space.simplify(place),
                                       box.toAttribute(getContext())};
  if (Bounded known = indices.lookup(key); isVisible(known.inside.getValue()))
    return known;
  int64_t slower = box.getCapacity();
  overflowed |= !llvm::isInt<32>(slower);
  Scalar inside =
      compute(place) < getSize(box.getSize()).convertTo(getI32Type());
  AffineExpr rest =
      bind(selectIf(inside, compute(place), 0).getValue(), slower);
  AffineExpr found = index(0);
  for (const Box::Digit &digit : llvm::reverse(box.getDigits())) {
    int64_t stride = box.getCapacity() / slower;
    slower /= digit.capacity;
    AffineExpr above = rest.floorDiv(digit.capacity);
    AffineExpr position = rest % digit.capacity;
    if (!digit.isWhole() && &digit != box.getDigits().begin()) {
      Scalar size = getSize(digit.size.max(1));
      Scalar quotient = divideUnsigned(compute(rest), size);
      position =
          bind((compute(rest) - quotient * size).getValue(), digit.capacity);
      above = bind(quotient.getValue(), slower);
    }
    if (!digit.isWhole())
      recallPlace(above, position, digit) = {rest, inside};
    found = found + position * stride;
    rest = above;
  }
  return indices[key] = {space.simplify(found), inside};
}
