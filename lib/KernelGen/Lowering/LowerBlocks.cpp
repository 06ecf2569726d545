//===- LowerBlocks.cpp - The pass that lowers block-level functions -------===//

#include "BlockLowering.h"
#include "ferrule/KernelGen/Passes.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILELOWERBLOCKS
#include "ferrule/KernelGen/Passes.h.inc"
} // namespace ferrule

/// Declares, just before `source`, the function that will replace it.
static FuncOp declare(FuncOp source) {
  FuncOp target = OpBuilder(source).cloneWithoutRegions(source);
  target.removeInvariantAttr();
  Block &entry = target.getRegion().emplaceBlock();
  for (BlockArgument tensor : source.getBody()->getArguments())
    entry.addArgument(
        getBufferType(net::sizeOf(tensor), net::elementOf(tensor), Global),
        tensor.getLoc());
  return target;
}

namespace {
struct TileLowerBlocks : ferrule::impl::TileLowerBlocksBase<TileLowerBlocks> {
  void runOnOperation() override {
    SmallVector<std::pair<FuncOp, FuncOp>> work;
    for (FuncOp func : getOperation().getOps<FuncOp>())
      if (func.isBlockLevel())
        work.emplace_back(func, declare(func));
    if (failed(failableParallelForEach(&getContext(), work, [](auto pair) {
          return BlockLowering(pair.first, pair.second).run();
        })))
      return signalPassFailure();
    for (FuncOp source : llvm::make_first_range(work))
      source.erase();
  }
};
} // namespace
