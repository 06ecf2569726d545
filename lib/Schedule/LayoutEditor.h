//===- LayoutEditor.h - Writing layouts into a model ----------------------===//
//
// A layout is written as views: a value is transposed, marked `net.stored`,
// and transposed back. Fusion then gives the first view to the kernel that
// makes the value, and the second to those that read it.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_SCHEDULE_LAYOUTEDITOR_H
#define FERRULE_SCHEDULE_LAYOUTEDITOR_H

#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Transforms/Fusions.h"

namespace ferrule {

/// Whether a copy of `size` elements is in proportion to what `value` views.
bool canCopy(mlir::Value value, int64_t size);

class LayoutEditor {
public:
  explicit LayoutEditor(mlir::func::FuncOp model)
      : dependent(net::findInputDependent(model)),
        b(model.getLoc(), model.getContext()) {}

  bool needsInput(mlir::Value value) const { return dependent.contains(value); }
  /// Whether a kernel computes `value` at run time, and may store it in any
  /// order.
  bool isMadeByKernel(mlir::Value value) const;
  /// Whether the kernel that makes `value` could store it in another order too.
  bool canBeStoredTwice(mlir::Value value) const;

  void keepInMemory(mlir::Value value);
  /// Gives `use` a copy of its value that has `dim` last, in rows of `pitch`.
  /// If a kernel or a concat makes the value, all its readers take the copy, if
  /// that suits them.
  void moveLast(mlir::OpOperand &use, int64_t dim, int64_t pitch);
  /// Has `op` read its weights at `packedIndex` in a tensor of `sizes`.
  /// `unpack` takes an index of that tensor back to one for the op's maps.
  /// Returns false if the copy would be out of proportion.
  bool packWeights(net::ContractOp op, net::ShapeRef sizes,
                   llvm::function_ref<net::Index(net::IndexRef)> unpack,
                   net::IndexRef packedIndex);

private:
  void startAfter(mlir::Value value);

  llvm::DenseSet<mlir::Value> dependent;
  mlir::ImplicitLocOpBuilder b;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_LAYOUTEDITOR_H
