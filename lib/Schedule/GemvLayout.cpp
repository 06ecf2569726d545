//===- GemvLayout.cpp - The sizes that follow from a gemv schedule --------===//

#include "ferrule/Schedule/GemvLayout.h"

#include "ferrule/Transforms/Fusions.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;
using tile::warpSize;

/// With more rows, FMAs take longer than reading the weights.
constexpr int64_t maxRows = 4;

std::optional<StringRef> GemvProblem::findFault(const Anchors &anchors) {
  if (!anchors.contraction || anchors.earlier || anchors.rowOp ||
      anchors.needsMoments())
    return "it is for one contraction alone";
  GemvProblem problem(anchors);
  if (problem.rows > maxRows)
    return "M is above 4";
  if (problem.shape.siblings != problem.columns ||
      problem.shape.taps.getSize() > 1 || problem.depth % problem.vector != 0)
    return "the weights must be one matrix, with lines of whole vectors";
  if (PrenormalizeOp norm = anchors.prenorm;
      norm && (shapeOf(norm).back() != problem.depth ||
               sizeOf(norm) > maxRows * problem.depth))
    return "the norm must have at most 4 rows, each as long as K";
  return std::nullopt;
}

static int64_t measureWeight(ContractOp op) {
  UnpackOp unpacking = findUnpacking(op.getRhs());
  return unpacking ? static_cast<int64_t>(unpacking.getBits())
                   : 8 * bytesOf(elementOf(op.getRhs()));
}

GemvProblem::GemvProblem(const Anchors &anchors)
    : shape(anchors.contraction), rows(shape.positions.getSize()),
      columns(shape.channels.getSize()), depth(shape.depth.getSize()),
      weightBits(measureWeight(shape.op)),
      vector(8 * tile::vectorBytes / weightBits),
      swapDistance(anchors.swap ? static_cast<int64_t>(
                                      SwapOp(anchors.swap).getDistance())
                                : 0),
      hasNorm(anchors.prenorm) {
  // Lines that suit f32 also suit what it is quantised to.
  if (isQuantized())
    vector = std::max<int64_t>(std::gcd(vector, depth), 4);
}

int64_t GemvProblem::countActivationVectors() const {
  return divideCeilSigned(vector * bytesOf(elementOf(shape.op->getOperand(0))),
                          tile::vectorBytes);
}

GemvLayout::GemvLayout(const GemvProblem &problem, tile::GemvAttr schedule)
    : problem(problem), schedule(schedule),
      threads(schedule.getLanes() * schedule.getGroups()),
      blockChannels(schedule.getChannels() * schedule.getGroups()),
      blocks(divideCeilSigned(problem.columns, blockChannels)),
      steps(divideCeilSigned(problem.depth / problem.vector,
                             schedule.getLanes())) {}

int64_t GemvLayout::countRegisters() const {
  constexpr int64_t base = 24, vectorRegisters = 4, granule = 8;
  // A vector of weights has a scale, and perhaps a zero point. Each sum is in
  // two parts.
  int64_t perChannel = steps * (vectorRegisters + 2) + 2 * problem.rows;
  // A norm holds its rows in f32, beside its gain.
  int64_t activations =
      steps *
      (problem.hasNorm
           ? problem.rows * problem.vector +
                 vectorRegisters * problem.countActivationVectors()
           : problem.rows * vectorRegisters * problem.countActivationVectors());
  return divideCeilSigned(base + schedule.getChannels() * perChannel +
                              activations,
                          granule) *
         granule;
}

std::optional<StringRef> GemvLayout::findFault() const {
  constexpr int64_t maxThreads = 512, maxVectors = 32;
  int64_t lanes = schedule.getLanes();
  if (threads % warpSize != 0 || threads > maxThreads)
    return "'lanes' times 'groups' must be whole warps, and at most 512";
  if (!llvm::isPowerOf2_64(lanes) &&
      (lanes % warpSize != 0 || lanes > 8 * warpSize))
    return "'lanes' must be a power of two, or up to 8 whole warps";
  if (steps * std::max(schedule.getChannels(), problem.rows) > maxVectors)
    return "a thread can hold at most 32 vectors of an operand";
  if (problem.swapDistance > 0 && blockChannels % 2 != 0)
    return "a block must have both channels of each pair that is swapped";
  return std::nullopt;
}
