//===- Summary.cpp - What a few numbers say about many elements -----------===//

#include "Summary.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Combines what `term` makes of each element of `row` that counts.
static Scalar fold(ReduceKind kind, const Batch &batch, const Scalars &row,
                   function_ref<Scalar(Scalar)> term) {
  Scalar total;
  for (auto [element, inside] : llvm::zip_equal(row, batch.inside)) {
    Scalar own = selectIf(inside, term(element), getNeutralValue(kind));
    total = total ? combine(kind, total, own) : own;
  }
  return total;
}

//===----------------------------------------------------------------------===//
// Totals
//===----------------------------------------------------------------------===//

Scalars Totals::ofNothing(KernelBuilder &builder, int64_t rows) const {
  Scalar neutral =
      Scalar::constant(builder, getComputeType(element), getNeutralValue(kind));
  Scalars numbers(rows * count, neutral);
  return numbers;
}

Scalars Totals::of(const Batch &batch) const {
  Scalars numbers;
  for (const Scalars &row : batch.rows)
    for (int64_t number : llvm::seq(count))
      numbers.push_back(
          fold(kind, batch, row, [&](Scalar x) { return terms(x)[number]; }));
  return numbers;
}

Scalars Totals::merge(const Scalars &a, const Scalars &b) const {
  Scalars numbers;
  for (auto [first, second] : llvm::zip_equal(a, b))
    numbers.push_back(combine(kind, first, second));
  return numbers;
}

//===----------------------------------------------------------------------===//
// Spread
//===----------------------------------------------------------------------===//

Scalars Spread::ofNothing(KernelBuilder &builder, int64_t /*rows*/) const {
  Scalars numbers(2 * origins.size() + 1, builder.number(0));
  return numbers;
}

Scalars Spread::of(const Batch &batch) const {
  Scalar count = fold(ReduceKind::Sum, batch, batch.rows.front(),
                      [](Scalar x) { return x.like(1); });
  Scalar share = count.like(1).quickDivide(maximum(count, 1));
  Scalars numbers;
  for (auto [row, origin] : llvm::zip_equal(batch.rows, origins)) {
    Scalars distances =
        llvm::map_to_vector(row, [&](Scalar x) { return x - origin; });
    Scalar mean =
        fold(ReduceKind::Sum, batch, distances, std::identity()) * share;
    numbers.append(
        {mean, fold(ReduceKind::Sum, batch, distances, [&](Scalar x) {
           Scalar deviation = x - mean;
           return deviation * deviation;
         })});
  }
  numbers.push_back(count);
  return numbers;
}

Scalars SpreadOfTiles::of(const Batch &batch) const {
  Scalars total;
  for (auto [count, mean, variance, inside] : llvm::zip_equal(
           batch.rows[0], batch.rows[1], batch.rows[2], batch.inside)) {
    Scalar weight = selectIf(inside, count, 0);
    Scalars own{mean - origins.front(), variance * weight, weight};
    total = total.empty() ? own : merge(total, own);
  }
  return total;
}

/// This is the update of Chan, Golub and LeVeque.
Scalars ferrule::mergeSpreads(const Scalars &a, const Scalars &b) {
  Scalar count = a.back() + b.back();
  Scalar share = select(a.back() > 0, b.back().quickDivide(maximum(count, 1)),
                        count.like(1));
  Scalar weight = a.back() * share;
  Scalars numbers;
  for (size_t at = 0; at + 1 < a.size(); at += 2) {
    Scalar gap = b[at] - a[at];
    numbers.append({fma(gap, share, a[at]),
                    fma(gap * weight, gap, a[at + 1] + b[at + 1])});
  }
  numbers.push_back(count);
  return numbers;
}

Scalars Spread::finish(const Scalars &numbers, int64_t row) const {
  Scalar offset = numbers[2 * row];
  Scalar mean = origins[row] + offset;
  return {mean, (origins[row] - mean) + offset,
          numbers[2 * row + 1] / numbers.back()};
}

//===----------------------------------------------------------------------===//
// Exponentials
//===----------------------------------------------------------------------===//

/// The least peak. Unlike minus infinity, it can be subtracted from itself.
constexpr double lowest = std::numeric_limits<float>::lowest();

/// `exp(x - peak)`. Only terms that are far too small to matter in a sum with a
/// 1 in it lose digits.
static Scalar weigh(Scalar x, Scalar peak) {
  return quickExp2((x - peak) * std::numbers::log2e);
}

Scalars Exponentials::ofNothing(KernelBuilder &builder, int64_t rows) const {
  Scalars numbers;
  while (std::ssize(numbers) < 2 * rows)
    numbers.append({builder.number(lowest), builder.number(0)});
  return numbers;
}

Scalars Exponentials::of(const Batch &batch) const {
  Scalars numbers;
  for (const Scalars &row : batch.rows) {
    Scalar peak =
        maximum(fold(ReduceKind::Max, batch, row, std::identity()), lowest);
    numbers.append({peak, fold(ReduceKind::Sum, batch, row,
                               [&](Scalar x) { return weigh(x, peak); })});
  }
  return numbers;
}

Scalars Exponentials::merge(const Scalars &a, const Scalars &b) const {
  Scalars numbers;
  for (size_t at = 0; at < a.size(); at += 2) {
    Scalar peak = maximum(a[at], b[at]);
    numbers.append({peak, a[at + 1] * weigh(a[at], peak) +
                              b[at + 1] * weigh(b[at], peak)});
  }
  return numbers;
}
