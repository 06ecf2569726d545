//===- Inversion.cpp - An index map run backwards -------------------------===//
//
// Each of the map's results is an equation. It is solved for the dimension with
// the largest extent, and its other dimensions are left free, to be summed
// over. For a convolution's input, that gives the transposed convolution.
//
//===----------------------------------------------------------------------===//

#include "Inversion.h"

#include "ferrule/Analysis/IndexSpace.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

class Inverter {
public:
  Inverter(AffineMap map, ShapeRef domain, bool skipsTaps);
  std::optional<Inversion> invert(ShapeRef target, size_t bounded);

private:
  struct Unknown {
    AffineExpr dim;
    int64_t extent;
    /// In terms of `known`'s dimensions, once it is solved for or left free.
    AffineExpr value = nullptr;
  };
  /// An unknown, and its factor in an equation.
  using Term = std::pair<Unknown *, int64_t>;

  bool isLinear(AffineExpr expr);
  AffineExpr addKnown(int64_t extent, bool isFree);
  void leaveFree(Unknown &unknown);
  bool trySplit(MutableArrayRef<Term> terms, int64_t extent);
  bool tryStrides(ArrayRef<Term> terms, Term pivot, AffineExpr rest);
  void solve(AffineExpr expr, int64_t extent, int64_t step);

  MLIRContext *context;
  bool skipsTaps;
  IndexSpace space, known;
  SmallVector<Unknown> unknowns;
  /// The domain's index and the map's results, in terms of the unknowns.
  Index index, results;
  Index shapeDims, freeDims;
  Inversion inversion;
};

} // namespace

/// A dimension that is divided by a factor of its extent becomes two.
Inverter::Inverter(AffineMap map, ShapeRef domain, bool skipsTaps)
    : context(map.getContext()), skipsTaps(skipsTaps), space(context),
      known(context) {
  Shape divisors(domain.size(), 1);
  for (AffineExpr result : map.getResults())
    result.walk([&](AffineExpr part) {
      auto expr = dyn_cast<AffineBinaryOpExpr>(part);
      auto dim = expr ? dyn_cast<AffineDimExpr>(expr.getLHS()) : nullptr;
      if (dim &&
          llvm::is_contained({AffineExprKind::Mod, AffineExprKind::FloorDiv},
                             expr.getKind()))
        divisors[dim.getPosition()] =
            std::gcd(domain[dim.getPosition()],
                     cast<AffineConstantExpr>(expr.getRHS()).getValue());
    });
  auto addUnknown = [&](int64_t extent) {
    AffineExpr dim = space.addDim(extent);
    if (extent > 1)
      unknowns.push_back({dim, extent});
    return dim;
  };
  for (auto [extent, divisor] : llvm::zip_equal(domain, divisors)) {
    AffineExpr high = addUnknown(extent / divisor);
    index.push_back(high * divisor + addUnknown(divisor));
  }
  results = space.apply(map, index);
}

bool Inverter::isLinear(AffineExpr expr) {
  return llvm::all_of(space.decompose(expr).terms, [](IndexSpace::Term term) {
    return term.atom->kind == AffineExprKind::DimId;
  });
}

AffineExpr Inverter::addKnown(int64_t extent, bool isFree) {
  (isFree ? inversion.free : inversion.shape).push_back(extent);
  return (isFree ? freeDims : shapeDims).emplace_back(known.addDim(extent));
}

void Inverter::leaveFree(Unknown &unknown) {
  if (!unknown.value)
    unknown.value = addKnown(unknown.extent, /*isFree=*/true);
}

/// Solves for all `terms` at once, if they are the digits of a number.
bool Inverter::trySplit(MutableArrayRef<Term> terms, int64_t extent) {
  llvm::stable_sort(terms, [](Term a, Term b) { return a.second > b.second; });
  for (auto [unknown, factor] : terms)
    if (unknown->value ||
        factor * unknown->extent != std::exchange(extent, factor))
      return false;
  if (extent != 1 || terms.empty())
    return false;
  for (Unknown *unknown : llvm::make_first_range(terms))
    unknown->value = addKnown(unknown->extent, /*isFree=*/false);
  return true;
}

/// Solves `stride * position + tap = rest`, with only the taps left free that
/// have the remainder of `rest`.
bool Inverter::tryStrides(ArrayRef<Term> terms, Term pivot, AffineExpr rest) {
  if (terms.size() != 2 || !pivot.first || pivot.second < 2)
    return false;
  auto [position, stride] = pivot;
  auto [tap, factor] = terms[terms.front() == pivot ? 1 : 0];
  if (tap->value || factor != 1)
    return false;
  AffineExpr back =
      addKnown(llvm::divideCeilSigned(tap->extent, stride), /*isFree=*/true);
  tap->value = rest % stride + back * stride;
  position->value = rest.floorDiv(stride) - back;
  return true;
}

/// Solves `expr = step * j`, where `j` is the tensor's next dimension.
void Inverter::solve(AffineExpr expr, int64_t extent, int64_t step) {
  IndexSpace::Sum sum = space.decompose(expr);
  SmallVector<Term> terms;
  for (auto [atom, factor] : sum.terms)
    terms.emplace_back(llvm::find_if(unknowns,
                                     [&](const Unknown &unknown) {
                                       return unknown.dim == atom->expr;
                                     }),
                       factor);
  Term pivot{nullptr, 1};
  for (Term term : terms)
    if (!term.first->value &&
        (!pivot.first || term.first->extent > pivot.first->extent))
      pivot = term;
  if (sum.constant == 0 && step == 1 && trySplit(terms, extent))
    return;

  AffineExpr rest = addKnown(extent, /*isFree=*/false) * step - sum.constant;
  if (skipsTaps && tryStrides(terms, pivot, rest))
    return;
  for (auto [unknown, factor] : terms) {
    if (unknown == pivot.first)
      continue;
    // Counting a tap backwards keeps its factor positive, as in a convolution.
    bool isFlipped = !unknown->value && factor * pivot.second > 0;
    leaveFree(*unknown);
    if (isFlipped)
      unknown->value = unknown->extent - 1 - unknown->value;
    rest = rest - unknown->value * factor;
  }
  if (!pivot.first) {
    inversion.guards.push_back(rest);
    return;
  }
  if (pivot.second < 0)
    rest = -rest;
  pivot.first->value = rest.floorDiv(std::abs(pivot.second));
  inversion.guards.push_back(rest % std::abs(pivot.second));
}

std::optional<Inversion> Inverter::invert(ShapeRef target, size_t bounded) {
  // A transposed convolution keeps a quotient's remainder in a dimension of
  // size 1. Each result becomes an equation, which takes in such a remainder.
  SmallVector<std::pair<AffineExpr, int64_t>> equations;
  for (AffineExpr result : results)
    equations.emplace_back(result, 1);
  for (auto [number, remainder] : llvm::enumerate(results)) {
    if (target[number] != 1 || isLinear(remainder))
      continue;
    int64_t divisor = space.getRange(remainder).max + 1;
    for (auto [other, equation] : llvm::enumerate(equations))
      if (AffineExpr whole = equation.first * divisor + remainder;
          other != number && equation.second == 1 &&
          !isLinear(equation.first) && isLinear(whole)) {
        equation = {whole, divisor};
        equations[number].first = getAffineConstantExpr(0, context);
        break;
      }
  }
  for (auto [equation, extent] : llvm::zip_equal(equations, target)) {
    if (!isLinear(equation.first))
      return std::nullopt;
    solve(equation.first, extent, equation.second);
  }

  DenseMap<AffineExpr, AffineExpr> solutions;
  for (Unknown &unknown : unknowns) {
    leaveFree(unknown);
    solutions[unknown.dim] = unknown.value;
    // An index that is one unknown alone may be left to the caller's bounds.
    if (!llvm::is_contained(IndexRef(index).take_front(bounded), unknown.dim))
      inversion.guards.push_back(unknown.value.floorDiv(unknown.extent));
  }
  DenseMap<AffineExpr, AffineExpr> renaming;
  for (auto [number, dim] :
       llvm::enumerate(llvm::concat<AffineExpr>(shapeDims, freeDims)))
    if (isa<AffineDimExpr>(dim))
      renaming[dim] = getAffineDimExpr(number, context);
  for (AffineExpr position : index)
    inversion.index.push_back(
        known.simplify(position.replace(solutions)).replace(renaming));
  for (AffineExpr &guard : inversion.guards)
    guard = known.simplify(guard).replace(renaming);
  llvm::erase_if(inversion.guards, [](AffineExpr guard) { return guard == 0; });
  return inversion;
}

std::optional<Inversion> Inversion::of(AffineMap map, ShapeRef domain,
                                       ShapeRef target, size_t bounded,
                                       bool skipsTaps) {
  return Inverter(map, domain, skipsTaps).invert(target, bounded);
}
