//===- PartialSums.cpp - Sums whose terms a block's threads share ---------===//

#include "PartialSums.h"

using namespace mlir;
using namespace ferrule;
using tile::warpSize;

PartialSums::PartialSums(KernelBuilder &builder, Scalars sums, int64_t lanes,
                         const Bounded &tile, int64_t tiles)
    : b(builder), count(tiles * std::ssize(sums)),
      warps(llvm::divideCeilSigned(lanes, warpSize)) {
  // At each level, a pair of lanes swaps halves: each gives away the sums that
  // the other keeps. n sums then take about n shuffles in all, not 5 n.
  AffineExpr lane = b.getThreadId() % lanes;
  AffineExpr firstKept = b.index(0);
  Scalar isOwner = tile.inside;
  for (int64_t mask = std::min(lanes, warpSize) / 2; mask > 0; mask /= 2) {
    AffineExpr side = lane.floorDiv(mask) % 2;
    Scalar isLow = b.isBelow(side, 1);
    if (sums.size() % 2 != 0) {
      for (Scalar &sum : sums)
        sum = sum + b.shuffle(sum, mask);
      isOwner = both(isOwner, isLow);
      continue;
    }
    int64_t half = std::ssize(sums) / 2;
    for (int64_t low : llvm::seq(half)) {
      Scalar kept = select(isLow, sums[low], sums[low + half]);
      Scalar given = select(isLow, sums[low + half], sums[low]);
      sums[low] = kept + b.shuffle(given, mask);
    }
    sums.truncate(half);
    firstKept = firstKept + side * half;
  }

  shared = b.allocateShared(warps * count, sums.front().getValue().getType());
  AffineExpr first = lane.floorDiv(warpSize) * count +
                     tile.index * (count / tiles) + firstKept;
  SmallVector<Write> writes;
  for (int64_t number : llvm::seq(std::ssize(sums)))
    writes.push_back({first + number, sums[number]});
  store(b, shared, writes, isOwner);
  b.barrier();
}

Scalar PartialSums::get(AffineExpr number) const {
  Scalar sum = load(b, shared, number);
  for (int64_t warp : llvm::seq<int64_t>(1, warps))
    sum = sum + load(b, shared, number + warp * count);
  return sum;
}
