//===- Dims.h - Dimensions whose size is known only at run time -----------===//

#ifndef FERRULE_DIALECTS_NET_DIMS_H
#define FERRULE_DIALECTS_NET_DIMS_H

#include "dialects/Net/Net.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule::net {

/// On a port or an op, the name of each axis; on a model, each name's range.
inline constexpr llvm::StringLiteral dimsAttribute = "net.dims";
inline constexpr llvm::StringLiteral rangesAttribute = "net.ranges";
/// On a module that `--net-resize` has been through, its dimensions.
inline constexpr llvm::StringLiteral sizesAttribute = "net.sizes";
/// On an anchor or a yield, the dimension that leads each axis of its work.
inline constexpr llvm::StringLiteral leadsAttribute = "net.leads";

struct Dim {
  llvm::StringRef name;
  int64_t least = 1, most = 1, multiple = 1;
  /// The default size, and that which the model was written and is tuned for.
  int64_t size = 1, written = 1;
  /// Whether some op adds up along it. What lies beyond its size then matters.
  bool isSummed = false;
};
using Dims = llvm::SmallVector<Dim, 0>;

/// The dimensions that a model's inputs name, sorted by name.
mlir::FailureOr<Dims> readDeclaredDims(mlir::func::FuncOp model);

/// The dimensions in the `net.sizes` of the module around `op`.
Dims getDims(mlir::Operation *op);
void setDims(mlir::Operation *module, llvm::ArrayRef<Dim> dims);

/// For an input that is expanded or a result that is cropped, the dimension of
/// each axis or -1. Empty for any other value.
ShapeRef getPortDims(mlir::Value value);

/// Checks the form of one of the attributes above.
llvm::LogicalResult verifyDimsAttribute(mlir::Operation *op,
                                        mlir::NamedAttribute attribute);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_DIMS_H
