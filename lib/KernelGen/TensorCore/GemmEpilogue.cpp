//===- GemmEpilogue.cpp - From a tile's accumulators to stored results ----===//
//
// A tile is finished in *pieces*, each one slab of a few columns, so that few
// registers are needed beside the accumulators.
//
//===----------------------------------------------------------------------===//

#include "GemmEpilogue.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

static Shape getPieceShape(const GemmLayout &layout) {
  return {layout.schedule.getConsumers() * wgmmaRows, layout.pieceColumns};
}

static AffineMapAttr getMap(unsigned dims, IndexRef results) {
  return AffineMapAttr::get(
      AffineMap::get(dims, 0, results, results.front().getContext()));
}

/// Pieces in the order of the result, padded so that a warp's accumulators fall
/// into different banks.
static SharedType getStagedPieces(BlockBuilder &b, const GemmLayout &layout) {
  Shape shape = getPieceShape(layout);
  Index at = identityIndex(b.getContext(), 3);
  AffineExpr row = at[1] % wgmmaRows;
  int64_t pitch = layout.getStagingPitch();
  bool isRowsLast = layout.problem.isRowsLast;
  AffineExpr offset = (at[1].floorDiv(wgmmaRows) * layout.pieces + at[0]) *
                          (isRowsLast ? shape[1] : wgmmaRows) * pitch +
                      (isRowsLast ? at[2] * pitch + row : row * pitch + at[2]);
  return SharedType::get({layout.pieces, shape[0], shape[1]}, b.getF32Type(),
                         LinearAttr::get(b.getContext(), getMap(3, offset)));
}

/// A piece with each warpgroup's threads laid out as the result is.
static RegistersType getResultOrder(BlockBuilder &b, const GemmLayout &layout) {
  Shape shape = getPieceShape(layout);
  int64_t registers = shape[1] * wgmmaRows / warpgroupSize;
  int64_t run = std::min(layout.problem.resultRun, registers);
  AffineExpr thread = b.getAffineDimExpr(0) % warpgroupSize;
  AffineExpr slot = b.getAffineDimExpr(1);
  Index at;
  if (layout.problem.isRowsLast) {
    // A thread takes adjacent columns, whose values it can load together.
    int64_t runs = wgmmaRows / run;
    at = {thread % runs * run + slot % run,
          thread.floorDiv(runs) * (registers / run) + slot.floorDiv(run)};
  } else {
    at = delinearize((slot.floorDiv(run) * warpgroupSize + thread) * run +
                         slot % run,
                     {wgmmaRows, shape[1]});
  }
  at[0] = at[0] + b.getAffineDimExpr(0).floorDiv(warpgroupSize) * wgmmaRows;
  return RegistersType::get(
      shape, b.getF32Type(),
      SpreadAttr::get(b.getContext(), 2 * shape[0], registers, getMap(2, at)));
}

GemmEpilogue::GemmEpilogue(BlockBuilder &builder, const GemmLayout &layout,
                           const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem), rowOp(anchors.rowOp),
      back(b, problem,
           (rowOp ? rowOp.getOperation() : problem.shape.op)->getResult(0),
           anchors.results) {
  if (rowOp)
    front.emplace(b, problem, problem.shape.op->getResult(0),
                  rowOp->getOperand(0));
  for (auto [number, result] : llvm::enumerate(anchors.results))
    results.push_back(viewByProduct(b, problem, result, b.getResult(number)));

  if (layout.schedule.getDrain() == Drain::Staged) {
    staging = b.alloc(getStagedPieces(b, layout));
  } else if (layout.schedule.getDrain() == Drain::Bulk) {
    Shape piece = getPieceShape(layout);
    std::tie(descriptor, staging) = b.prepareBulkStores(
        *problem.bulkResult, {layout.pieces, piece[0], piece[1]});
  }

  // One load gets all the values of a pair of columns.
  if (int64_t count = std::ssize(problem.columnValues)) {
    Index at = identityIndex(b.getContext(), 4);
    AffineExpr pair = (at[0] * layout.ownColumns + at[3]).floorDiv(2);
    columnValues = b.alloc(SharedType::get(
        {layout.columnSets, count, 1, layout.ownColumns}, b.getF32Type(),
        LinearAttr::get(b.getContext(),
                        getMap(4, (pair * count + at[1]) * 2 + at[3] % 2))));
  }
}

Index GemmEpilogue::getCorner(const OutputTile &tile, int64_t row,
                              int64_t column) {
  AffineExpr share =
      b.getBlockId() % layout.schedule.getSplit() * layout.ownColumns;
  return {tile.batch, tile.row + row, tile.column + share + column};
}

Value GemmEpilogue::findView(OpOperand *input) const {
  Value view = back.getInputs().lookup(input);
  return view ? view : front->getInputs().lookup(input);
}

//===----------------------------------------------------------------------===//
// Before the main loop
//===----------------------------------------------------------------------===//

bool GemmEpilogue::hasEarlyColumns() const {
  return llvm::all_of(problem.columnValues, [&](OpOperand *input) {
    return b.isInvariant(input->get());
  });
}

Value GemmEpilogue::getColumns(const OutputTile &tile, int64_t value,
                               int64_t first, int64_t count) {
  return b.window(columnValues,
                  {tile.number % layout.columnSets, b.index(value), b.index(0),
                   b.index(first)},
                  {1, count});
}

void GemmEpilogue::loadColumns(const OutputTile &tile) {
  Shape shape{1, layout.ownColumns};
  auto like = RegistersType::get(
      shape, b.getF32Type(),
      spreadInRuns(b.getContext(), shape,
                   layout.schedule.getConsumers() * warpgroupSize,
                   {.length = 1, .axis = 1, .threadAxis = 1}));
  Index corner = getCorner(tile, 0, 0);
  corner[1] = b.index(0);
  for (auto [value, input] : llvm::enumerate(problem.columnValues))
    unpublished.emplace_back(b.load(findView(input), corner, like),
                             getColumns(tile, value, 0, layout.ownColumns));
}

void GemmEpilogue::publishColumns() {
  if (unpublished.empty())
    return;
  for (auto [values, target] : std::exchange(unpublished, {}))
    b.store(values, target);
  b.sync();
}

void GemmEpilogue::preloadColumns(TileScheduler &scheduler) {
  if (!layout.preloadsColumns())
    return;
  for (int64_t number : llvm::seq(layout.columnSets))
    loadColumns(scheduler.find(number));
  publishColumns();
}

void GemmEpilogue::prepare(const OutputTile &tile) {
  // What is too large to be in L2 already can come there during the main loop.
  constexpr int64_t leastBytes = 8 << 20;
  auto own = RegistersType::get(
      {layout.schedule.getRows(), layout.ownColumns}, b.getF32Type(),
      MmaLayoutAttr::get(b.getContext(), layout.schedule.getConsumers()));
  for (OpOperand *input : problem.elementValues)
    if (layout.preloadsElements())
      preloaded[input] = b.load(findView(input), getCorner(tile, 0, 0), own);
    else if (sizeOf(input->get()) * bytesOf(elementOf(input->get())) >=
             leastBytes)
      BlockPrefetchOp::create(
          b, findView(input), b.materialize(getCorner(tile, 0, 0)),
          ShapeRef{layout.schedule.getRows(), layout.ownColumns},
          problem.isRowsLast ? 0 : 1);
  if (!layout.preloadsColumns())
    loadColumns(tile);
}

//===----------------------------------------------------------------------===//
// After it
//===----------------------------------------------------------------------===//

SmallVector<Value> GemmEpilogue::apply(TileEpilogue &ops,
                                       const OutputTile &tile, int64_t row,
                                       int64_t column, RegistersType like,
                                       function_ref<Value()> getPart) {
  DenseMap<OpOperand *, Value> loaded;
  for (auto [input, view] : ops.getInputs())
    if (Value whole = preloaded.lookup(input))
      loaded[input] = b.extract(whole, {row, column}, like.getShape());
    else if (!llvm::is_contained(problem.columnValues, input))
      loaded[input] = b.load(view, getCorner(tile, row, column), like);
  Value part = getPart();
  for (auto [value, input] : llvm::enumerate(problem.columnValues))
    if (ops.getInputs().contains(input))
      loaded[input] =
          b.load(getColumns(tile, value, column, like.getColumns()), {}, like);
  return ops.apply(
      part,
      llvm::map_to_vector(llvm::make_first_range(ops.getInputs()),
                          [&](OpOperand *input) { return loaded.at(input); }));
}

void GemmEpilogue::finishPiece(const OutputTile &tile, Value accumulators,
                               int64_t row, int64_t column, AffineExpr use) {
  Drain drain = layout.schedule.getDrain();
  Value piece = b.extract(accumulators, {row, column}, getPieceShape(layout));
  RegistersType like =
      drain == Drain::Staged ? getResultOrder(b, layout) : registersOf(piece);
  SmallVector<Value> finished =
      apply(back, tile, row, column, like, [&]() -> Value {
        if (drain != Drain::Staged)
          return piece;
        return BlockConvertOp::create(b, like, piece, staging,
                                      b.materialize(use));
      });
  Index corner = getCorner(tile, row, column);
  for (auto [number, value] : llvm::enumerate(finished))
    if (number == 0 && drain == Drain::Bulk)
      b.bulkStore(value, descriptor, corner, staging, use);
    else
      b.store(value, results[number], corner);
}

void GemmEpilogue::finish(const OutputTile &tile, Value accumulators) {
  publishColumns();
  if (rowOp) {
    Value rows = apply(*front, tile, 0, 0, registersOf(accumulators), [&] {
                   return accumulators;
                 }).front();
    accumulators = applyRowOp(b, rowOp, rows, problem.columns);
  }

  Shape piece = getPieceShape(layout);
  SmallVector<std::pair<int64_t, int64_t>> corners;
  for (int64_t row = 0; row < layout.schedule.getRows(); row += piece[0])
    for (int64_t column = 0; column < layout.ownColumns; column += piece[1])
      if (row < problem.rows && column < problem.columns)
        corners.emplace_back(row, column);
  for (auto [number, corner] : llvm::enumerate(corners))
    finishPiece(tile, accumulators, corner.first, corner.second,
                tile.number * std::ssize(corners) +
                    static_cast<int64_t>(number));
}
