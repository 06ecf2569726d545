//===- TensorCores.cpp - Warpgroup matrix products ------------------------===//
//
// Each thread works out its own accumulators, and reads shared memory either as
// soon as a product is started or as late as the wait for it. The first finds a
// missing wait for the operands, and the second a buffer reused too soon.
//
//===----------------------------------------------------------------------===//

#include "Emulation.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace ferrule;
using namespace ferrule::sim;

/// The bits of an f32 that TF32 keeps.
constexpr uint32_t tf32Mask = 0xffffe000;

float sim::roundToTF32(float value) {
  if (std::isnan(value))
    return std::numeric_limits<float>::quiet_NaN();
  auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0xfff + (bits >> 13 & 1)) & tf32Mask);
}

static float decodeFloat8(DType type, std::byte bits) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, 2> both{};
    for (size_t code = 0; code < both[0].size(); ++code) {
      both[0][code] = f8ToFloat(DType::F8E4M3, code);
      both[1][code] = f8ToFloat(DType::F8E5M2, code);
    }
    return both;
  }();
  return tables[type == DType::F8E5M2 ? 1 : 0][std::to_integer<size_t>(bits)];
}

void sim::accumulate(float &accumulator, float sum, DType type) {
  if (type == DType::I8 || type == DType::U8)
    accumulator = std::bit_cast<float>(std::bit_cast<uint32_t>(accumulator) +
                                       static_cast<int32_t>(sum));
  else
    accumulator += sum;
}

float sim::decode(const std::byte *place, DType type) {
  static const std::vector<float> halves = [] {
    std::vector<float> table(1 << 16);
    for (uint32_t bits = 0; bits < table.size(); ++bits)
      table[bits] = f16ToFloat(bits);
    return table;
  }();
  if (type == DType::F32) {
    uint32_t bits = 0;
    std::memcpy(&bits, place, sizeof bits);
    return std::bit_cast<float>(bits & tf32Mask);
  }
  if (type == DType::I8 || type == DType::U8)
    return type == DType::I8 ? std::to_integer<int8_t>(*place)
                             : std::to_integer<uint8_t>(*place);
  if (type == DType::F8E4M3 || type == DType::F8E5M2)
    return decodeFloat8(type, *place);
  uint16_t bits = 0;
  std::memcpy(&bits, place, sizeof bits);
  return type == DType::F16 ? halves[bits]
                            : std::bit_cast<float>(uint32_t{bits} << 16);
}

namespace {

/// An operand in one of the PTX manual's canonical layouts.
struct Matrix {
  using Terms = std::array<float, 32>;

  size_t countTerms() const { return 32 / bytes; }

  /// The terms of row or column `index`, followed by zeros.
  Terms read(size_t index) const {
    const Block &block = *self().block;
    Terms terms{};
    if (panel == 0) {
      for (size_t half : {0, 16}) {
        const std::byte *chunk = readAsynchronously(
            block, swizzle(start + index * span + half, span), source);
        for (size_t at = 0; at < 16; at += bytes)
          terms[(half + at) / bytes] = decode(chunk + at, type);
      }
      return terms;
    }
    size_t first = start + index * bytes / span * panel + index * bytes % span;
    for (size_t term = 0; term < countTerms(); ++term) {
      size_t offset = swizzle(first + term * span, span);
      terms[term] = decode(readAsynchronously(block, offset / 16 * 16, source) +
                               offset % 16,
                           type);
    }
    return terms;
  }

  size_t start, span, panel, bytes;
  DType type;
  const char *source;
};

} // namespace

/// The two rows of the left operand that a thread's accumulators need.
using Rows = std::array<Matrix::Terms, 2>;

static void multiply(std::vector<float> &accumulators, const Rows &rows,
                     const Matrix &rhs) {
  uint32_t lane = self().id % warpSize;
  size_t terms = rhs.countTerms();
  for (size_t pair = 0; pair < accumulators.size() / 2; ++pair) {
    Matrix::Terms column =
        rhs.read(pair / 2 * 8 + size_t{lane} % 4 * 2 + pair % 2);
    for (size_t half = 0; half < 2; ++half) {
      std::array<float, 4> parts{};
      for (size_t first = 0; first < terms; first += parts.size())
        for (size_t part = 0; part < parts.size(); ++part)
          parts[part] += rows[half][first + part] * column[first + part];
      accumulate(accumulators[pair / 2 * 4 + half * 2 + pair % 2],
                 (parts[0] + parts[1]) + (parts[2] + parts[3]), rhs.type);
    }
  }
}

static Matrix describe(const std::byte *address, size_t span, size_t panel,
                       uint32_t type, const char *source) {
  size_t start = address - self().block->shared.data();
  if (start % (panel == 0 ? 32 : 8 * span) != 0)
    fault("multiplies a matrix that is misaligned, for ", source);
  return {start,
          span,
          panel,
          getBytes(static_cast<DType>(type)),
          static_cast<DType>(type),
          source};
}

static void startProduct(float *accumulators, uint32_t count, bool overwrites,
                         const std::function<Rows()> &readRows,
                         const Matrix &rhs) {
  Thread &thread = self();
  if (!thread.hasFencedAccumulators)
    fault("multiplies with no fence before, for ", rhs.source);

  // Until the wait, the thread's own view of its accumulators is poison.
  auto [entry, isNew] = thread.heldAccumulators.try_emplace(accumulators);
  std::vector<float> &held = entry->second.values;
  if (isNew)
    held.assign(accumulators, accumulators + count);
  entry->second.group = thread.retiredGroups + thread.products.size() - 1;
  std::memset(accumulators, static_cast<int>(poison), count * sizeof(float));
  auto product = [&held, overwrites, readRows, rhs] {
    if (overwrites)
      std::ranges::fill(held, 0);
    multiply(held, readRows(), rhs);
  };
  if (Cluster::getCurrent().isEager())
    product();
  else
    thread.products.back().emplace_back(product);
}

static void wgmma(float *accumulators, uint32_t count, uint32_t types,
                  const std::byte *lhs, uint32_t lhsSpan, uint32_t lhsPanel,
                  const std::byte *rhs, uint32_t rhsSpan, uint32_t rhsPanel,
                  uint32_t overwrites, const char *source) {
  uint32_t row = self().id / warpSize % 4 * 16 + self().id % warpSize / 4;
  uint32_t lhsType = types & 0xff, rhsType = lhsType ^ types >> 8;
  Matrix left = describe(lhs, lhsSpan, lhsPanel, lhsType, source);
  startProduct(
      accumulators, count, overwrites != 0,
      [=] { return Rows{left.read(row), left.read(row + 8)}; },
      describe(rhs, rhsSpan, rhsPanel, rhsType, source));
}

static void wgmmaRegisters(float *accumulators, uint32_t a0, uint32_t a1,
                           uint32_t a2, uint32_t a3, const std::byte *rhs,
                           uint32_t span, uint32_t panel, uint32_t count,
                           uint32_t type, uint32_t overwrites,
                           const char *source) {
  size_t lane = self().id % warpSize;
  Warp &warp = self().getWarp();
  auto &words = warp.words[warp.shuffle.phase % 2];
  words[lane] = {a0, a1, a2, a3};
  synchronize(warp.shuffle, source);

  // Four lanes share each half of a row's 32 bytes.
  Rows rows{};
  size_t bytes = getBytes(static_cast<DType>(type));
  for (size_t row = 0; row < 2; ++row)
    for (size_t at = 0; at < 32; at += bytes) {
      const uint32_t &word =
          words[lane / 4 * 4 + at % 16 / 4][at / 16 * 2 + row];
      rows[row][at / bytes] =
          decode(reinterpret_cast<const std::byte *>(&word) + at % 4,
                 static_cast<DType>(type));
    }
  startProduct(
      accumulators, count, overwrites != 0, [=] { return rows; },
      describe(rhs, span, panel, type, source));
}

static void wgmmaWait(uint32_t pending, const char *source) {
  Thread &thread = self();
  for (; thread.products.size() > pending + 1; ++thread.retiredGroups) {
    for (const std::function<void()> &product : thread.products.front())
      product();
    thread.products.erase(thread.products.begin());
  }
  // The instruction is one for the whole warp.
  synchronize(thread.getWarp().shuffle, source);
  // Accumulators that the thread has had again need another fence.
  if (std::erase_if(thread.heldAccumulators, [&](const auto &entry) {
        const auto &[accumulators, held] = entry;
        if (held.group < thread.retiredGroups)
          std::ranges::copy(held.values, accumulators);
        return held.group < thread.retiredGroups;
      }) > 0)
    thread.hasFencedAccumulators = false;
}

void sim::defineTensorCores(Functions &functions) {
  functions.define("round_to_tf32", roundToTF32);
  functions.define("wgmma", wgmma);
  functions.define("wgmma_registers", wgmmaRegisters);
  functions.define("wgmma_fence", +[] { self().hasFencedAccumulators = true; });
  functions.define("wgmma_commit", +[] { self().products.emplace_back(); });
  functions.define("wgmma_wait", wgmmaWait);
}
