//===- FusionEmitter.h - A fusion's epilogue, element by element ----------===//

#ifndef FERRULE_LIB_KERNELGEN_FUSIONEMITTER_H
#define FERRULE_LIB_KERNELGEN_FUSIONEMITTER_H

#include "ElementEmitter.h"

namespace ferrule {

/// For generators that write one thread's program: also runs the epilogue
/// forward from an anchor's element, and stores the results.
class FusionEmitter : public ElementEmitter {
public:
  FusionEmitter(KernelBuilder &builder, tile::KernelOp kernel);

  const Anchors &getAnchors() const { return anchors; }
  /// The buffers that follow the kernel's results.
  mlir::ValueRange getScratch() const {
    return outputs.drop_front(anchors.results.size());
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
    /// Of an anchor whose epilogue has a `net.swap`, the element that it
    /// brings.
    Scalar partner = {};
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

private:
  /// Where the element `index` of one of the kernel's results is stored.
  Bounded locateResult(size_t result, net::IndexRef index);
  std::optional<Outlet> reach(size_t result, mlir::Value anchor,
                              net::IndexRef start);
  void store(llvm::ArrayRef<Outlet> outlets, Scalar condition);

  Anchors anchors;
  mlir::ValueRange outputs;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_FUSIONEMITTER_H
