//===- ThreadLowering.h - What the two lowerings of a thread share --------===//

#ifndef FERRULE_LIB_CONVERSION_THREADLOWERING_H
#define FERRULE_LIB_CONVERSION_THREADLOWERING_H

#include "dialects/Tile/Tile.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

namespace ferrule {

/// Lowers the `tile.func`s of a module to the LLVM dialect. It handles control
/// flow, arithmetic and addressing; a target adds the rest with `on`.
class ThreadLowering {
public:
  using Rewriter = mlir::ConversionPatternRewriter;

  /// Buffers become pointers, in their memory space if `keepsSpaces`.
  ThreadLowering(mlir::ModuleOp module, bool keepsSpaces);

  static void getDependentDialects(mlir::DialectRegistry &registry);

  /// Replaces each `Op` by the op that
  /// `lower(op, operands, builder)` builds, or erases it if that is null.
  template <typename Op, typename Lower>
  void on(Lower lower) {
    patterns.add<Pattern<Op, Lower>>(converter, module.getContext(), lower);
  }

  /// Calls the external function `name`. `result` may be null.
  mlir::Operation *call(mlir::ImplicitLocOpBuilder &builder,
                        llvm::StringRef name, mlir::Type result,
                        mlir::ValueRange arguments);
  mlir::TypeConverter &getConverter() { return converter; }
  mlir::Type convert(mlir::Type type) { return converter.convertType(type); }

  /// The address of element `index` of a buffer that had `type`.
  static mlir::Value getAddress(mlir::ImplicitLocOpBuilder &builder,
                                mlir::MemRefType type, mlir::Value buffer,
                                mlir::Value index);
  static mlir::Value integer(mlir::ImplicitLocOpBuilder &builder,
                             int64_t value) {
    return mlir::LLVM::ConstantOp::create(builder, builder.getI32Type(), value);
  }
  static int64_t getWidth(mlir::Type access);
  static unsigned getAlignment(mlir::Type access);

  /// Builds the function that replaces a `tile.func`, with an entry block, and
  /// returns the pointers to its buffers.
  using Declare = llvm::function_ref<llvm::SmallVector<mlir::Value>(
      tile::FuncOp, mlir::ImplicitLocOpBuilder &)>;
  llvm::LogicalResult run(Declare declare);

private:
  template <typename Op, typename Lower>
  struct Pattern : mlir::OpConversionPattern<Op> {
    Pattern(const mlir::TypeConverter &converter, mlir::MLIRContext *context,
            Lower lower)
        : mlir::OpConversionPattern<Op>(converter, context, /*benefit=*/2),
          lower(lower) {}

    llvm::LogicalResult matchAndRewrite(Op op, Op::Adaptor operands,
                                        Rewriter &rewriter) const override {
      mlir::ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
      if (mlir::Operation *replacement = lower(op, operands, builder))
        rewriter.replaceOp(op, replacement);
      else
        rewriter.eraseOp(op);
      return llvm::success();
    }

    Lower lower;
  };

  template <typename Op>
  void callLibdevice(llvm::StringRef name);

  mlir::ModuleOp module;
  mlir::LLVMTypeConverter converter;
  mlir::RewritePatternSet patterns;
};

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_THREADLOWERING_H
