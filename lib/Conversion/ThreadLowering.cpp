//===- ThreadLowering.cpp - What the two lowerings of a thread share ------===//

#include "ThreadLowering.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace ferrule;

ThreadLowering::ThreadLowering(ModuleOp module, bool keepsSpaces)
    : module(module), converter(module.getContext()),
      patterns(module.getContext()) {
  converter.addConversion([=](MemRefType type) {
    return LLVM::LLVMPointerType::get(
        type.getContext(), keepsSpaces ? type.getMemorySpaceAsInt() : 0);
  });
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);

  // At the top of its function, LLVM turns such an array into registers.
  on<tile::AccumulatorOp>(
      [this](tile::AccumulatorOp op, auto, ImplicitLocOpBuilder &b) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToStart(
            &op->getParentOfType<LLVM::LLVMFuncOp>().front());
        return LLVM::AllocaOp::create(
            b, convert(op.getType()), op.getType().getElementType(),
            integer(b, op.getType().getNumElements()), tile::vectorBytes);
      });
  callLibdevice<math::ExpOp>("__nv_expf");
  callLibdevice<math::ExpM1Op>("__nv_expm1f");
  callLibdevice<math::LogOp>("__nv_logf");
  callLibdevice<math::Log1pOp>("__nv_log1pf");
  callLibdevice<math::SinOp>("__nv_sinf");
  callLibdevice<math::CosOp>("__nv_cosf");
  callLibdevice<math::TanOp>("__nv_tanf");
  callLibdevice<math::TanhOp>("__nv_tanhf");
  callLibdevice<math::ErfOp>("__nv_erff");
  callLibdevice<math::ErfcOp>("__nv_erfcf");
  callLibdevice<math::RsqrtOp>("__nv_rsqrtf");
  callLibdevice<math::PowFOp>("__nv_powf");
  callLibdevice<arith::RemFOp>("__nv_fmodf");
}

void ThreadLowering::getDependentDialects(DialectRegistry &registry) {
  registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
}

template <typename Op>
void ThreadLowering::callLibdevice(StringRef name) {
  on<Op>([this, name](Op op, auto operands, ImplicitLocOpBuilder &builder) {
    return call(builder, name, op.getType(), operands.getOperands());
  });
}

Operation *ThreadLowering::call(ImplicitLocOpBuilder &builder, StringRef name,
                                Type result, ValueRange arguments) {
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto atTop = OpBuilder::atBlockBegin(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        atTop, module.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(module.getContext()),
            llvm::to_vector(arguments.getTypes())));
  }
  assert(llvm::equal(callee.getArgumentTypes(), arguments.getTypes()) &&
         "all calls of a function agree on its type");
  return LLVM::CallOp::create(builder, callee, arguments);
}

Value ThreadLowering::getAddress(ImplicitLocOpBuilder &builder, MemRefType type,
                                 Value buffer, Value index) {
  // LLVM has no 8-bit floats.
  Type element = net::isByte(type.getElementType()) ? builder.getI8Type()
                                                    : type.getElementType();
  return LLVM::GEPOp::create(builder, buffer.getType(), element, buffer,
                             ValueRange(index));
}

int64_t ThreadLowering::getWidth(Type access) {
  auto vector = dyn_cast<VectorType>(access);
  return vector ? vector.getNumElements() : 1;
}

unsigned ThreadLowering::getAlignment(Type access) {
  return getWidth(access) * net::bytesOf(getElementTypeOrSelf(access));
}

LogicalResult ThreadLowering::run(Declare declare) {
  SmallVector<Operation *> functions;
  for (auto func : llvm::make_early_inc_range(module.getOps<tile::FuncOp>())) {
    ImplicitLocOpBuilder builder(func.getLoc(), func);
    SmallVector<Value> pointers = declare(func, builder);
    for (auto [buffer, pointer] :
         llvm::zip_equal(func.getBody()->getArguments(), pointers))
      buffer.replaceAllUsesWith(
          UnrealizedConversionCastOp::create(builder, buffer.getType(), pointer)
              .getResult(0));
    Block *entry = builder.getInsertionBlock();
    entry->getOperations().splice(entry->end(),
                                  func.getBody()->getOperations());
    LLVM::ReturnOp::create(builder, ValueRange());
    functions.push_back(entry->getParentOp());
    func.erase();
  }

  ConversionTarget target(*module.getContext());
  target.addLegalOp<UnrealizedConversionCastOp>();
  target.addLegalDialect("llvm", "nvvm");
  ConversionConfig config;
  config.allowPatternRollback = false;
  if (failed(
          applyFullConversion(functions, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}
