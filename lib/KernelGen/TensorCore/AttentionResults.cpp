//===- AttentionResults.cpp - From a task's sums to the kernel's results --===//

#include "AttentionResults.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

static bool isLogSumExp(Value value) {
  return value.getDefiningOp<AttentionOp>() &&
         cast<OpResult>(value).getResultNumber() == 1;
}

Value AttentionResults::view(Value member, Value tensor) {
  Value anchor = isLogSumExp(member) ? member : problem.op.getResult();
  return viewByAnchor(
      b, anchor, member, tensor,
      {problem.parts * problem.sums * problem.batches, problem.rows,
       shapeOf(anchor).back()},
      [&](IndexRef at) { return problem.getResultIndex(at[0], at[1], at[2]); });
}

AttentionResults::AttentionResults(BlockBuilder &builder,
                                   const AttentionLayout &layout,
                                   const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem) {
  SmallVector<Value> ends;
  for (auto [number, result] : llvm::enumerate(anchors.results)) {
    Value stored = view(result, b.getResult(number));
    if (isLogSumExp(result)) {
      logSumExp = stored;
      continue;
    }
    ends.push_back(result);
    results.push_back(stored);
  }
  epilogue.emplace(
      b, problem.op.getResult(), ends,
      [&](Value member, Value tensor) { return view(member, tensor); });
  if (layout.schedule.getDrain() != Drain::Bulk || !problem.bulkResult)
    return;
  staging = b.allocStaging(
      *problem.bulkResult,
      {layout.pieces, layout.schedule.getRows(), layout.pieceColumns});
  descriptor = b.describeResult(0, *problem.bulkResult);
}

void AttentionResults::store(const AttentionTask &task, int64_t number,
                             Value sum, function_ref<Value(Value)> finish) {
  AffineExpr batch = (task.part + number) * problem.batches + task.batch;
  int64_t pieces = llvm::divideCeilSigned(problem.width, layout.pieceColumns);
  for (int64_t piece : llvm::seq(pieces)) {
    int64_t column = piece * layout.pieceColumns;
    Index corner{batch, task.row, b.index(column)};
    Value own = finish(b.extract(
        sum, {0, column}, {layout.schedule.getRows(), layout.pieceColumns}));
    SmallVector<Value> finished =
        epilogue->apply(own, epilogue->loadInputs(corner, registersOf(own)));
    for (auto [index, tile, result] : llvm::enumerate(finished, results))
      if (index == 0 && descriptor)
        b.bulkStore(tile, descriptor, corner, staging,
                    (task.number * problem.sums + number) * pieces + piece);
      else
        b.store(tile, result, corner);
  }
}
