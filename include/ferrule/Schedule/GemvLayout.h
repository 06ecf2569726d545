//===- GemvLayout.h - The sizes that follow from a gemv schedule ----------===//

#ifndef FERRULE_SCHEDULE_GEMVLAYOUT_H
#define FERRULE_SCHEDULE_GEMVLAYOUT_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// A product of M `rows` by a matrix of N `columns` by K, its `depth`.
struct GemvProblem {
  /// Why a gemv kernel cannot run the fusion, or nothing.
  static std::optional<llvm::StringRef> findFault(const Anchors &anchors);
  explicit GemvProblem(const Anchors &anchors);

  int64_t getWeightBytes() const { return columns * depth * weightBits / 8; }
  bool isQuantized() const { return weightBits < 16; }
  /// The vectors of a row's activations that go with one of weights.
  int64_t countActivationVectors() const;

  Contraction shape;
  int64_t rows, columns, depth;
  /// The bits of a weight in memory, and the terms in one load of them.
  int64_t weightBits, vector;
  /// The distance of the epilogue's `net.swap`, or 0.
  int64_t swapDistance;
  bool hasNorm;
};

struct GemvLayout {
  GemvLayout(const GemvProblem &problem, tile::GemvAttr schedule);
  std::optional<llvm::StringRef> findFault() const;
  /// What a thread needs for quantised weights.
  int64_t countRegisters() const;

  const GemvProblem &problem;
  tile::GemvAttr schedule;
  int64_t threads, blockChannels, blocks;
  /// The vectors of one channel that a thread holds.
  int64_t steps;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_GEMVLAYOUT_H
