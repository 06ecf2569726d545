//===- Padder.h - A model's values, padded to their largest extents -------===//
//
// A tensor's present elements keep their indices, and the rest is undefined.
// That is harmless to most ops, which only need their types changed. One that
// reads along an axis gets a mask, and one that counts from its end, or that
// moves elements across it, gets the present size as a value.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_SIZES_PADDER_H
#define FERRULE_LIB_TRANSFORMS_SIZES_PADDER_H

#include "dialects/Net/Box.h"
#include "dialects/Net/Window.h"
#include "ferrule/Analysis/SymbolicShapes.h"
#include "ferrule/Transforms/TensorBuilder.h"

namespace ferrule {

class Padder {
public:
  /// Pads for the ranges of `shapes`. If each has one size, nothing is padded
  /// but the empty tensors.
  Padder(mlir::func::FuncOp model, SymbolicShapes &shapes)
      : model(model), shapes(shapes), b(model) {}
  mlir::LogicalResult run();

  Extents getExtents(mlir::Value value) const;

private:
  using Axes = llvm::SmallVector<int64_t>;

  Extents simplify(Extents extents) const;
  net::Shape getCapacity(const Extents &extents) const;
  /// Those of `axes` that `value` does not fill, counted from the front.
  Axes listPadded(mlir::Value value, net::ShapeRef axes) const;
  Axes listPadded(mlir::Value value) const;
  mlir::Value size(const Extent &extent, mlir::Type element);
  mlir::Value size(const Extent &extent) {
    return size(extent, b.getI32Type());
  }

  /// Notes the extents of a new value.
  mlir::Value with(mlir::Value value, const Extents &extents);
  /// `value` at the capacity of `extents`, and with those.
  mlir::Value fit(mlir::Value value, const Extents &extents);
  mlir::Value grow(mlir::Value value, net::ShapeRef shape);
  /// `value` with `filler` beyond its extents along `axes`.
  mlir::Value mask(mlir::Value value, net::ShapeRef axes, double filler);
  void mask(mlir::OpOperand &use, net::ShapeRef axes, double filler) {
    use.set(mask(use.get(), axes, filler));
  }
  /// Gives `op`'s result the type that follows from its operands, and returns a
  /// copy of it that does.
  mlir::Value reinfer(mlir::Operation *op);

  void padBlock(mlir::Block &block);
  void padOp(mlir::Operation *op);
  void maskForGradient(mlir::Operation *op);

  // Each of these prepares an op's operands, which are padded already. It gives
  // what is to replace the op, if anything. `own` are the result's extents.
  mlir::Value rewrite(mlir::Operation *op, const Extents &own);

  mlir::Value rewrite(net::ReshapeOp op, const Extents &own);
  mlir::Value rewrite(net::SliceOp op, const Extents &own);
  mlir::Value rewrite(net::PadOp op, const Extents &own);
  mlir::Value rewrite(net::RemapOp op, const Extents &own);
  mlir::Value rewrite(net::ConcatOp op, const Extents &own);
  /// Masks the axes of an operand that `map` may read beyond.
  void maskBeyond(mlir::OpOperand &use, mlir::AffineMap map,
                  const Extents &domain, double filler);

  mlir::Value rewrite(net::ContractOp op, const Extents &own);
  mlir::Value rewrite(net::ConvOp op, const Extents &own);
  mlir::Value rewrite(net::MaxPoolOp op, const Extents &own);
  mlir::Value rewrite(net::AvgPoolOp op, const Extents &own);
  mlir::Value rewrite(net::RowOp op, const Extents &own);
  mlir::Value average(mlir::Value x, net::ShapeRef axes);
  llvm::SmallVector<mlir::Value> findStatistics(mlir::Value x,
                                                net::ShapeRef axes);
  mlir::Value normalize(mlir::Value x, net::ShapeRef axes, double epsilon,
                        bool isCentered);
  template <typename Norm>
  mlir::Value applyGains(Norm op, mlir::Value x, int64_t axis);
  template <typename Norm>
  mlir::Value normalizeGroups(Norm op, int64_t groups);
  template <typename Norm>
  mlir::Value normalizeTrailing(Norm op, bool isCentered);
  mlir::Value rewriteLayer(mlir::Operation *op);

  /// Makes the indices in `use` mean for the padded `table` what they did.
  void wrap(mlir::OpOperand &use, mlir::OpOperand &table, int64_t axis);
  mlir::Value rewriteIndexing(mlir::Operation *op);

  mlir::func::FuncOp model;
  SymbolicShapes &shapes;
  TensorBuilder b;
  /// The last request for a gradient, until it is reached.
  mlir::Operation *gradient = nullptr;
};

/// Lets a reshape that merges leading axes wait until after the products and
/// elementwise ops that follow it. Most often it then meets its reverse.
void sinkMerges(mlir::func::FuncOp model, SymbolicShapes &shapes);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_SIZES_PADDER_H
