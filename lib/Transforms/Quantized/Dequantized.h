//===- Dequantized.h - Tensors that are made of 8-bit codes ---------------===//

#ifndef FERRULE_LIB_TRANSFORMS_QUANTIZED_DEQUANTIZED_H
#define FERRULE_LIB_TRANSFORMS_QUANTIZED_DEQUANTIZED_H

#include "ferrule/Analysis/IndexSpace.h"
#include "ferrule/Transforms/TensorBuilder.h"

namespace ferrule {

/// A tensor as `(codes - zero) * scale`, however that is spelt.
struct Dequantized {
  /// Builds the parts of `value` with `b`, through any views and concats. A
  /// rounding on the way is dropped if it is to the type of `value`.
  static std::optional<Dequantized> find(TensorBuilder &b, mlir::Value value);

  bool hasIntegers() const { return net::elementOf(codes).isInteger(); }
  bool hasFourBits() const {
    return hasIntegers() && range.max - range.min < 16;
  }
  /// The most that an integer code can differ from its zero point.
  int64_t getReach() const {
    return std::max(range.max - zeroRange.min, zeroRange.max - range.min);
  }
  /// Whether the zero point and the scale of element `index` are the same
  /// wherever `dims` are in their ranges.
  bool isUniform(IndexSpace &space, net::IndexRef index,
                 net::IndexRef dims) const;

  /// Bytes, in the tensor's shape.
  mlir::Value codes;
  /// Each is null, or broadcasts to that shape. The zero points are i32.
  mlir::Value zero = nullptr, scale = nullptr;
  Interval range = {0, 0}, zeroRange = {0, 0};
};

/// Whether `value` is made of codes.
bool hasCodes(mlir::Value value);

/// Whether a concat of two tensors would keep whatever codes they have as they
/// are.
bool areCodedAlike(mlir::Value first, mlir::Value second);

/// A tensor of `shape` with the elements of `part`, a zero point or a scale,
/// that go with the elements of the whole that `map` gives. A scalar stays one.
mlir::Value gatherPart(TensorBuilder &b, mlir::Value part, mlir::AffineMap map,
                       net::ShapeRef shape);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_QUANTIZED_DEQUANTIZED_H
