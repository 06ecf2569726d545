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
  /// `buffers` are the kernel's inputs followed by its results.
  ElementEmitter(KernelBuilder &builder, tile::KernelOp kernel,
                 mlir::ValueRange buffers);

  const Anchors &getAnchors() const { return anchors; }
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

  /// The number of the kernel's argument that holds an input or the result.
  unsigned getArgument(mlir::Value tensor) const;

  /// Has an op of the epilogue take `value` for `operand` from now on.
  void supply(mlir::OpOperand *operand, Scalar value) {
    supplied[operand] = value;
  }

  /// An element of one of the kernel's results, if `inside` holds.
  struct Outlet {
    size_t result;
    Write write;
    Scalar inside;
  };
  /// An element of a value in an epilogue. At the epilogue's end, it has the
  /// elements of the `others` among the results that come of the same sum.
  struct Element {
    net::Index index;
    Scalar value;
    llvm::SmallVector<Outlet, 0> others = {};
  };

  /// Runs the epilogue from `anchor`'s `element` as far as `target`. Given an
  /// element with no value yet, it only loads what else that will need.
  Element advance(mlir::Operation *anchor, const Element &element,
                  mlir::Value target);

  /// Within `body`, `advance` loads only what is invariant, so that it may come
  /// before the wait.
  void loadEarly(llvm::function_ref<void()> body);

  /// Runs the whole epilogue on `anchor`'s `elements`, and stores the results
  /// if `condition` holds.
  void finish(mlir::Operation *anchor, llvm::ArrayRef<Element> elements,
              Scalar condition);
  void storeResults(llvm::ArrayRef<Element> elements, Scalar condition);
  void storeOthers(llvm::ArrayRef<Element> elements, Scalar condition);

private:
  /// Where the element at a simplified index is kept, once it is built.
  Scalar &recall(mlir::Value value, net::IndexRef simple);
  Scalar emitOp(mlir::Operation *op, net::IndexRef index);
  Scalar emitElementwise(net::Elementwise op, net::IndexRef index);
  Scalar emitGather(net::GatherOp op, net::IndexRef index);
  Scalar emitRandom(net::RandomOp op, net::IndexRef index);
  Scalar emitConcat(net::ConcatOp op, net::IndexRef index);
  /// The elements at `run`, which all lie in one of `inputs`.
  Scalars chooseInput(mlir::ValueRange inputs, int64_t axis,
                      llvm::SmallVector<net::Index> run);
  std::optional<Outlet> reach(size_t result, mlir::Value anchor,
                              net::IndexRef start);
  /// `value` as a view of an input, if a load that is skipped gives `outside`.
  std::optional<StridedView> findSkippable(mlir::Value value, double outside);
  /// Where an element of an input or a result lies, if it does.
  Bounded offsetOf(mlir::Value value, net::IndexRef index);
  void store(llvm::ArrayRef<Outlet> outlets, Scalar condition);

  KernelBuilder &builder;
  Anchors anchors;
  mlir::ValueRange buffers, outputs;
  llvm::SmallVector<Reader> readers;
  llvm::DenseSet<mlir::Value> variant, epilogue;
  llvm::DenseMap<mlir::Value, std::optional<StridedView>> views;
  /// The four words that neighbouring random elements share.
  llvm::DenseMap<std::pair<mlir::Operation *, AffineExpr>,
                 std::array<Scalar, 4>>
      draws;
  /// What the anchor at hand has computed for the element at hand.
  Scalar anchorValue;
  bool isEarly = false;
  llvm::DenseMap<mlir::OpOperand *, Scalar> supplied;
  std::map<llvm::SmallVector<const void *, 8>, Scalar> emitted;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_ELEMENTEMITTER_H
