//===- ElementEmitter.h - Any element of any value in a fusion ------------===//

#ifndef FERRULE_LIB_KERNELGEN_ELEMENTEMITTER_H
#define FERRULE_LIB_KERNELGEN_ELEMENTEMITTER_H

#include "Memory.h"
#include "ferrule/Analysis/Strides.h"

#include <map>

namespace ferrule {

/// Builds the code for single elements of a kernel's tensors, by following
/// elementwise ops, views and concats back to loads. It builds each element
/// once. This is the only part of a generator that sees those ops.
class ElementEmitter {
public:
  /// The arguments of `body` are the first buffers of the builder's function.
  ElementEmitter(KernelBuilder &builder, mlir::Block &body,
                 net::ShapeRef invariant);

  /// Whether `value` may be computed before the wait for earlier launches.
  bool isInvariant(mlir::Value value) const { return !variant.contains(value); }

  /// The element of `value` at `index`, which lies within it.
  Scalar emit(mlir::Value value, net::IndexRef index);

  /// The element of `value` at `map(index)`, or `outside` if there is none.
  Scalar emitMapped(mlir::Value value, mlir::AffineMap map, net::IndexRef index,
                    double outside);

  /// A place in a buffer, which is real only if `inside` holds.
  struct Address {
    mlir::Value buffer;
    AffineExpr offset;
    Scalar inside;
  };
  /// Where that element lies, for a `value` that is a strided view of an input.
  Address locate(mlir::Value value, mlir::AffineMap map, net::IndexRef index);
  /// Starts to bring what mainly makes up an element into the L2 cache.
  void prefetch(mlir::Value value, net::IndexRef index);
  /// `Reader::stash` for the elements at `map(indices)`, if `value` is an
  /// input.
  void stash(mlir::Value value, mlir::AffineMap map,
             llvm::ArrayRef<net::Index> indices);

  /// Keeps what `body` loads, as it lies in memory, but nothing that it
  /// computes of that. Those would take more registers.
  void preload(llvm::function_ref<void()> body);
  /// For each row of the kernel's `net.prenormalize`, what to subtract from an
  /// element in turn, and last what to multiply it by.
  void setRowStatistics(llvm::SmallVector<Scalars, 1> statistics) {
    rowStatistics = std::move(statistics);
  }

  /// The buffer of an argument of the body.
  mlir::Value getBuffer(mlir::Value argument) const;
  /// Where an element of `value` lies in the kernel's buffer of that `number`,
  /// if it does.
  Bounded offsetOf(size_t number, mlir::Value value, net::IndexRef index);

protected:
  /// The position that a `given` index names among `extent`. Unless it `wraps`,
  /// a negative one names none.
  Bounded resolve(Scalar given, int64_t extent, bool wraps);

  KernelBuilder &builder;
  /// What the anchor at hand has computed for the element at hand, and for the
  /// one that a `net.swap` brings there.
  Scalar anchorValue, partnerValue;
  /// Whether only invariant tensors may be loaded yet.
  bool isEarly = false;

private:
  /// Where the element at a simplified index is kept, once it is built.
  Scalar &recall(mlir::Value value, net::IndexRef simple);
  Scalar emitOp(mlir::Operation *op, net::IndexRef index);
  Scalar emitElementwise(net::Elementwise op, net::IndexRef index);
  /// The neighbours of `index` that the same thread is likely to need. Along
  /// each axis, they lie between two multiples of its unit.
  llvm::SmallVector<net::Index> listRun(net::IndexRef index,
                                        net::ShapeRef units);

  /// `table` at `index`, but at a `given` position along `axis`.
  Scalar pick(mlir::Value table, net::Index index, int64_t axis, Scalar given);
  Scalar emitGather(net::GatherOp op, net::IndexRef index);
  Scalar emitSearch(net::SearchOp op, net::IndexRef index);
  Scalar emitBag(net::ReduceBagsOp op, net::IndexRef index);

  Scalar emitSwap(net::SwapOp op, net::IndexRef index);
  Scalar emitPrenormalized(net::PrenormalizeOp op, net::IndexRef index);
  Scalar emitPresent(net::PresentOp op, net::IndexRef index);
  Scalar emitRandom(net::RandomOp op, net::IndexRef index);
  Scalar emitConcat(net::ConcatOp op, net::IndexRef index);
  /// The elements at `run`, which all lie in one of `inputs`.
  Scalars chooseInput(mlir::ValueRange inputs, int64_t axis,
                      llvm::SmallVector<net::Index> run);
  /// `value` as a view of an input, if a load that is skipped gives `outside`.
  std::optional<StridedView> findSkippable(mlir::Value value, double outside);

  bool isBoxed(mlir::Value argument) const;

  llvm::SmallVector<Reader> readers;
  llvm::SmallVector<std::optional<net::Box>> boxes;
  llvm::DenseSet<mlir::Value> variant, epilogue;
  llvm::DenseMap<mlir::Value, std::optional<StridedView>> views;
  /// The positions that `resolve` has worked out, by its arguments.
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, char>, Bounded> resolved;
  llvm::SmallVector<Scalars, 1> rowStatistics;
  /// The four words that neighbouring random elements share.
  llvm::DenseMap<std::pair<mlir::Operation *, AffineExpr>,
                 std::array<Scalar, 4>>
      draws;
  std::map<llvm::SmallVector<const void *, 8>, Scalar> emitted;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_ELEMENTEMITTER_H
