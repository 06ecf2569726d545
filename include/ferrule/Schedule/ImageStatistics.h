//===- ImageStatistics.h - Statistics that a product can give -------------===//

#ifndef FERRULE_SCHEDULE_IMAGESTATISTICS_H
#define FERRULE_SCHEDULE_IMAGESTATISTICS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// A fusion that takes the `net.norm_statistics` of a tensor-core product's
/// result. Each row has all positions of some channels: those of one image, as
/// in a group or an instance norm, or those of all, as in a batch norm.
class ImageStatistics {
public:
  static std::optional<ImageStatistics> find(net::FusionOp fusion);

  net::FusionOp getMaker() const {
    return llvm::cast<net::FusionOp>(input.getOwner());
  }

  /// Builds a copy of the maker whose last result has the moments of tiles of
  /// so many `rows`, with the margins of patches if they `slide`. Null if such
  /// a tile would reach into more than two images.
  net::FusionOp buildMaker(int64_t rows, bool slide);
  /// Builds a copy of the fusion that merges the moments of that `maker`.
  net::FusionOp buildMerge(net::FusionOp maker);

private:
  bool findGroups(mlir::BlockArgument argument);

  net::FusionOp fusion;
  net::NormStatisticsOp op;
  mlir::OpResult input;
  /// The op's rows are [image, group]. The product's channels are [phase,
  /// group, run], where the phases are those of a transposed convolution.
  int64_t images = 0, groups = 0, run = 0;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_IMAGESTATISTICS_H
