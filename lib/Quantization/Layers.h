//===- Layers.h - What a scheme quantises in a model ----------------------===//

#ifndef FERRULE_LIB_QUANTIZATION_LAYERS_H
#define FERRULE_LIB_QUANTIZATION_LAYERS_H

#include "ferrule/Quantization/Quantization.h"

#include "llvm/ADT/SetVector.h"

namespace ferrule {

/// A convolution or a matrix product whose second operand is constant.
struct Layer {
  mlir::Operation *op;
  /// The most layers on a path from an input up to it.
  int64_t depth;
  /// Whether it scores a vocabulary, at the end of a model.
  bool isHead = false;
};

/// The layers that gain by being quantised, in program order.
llvm::SmallVector<Layer> selectLayers(mlir::ModuleOp module,
                                      const QuantizeOptions &options);

/// The activations that pass between quantised convolutions by way of pools and
/// residual sums. Those can read them in 8 bits too.
llvm::SetVector<mlir::Value> findImages(llvm::ArrayRef<Layer> layers);

} // namespace ferrule

#endif // FERRULE_LIB_QUANTIZATION_LAYERS_H
