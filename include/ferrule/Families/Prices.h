//===- Prices.h - What each kind of work costs on a target ----------------===//

#ifndef FERRULE_FAMILIES_PRICES_H
#define FERRULE_FAMILIES_PRICES_H

#include "ferrule/Support/Gpu.h"

#include <cmath>
#include <initializer_list>

namespace ferrule {

/// A cost model is a formula in quantities of work and these prices.
struct Prices {
#define PRICE(name, value) double name = value;
#include "ferrule/Families/Prices.def"
#undef PRICE
};

/// The table of the target that has `gpu`'s features.
Prices getPrices(const Gpu &gpu);

/// The time of units that work side by side: the slowest counts, and the others
/// a little.
inline double overlap(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

} // namespace ferrule

#endif // FERRULE_FAMILIES_PRICES_H
