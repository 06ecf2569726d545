//===- Patches.h - A convolution's input as lines that taps share ---------===//

#ifndef FERRULE_SCHEDULE_PATCHES_H
#define FERRULE_SCHEDULE_PATCHES_H

#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// A convolution of stride 1, with its padded input counted through as one run
/// of lines. Each tap of a position is then a fixed number of lines on, so that
/// one patch in shared memory serves all taps. The price is that products are
/// also made for the lines at the margins, which are no positions.
struct Patches {
  /// The channels must be the last of the dimensions that `shape` sums over.
  static std::optional<Patches> find(const Contraction &shape);

  int64_t getLineCount() const { return llvm::product_of(grid); }
  /// How far a patch reaches beyond its last row.
  int64_t getHalo() const { return shifts.back(); }

  /// The extents of the positions' dimensions, with their margins.
  net::Shape grid;
  /// For each tap, how many lines on it lies.
  net::Shape shifts;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_PATCHES_H
