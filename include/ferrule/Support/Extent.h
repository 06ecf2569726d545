//===- Extent.h - Whole numbers that follow from named dimensions ---------===//

#ifndef FERRULE_SUPPORT_EXTENT_H
#define FERRULE_SUPPORT_EXTENT_H

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ferrule {

/// Inclusive bounds.
struct Interval {
  int64_t min = 0, max = 0;

  bool isWithin(int64_t extent) const { return min >= 0 && max < extent; }
  bool isOutside(int64_t extent) const { return max < 0 || min >= extent; }
  bool operator==(const Interval &) const = default;
};

/// The sizes that each named dimension may have.
using Ranges = std::map<std::string, Interval, std::less<>>;

/// An expression of the sizes of named dimensions. A *condition* is one that is
/// not zero where it holds.
///
/// It is kept as a polynomial of atoms, and quotients have one form, so most
/// extents that are equal compare equal. Numbers saturate, and a quotient by
/// zero is zero.
class Extent {
public:
  enum class Kind : uint8_t { Symbol, Quotient, Min, Max, Below, Equal };
  struct Atom;
  using Factors = std::vector<std::shared_ptr<const Atom>>;
  struct Term {
    Factors factors;
    int64_t coefficient;
  };

  Extent(int64_t number = 0); // NOLINT(*-explicit-*)
  static Extent symbol(std::string name);
  static Extent apply(Kind kind, const Extent &a, const Extent &b);

  /// Reads the notation of docs/dynamic-shapes.md.
  static std::optional<Extent> parse(std::string_view text);
  std::string spell() const;

  friend Extent operator+(Extent a, const Extent &b) { return a.add(b, 1); }
  friend Extent operator-(Extent a, const Extent &b) { return a.add(b, -1); }
  friend Extent operator*(const Extent &a, const Extent &b) {
    return a.multiply(b);
  }
  friend Extent operator%(const Extent &a, const Extent &b) {
    return a - a.floorDiv(b) * b;
  }
  Extent floorDiv(const Extent &divisor) const;
  Extent ceilDiv(const Extent &b) const { return (*this + b - 1).floorDiv(b); }
  Extent min(const Extent &b) const { return apply(Kind::Min, *this, b); }
  Extent max(const Extent &b) const { return apply(Kind::Max, *this, b); }
  /// These give 1 or 0.
  Extent isBelow(const Extent &b) const { return apply(Kind::Below, *this, b); }
  Extent isAtMost(const Extent &b) const { return isBelow(b + 1); }
  Extent isEqual(const Extent &b) const { return apply(Kind::Equal, *this, b); }

  /// Whether the two have the same form.
  bool operator==(const Extent &other) const;
  std::optional<int64_t> getConstant() const;
  /// The largest number that divides each of its terms.
  int64_t getCommonFactor() const;
  std::set<std::string> listSymbols() const;
  const std::vector<Term> &getTerms() const { return terms; }

  /// Its value, given that of each symbol.
  int64_t evaluate(const std::function<int64_t(const std::string &)> &of) const;
  Extent substitute(const std::function<Extent(const std::string &)> &of) const;
  /// Bounds, which are tight for sums of quotients by numbers, and for what
  /// only grows with each size.
  Interval getRange(const Ranges &ranges) const;
  /// Resolves all that is the same throughout `ranges`.
  Extent simplify(const Ranges &ranges) const;

private:
  static Extent ofAtom(Kind kind, const Extent &a, const Extent &b);
  Extent &add(const Extent &other, int64_t factor);
  Extent multiply(const Extent &other) const;
  Extent divideByNumber(int64_t divisor) const;
  std::optional<Extent> divideByTerm(const Term &divisor) const;
  Extent rebuild(const std::function<Extent(const Atom &)> &ofAtom) const;

  /// Sorted, with the constant last. None is zero.
  std::vector<Term> terms;
};

struct Extent::Atom {
  Kind kind;
  /// A symbol's name, or else the two operands.
  std::string name;
  Extent a, b;
  /// How it is spelt, which also orders atoms.
  std::string text = {};
};

/// How `atom` is written, on its own.
std::string spell(const Extent::Atom &atom);

/// The extents of a tensor's axes.
using Extents = std::vector<Extent>;
Extent multiplyAll(const Extents &extents);

/// Takes sizes at which `condition` fails off the ends of `ranges`. Returns
/// whether any are left.
bool narrow(Ranges &ranges, const Extent &condition);
/// Widens `ranges` to hold `others`.
void unite(Ranges &ranges, const Ranges &others);

} // namespace ferrule

#endif // FERRULE_SUPPORT_EXTENT_H
