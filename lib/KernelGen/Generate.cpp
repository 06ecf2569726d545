//===- Generate.cpp - From a kernel to the program of its threads ---------===//

#include "Generators.h"
#include "ferrule/KernelGen/Passes.h"
#include "ferrule/Schedule/Schedules.h"

#include "mlir/IR/Threading.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILEGENERATE
#include "ferrule/KernelGen/Passes.h.inc"
} // namespace ferrule

/// Declares, just before `kernel`, the function that will replace it.
static FuncOp declare(KernelOp kernel) {
  OpBuilder builder(kernel);
  StringRef family = TypeSwitch<Attribute, StringRef>(kernel.getSchedule())
                         .Case([](StreamAttr) { return "stream"; })
                         .Case([](GemmAttr gemm) {
                           return gemm.getStrict() ? "tiled" : "tensor";
                         })
                         .Default(StringRef("generic"));
  auto func =
      FuncOp::create(builder, kernel.getLoc(), kernel.getSymName(), family, 1,
                     warpSize, 1, 0, 1, nullptr, 0, nullptr, nullptr, 0);
  if (size_t count = net::getDims(kernel).size())
    func.setSizes(count);
  if (net::ContractOp op = Anchors(*kernel.getBody()).contraction) {
    func.setFlops(llvm::SaturatingMultiply<uint64_t>(
        2 * net::sizeOf(op), llvm::product_of(op.getOver())));
    func.setFactors(net::elementOf(op));
  }
  Block &entry = func.getRegion().emplaceBlock();
  auto addBuffer = [&](Type type) {
    auto shaped = cast<ShapedType>(type);
    entry.addArgument(
        getBufferType(shaped.getNumElements(), shaped.getElementType(), Global),
        kernel.getLoc());
  };
  Block &body = *kernel.getBody();
  llvm::for_each(body.getArgumentTypes(), addBuffer);
  llvm::for_each(body.back().getOperandTypes(), addBuffer);
  for (Scratch scratch : getScratch(body, kernel.getSchedule()))
    addBuffer(scratch.type);
  return func;
}

static LogicalResult define(FuncOp func, KernelOp kernel) {
  KernelBuilder builder(func);
  ValueRange buffers = func.getBody()->getArguments();
  ElementEmitter emitter(builder, kernel, buffers);
  // What a generator builds, it builds for its anchor.
  if (net::ContractOp contraction = emitter.getAnchors().contraction)
    builder.setLoc(contraction.getLoc());
  KernelContext context{
      builder, emitter,
      buffers.drop_front(kernel.getBody()->getNumArguments() +
                         emitter.getAnchors().results.size())};
  TypeSwitch<Attribute>(kernel.getSchedule())
      .Case<PointwiseAttr, TransposingAttr, RowsAttr, DirectAttr, StreamAttr,
            GemmAttr>([&](auto schedule) { generate(context, schedule); });
  if (builder.hasOverflowed())
    return emitError(kernel.getLoc(),
                     "an index here can reach 2^31, and kernels use 32 bits");

  IRRewriter rewriter(func.getContext());
  (void)runRegionDCE(rewriter, func.getRegion());
  return success();
}

namespace {
struct TileGenerate : ferrule::impl::TileGenerateBase<TileGenerate> {
  void runOnOperation() override {
    SmallVector<std::pair<FuncOp, KernelOp>> work;
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(
              verifySchedule(kernel, *kernel.getBody(), kernel.getSchedule())))
        return signalPassFailure();
      work.emplace_back(declare(kernel), kernel);
    }
    if (failed(failableParallelForEach(&getContext(), work, [](auto pair) {
          return define(pair.first, pair.second);
        })))
      return signalPassFailure();
    for (KernelOp kernel : llvm::make_second_range(work))
      kernel.erase();
  }
};
} // namespace
