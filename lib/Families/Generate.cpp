//===- Generate.cpp - From a kernel to its program ------------------------===//

#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILEGENERATE
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// Declares, just before `kernel`, the function that will replace it.
static FuncOp declare(KernelOp kernel) {
  OpBuilder builder(kernel);
  StringRef family =
      findFamily(kernel.getSchedule())
          ->getKernelKind(Anchors(*kernel.getBody()), kernel.getSchedule());
  auto func =
      FuncOp::create(builder, kernel.getLoc(), kernel.getSymName(), family);
  if (size_t count = net::getDims(kernel).ranges.size())
    func.setSizes(count);
  func->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
  for (net::ContractOp op : kernel.getOps<net::ContractOp>()) {
    func.setFlops(llvm::SaturatingMultiplyAdd<uint64_t>(
        2 * net::sizeOf(op), llvm::product_of(op.getOver()), func.getFlops()));
    func.setFactors(net::elementOf(op.getLhs()));
  }
  for (net::Attending op : kernel.getOps<net::Attending>()) {
    int64_t terms =
        net::shapeOf(op.getKey()).back() + net::shapeOf(op.getValue()).back();
    if (isa<net::AttentionGradientOp>(op))
      terms += terms / 2 * std::ssize(op.getYields());
    func.setFlops(2 * net::sizeOf(op.getScores()) * terms);
    func.setFactors(net::elementOf(op.getQuery()));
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
          auto [func, kernel] = pair;
          return findFamily(kernel.getSchedule())->generate(func, kernel);
        })))
      return signalPassFailure();
    for (KernelOp kernel : llvm::make_second_range(work)) {
      // Each launch has its own copy of a handwritten kernel by now.
      if (auto written = dyn_cast<HandwrittenAttr>(kernel.getSchedule()))
        if (Operation *original =
                getOperation().lookupSymbol(written.getKernel()))
          original->erase();
      kernel.erase();
    }
  }
};
} // namespace
