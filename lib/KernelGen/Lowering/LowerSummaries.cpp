//===- LowerSummaries.cpp - The moments of a warp's columns ---------------===//
//
// A thread sums up its own elements of each run of columns. Lanes that hold the
// same runs then pair up. While a lane has several runs, it gives half of them
// to its partner and merges the other half, so each step has half the last
// one's work.
//
//===----------------------------------------------------------------------===//

#include "BlockLowering.h"

#include "../Summary.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace {
struct Element {
  Scalar value, counts;
};
} // namespace

/// The mean and the sum of squared deviations, given the inverse of the count.
/// Distances from one of so few elements lose no digits when they are squared.
static Scalars summarize(ArrayRef<Element> elements, Scalar share) {
  Scalar origin = share.like(0);
  for (auto [value, counts] : llvm::reverse(elements))
    origin = select(counts, value, origin);
  Scalar sum = share.like(0);
  Scalar squares = sum;
  for (auto [value, counts] : elements.drop_front()) {
    Scalar distance = selectIf(counts, value - origin, 0);
    sum = sum + distance;
    squares = fma(distance, distance, squares);
  }
  Scalar offset = sum * share;
  return {origin + offset, fma(-sum, offset, squares)};
}

/// How far the second half of `runs` lies beyond the first, if that is one
/// number.
static std::optional<int64_t> measureHalves(IndexSpace &space, IndexRef runs) {
  if (runs.size() % 2 != 0)
    return std::nullopt;
  size_t half = runs.size() / 2;
  auto gaps = llvm::map_to_vector(llvm::seq(half), [&](size_t number) {
    return space.simplify(runs[half + number] - runs[number]);
  });
  auto gap = dyn_cast<AffineConstantExpr>(gaps.front());
  return gap && llvm::all_equal(gaps) ? std::optional(gap.getValue())
                                      : std::nullopt;
}

void BlockLowering::lower(BlockSummarizeOp op) {
  auto type = cast<RegistersType>(op.getTiles().front().getType());
  int64_t length = type.getColumns() / op.getTarget().getType().getColumns();
  llvm::MapVector<AffineExpr, SmallVector<Element>> held;
  for (auto [tile, mask] : llvm::zip_equal(op.getTiles(), op.getMasks()))
    for (auto [at, value, counts] :
         llvm::zip_equal(listElements(type), read(tile), read(mask)))
      held[b.getSpace().simplify(at.index[1].floorDiv(length))].push_back(
          {value, counts});

  Scalar count = b.number(0);
  for (const Element &element : held.front().second)
    count = count + selectIf(element.counts, b.number(1), 0);
  Scalar share = quickReciprocal(maximum(count, 1));
  Index runs;
  Scalars numbers;
  for (auto &[run, elements] : held) {
    runs.push_back(run);
    numbers.append(summarize(elements, share));
  }
  numbers.push_back(count);

  int64_t sharingWarps = countSharingWarps(type, length);
  int64_t sharingThreads = sharingWarps * team.threads / warpgroupSize;
  Scalar writes;
  for (int64_t mask = 1; mask < warpSize; mask *= 2) {
    if (!holdSameColumns(type, mask, length))
      continue;
    sharingThreads *= 2;
    AffineExpr bit = team.thread.floorDiv(mask) % 2;
    Scalar isLower = b.isBelow(bit, 1);
    Scalars given = numbers;
    if (std::optional<int64_t> gap = measureHalves(b.getSpace(), runs)) {
      size_t half = runs.size(); // Each run has two numbers.
      for (size_t at : llvm::seq(half)) {
        given[at] = select(isLower, numbers[half + at], numbers[at]);
        numbers[at] = select(isLower, numbers[at], numbers[half + at]);
      }
      for (Scalars *list : {&given, &numbers})
        list->erase(list->begin() + half, list->end() - 1);
      runs.truncate(runs.size() / 2);
      for (AffineExpr &run : runs)
        run = run + bit * *gap;
    } else {
      writes = both(writes, isLower);
    }
    for (Scalar &number : given)
      number = b.shuffle(number, mask);
    numbers = mergeSpreads(numbers, given);
  }
  if (sharingThreads * type.getRegisterCount() !=
      type.getRows() * length * std::ssize(held)) {
    fail(op) << "needs a layout in which the bits of a thread's number select "
                "either rows or columns";
    return;
  }

  const SharedTile &target = sharedTiles.at(op.getTarget());
  AffineExpr own = team.warp.floorDiv(warpgroupSize / warpSize) * sharingWarps +
                   team.warp % sharingWarps;
  SmallVector<Write> stores;
  for (auto [number, run] : llvm::enumerate(runs))
    for (auto [moment, value] : llvm::enumerate(Scalars{
             numbers.back(), numbers[2 * number], numbers[2 * number + 1]}))
      stores.push_back({locate(target, {b.index(moment), own, run}), value});
  readers.erase(target.buffer);
  store(b, target.buffer, stores, writes);
}
