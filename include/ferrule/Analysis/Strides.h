//===- Strides.h - Where a value's elements lie in memory -----------------===//

#ifndef FERRULE_ANALYSIS_STRIDES_H
#define FERRULE_ANALYSIS_STRIDES_H

#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// An element of a tensor, by its row-major offset.
struct Place {
  mlir::Value tensor;
  mlir::AffineExpr offset;
};

/// The element that mainly makes up `value`'s element `index`: what views and
/// the largest operands of elementwise ops lead back to. A concat's largest
/// input stands for all of it, so the offset may lie beyond that.
Place traceElement(IndexSpace &space, mlir::Value value, net::IndexRef index);

/// Whether a thread branches to the one that it needs among these inputs of a
/// concat. Loading from both of two keeps loads wide and in flight together.
inline bool branchesAmong(mlir::ValueRange inputs) { return inputs.size() > 2; }

/// The offset in a fusion's first result of `anchor`'s element `index`. That is
/// only a guide to the layout, since each slice is taken to start at zero and
/// to repeat.
mlir::AffineExpr traceResult(IndexSpace &space, mlir::Value anchor,
                             net::IndexRef index);

/// Gives an offset for an index of some domain.
using OffsetFn =
    llvm::function_ref<mlir::AffineExpr(IndexSpace &, net::IndexRef)>;

/// How far the offset moves with the first step along each dimension of
/// `domain`. That is 0 for a dimension of size 1.
net::Shape measureStrides(mlir::MLIRContext *context, net::ShapeRef domain,
                          OffsetFn offsetOf);

/// The largest power of two up to `most` such that dimension `dim` falls into
/// runs of that many adjacent offsets, each aligned to its length.
int64_t measureRun(mlir::MLIRContext *context, net::ShapeRef domain, size_t dim,
                   int64_t most, OffsetFn offsetOf);

/// The strides in the fusion's result of the dimensions of `anchor`.
net::Shape measureResultStrides(mlir::Value anchor);

/// Whether channels lie closer together than positions in the fusion's result.
bool areChannelsLast(const Contraction &shape);

/// The axis with the least stride, among those that have one.
std::optional<unsigned> findAdjacentAxis(net::ShapeRef strides);
/// The strides of `value`'s dimensions in what mainly makes it up.
net::Shape measureOperandStrides(mlir::Value value);
/// Whether `op` reduces two tensors that are stacked along a last axis. A
/// thread should then take a row of each, since they share their loads.
bool reducesPairs(net::RowOp op);
/// The strides that the threads of a fused row op follow: those of its operand
/// or those of its result, whichever keep a row together.
net::Shape measureRowStrides(net::RowOp op);
/// The shape of a fused row op, in the order of those strides. A pool's rows
/// are in the order of the result.
RowShape orderRows(net::RowOp op);

/// A value that views make of a tensor, with one stride for each dimension.
struct StridedView {
  static std::optional<StridedView> of(mlir::Value value);

  /// Where the value's element `index` lies in the source.
  mlir::AffineExpr getOffset(net::IndexRef index) const;

  mlir::Value source;
  int64_t offset;
  net::Shape strides;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_STRIDES_H
