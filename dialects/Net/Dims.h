//===- Dims.h - Dimensions whose size is known only at run time -----------===//

#ifndef FERRULE_DIALECTS_NET_DIMS_H
#define FERRULE_DIALECTS_NET_DIMS_H

#include "dialects/Net/Net.h"
#include "ferrule/Support/Extent.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::net {

/// On a port or an op, the extent of each axis.
inline constexpr llvm::StringLiteral dimsAttribute = "net.dims";
/// On a model, each dimension's range, and the conditions under which it runs.
inline constexpr llvm::StringLiteral rangesAttribute = "net.ranges";
inline constexpr llvm::StringLiteral whenAttribute = "net.when";
/// On a module that `--net-resize` has been through, its dimensions.
inline constexpr llvm::StringLiteral sizesAttribute = "net.sizes";

/// A model's named dimensions. Kernels and artifacts number them by name.
struct Dims {
  /// Vectors of any type fit a multiple of this.
  static constexpr int64_t alignment = 8;

  bool empty() const { return ranges.empty(); }
  /// What `extent` comes to at `sizes`.
  int64_t evaluate(const Extent &extent) const;
  /// `extent` in its simplest form, given all that is known of the dimensions.
  Extent simplify(const Extent &extent) const;
  /// Reads an extent of these dimensions.
  std::optional<Extent> parse(llvm::StringRef text) const;

  /// Each size as NAME=SIZE.
  std::vector<std::string> listSizes() const;

  Ranges ranges;
  /// Those that the model is written for or, once resized, scheduled for.
  std::map<std::string, int64_t, std::less<>> sizes;
  /// The dimensions that are multiples of `alignment`.
  std::set<std::string, std::less<>> aligned;
};

/// The dimensions that a model's inputs name.
mlir::FailureOr<Dims> readDeclaredDims(mlir::func::FuncOp model);
/// The same over all its branches, with `sizes`, each NAME=SIZE, for the
/// written.
mlir::FailureOr<Dims> readDeclaredDims(mlir::ModuleOp model,
                                       llvm::ArrayRef<std::string> sizes = {});
/// The extents that `names`, which may be null, give a value of `shape`.
std::optional<Extents> readExtents(const Dims &dims, mlir::Attribute names,
                                   ShapeRef shape);
/// The reverse, with an empty string for each number in `shape`.
mlir::ArrayAttr spellExtents(mlir::MLIRContext *context, const Extents &extents,
                             ShapeRef shape);
/// An extent that the verifier has seen.
Extent getExtent(llvm::StringRef text);

/// Whether the module around `op` has a `net.sizes`, and the dimensions there.
bool hasDims(mlir::Operation *op);
Dims getDims(mlir::Operation *op);
/// Whether any of those has more than one size. One that only picks a branch
/// has not, and stands in the way of no optimisation.
bool sizesVary(mlir::Operation *op);
void setDims(mlir::Operation *module, const Dims &dims);

/// Checks the form of one of the attributes above.
llvm::LogicalResult verifyDimsAttribute(mlir::Operation *op,
                                        mlir::NamedAttribute attribute);
/// Checks that `text` is an extent and, once resized, one of the module's.
llvm::LogicalResult verifyExtent(mlir::Operation *op, llvm::StringRef text);

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_DIMS_H
