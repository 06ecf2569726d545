//===- Memory.h - Loads and stores, as wide as alignment allows -----------===//

#ifndef FERRULE_LIB_KERNELGEN_MEMORY_H
#define FERRULE_LIB_KERNELGEN_MEMORY_H

#include "KernelBuilder.h"

#include <map>

namespace ferrule {

/// Reads a buffer that the kernel does not write.
///
/// Asked for an element, it loads the whole aligned vector around it and keeps
/// that. Generators can thus think in elements and still get wide loads.
class Reader {
public:
  /// A buffer of bytes holds conditions, unless its `meaning` is another type.
  Reader(KernelBuilder &builder, mlir::Value buffer, bool invariant,
         mlir::Type meaning = {})
      : builder(builder), buffer(buffer), invariant(invariant),
        meaning(meaning) {}

  /// Zero unless all `conditions` hold.
  Scalar read(AffineExpr offset, llvm::ArrayRef<Scalar> conditions = {});

  /// Starts to copy elements of a global buffer into shared memory of the
  /// thread's own, if they make up whole vectors. They may be read only after a
  /// `tile.copy_wait`.
  void stash(llvm::ArrayRef<AffineExpr> offsets);

private:
  /// A vector, and the place of an element in it.
  struct Lane {
    AffineExpr first;
    int64_t width, number;
  };
  Lane locate(AffineExpr offset);
  mlir::Value loadVector(Lane lane, Scalar condition);

  KernelBuilder &builder;
  mlir::Value buffer;
  bool invariant;
  mlir::Type meaning;
  std::map<llvm::SmallVector<const void *, 4>, mlir::Value> vectors;
  /// The shared buffer and offset of each stashed vector.
  llvm::DenseMap<AffineExpr, std::pair<mlir::Value, AffineExpr>> stashed;
};

/// Loads one element afresh.
Scalar load(KernelBuilder &builder, mlir::Value buffer, AffineExpr offset);

struct Write {
  AffineExpr offset;
  Scalar value;
};

/// Stores elements if `condition` holds, adjacent ones together.
void store(KernelBuilder &builder, mlir::Value buffer,
           llvm::ArrayRef<Write> writes, Scalar condition = {});

/// Whether this is the last of `count` blocks to arrive at the counter of its
/// `team`. That one sees what all have stored. The whole block takes part.
Scalar isLastToArrive(KernelBuilder &builder, mlir::Value counters,
                      AffineExpr team, int64_t count);

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_MEMORY_H
