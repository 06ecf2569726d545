//===- StreamLayout.h - What follows from a weight-streaming schedule -----===//

#ifndef FERRULE_SCHEDULE_STREAMLAYOUT_H
#define FERRULE_SCHEDULE_STREAMLAYOUT_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// The shape of a contraction with its row op, whatever the schedule.
struct StreamProblem {
  explicit StreamProblem(const Anchors &anchors);

  Contraction contraction;
  std::optional<RowShape> rows;
  /// How many consecutive channels make up whole rows.
  int64_t rowChannels = 1;
  /// Whether its weights can be on their way while another launch still runs.
  /// This is known only in a `net.fusion`.
  bool isOverlapped;
};

/// The sizes that the cost model, the planner and the generator must agree on.
///
/// A *tile* is the `channels` by `positions` accumulators that `lanes` threads
/// share. A *team* is the fewest blocks that together hold whole rows.
struct StreamLayout {
  StreamLayout(const StreamProblem &problem, tile::StreamAttr schedule);

  /// Why the schedule cannot run the problem, or nothing.
  std::optional<llvm::StringRef> findFault() const;

  const StreamProblem &problem;
  tile::StreamAttr schedule;
  int64_t positionTiles, tilesPerBlock, tileSize, warpsPerTile;
  /// The steps along the depth are whole chunks, and then the stashed ones.
  int64_t steps, chunks;
  /// The weights of one thread in one step.
  int64_t slabBytes;
  int64_t sharedBytes;
  int64_t threads, blocks, cluster;
  int64_t teamBlocks, teamRows, teamElements;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_STREAMLAYOUT_H
