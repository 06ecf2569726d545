//===- Quantization.h - Rewriting a model by what it does on samples ------===//
//
// These work on a model as it was written, before any pass. What they leave is
// an ordinary model, which means to the reference what it does to the compiler.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_QUANTIZATION_QUANTIZATION_H
#define FERRULE_QUANTIZATION_QUANTIZATION_H

#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

enum class Scheme : uint8_t { W8, W4, Int8, FP8 };

inline bool quantizesActivations(Scheme scheme) {
  return scheme == Scheme::Int8 || scheme == Scheme::FP8;
}

/// Runs a model that has the original's inputs and weights on each sample, and
/// gives its one output for each.
using SampleRunner =
    std::function<std::vector<std::vector<double>>(mlir::ModuleOp)>;

struct QuantizeOptions {
  Scheme scheme;
  /// Globs on the names of the layers to leave out.
  std::vector<std::string> keepFloat = {};
  /// Whether to measure each layer's error.
  bool reports = false;
};

struct LayerError {
  std::string layer;
  /// The norm of the change in its result, over that of the result.
  double error;
};

/// Rounds the weights of `module`'s layers, and for some schemes their inputs.
/// Returns the errors, the largest first. Throws `Error` on bad options.
std::vector<LayerError> quantize(mlir::ModuleOp module,
                                 const QuantizeOptions &options,
                                 const SampleRunner &run);

/// Has those f32 layers multiply in TF32 whose operands, or what comes of their
/// results, would be near the range of f16. Returns their names.
std::vector<std::string> widenLargeLayers(mlir::ModuleOp module,
                                          const SampleRunner &run);

} // namespace ferrule

#endif // FERRULE_QUANTIZATION_QUANTIZATION_H
