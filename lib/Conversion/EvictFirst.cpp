//===- EvictFirst.cpp - Loads whose lines should leave L2 first -----------===//

#include "EvictFirst.h"

#include "InlinePTX.h"
#include "ferrule/Analysis/CacheHints.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

/// The buffer that `op` reads, if it is a kind of load that takes a hint.
static Value findSource(FuncOp func, Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return load.getInvariant() &&
                   ThreadLowering::getAlignment(load.getType()) == vectorBytes
               ? load.getBuffer()
               : Value();
  if (auto copy = dyn_cast<CopyAsyncOp>(op))
    return copy.getSource();
  if (auto copy = dyn_cast<BulkLoadOp>(op))
    return func.getBody()->getArgument(
        func.getTensorMaps()[copy.getMap()].getArgument());
  return nullptr;
}

void ferrule::markEvictFirst(ModuleOp module) {
  for (FuncOp func : module.getOps<FuncOp>())
    if (auto listed =
            func->getAttrOfType<DenseI64ArrayAttr>(evictFirstAttribute))
      func.walk([&](Operation *op) {
        Value source = findSource(func, op);
        while (source &&
               isa_and_present<SliceOp, FarSliceOp>(source.getDefiningOp()))
          source = source.getDefiningOp()->getOperand(0);
        if (auto argument = dyn_cast_if_present<BlockArgument>(source);
            argument &&
            llvm::is_contained(listed.asArrayRef(), argument.getArgNumber()))
          op->setAttr(evictFirstAttribute, UnitAttr::get(op->getContext()));
      });
}

Value ferrule::buildCachePolicy(ImplicitLocOpBuilder &b, Operation *op) {
  if (!op->hasAttr(evictFirstAttribute))
    return nullptr;
  return applyInstruction(
      b, b.getI64Type(), "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;",
      "=l", {});
}
