//===- Random.cpp - Philox, from its definition ---------------------------===//

#include "Array.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::reference;

/// Philox4x32-10 (Salmon et al., 2011).
static std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter,
                                      uint64_t seed) {
  for (uint32_t round = 0; round < 10; ++round) {
    uint32_t lowKey = static_cast<uint32_t>(seed) + round * 0x9E3779B9;
    uint32_t highKey = static_cast<uint32_t>(seed >> 32) + round * 0xBB67AE85;
    uint64_t left = uint64_t{0xD2511F53} * counter[0];
    uint64_t right = uint64_t{0xCD9E8D57} * counter[2];
    counter = {llvm::Hi_32(right) ^ counter[1] ^ lowKey, llvm::Lo_32(right),
               llvm::Hi_32(left) ^ counter[3] ^ highKey, llvm::Lo_32(left)};
  }
  return counter;
}

std::optional<Array> reference::evaluateRandom(Operation *operation,
                                               Operands get) {
  auto op = dyn_cast<net::RandomOp>(operation);
  if (!op)
    return std::nullopt;
  auto wordsOf = [&](size_t index) {
    return llvm::APIntOps::RoundDoubleToAPInt(
               get(op.getGenerator())->values[index], 64)
        .getZExtValue();
  };
  uint64_t seed = wordsOf(0);
  uint64_t step = wordsOf(1);
  Array result(net::shapeOf(op));
  for (auto [index, value] : llvm::enumerate(result.values)) {
    uint32_t word = philox({llvm::Lo_32(index / 4), op.getStream(),
                            llvm::Lo_32(step), llvm::Hi_32(step)},
                           seed)[index % 4];
    value = std::ldexp(word >> 8, -24);
  }
  return result;
}
