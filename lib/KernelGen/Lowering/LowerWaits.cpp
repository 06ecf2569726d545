//===- LowerWaits.cpp - Asynchronous products that are under way ----------===//
//
// `wgmma`s are committed in groups, which end in order. Lowering keeps the list
// of those groups, and waits for no more of them than a read needs.
//
//===----------------------------------------------------------------------===//

#include "BlockLowering.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

void BlockLowering::commitProducts() {
  if (uncommitted.empty())
    return;
  WgmmaCommitOp::create(b);
  inFlight.push_back({uncommitted.takeVector()});
}

void BlockLowering::waitForProducts(size_t pending) {
  commitProducts();
  if (inFlight.size() <= pending)
    return;
  SmallVector<ProductGroup> done(ArrayRef(inFlight).drop_back(pending));
  inFlight.erase(inFlight.begin(), inFlight.end() - pending);

  SetVector<Value> complete;
  for (const ProductGroup &group : done)
    complete.insert_range(group.accumulators);
  for (const ProductGroup &group : inFlight)
    complete.set_subtract(group.accumulators);
  if (complete.empty())
    WgmmaWaitOp::create(b, Value(), pending);
  for (Value accumulators : complete)
    WgmmaWaitOp::create(b, accumulators, pending);
  for (const ProductGroup &group : done)
    for (auto [pipeline, iteration] : group.stages)
      release(*pipeline, iteration);
}

void BlockLowering::await(Value accumulators) {
  if (uncommitted.contains(accumulators))
    return settle();
  for (auto [later, group] : llvm::enumerate(llvm::reverse(inFlight)))
    if (llvm::is_contained(group.accumulators, accumulators)) {
      // ptxas would move the wait up, above the work that is meant to hide it.
      PinOp::create(b);
      return waitForProducts(later + (uncommitted.empty() ? 0 : 1));
    }
}
