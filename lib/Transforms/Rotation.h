//===- Rotation.h - Finding rotary positions, however they are spelt ------===//

#ifndef FERRULE_LIB_TRANSFORMS_ROTATION_H
#define FERRULE_LIB_TRANSFORMS_ROTATION_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// A value whose last axis has two halves, each of which is a sum of the two
/// halves of `input`, times tables.
struct Rotation {
  /// Plus or minus one half of a table's last axis, or all of a narrower one.
  struct Factor {
    bool operator==(const Factor &) const = default;

    /// Null stands for 1.
    mlir::Value table;
    int64_t start = 0;
    bool isNegated = false;
  };

  /// Finds the one that gives `result`, if nothing else uses its ops.
  static std::optional<Rotation> find(mlir::Value result);

  int64_t getHalf() const { return net::shapeOf(result).back() / 2; }

  mlir::Value input, result;
  /// By the half of the result, and then by that of the input.
  std::array<std::array<Factor, 2>, 2> factors;
};

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_ROTATION_H
