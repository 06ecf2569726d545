//===- Prices.h - The arithmetic of cost models ---------------------------===//

#ifndef FERRULE_LIB_SCHEDULE_PRICES_H
#define FERRULE_LIB_SCHEDULE_PRICES_H

#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace ferrule {

inline double at(double price, int64_t quantity) {
  return price * static_cast<double>(quantity);
}

/// The time of units that work side by side: the slowest counts, and the others
/// a little.
inline double overlap(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

} // namespace ferrule

#endif // FERRULE_LIB_SCHEDULE_PRICES_H
