//===- Summary.h - What a few numbers say about many elements -------------===//

#ifndef FERRULE_LIB_KERNELGEN_SUMMARY_H
#define FERRULE_LIB_KERNELGEN_SUMMARY_H

#include "KernelBuilder.h"

namespace ferrule {

/// Merges `parts` in pairs, so that no chain is long.
template <typename Parts, typename Merge>
auto mergeInPairs(Parts parts, Merge merge) {
  for (size_t next = 0; next + 1 < parts.size(); next += 2)
    parts.push_back(merge(parts[next], parts[next + 1]));
  return parts.back();
}

/// The elements of a thread's rows at some columns.
struct Batch {
  llvm::SmallVector<Scalars, 1> rows;
  /// Whether each column counts.
  Scalars inside;
};

/// A way to sum up some rows in numbers of one type, such that the numbers of
/// two parts give those of the whole. Threads, warps and blocks can then each
/// take a part, and no element is read twice.
class Summary {
public:
  virtual ~Summary() = default;

  /// The numbers for no element at all.
  virtual Scalars ofNothing(KernelBuilder &builder, int64_t rows) const = 0;
  virtual Scalars of(const Batch &batch) const = 0;
  virtual Scalars merge(const Scalars &a, const Scalars &b) const = 0;
};

/// For each row, the sum, product, maximum or minimum of each of `count` terms
/// that an element gives.
class Totals final : public Summary {
public:
  using Terms = std::function<Scalars(Scalar)>;
  Totals(
      net::ReduceKind kind, mlir::Type element, int64_t count = 1,
      Terms terms = [](Scalar x) { return Scalars{x}; })
      : kind(kind), element(element), count(count), terms(std::move(terms)) {}

  Scalars ofNothing(KernelBuilder &builder, int64_t rows) const override;
  Scalars of(const Batch &batch) const override;
  Scalars merge(const Scalars &a, const Scalars &b) const override;

private:
  net::ReduceKind kind;
  mlir::Type element;
  int64_t count;
  Terms terms;
};

/// Joins two parts of some rows. Each has a mean and a sum of squared
/// deviations for each row, and then its count. Equal means stay as they are,
/// to the bit.
Scalars mergeSpreads(const Scalars &a, const Scalars &b);

/// For each row, the mean of the distances from its `origin`, and the sum of
/// the squared distances from that mean. Then the number of columns.
///
/// With one of the row's own elements for an origin, a large mean costs no
/// digits.
class Spread : public Summary {
public:
  explicit Spread(Scalars origins) : origins(std::move(origins)) {}

  Scalars ofNothing(KernelBuilder &builder, int64_t rows) const override;
  Scalars of(const Batch &batch) const override;
  Scalars merge(const Scalars &a, const Scalars &b) const override {
    return mergeSpreads(a, b);
  }

  /// The three `net.norm_statistics` of a row.
  Scalars finish(const Scalars &numbers, int64_t row) const;

protected:
  Scalars origins;
};

/// The same for one row of tiles, whose counts, means and variances are the
/// three rows of a batch.
class SpreadOfTiles final : public Spread {
public:
  explicit SpreadOfTiles(Scalar origin) : Spread({origin}) {}

  Scalars of(const Batch &batch) const override;
};

/// For each row, the two `net.softmax_statistics`.
class Exponentials final : public Summary {
public:
  Scalars ofNothing(KernelBuilder &builder, int64_t rows) const override;
  Scalars of(const Batch &batch) const override;
  Scalars merge(const Scalars &a, const Scalars &b) const override;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_SUMMARY_H
