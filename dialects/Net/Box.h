//===- Box.h - The part of an index space that the present sizes fill -----===//

#ifndef FERRULE_DIALECTS_NET_BOX_H
#define FERRULE_DIALECTS_NET_BOX_H

#include "dialects/Net/Dims.h"

namespace ferrule::net {

/// On an anchor or a yield, the box of each axis of its work.
inline constexpr llvm::StringLiteral workAttribute = "net.work";
/// On a fusion or a kernel, the box that each input and then each result is
/// dense in. A load beyond it gives zero, and a store there does nothing.
inline constexpr llvm::StringLiteral boxesAttribute = "net.boxes";

/// Some of the indices below a capacity. An index is read as a number of mixed
/// radix, and lies in the box if each of its digits is below a size.
///
/// Counting through a box leaves out the holes, so the indices of `b` of 64
/// sequences of `n` of 512 tokens have `b * n` *places*.
class Box {
public:
  struct Digit {
    bool isWhole() const { return size == capacity; }
    bool operator==(const Digit &) const = default;

    int64_t capacity;
    Extent size;
  };
  /// A digit that is not whole, and the indices below each of its values.
  struct Part : Digit {
    bool operator==(const Part &) const = default;
    int64_t stride;
  };

  explicit Box(int64_t capacity = 1) : Box(capacity, capacity) {}
  Box(int64_t capacity, const Extent &size);
  /// The parts must lie apart, and within the capacity.
  static Box of(int64_t capacity, llvm::ArrayRef<Part> parts);
  static Box join(llvm::ArrayRef<Box> boxes);

  /// The slowest comes first.
  llvm::ArrayRef<Digit> getDigits() const { return digits; }
  llvm::SmallVector<Part, 2> getParts() const;
  int64_t getCapacity() const;
  /// The number of its places.
  Extent getSize() const;
  /// A number that its indices are below.
  Extent getEnd() const;

  bool isWhole() const;
  /// Whether it has no holes, so that places and indices are the same.
  bool isPrefix() const;
  bool operator==(const Box &) const = default;

  /// The runs of `length` indices that it reaches into.
  Box inRuns(int64_t length) const;
  /// A box that holds both.
  Box unite(const Box &other, const Ranges &ranges) const;

  mlir::ArrayAttr toAttribute(mlir::MLIRContext *context) const;
  static std::optional<Box> fromAttribute(mlir::Attribute attribute);

private:
  void append(const Digit &digit);

  llvm::SmallVector<Digit, 2> digits;
};

/// One for each axis.
using Boxes = llvm::SmallVector<Box, 0>;
Boxes getWholeBoxes(ShapeRef shape);
Boxes getBoxes(const Extents &extents, ShapeRef shape);
/// The elements that `op` is true for.
Boxes getBoxes(PresentOp op);

/// A contraction's result and sums, a row op's operand, an attention's scores,
/// or else nothing.
Shape getDomain(mlir::Operation *anchor);
/// The part of `domain` that `op` has to work on. Unless it is marked, all.
Boxes getWork(mlir::Operation *op, ShapeRef domain);
void setWork(mlir::Operation *op, llvm::ArrayRef<Box> work);

/// The box of a kernel's buffer of that `number`, unless it is whole.
std::optional<Box> findBox(mlir::Operation *kernel, size_t number);
/// The same for a value that may be an argument of a kernel.
std::optional<Box> findBox(mlir::Value value);

/// A `net.select` between a tensor and, beyond the present sizes, one number.
struct Mask {
  static std::optional<Mask> find(mlir::Value value);
  bool fillsWithZero() const { return filler == 0 && !std::signbit(filler); }

  mlir::Value input;
  Boxes kept;
  double filler;
};

/// Checks one of the attributes above.
llvm::LogicalResult verifyBoxesAttribute(mlir::Operation *op,
                                         mlir::NamedAttribute attribute);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_BOX_H
