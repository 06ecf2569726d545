//===- IndexSpace.cpp - Index arithmetic that knows its ranges ------------===//

#include "ferrule/Analysis/IndexSpace.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using llvm::divideFloorSigned;

using Sum = IndexSpace::Sum;
using enum AffineExprKind;

Sum &Sum::add(const Sum &other, int64_t factor) {
  assert(&other != this && "adding changes the terms that it would go through");
  constant += other.constant * factor;
  for (Term term : other.terms) {
    Term *place = llvm::partition_point(
        terms, [&](Term mine) { return mine.atom->order < term.atom->order; });
    if (place == terms.end() || place->atom != term.atom)
      place = terms.insert(place, {term.atom, 0});
    place->factor += term.factor * factor;
    if (place->factor == 0)
      terms.erase(place);
  }
  return *this;
}

Interval Sum::getRange() const {
  Interval range{constant, constant};
  for (auto [atom, factor] : terms) {
    range.min += factor * (factor > 0 ? atom->range.min : atom->range.max);
    range.max += factor * (factor > 0 ? atom->range.max : atom->range.min);
  }
  return range;
}

bool Sum::stepsBy(int64_t divisor) const {
  return llvm::all_of(terms,
                      [&](Term term) { return term.factor % divisor == 0; });
}

/// Writes `sum` as `divisor * high + low`, where `high` takes every term that
/// it can, and as much of the constant as leaves `low` starting in
/// [0, divisor).
static std::pair<Sum, Sum> split(const Sum &sum, int64_t divisor) {
  Sum high;
  Sum low{{}, sum.constant};
  for (auto [atom, factor] : sum.terms) {
    if (factor % divisor == 0)
      high.terms.push_back({atom, factor / divisor});
    else
      low.terms.push_back({atom, factor});
  }
  high.constant = divideFloorSigned(low.getRange().min, divisor);
  low.constant -= high.constant * divisor;
  return {high, low};
}

AffineExpr IndexSpace::addDim(int64_t extent) {
  assert(extent > 0 && "a dimension has at least one index");
  if (extent == 1)
    return getAffineConstantExpr(0, context);
  AffineExpr dim = getAffineDimExpr(dimCount++, context);
  atoms.push_back({DimId, {}, 1, {0, extent - 1}, dim, atoms.size()});
  known[dim] = {{{&atoms.back(), 1}}, 0};
  return dim;
}

net::Index IndexSpace::addDims(net::ShapeRef shape) {
  return llvm::map_to_vector<6>(shape,
                                [&](int64_t extent) { return addDim(extent); });
}

net::Index IndexSpace::listAxes(net::IndexRef dims) {
  net::Index axes;
  for (auto [axis, dim] : llvm::enumerate(dims))
    if (isa<AffineDimExpr>(dim))
      axes.push_back(getAffineDimExpr(axis, dim.getContext()));
  return axes;
}

Sum IndexSpace::getAtom(AffineExprKind kind, const Sum &operand,
                        int64_t divisor) {
  AffineExpr dividend = compose(operand);
  const Atom *&atom =
      divisions[{static_cast<unsigned>(kind), dividend, divisor}];
  if (!atom) {
    Interval range = operand.getRange();
    assert(range.min >= 0 && "C++ rounds a negative quotient up, not down");
    bool isQuotient = kind == FloorDiv;
    atom = &atoms.emplace_back(
        Atom{kind, operand, divisor,
             isQuotient ? Interval{range.min / divisor, range.max / divisor}
                        : Interval{0, divisor - 1},
             isQuotient ? dividend.floorDiv(divisor) : dividend % divisor,
             atoms.size()});
  }
  return {{{atom, 1}}, 0};
}

/// If `sum` is `step * high + low` with `low < step` for a factor `step` of the
/// divisor, only `high` has to be divided.
std::optional<IndexSpace::Division> IndexSpace::divideInSteps(const Sum &sum,
                                                              int64_t divisor) {
  for (Term term : sum.terms) {
    int64_t step = std::gcd(term.factor, divisor);
    auto [high, low] = split(sum, step);
    if (step == 1 || !low.getRange().isWithin(step))
      continue;
    Division inner = divide(high, divisor / step);
    return Division{inner.quotient, low.add(inner.remainder, step)};
  }
  return std::nullopt;
}

IndexSpace::Division IndexSpace::divide(const Sum &sum, int64_t divisor) {
  assert(divisor > 0 && "indices are divided only by positive numbers");
  auto [high, low] = split(sum, divisor);
  if (low.getRange().isWithin(divisor))
    return {high, low};
  if (std::optional<Division> stepped = divideInSteps(low, divisor))
    return {high.add(stepped->quotient), stepped->remainder};

  if (low.terms.size() == 1 && low.terms[0].factor == 1 && low.constant == 0) {
    const Atom &inner = *low.terms[0].atom;
    // (x / a) / d = x / (a d)
    if (inner.kind == FloorDiv)
      return {high.add(divide(inner.operand, inner.divisor * divisor).quotient),
              getAtom(Mod, low, divisor)};
    // (x mod (a d)) / d = (x / d) mod a, and (x mod (a d)) mod d = x mod d
    if (inner.kind == Mod && inner.divisor % divisor == 0) {
      Division outer = divide(inner.operand, divisor);
      return {
          high.add(divide(outer.quotient, inner.divisor / divisor).remainder),
          outer.remainder};
    }
  }
  return {high.add(getAtom(FloorDiv, low, divisor)),
          getAtom(Mod, low, divisor)};
}

/// Replaces one `d * (x / d) + x mod d` by `x`, if there is one.
bool IndexSpace::recombine(Sum &sum) {
  if (sum.terms.size() < 2)
    return false;
  for (Term candidate : sum.terms) {
    const Atom &atom = *candidate.atom;
    if (atom.kind != Mod)
      continue;
    Sum quotient = divide(atom.operand, atom.divisor).quotient;
    Sum rest = sum;
    rest.add({{candidate}, 0}, -1)
        .add(quotient, -candidate.factor * atom.divisor);
    if (rest.terms.size() + quotient.terms.size() + 1 != sum.terms.size())
      continue;
    sum = rest.add(atom.operand, candidate.factor);
    return true;
  }
  return false;
}

/// Replaces one `d * (y mod a) + x mod d` by `(d y + x mod d) mod (a d)`, if
/// there is one whose `y` holds `x / d`.
bool IndexSpace::joinDigits(Sum &sum) {
  for (Term low : sum.terms)
    for (Term high : sum.terms) {
      if (low.atom->kind != Mod || high.atom->kind != Mod ||
          high.factor != low.factor * low.atom->divisor)
        continue;
      Sum number{{{low.atom, 1}}, 0};
      if (!recombine(number.add(high.atom->operand, low.atom->divisor)))
        continue;
      sum.add({{low, high}, 0}, -1)
          .add(divide(number, low.atom->divisor * high.atom->divisor).remainder,
               low.factor);
      return true;
    }
  return false;
}

Sum IndexSpace::decompose(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return {{}, constant.getValue()};
  if (auto found = known.find(expr); found != known.end())
    return found->second;

  assert(isa<AffineBinaryOpExpr>(expr) && "a dimension is not of this space");
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Sum lhs = decompose(binary.getLHS());
  Sum rhs = decompose(binary.getRHS());
  assert((expr.getKind() == Add || rhs.terms.empty()) &&
         "only a constant may multiply or divide an index");
  Sum sum;
  switch (expr.getKind()) {
  case Add:
    sum = lhs.add(rhs);
    break;
  case Mul:
    sum.add(lhs, rhs.constant);
    break;
  case Mod:
    sum = divide(lhs, rhs.constant).remainder;
    break;
  case CeilDiv:
    lhs.constant += rhs.constant - 1;
    [[fallthrough]];
  default:
    sum = divide(lhs, rhs.constant).quotient;
  }
  while (recombine(sum) || joinDigits(sum))
    continue;
  return known[expr] = sum;
}

AffineExpr IndexSpace::compose(const Sum &sum) const {
  AffineExpr expr = getAffineConstantExpr(0, context);
  for (auto [atom, factor] : sum.terms)
    expr = expr + atom->expr * factor;
  return expr + sum.constant;
}

net::Index IndexSpace::simplify(net::IndexRef index) {
  return llvm::map_to_vector<6>(index,
                                [&](AffineExpr e) { return simplify(e); });
}

net::Index IndexSpace::apply(AffineMap map, net::IndexRef index) {
  assert(map.getNumDims() == index.size() && "the index is not the map's");
  return llvm::map_to_vector<6>(map.getResults(), [&](AffineExpr result) {
    return simplify(result.replaceDims(index));
  });
}

bool IndexSpace::isOutside(net::IndexRef index, net::ShapeRef shape) {
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    if (getRange(position).isOutside(extent))
      return true;
  return false;
}

bool IndexSpace::isWithin(net::IndexRef index, net::ShapeRef shape) {
  assert(index.size() == shape.size() && "the index is not the shape's");
  return llvm::all_of_zip(index, shape,
                          [&](AffineExpr position, int64_t extent) {
                            return getRange(position).isWithin(extent);
                          });
}
