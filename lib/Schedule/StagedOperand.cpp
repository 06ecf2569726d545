//===- StagedOperand.cpp - An operand's part of a pipeline's stage --------===//

#include "ferrule/Schedule/StagedOperand.h"

using namespace ferrule;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

StagedOperand::StagedOperand(const Gpu &gpu, const MatrixOperand &source,
                             int64_t lines, int64_t depth, bool gather)
    : source(source), isBulk(source.bulk && !gather && gpu.has(Feature::TMA)),
      isTransposed(isBulk ? source.bulk->isTransposed
                          : net::elementOf(source.value).isFloat(16) &&
                                source.lineRun == 8 && lines % 16 == 0),
      matrix{1, lines, depth, net::bytesOf(net::elementOf(source.value))} {
  if (isTransposed) {
    int64_t width = std::gcd(lines, swizzleBytes / matrix.elementBytes);
    matrix = {lines / width, depth, width, matrix.elementBytes};
  }
  // `wgmma` needs its writers to fence, and they do not wait for `cp.async`.
  isAsync = !gpu.has(Feature::TMA) && !gpu.has(Feature::WarpgroupMma) &&
            source.bulk && getRun() == matrix.getChunk() && source.isStrided;
}

/// A gathering thread holds all its loads of a stage, a register for each. An
/// irregular address takes two more.
int64_t StagedOperand::countHeldRegisters(bool hasTaps,
                                          bool isIrregular) const {
  if (isBulk)
    return 0;
  int64_t loads = divideCeilSigned(matrix.getSize(), warpgroupSize * getRun());
  int64_t each = isAsync ? 2
                         : divideCeilSigned(getRun() * matrix.elementBytes, 4) +
                               (isIrregular ? 2 : 0);
  return loads * each + (hasTaps ? 16 : 0);
}

std::optional<llvm::StringRef>
StagedOperand::findDepthFault(const GemmOperands &product,
                              int64_t depth) const {
  int64_t bytes = depth * matrix.elementBytes;
  if (bytes < wgmmaDepthBytes || bytes > swizzleBytes)
    return "'depth' must come to 32, 64 or 128 bytes";
  if (isBulk && product.copiesGroups() && product.inner % depth != 0)
    return "'depth' must divide a group's channels";
  return std::nullopt;
}

void ferrule::allocatePipeline(SharedAllocator &shared, int64_t stages,
                               llvm::ArrayRef<const StagedOperand *> operands,
                               int64_t overlay) {
  constexpr int64_t barrierBytes = 8;
  int64_t start = shared.getSize();
  for (const StagedOperand *operand : operands) {
    const SharedMatrix &matrix = operand->matrix;
    shared.allocate(stages * matrix.getBytes(), 8 * matrix.getSwizzleBytes());
  }
  if (overlay > 0) {
    shared.allocate(std::max<int64_t>(start + overlay - shared.getSize(), 0));
    shared.allocate(barrierBytes);
  }
  shared.allocate(2 * stages * barrierBytes);
}
