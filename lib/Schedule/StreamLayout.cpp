//===- StreamLayout.cpp - What follows from a weight-streaming schedule ---===//

#include "ferrule/Schedule/StreamLayout.h"
#include "ferrule/Transforms/Fusions.h"

#include <numeric>

using namespace ferrule;
using llvm::divideCeilSigned;
using tile::Exchange;
using tile::warpSize;

StreamProblem::StreamProblem(const Anchors &anchors)
    : contraction(anchors.contraction),
      isOverlapped(overlapsLaunch(contraction.op) &&
                   findStoredWeights(contraction.op)) {
  if (anchors.rowOp)
    rowChannels =
        alignRowsWithChannels(contraction, rows.emplace(anchors.rowOp));
}

StreamLayout::StreamLayout(const StreamProblem &problem,
                           tile::StreamAttr schedule)
    : problem(problem), schedule(schedule) {
  const Contraction &shape = problem.contraction;
  int64_t channels = shape.channels.getSize();
  int64_t positions = shape.positions.getSize();
  int64_t blockChannels = schedule.getGroups() * schedule.getChannels();

  positionTiles = divideCeilSigned(positions, schedule.getPositions());
  tilesPerBlock = schedule.getGroups() * positionTiles;
  tileSize = schedule.getChannels() * schedule.getPositions();
  warpsPerTile = divideCeilSigned(schedule.getLanes(), warpSize);
  steps = divideCeilSigned(shape.depth.getSize(), schedule.getLanes());
  chunks = (steps - schedule.getStashed()) / schedule.getUnroll();
  slabBytes = schedule.getChannels() * shape.taps.getSize() *
              net::bytesOf(net::elementOf(net::ContractOp(shape.op).getRhs()));
  threads = divideCeilSigned(tilesPerBlock * schedule.getLanes(), warpSize) *
            warpSize;
  blocks = divideCeilSigned(channels, blockChannels);

  int64_t teamChannels = std::lcm(problem.rowChannels, blockChannels);
  if (channels % teamChannels != 0)
    teamChannels = channels;
  teamBlocks = divideCeilSigned(teamChannels, blockChannels);
  teamElements = teamChannels * positions;
  teamRows = problem.rows ? teamElements / problem.rows->columns.getSize() : 0;
  cluster = schedule.getExchange() == Exchange::Cluster ? teamBlocks : 1;

  // Partial sums and pooled rows, with room to spare for the row op's own.
  int64_t floats = tilesPerBlock * tileSize * warpsPerTile + threads;
  if (schedule.getExchange() == Exchange::Cluster)
    floats += teamElements;
  sharedBytes = floats * int64_t{sizeof(float)} +
                schedule.getStashed() * threads * slabBytes;
}

std::optional<llvm::StringRef> StreamLayout::findFault() const {
  const Contraction &shape = problem.contraction;
  if (shape.siblings % schedule.getChannels() != 0)
    return "'channels' must divide the output channels of a group";
  if (shape.positions.getSize() % schedule.getPositions() != 0)
    return "'positions' must divide the output positions";
  if (schedule.getStashed() >= steps)
    return "'stashed' must be less than the steps along the depth";
  if (schedule.getStashed() > 0 && slabBytes % tile::vectorBytes != 0)
    return "'stashed' needs a multiple of 16 bytes of weights in a step";
  if (chunks * schedule.getUnroll() + schedule.getStashed() != steps)
    return "'unroll' must divide the steps along the depth that are not "
           "stashed";
  if (threads > shape.getTarget().maxThreads)
    return "a block would have too many threads";
  if (problem.rows.has_value() == (schedule.getExchange() == Exchange::None))
    return "there must be an exchange if and only if a row op follows";
  if (cluster > shape.getTarget().maxCluster)
    return "more blocks share a row than a cluster can have";
  if (sharedBytes > shape.getTarget().maxSharedBytes)
    return "a block would need too much shared memory";
  return std::nullopt;
}
