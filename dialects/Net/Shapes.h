//===- Shapes.h - Shape rules and index arithmetic that ops share ---------===//

#ifndef FERRULE_DIALECTS_NET_SHAPES_H
#define FERRULE_DIALECTS_NET_SHAPES_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/ValueRange.h"

namespace ferrule::net {

using Shape = llvm::SmallVector<int64_t, 6>;
using ShapeRef = llvm::ArrayRef<int64_t>;
/// One expression per dimension of a tensor.
using Index = llvm::SmallVector<mlir::AffineExpr, 6>;
using IndexRef = llvm::ArrayRef<mlir::AffineExpr>;
/// Where to report an error. Builders infer types without one.
using ErrorLoc = std::optional<mlir::Location>;

bool isWithinLimits(ShapeRef shape);
bool isWithinLimits(mlir::Type type);
bool isWithinLimits(mlir::Attribute integers);
/// Whether net ops can work on values of `type`.
bool isTensorOfNet(mlir::Type type);

inline mlir::RankedTensorType typeOf(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline ShapeRef shapeOf(mlir::Value value) { return typeOf(value).getShape(); }
inline int64_t rankOf(mlir::Value value) { return typeOf(value).getRank(); }
inline int64_t sizeOf(mlir::Value value) {
  return typeOf(value).getNumElements();
}
inline mlir::Type elementOf(mlir::Value value) {
  return typeOf(value).getElementType();
}
/// The bytes that one element takes in memory.
inline int64_t bytesOf(mlir::Type element) {
  return (element.getIntOrFloatBitWidth() + 7) / 8;
}
inline int64_t sizeInBytes(mlir::Value value) {
  return sizeOf(value) * bytesOf(elementOf(value));
}

inline bool isByte(mlir::Type element) {
  return element.getIntOrFloatBitWidth() == 8;
}
/// Whether it is a float that has arithmetic: f32, f16 or bf16.
inline bool isWideFloat(mlir::Type element) {
  return element.isFloat(32) || element.isFloat(16);
}

/// "[2, 3]", for diagnostics.
std::string describe(ShapeRef shape);

/// The axis counted from the front.
inline int64_t resolveAxis(int64_t axis, int64_t rank) {
  return axis < 0 ? axis + rank : axis;
}
/// Checks that the axes are distinct dimensions of a tensor of `rank`.
llvm::LogicalResult verifyAxes(ErrorLoc loc, ShapeRef axes, int64_t rank);

/// Checks that `map` takes an index of `domain` to `results` numbers, with
/// arithmetic that kernels can do.
llvm::LogicalResult verifyIndexMap(mlir::Operation *op, mlir::AffineMap map,
                                   ShapeRef domain, int64_t results);

llvm::LogicalResult verifyEpsilon(ErrorLoc loc, const llvm::APFloat &epsilon);

/// Checks that the values which are present have one element type.
llvm::LogicalResult verifySameElements(ErrorLoc loc, mlir::ValueRange values);

mlir::FailureOr<Shape> broadcastShapes(ErrorLoc loc, ShapeRef a, ShapeRef b);

/// Appends the tensor of `shape` and `element`, if that is a legal type.
llvm::LogicalResult inferTensor(ErrorLoc loc, ShapeRef shape,
                                mlir::Type element,
                                llvm::SmallVectorImpl<mlir::Type> &types);
llvm::LogicalResult inferArithmetic(ErrorLoc loc, mlir::ValueRange operands,
                                    llvm::SmallVectorImpl<mlir::Type> &types);
llvm::LogicalResult inferComparison(ErrorLoc loc, mlir::ValueRange operands,
                                    llvm::SmallVectorImpl<mlir::Type> &types);
llvm::LogicalResult inferSelection(ErrorLoc loc, mlir::ValueRange operands,
                                   llvm::SmallVectorImpl<mlir::Type> &types);

/// The index (d0, d1, ...).
Index identityIndex(mlir::MLIRContext *context, int64_t rank);
/// The row-major offset of `index` in `shape`.
mlir::AffineExpr linearize(mlir::MLIRContext *context, IndexRef index,
                           ShapeRef shape);
/// The index in `shape` of a row-major offset that lies within it.
Index delinearize(mlir::AffineExpr offset, ShapeRef shape);
/// The element of an operand of `shape` that is broadcast to `index`.
Index unbroadcast(IndexRef index, ShapeRef shape);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_SHAPES_H
