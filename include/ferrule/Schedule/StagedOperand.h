//===- StagedOperand.h - An operand's part of a pipeline's stage ----------===//

#ifndef FERRULE_SCHEDULE_STAGEDOPERAND_H
#define FERRULE_SCHEDULE_STAGEDOPERAND_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Schedule/GemmProblem.h"

#include <numeric>

namespace ferrule {

/// A matrix in shared memory: `panels` of `height` lines, each `width` elements
/// long.
struct SharedMatrix {
  int64_t getSize() const { return panels * height * width; }
  int64_t getBytes() const { return getSize() * elementBytes; }
  int64_t getLineBytes() const { return width * elementBytes; }
  int64_t getSwizzleBytes() const {
    return std::gcd(getLineBytes(), tile::swizzleBytes);
  }
  /// The elements in 16 bytes, which a swizzle keeps together.
  int64_t getChunk() const { return tile::vectorBytes / elementBytes; }

  int64_t panels, height, width, elementBytes;
};

/// One operand's part of a stage, and how it gets there.
struct StagedOperand {
  /// `lines` rows or columns of the product, by `depth` terms. TMA fetches it
  /// if it can, unless threads are to `gather` it.
  StagedOperand(const Gpu &gpu, const MatrixOperand &source, int64_t lines,
                int64_t depth, bool gather = false);

  /// Whether gathering lanes go along the lines of shared memory, which they do
  /// if those are contiguous in global memory too, or else across.
  bool goesAlong() const {
    return isTransposed || (source.depthStride == 1 &&
                            source.lineStride * matrix.elementBytes >= 32);
  }
  /// The elements that a gather takes with one load.
  int64_t getRun() const {
    return isTransposed ? source.lineRun : source.depthRun;
  }
  /// Whether consumers load it into registers, as they must transposed f32.
  bool passesRegisters() const {
    return isTransposed && matrix.elementBytes == sizeof(float);
  }
  /// The registers that a producer's thread needs for its share. If it
  /// `isIrregular`, its addresses are no constant distance apart.
  int64_t countHeldRegisters(bool hasTaps, bool isIrregular) const;
  /// Why this, the left operand, cannot come `depth` terms at a time.
  std::optional<llvm::StringRef> findDepthFault(const GemmOperands &product,
                                                int64_t depth) const;

  const MatrixOperand &source;
  /// Whether TMA fetches it, or else the producers' threads.
  bool isBulk;
  /// Whether a line in shared memory runs across the operand's lines.
  bool isTransposed;
  SharedMatrix matrix;
  /// Whether threads copy it with `cp.async`, and so do not hold it.
  bool isAsync;
};

/// Allocates as a `tile.pipeline` of `operands` does. `overlay` is what a
/// `tile.block.cluster_reduce` puts in the place of the stages.
void allocatePipeline(tile::SharedAllocator &shared, int64_t stages,
                      llvm::ArrayRef<const StagedOperand *> operands,
                      int64_t overlay = 0);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_STAGEDOPERAND_H
