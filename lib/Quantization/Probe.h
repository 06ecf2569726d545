//===- Probe.h - Measuring a model's values on samples --------------------===//

#ifndef FERRULE_LIB_QUANTIZATION_PROBE_H
#define FERRULE_LIB_QUANTIZATION_PROBE_H

#include "ferrule/Quantization/Quantization.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

namespace ferrule {

/// A builder for ops that follow `value`.
TensorBuilder buildAfter(mlir::Value value);

/// A copy of a model that gives some numbers in place of its outputs.
class Probe {
public:
  /// `kind` makes one number of a tensor, and of all iterations and samples.
  Probe(mlir::ModuleOp module, net::ReduceKind kind);

  mlir::Value getCopy(mlir::Value original) const {
    return copies.lookup(original);
  }
  /// Has the number of that `name` take in `tensor`, whose elements are f32 and
  /// not negative.
  void read(llvm::StringRef name, mlir::Value tensor);
  /// What never ran reads 0.
  llvm::StringMap<double> measure(const SampleRunner &run);

private:
  mlir::Value collect(mlir::Block &block);
  mlir::Value collectWithin(mlir::Operation *op);
  mlir::Value getZeros(TensorBuilder &b) const;

  mlir::IRMapping copies;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  net::ReduceKind kind;
  llvm::StringMap<size_t> slots;
  llvm::DenseMap<mlir::Block *,
                 llvm::SmallVector<std::pair<size_t, mlir::Value>>>
      readings;
};

/// The largest finite magnitude in each of `values`. One in a branch that no
/// sample reaches takes that of its counterparts in other branches, or else 0.
llvm::DenseMap<mlir::Value, double>
measurePeaks(mlir::ModuleOp module, llvm::ArrayRef<mlir::Value> values,
             const SampleRunner &run);

} // namespace ferrule

#endif // FERRULE_LIB_QUANTIZATION_PROBE_H
