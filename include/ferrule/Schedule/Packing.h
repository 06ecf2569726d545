//===- Packing.h - Layouts of weights that threads load -------------------===//

#ifndef FERRULE_SCHEDULE_PACKING_H
#define FERRULE_SCHEDULE_PACKING_H

#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// The two directions of a packed layout.
struct Packing {
  net::Shape shape;
  /// The contraction's index, in terms of the packed one.
  net::Index source;
  /// The packed index, in terms of the contraction's.
  net::Index read;
};

/// For streaming threads that each take `channels` of N, and of which `lanes`
/// share K.
Packing packInSlabs(const Contraction &shape, int64_t channels, int64_t lanes);

/// As [depth][tap][channel], if the activations have their groups last too.
std::optional<Packing> packChannelsLast(const Contraction &shape);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_PACKING_H
