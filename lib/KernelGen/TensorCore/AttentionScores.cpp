//===- AttentionScores.cpp - Where a step's scores lie, and which count ---===//

#include "AttentionScores.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

AttentionScores::AttentionScores(BlockBuilder &builder,
                                 const AttentionLayout &layout)
    : b(builder), layout(layout), problem(layout.problem),
      type(RegistersType::get(
          {layout.schedule.getRows(), layout.schedule.getKeys()},
          b.getF32Type(),
          MmaLayoutAttr::get(b.getContext(), layout.roles.consumers))) {
  if (Value own = problem.op.getMask())
    mask = view(b.getTensor(own));
}

Value AttentionScores::view(Value tensor) {
  return b.view(tensor, {problem.batches, problem.rows, problem.keys},
                Outside::Never, [&](IndexSpace &, IndexRef at) {
                  return unbroadcast(problem.getIndex(at[0], at[1], at[2]),
                                     shapeOf(tensor));
                });
}

Index AttentionScores::locate(const AttentionTask &task, AffineExpr step) {
  AffineExpr own = task.firstStep + step;
  if (!b.getSpace().getRange(own).isWithin(layout.allSteps))
    own = b.bind(b.materialize(own), layout.allSteps);
  return {task.batch, task.row, own * type.getColumns()};
}

Value AttentionScores::requestMask(const AttentionTask &task, IndexRef corner) {
  return mask && !task.firstClear ? b.load(mask, corner, type) : Value();
}

/// Most steps lie within the range that all queries see, and need no mask.
BlockBuilder::Tiles AttentionScores::hide(const AttentionTask &task,
                                          IndexRef corner, Value seen,
                                          ValueRange tiles, double filler) {
  auto hideAll = [&]() -> BlockBuilder::Tiles {
    if (mask && !seen)
      seen = b.load(mask, corner, type);
    return llvm::map_to_vector(tiles, [&](Value tile) {
      if (mask)
        tile = b.map({tile, seen}, [&](const Scalars &v) {
          return selectIf(v[1], v[0], filler);
        });
      return b.maskColumns(tile, corner.back(), problem.liveKeys, filler);
    });
  };
  AffineExpr end = corner.back() + type.getColumns();
  Scalar isClear;
  if (task.firstClear)
    isClear = both(task.firstClear < b.compute(corner.back() + 1),
                   b.compute(end - 1) < task.endClear);
  else if (!mask && layout.allSteps > 1 && problem.liveKeys != problem.keys)
    isClear = b.compute(end - 1) < b.getSize(problem.liveKeys);
  else if (!mask && layout.allSteps > 1 &&
           problem.keys % type.getColumns() != 0)
    isClear = b.isBelow(end, problem.keys + 1);
  else if (!mask && layout.allSteps > 1)
    return tiles;
  return isClear ? b.choose(isClear, tiles, hideAll) : hideAll();
}
