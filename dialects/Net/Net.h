//===- Net.h - The net dialect --------------------------------------------===//

#ifndef FERRULE_DIALECTS_NET_NET_H
#define FERRULE_DIALECTS_NET_NET_H

#include "dialects/Net/Scalar.h"
#include "dialects/Net/Shapes.h"
#include "ferrule/Support/Gpu.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <numbers>

#include "dialects/Net/NetDialect.h.inc"
#include "dialects/Net/NetEnums.h.inc"
#include "dialects/Net/NetInterfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/Net/NetOps.h.inc"

namespace ferrule::net {

/// The attribute that names a model's input or output.
inline constexpr llvm::StringLiteral nameAttribute = "net.name";
/// The attribute that makes a result the next value of a state.
inline constexpr llvm::StringLiteral updatesAttribute = "net.updates";

/// The attribute that describes the GPU which a module is compiled for: a
/// `TargetAttr`, or the name of a target.
inline constexpr llvm::StringLiteral targetAttribute = "net.target";
/// The target of the module around `op`.
const Gpu &getTarget(mlir::Operation *op);

/// The attribute that asks a module's passes to lay out weights alike at all
/// sizes, so that its variants can share one copy.
inline constexpr llvm::StringLiteral sharingAttribute = "net.shares_weights";
bool sharesWeights(mlir::Operation *op);

/// `net.gelu_tanh` is `x sigmoid(geluGain (x + geluCubic x³))`.
inline constexpr double geluGain =
    2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double geluCubic = 0.044715;

/// Builds a constant of rank 0.
mlir::Value buildNumber(mlir::ImplicitLocOpBuilder &builder, mlir::Type element,
                        double number);
/// A constant with one value, which kernels hold as an immediate.
bool isSplat(mlir::Operation *op);
/// That value, if `value` is such a constant.
std::optional<double> getNumber(mlir::Value value);
/// `x` and `c`, if `value` is `x` times a constant `c` above zero.
std::optional<std::pair<mlir::Value, double>> findScaling(mlir::Value value);
/// Whether a kernel has the elements of `op` for nothing, and with no load.
bool isImmediate(mlir::Operation *op);

/// Whether `op` can give any one element from a few elements of its operands.
bool isPointwise(mlir::Operation *op);

/// Whether `op` sums up parts of a product, as a further result of its kernel.
bool isMoments(mlir::Operation *op);

/// Whether `op` is a contraction, a row op or an attention.
bool isAnchor(mlir::Operation *op);

/// Copies the ops of an isolated `body`, and returns what it yields.
llvm::SmallVector<mlir::Value> inlineBody(mlir::OpBuilder &builder,
                                          mlir::Block &body,
                                          mlir::ValueRange arguments);
/// Those of `values` that can have a gradient.
llvm::SmallVector<mlir::Value> selectFloats(mlir::ValueRange values);

/// The value in a fusion's body that becomes its `result`.
mlir::Value getYielded(mlir::OpResult result);
/// The op that places `value`, if that is a fusion's part of a larger tensor.
PlaceOp findPlace(mlir::Value value);
/// The table whose memory `value` takes over, if it comes of a `net.overwrite`
/// or of a fusion's.
mlir::Value findOverwritten(mlir::Value value);
/// The first of the values that lie in `value`'s memory in turn.
mlir::Value skipOverwrites(mlir::Value value);

/// The value that a reduction of `kind` may take in without changing.
double getNeutralValue(ReduceKind kind);
/// One step of such a reduction.
Scalar combine(ReduceKind kind, Scalar a, Scalar b);
/// Whether `op` is a row op that gives only a few numbers for each row.
bool isReduction(mlir::Operation *op);

/// The `axis` of `op`, counted from the front of its first operand.
template <typename Op>
int64_t axisOf(Op op) {
  return resolveAxis(static_cast<int64_t>(op.getAxis()),
                     rankOf(op->getOperand(0)));
}

} // namespace ferrule::net

#endif // FERRULE_DIALECTS_NET_NET_H
