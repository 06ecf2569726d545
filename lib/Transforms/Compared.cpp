//===- Compared.cpp - Values whose every bit matters ----------------------===//

#include "Compared.h"

#include "ferrule/Transforms/Fusions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Whether each element that `op` gives is one that it was given.
static bool picksElements(Operation &op) {
  std::optional<ReduceKind> kind =
      TypeSwitch<Operation *, std::optional<ReduceKind>>(&op)
          .Case<ReduceOp, ScanOp, ReduceBagsOp>(
              [](auto reduction) { return reduction.getKind(); })
          .Default(std::nullopt);
  return kind == ReduceKind::Max || kind == ReduceKind::Min ||
         isa<View, ConcatOp, GatherOp, CastOp, SelectOp, MaxOp, MinOp>(op);
}

DenseSet<Value> ferrule::findCompared(Block &block) {
  auto isConstant = [](Value value) {
    return isa_and_present<ConstantOp>(skipViews(value).getDefiningOp());
  };
  DenseSet<Value> compared;
  for (Operation &op : llvm::reverse(block)) {
    bool compares =
        isa<CompareOp>(op) && llvm::none_of(op.getOperands(), isConstant);
    if (compares || (picksElements(op) && compared.contains(op.getResult(0))))
      compared.insert_range(op.getOperands());
  }
  return compared;
}
