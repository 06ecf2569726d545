//===- Philox.cpp - Random bits from a counter ----------------------------===//

#include "Philox.h"

using namespace mlir;
using namespace ferrule;

static Scalar low(KernelBuilder &b, Scalar wide) {
  return wide.convertTo(b.getI32Type());
}

static Scalar high(KernelBuilder &b, Scalar wide) {
  return low(b, wide.apply<arith::ShRUIOp>(wide.like(32)));
}

static Scalar multiply(KernelBuilder &b, Scalar word, uint32_t factor) {
  return Scalar(b, b.createOrFold<arith::ExtUIOp>(b.getI64Type(),
                                                  word.getValue())) *
         factor;
}

static Scalar mix(Scalar a, Scalar b, Scalar c) {
  return a.apply<arith::XOrIOp>(b).apply<arith::XOrIOp>(c);
}

std::array<Scalar, 4> ferrule::buildPhilox(KernelBuilder &b, Scalar seed,
                                           Scalar step, Scalar stream,
                                           Scalar block) {
  std::array<Scalar, 4> words{block, stream, low(b, step), high(b, step)};
  std::array<Scalar, 2> key{low(b, seed), high(b, seed)};
  for (int round = 0; round < 10; ++round) {
    Scalar first = multiply(b, words[0], 0xD2511F53);
    Scalar second = multiply(b, words[2], 0xCD9E8D57);
    words = {mix(high(b, second), words[1], key[0]), low(b, second),
             mix(high(b, first), words[3], key[1]), low(b, first)};
    key = {key[0] + static_cast<int32_t>(0x9E3779B9),
           key[1] + static_cast<int32_t>(0xBB67AE85)};
  }
  return words;
}

Scalar ferrule::toUniform(KernelBuilder &b, Scalar word) {
  return word.apply<arith::ShRUIOp>(word.like(8)).convertTo(b.getF32Type()) *
         0x1p-24;
}
