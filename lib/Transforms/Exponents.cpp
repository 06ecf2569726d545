//===- Exponents.cpp - Values that end up in an exponential ---------------===//

#include "ferrule/Transforms/Exponents.h"

using namespace mlir;
using namespace ferrule::net;

static void collect(Block &block, DenseSet<Value> &exponents) {
  auto passOn = [&](ValueRange from, ValueRange to) {
    for (auto [later, earlier] : llvm::zip_equal(from, to))
      if (exponents.contains(later))
        exponents.insert(earlier);
  };
  for (Operation &op : llvm::reverse(block)) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      Block &body = *fusion.getBody();
      passOn(fusion.getResults(), body.back().getOperands());
      collect(body, exponents);
      passOn(body.getArguments(), fusion.getInputs());
    } else if (isa<SoftmaxOp, SoftmaxStatisticsOp, ExpOp>(op) ||
               // A table of scores is stored, and may be far larger than what
               // is read of it.
               (((isPointwise(&op) && !isa<GatherOp>(op)) ||
                 isa<ReduceOp>(op)) &&
                exponents.contains(op.getResult(0)))) {
      for (Value operand : op.getOperands())
        if (isWideFloat(elementOf(operand)))
          exponents.insert(operand);
    }
  }
}

DenseSet<Value> ferrule::findExponents(Block &block) {
  DenseSet<Value> exponents;
  collect(block, exponents);
  return exponents;
}
