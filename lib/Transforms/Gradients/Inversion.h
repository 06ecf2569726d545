//===- Inversion.h - An index map run backwards ---------------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_GRADIENTS_INVERSION_H
#define FERRULE_LIB_TRANSFORMS_GRADIENTS_INVERSION_H

#include "dialects/Net/Shapes.h"

namespace ferrule {

/// Lists, for each element of a tensor, the indices at which a map reads it.
///
/// The expressions are over the dimensions of `shape`, and then those of
/// `free`. Each choice of the free ones gives one index, which counts if it
/// lies within the map's domain and all `guards` are zero.
struct Inversion {
  /// Inverts `map`, which takes `domain` to the indices of a tensor of
  /// `target`. The caller will see to the bounds of the first `bounded`
  /// dimensions. Fails if the map is too far from linear.
  ///
  /// Of a strided window's taps, only some can meet an element. If it
  /// `skipsTaps`, the others are left out, and else they are guarded.
  static std::optional<Inversion> of(mlir::AffineMap map, net::ShapeRef domain,
                                     net::ShapeRef target, size_t bounded,
                                     bool skipsTaps);

  /// The tensor's shape, with some dimensions split.
  net::Shape shape;
  net::Shape free;
  net::Index index, guards;
};

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_GRADIENTS_INVERSION_H
