//===- Dice.h - Random choices that a seed repeats ------------------------===//

#ifndef FERRULE_LIB_FUZZ_DICE_H
#define FERRULE_LIB_FUZZ_DICE_H

#include "llvm/ADT/ArrayRef.h"

#include <cmath>
#include <numbers>
#include <random>

namespace ferrule::fuzz {

/// The standard fixes the engine's sequence, but not its distributions'.
class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  }
  bool oneIn(int64_t odds) { return between(1, odds) == 1; }

  template <typename Range>
  auto among(const Range &choices) {
    return *std::next(std::begin(choices), between(0, std::ssize(choices) - 1));
  }
  int64_t among(std::initializer_list<int64_t> choices) {
    return among(llvm::ArrayRef(choices));
  }

  int64_t divisorOf(int64_t number, int64_t most) {
    llvm::SmallVector<int64_t> divisors;
    for (int64_t divisor = 1; divisor <= std::min(number, most); ++divisor)
      if (number % divisor == 0)
        divisors.push_back(divisor);
    return among(divisors);
  }

  template <typename Range>
  void shuffle(Range &range) {
    for (int64_t last = std::ssize(range) - 1; last > 0; --last)
      std::swap(range[last], range[between(0, last)]);
  }

  /// A small integer, or else a standard normal number.
  double number(bool isInteger) {
    if (isInteger)
      return static_cast<double>(between(-2, 2));
    double length = std::sqrt(-2 * std::log(1 - uniform()));
    return length * std::cos(2 * std::numbers::pi * uniform());
  }

private:
  double uniform() { return static_cast<double>(engine() >> 11) * 0x1p-53; }

  std::mt19937_64 engine;
};

} // namespace ferrule::fuzz

#endif // FERRULE_LIB_FUZZ_DICE_H
