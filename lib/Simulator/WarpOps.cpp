//===- WarpOps.cpp - The copies and products of single warps --------------===//

#include "Emulation.h"

#include <cstring>
#include <utility>

using namespace ferrule;
using namespace ferrule::sim;

/// The bytes of a copy, and of a matrix's row.
constexpr size_t chunk = 16;

static void copyAsync(std::byte *to, const std::byte *from, uint32_t isInside) {
  std::fill_n(to, chunk, poison);
  self().copies.emplace_back([=] {
    if (isInside != 0)
      std::copy_n(from, chunk, to);
    else
      std::fill_n(to, chunk, std::byte{0});
  });
}

static void land(const Deferred &copies) {
  for (const std::function<void()> &copy : copies)
    copy();
}

static void copyArrive(const void *address, const char *source) {
  TransactionBarrier &barrier = findMbarrier(address, source);
  Cluster::getCurrent().complete(
      [&barrier, copies = std::exchange(self().copies, {})] {
        land(copies);
        ++barrier.arrivals.arrived;
        countBytes(barrier, 0);
      });
}

static const uint32_t *loadMatrices(const std::byte *row, uint32_t isTransposed,
                                    const char *source) {
  Thread &thread = self();
  size_t lane = thread.id % warpSize;
  Warp &warp = thread.getWarp();
  auto &rows = warp.rows[warp.shuffle.phase % 2];
  rows[lane] = row;
  synchronize(warp.shuffle, source);
  auto *loaded = reinterpret_cast<std::byte *>(thread.fragments.data());
  for (size_t matrix = 0; matrix < 4; ++matrix)
    for (size_t half = 0; half < 2; ++half) {
      size_t line = lane / 4;
      size_t place = lane % 4 * 2 + half;
      if (isTransposed != 0)
        std::swap(line, place);
      std::memcpy(loaded + 4 * matrix + 2 * half,
                  rows[8 * matrix + line] + 2 * place, 2);
    }
  return thread.fragments.data();
}

static void mma(float *accumulators, uint32_t a0, uint32_t a1, uint32_t a2,
                uint32_t a3, uint32_t b0, uint32_t b1, uint32_t types,
                const char *source) {
  size_t lane = self().id % warpSize;
  Warp &warp = self().getWarp();
  auto &words = warp.words[warp.shuffle.phase % 2];
  words[lane] = {a0, a1, a2, a3, b0, b1};
  synchronize(warp.shuffle, source);

  auto type = static_cast<DType>(types & 0xff);
  auto columnType = static_cast<DType>((types & 0xff) ^ types >> 8);
  size_t bytes = getBytes(type);
  // Four lanes share 16 bytes of a row or a column.
  auto read = [&](size_t line, size_t word, size_t at) {
    const uint32_t &bits = words[4 * line + at / 4][word];
    return decode(reinterpret_cast<const std::byte *>(&bits) + at % 4,
                  word < 4 ? type : columnType);
  };
  for (size_t number = 0; number < 4; ++number) {
    float sum = 0;
    for (size_t half = 0; half < 2; ++half)
      for (size_t at = 0; at < chunk; at += bytes)
        sum += read(lane / 4, 2 * half + number / 2, at) *
               read(lane % 4 * 2 + number % 2, 4 + half, at);
    accumulate(accumulators[number], sum, type);
  }
}

void sim::defineWarpOps(Functions &functions) {
  functions.define("copy_async", copyAsync);
  functions.define("copy_arrive", copyArrive);
  functions.define(
      "copy_wait", +[] { land(std::exchange(self().copies, {})); });
  functions.define("load_matrices", loadMatrices);
  functions.define("mma", mma);
}
