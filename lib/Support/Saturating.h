//===- Saturating.h - Integer arithmetic that stops at its limits ---------===//

#ifndef FERRULE_LIB_SUPPORT_SATURATING_H
#define FERRULE_LIB_SUPPORT_SATURATING_H

#include <algorithm>
#include <cstdint>

namespace ferrule::saturating {

/// It leaves room to add two numbers.
inline constexpr int64_t limit = int64_t{1} << 61;

inline int64_t add(int64_t a, int64_t b) {
  return std::clamp(a + b, -limit, limit);
}

inline int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    return (a < 0) == (b < 0) ? limit : -limit;
  return std::clamp(product, -limit, limit);
}

/// Rounds down, and gives zero for a divisor of zero.
inline int64_t divide(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

} // namespace ferrule::saturating

#endif // FERRULE_LIB_SUPPORT_SATURATING_H
