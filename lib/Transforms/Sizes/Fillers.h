//===- Fillers.h - Where a padded tensor is known to hold one number ------===//

#ifndef FERRULE_LIB_TRANSFORMS_SIZES_FILLERS_H
#define FERRULE_LIB_TRANSFORMS_SIZES_FILLERS_H

#include "dialects/Net/Box.h"

namespace ferrule {

/// Follows masks and inputs forwards, through views and casts.
class Fillers {
public:
  /// Boxes beyond each of whose digits `value` is `filler`.
  net::Boxes find(mlir::Value value, double filler);
  /// The same for the indices in `domain` at which `map` reads `value`.
  net::Boxes find(mlir::Value value, double filler, mlir::AffineMap map,
                  net::ShapeRef domain);

  /// The model's values that are dense in a box, and so read as zero beyond it.
  llvm::DenseMap<mlir::Value, net::Boxes> stored;
  /// Those that `find` has taken to be so.
  llvm::DenseSet<mlir::Value> consulted;
};

/// Whether each digit of `boxes` that is not whole is also one of `others`.
bool hasDigitsOf(llvm::ArrayRef<net::Box> others,
                 llvm::ArrayRef<net::Box> boxes);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_SIZES_FILLERS_H
