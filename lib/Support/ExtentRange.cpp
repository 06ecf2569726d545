//===- ExtentRange.cpp - The bounds of an extent --------------------------===//
//
// Intervals forget that two terms share a size, so they cannot bound
// `h - 2 * (h // 2)`. A line can: a quotient by a number is a fraction of its
// dividend, less a rounding of known bounds. Both ways are taken.
//
//===----------------------------------------------------------------------===//

#include "Saturating.h"
#include "ferrule/Support/Extent.h"

#include <cmath>

using namespace ferrule;
using Kind = Extent::Kind;

template <typename Function>
static Interval spanCorners(Interval a, Interval b, Function function) {
  auto [least, most] =
      std::minmax({function(a.min, b.min), function(a.min, b.max),
                   function(a.max, b.min), function(a.max, b.max)});
  return {least, most};
}

static Interval getRange(const Extent::Atom &atom, const Ranges &ranges) {
  if (atom.kind == Kind::Symbol) {
    auto found = ranges.find(atom.name);
    return found == ranges.end() ? Interval{0, INT32_MAX} : found->second;
  }
  if (atom.kind == Kind::Below || atom.kind == Kind::Equal) {
    Interval gap = (atom.a - atom.b).getRange(ranges);
    if (atom.kind == Kind::Below)
      return {gap.max < 0 ? 1 : 0, gap.min < 0 ? 1 : 0};
    return {gap == Interval() ? 1 : 0, gap.isOutside(1) ? 0 : 1};
  }
  Interval a = atom.a.getRange(ranges);
  Interval b = atom.b.getRange(ranges);
  if (atom.kind == Kind::Min)
    return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (atom.kind == Kind::Max)
    return {std::max(a.min, b.min), std::max(a.max, b.max)};
  if (b.isOutside(1) || b == Interval())
    return spanCorners(a, b, saturating::divide);
  int64_t most = std::max(-a.min, a.max);
  return {a.min >= 0 && b.min >= 0 ? 0 : -most, most};
}

static Interval getRange(const Extent::Term &term, const Ranges &ranges) {
  Interval product{term.coefficient, term.coefficient};
  for (const auto &atom : term.factors)
    product =
        spanCorners(product, getRange(*atom, ranges), saturating::multiply);
  return product;
}

namespace {
/// A multiple of each size, plus something from `least` to `most`.
struct Line {
  void add(double low, double high, double factor) {
    least += factor * (factor > 0 ? low : high);
    most += factor * (factor > 0 ? high : low);
  }
  void add(Interval range, double factor) {
    add(static_cast<double>(range.min), static_cast<double>(range.max), factor);
    largest = std::max({largest, std::abs(least), std::abs(most)});
  }
  void add(const Extent &extent, double factor, const Ranges &ranges);

  std::map<std::string, double> slopes;
  double least = 0, most = 0, largest = 0;
};
} // namespace

void Line::add(const Extent &extent, double factor, const Ranges &ranges) {
  for (const Extent::Term &term : extent.getTerms()) {
    const Extent::Atom *atom =
        term.factors.size() == 1 ? term.factors.front().get() : nullptr;
    double own = factor * static_cast<double>(term.coefficient);
    double divisor =
        atom && atom->kind == Kind::Quotient
            ? static_cast<double>(atom->b.getConstant().value_or(0))
            : 0;
    if (atom && atom->kind == Kind::Symbol) {
      slopes[atom->name] += own;
    } else if (atom && divisor > 0) {
      add(atom->a, own / divisor, ranges);
      add(1 / divisor - 1, 0, own);
    } else {
      add(::getRange(term, ranges), factor);
    }
  }
}

Interval Extent::getRange(const Ranges &ranges) const {
  Interval sum;
  for (const Term &term : terms) {
    Interval own = ::getRange(term, ranges);
    sum = {saturating::add(sum.min, own.min),
           saturating::add(sum.max, own.max)};
  }
  if (terms.size() < 2 || terms[1].factors.empty())
    return sum;
  Line line;
  line.add(*this, 1, ranges);
  for (const auto &[name, slope] : line.slopes)
    line.add(symbol(name).getRange(ranges), slope);
  // Below this, a double's roundings stay far within the margin.
  constexpr double exact = 0x1p32;
  constexpr double margin = 1e-3;
  if (std::max({line.largest, -static_cast<double>(sum.min),
                static_cast<double>(sum.max)}) > exact)
    return sum;
  return {
      std::max(sum.min, static_cast<int64_t>(std::ceil(line.least - margin))),
      std::min(sum.max, static_cast<int64_t>(std::floor(line.most + margin)))};
}

bool ferrule::narrow(Ranges &ranges, const Extent &condition) {
  // A condition that is periodic is tried size by size, but not for ever.
  constexpr int maxSteps = 4096;
  for (const std::string &name : condition.listSymbols()) {
    Ranges part = ranges;
    auto failsIn = [&](int64_t least, int64_t most) {
      part[name] = {least, most};
      return condition.getRange(part) == Interval();
    };
    auto &[least, most] = ranges[name];
    int steps = 0;
    for (int64_t count = most - least; count > 0; count /= 2) {
      while (least + count <= most && ++steps < maxSteps &&
             failsIn(least, least + count - 1))
        least += count;
      while (least + count <= most && ++steps < maxSteps &&
             failsIn(most - count + 1, most))
        most -= count;
    }
  }
  return condition.getRange(ranges) != Interval();
}

void ferrule::unite(Ranges &ranges, const Ranges &others) {
  for (const auto &[name, other] : others) {
    Interval &range = ranges.try_emplace(name, other).first->second;
    range = {std::min(range.min, other.min), std::max(range.max, other.max)};
  }
}
