//===- Reference.h - What a model means, in float64 -----------------------===//

#ifndef FERRULE_REFERENCE_REFERENCE_H
#define FERRULE_REFERENCE_REFERENCE_H

#include "ferrule/Support/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule {

/// The last step's outputs, and the states that were updated. Floats are f64.
struct Outcome {
  std::vector<Tensor> outputs;
  NamedTensors states;
};

/// Interprets a verified model with no `net.gradient` in the plainest way. Only
/// `net.cast` rounds. Integers are exact below 2^53, and a larger one is an
/// error.
///
/// It shares no arithmetic with the compiler, so that the two cannot be wrong
/// together.
Outcome interpret(mlir::func::FuncOp model, const NamedTensors &inputs,
                  const NamedTensors &weights, unsigned steps = 1);

/// A result, and how far from it a right kernel's may lie.
struct Estimate {
  /// Whether element `index` may be `actual`.
  bool admits(size_t index, double actual) const;

  std::vector<double> values;
  /// Zero where the result must be exact. Infinite where rounding could lead to
  /// anything, such as a division by a difference that nearly cancels.
  std::vector<double> radii;
};

/// Which values may be rounded from f32 to their own type.
enum class Stored : uint8_t { Results, AllValues };

struct Arithmetic {
  Stored stored;
  /// Whether contractions may round their factors to TF32 or to their own type.
  bool hasTensorCores = false;
};

/// Interprets a model's or a kernel's `body`, and carries along each element
/// the error that rounding can have built up in it.
std::vector<Estimate> estimate(mlir::Block &body,
                               llvm::ArrayRef<Tensor> arguments,
                               const NamedTensors &weights,
                               Arithmetic arithmetic);

} // namespace ferrule

#endif // FERRULE_REFERENCE_REFERENCE_H
