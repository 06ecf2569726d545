//===- Extent.cpp - The arithmetic of extents -----------------------------===//

#include "ferrule/Support/Extent.h"

#include "Saturating.h"

#include <numeric>

using namespace ferrule;
using Kind = Extent::Kind;

static bool isBefore(const Extent::Factors::value_type &a,
                     const Extent::Factors::value_type &b) {
  return a->text < b->text;
}

static bool comesFirst(const Extent::Factors &a, const Extent::Factors &b) {
  return a.size() != b.size()
             ? a.size() > b.size()
             : std::ranges::lexicographical_compare(a, b, isBefore);
}

static int64_t calculate(Kind kind, int64_t a, int64_t b) {
  switch (kind) {
  case Kind::Min:
    return std::min(a, b);
  case Kind::Max:
    return std::max(a, b);
  case Kind::Below:
    return a < b ? 1 : 0;
  case Kind::Equal:
    return a == b ? 1 : 0;
  default:
    return saturating::divide(a, b);
  }
}

Extent::Extent(int64_t number) {
  if (number != 0)
    terms.push_back(
        {{}, std::clamp(number, -saturating::limit, saturating::limit)});
}

static Extent::Term makeTerm(Extent::Atom atom) {
  atom.text = spell(atom);
  return {{std::make_shared<const Extent::Atom>(std::move(atom))}, 1};
}

Extent Extent::symbol(std::string name) {
  Extent extent;
  extent.terms = {makeTerm({Kind::Symbol, std::move(name), {}, {}})};
  return extent;
}

Extent Extent::ofAtom(Kind kind, const Extent &a, const Extent &b) {
  Extent extent;
  extent.terms = {makeTerm({kind, "", a, b})};
  return extent;
}

Extent &Extent::add(const Extent &other, int64_t factor) {
  for (const Term &term : other.terms) {
    auto place = std::ranges::lower_bound(terms, term.factors, comesFirst,
                                          &Term::factors);
    if (place == terms.end() || comesFirst(term.factors, place->factors))
      place = terms.insert(place, {term.factors, 0});
    place->coefficient = saturating::add(
        place->coefficient, saturating::multiply(term.coefficient, factor));
    if (place->coefficient == 0)
      terms.erase(place);
  }
  return *this;
}

Extent Extent::multiply(const Extent &other) const {
  Extent product;
  for (const Term &left : terms)
    for (const Term &right : other.terms) {
      Extent part;
      std::ranges::merge(
          left.factors, right.factors,
          std::back_inserter(
              part.terms.emplace_back(Factors(), left.coefficient).factors),
          isBefore);
      product.add(part, right.coefficient);
    }
  return product;
}

/// All multiples of the divisor leave the quotient, and a quotient of a
/// quotient becomes one.
Extent Extent::divideByNumber(int64_t divisor) const {
  Extent whole;
  Extent rest;
  int64_t common = divisor;
  for (const auto &[factors, coefficient] : terms) {
    int64_t times = saturating::divide(coefficient, divisor);
    int64_t left = coefficient - times * divisor;
    if (times != 0)
      whole.terms.push_back({factors, times});
    if (left != 0)
      rest.terms.push_back({factors, left});
    common = factors.empty() ? common : std::gcd(common, left);
  }
  if (rest.getConstant())
    return whole;
  if (common > 1)
    return whole + rest.divideByNumber(common).divideByNumber(divisor / common);
  for (const Term &term : rest.terms)
    if (term.factors.size() == 1 && term.coefficient == 1)
      if (const Atom &inner = *term.factors.front();
          inner.kind == Kind::Quotient && inner.b.getConstant() > 0) {
        Extent others = rest - ofAtom(inner.kind, inner.a, inner.b);
        return whole + (inner.a + others * inner.b).floorDiv(inner.b * divisor);
      }
  return whole + ofAtom(Kind::Quotient, rest, divisor);
}

std::optional<Extent> Extent::divideByTerm(const Term &divisor) const {
  Extent quotient;
  for (const auto &[factors, coefficient] : terms) {
    if (coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(factors, divisor.factors, isBefore))
      return std::nullopt;
    Extent part;
    std::ranges::set_difference(
        factors, divisor.factors,
        std::back_inserter(part.terms.emplace_back(Factors(), 1).factors),
        isBefore);
    quotient.add(part, coefficient / divisor.coefficient);
  }
  return quotient;
}

Extent Extent::floorDiv(const Extent &divisor) const {
  std::optional<int64_t> number = divisor.getConstant();
  if (!number)
    return ofAtom(Kind::Quotient, *this, divisor);
  if (*number < 0)
    return (0 - *this).divideByNumber(-*number);
  return *number == 0 ? 0 : divideByNumber(*number);
}

Extent Extent::apply(Kind kind, const Extent &a, const Extent &b) {
  if (kind == Kind::Quotient)
    return a.floorDiv(b);
  Extent gap = a - b;
  if (std::optional<int64_t> known = gap.getConstant()) {
    int64_t result = calculate(kind, *known, 0);
    return kind == Kind::Min || kind == Kind::Max ? b + result : result;
  }
  if (kind == Kind::Min || kind == Kind::Max)
    return gap.terms.front().coefficient > 0 ? ofAtom(kind, a, b)
                                             : ofAtom(kind, b, a);
  // Each term of a comparison goes to the side on which it is positive.
  bool isMirrored = kind == Kind::Equal && gap.terms.front().coefficient < 0;
  Extent left;
  for (const Term &term : gap.terms)
    if (term.coefficient > 0)
      left.terms.push_back(term);
  return isMirrored ? ofAtom(kind, left - gap, left)
                    : ofAtom(kind, left, left - gap);
}

bool Extent::operator==(const Extent &other) const {
  return std::ranges::equal(terms, other.terms, [](auto &a, auto &b) {
    return a.coefficient == b.coefficient &&
           !comesFirst(a.factors, b.factors) &&
           !comesFirst(b.factors, a.factors);
  });
}

std::optional<int64_t> Extent::getConstant() const {
  if (terms.empty())
    return 0;
  return terms.front().factors.empty()
             ? std::optional(terms.front().coefficient)
             : std::nullopt;
}

int64_t Extent::getCommonFactor() const {
  int64_t common = 0;
  for (const Term &term : terms)
    common = std::gcd(common, term.coefficient);
  return common;
}

std::set<std::string> Extent::listSymbols() const {
  std::set<std::string> names;
  evaluate([&](const std::string &name) {
    names.insert(name);
    return 0;
  });
  return names;
}

int64_t
Extent::evaluate(const std::function<int64_t(const std::string &)> &of) const {
  int64_t sum = 0;
  for (const Term &term : terms) {
    int64_t product = term.coefficient;
    for (const auto &atom : term.factors)
      product = saturating::multiply(
          product, atom->kind == Kind::Symbol
                       ? of(atom->name)
                       : calculate(atom->kind, atom->a.evaluate(of),
                                   atom->b.evaluate(of)));
    sum = saturating::add(sum, product);
  }
  return sum;
}

Extent
Extent::rebuild(const std::function<Extent(const Atom &)> &ofAtom) const {
  Extent sum;
  for (const Term &term : terms) {
    Extent product = term.coefficient;
    for (const auto &atom : term.factors)
      product = product * ofAtom(*atom);
    sum.add(product, 1);
  }
  return sum;
}

Extent
Extent::substitute(const std::function<Extent(const std::string &)> &of) const {
  return rebuild([&](const Atom &atom) {
    return atom.kind == Kind::Symbol
               ? of(atom.name)
               : apply(atom.kind, atom.a.substitute(of), atom.b.substitute(of));
  });
}

Extent Extent::simplify(const Ranges &ranges) const {
  auto unlessConstant = [&](const Extent &extent) {
    Interval range = extent.getRange(ranges);
    return range.min == range.max ? range.min : extent;
  };
  return unlessConstant(rebuild([&](const Atom &atom) {
    if (atom.kind == Kind::Symbol)
      return unlessConstant(symbol(atom.name));
    Extent a = atom.a.simplify(ranges);
    Extent b = atom.b.simplify(ranges);
    if (atom.kind == Kind::Quotient && b.terms.size() == 1 &&
        b.getRange(ranges).min > 0)
      if (std::optional<Extent> exact = a.divideByTerm(b.terms.front()))
        return *exact;
    if (atom.kind == Kind::Min || atom.kind == Kind::Max)
      if (Interval gap = (a - b).getRange(ranges); gap.min >= 0 || gap.max <= 0)
        return (gap.min >= 0) == (atom.kind == Kind::Max) ? a : b;
    return unlessConstant(apply(atom.kind, a, b));
  }));
}

Extent ferrule::multiplyAll(const Extents &extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1),
                         std::multiplies<>());
}
