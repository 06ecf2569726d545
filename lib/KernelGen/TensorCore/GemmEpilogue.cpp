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
  return SharedType::get({layout.pieces, shape[0], shape[1]},
                         getComputeType(layout.problem.element),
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

/// `starts`, and then the statistics, which any op may read.
static SmallVector<Value> addStatistics(const Anchors &anchors,
                                        ValueRange starts) {
  SmallVector<Value> all(starts);
  if (anchors.statistics)
    llvm::append_range(all, anchors.statistics->getResults());
  return all;
}

static SmallVector<Value> listBackStarts(const Anchors &anchors) {
  if (Operation *swap = anchors.swap)
    return addStatistics(anchors, {swap->getOperand(0), swap->getResult(0)});
  return addStatistics(anchors, anchors.getLast()->getResults());
}

static Operation *findTurn(const Anchors &anchors) {
  if (anchors.swap)
    return anchors.swap;
  return anchors.rowOp;
}

/// For moments, the epilogue ends at the value that they are of.
static SmallVector<Value> listEnds(const Anchors &anchors) {
  return llvm::map_to_vector(anchors.results, [](Value result) -> Value {
    Operation *op = result.getDefiningOp();
    return isMoments(op) ? op->getOperand(0) : result;
  });
}

GemmEpilogue::GemmEpilogue(BlockBuilder &builder, const GemmLayout &layout,
                           const Anchors &anchors)
    : b(builder), layout(layout), problem(layout.problem), anchors(anchors),
      back(b, problem, listBackStarts(anchors), listEnds(anchors)) {
  if (Operation *turn = findTurn(anchors))
    front.emplace(b, problem,
                  addStatistics(anchors, problem.shape.op->getResults()),
                  turn->getOperand(0));
  if (anchors.statistics)
    statistics.emplace(b, layout);

  Shape piece = getPieceShape(layout);
  // Slabs share their column values, which so need registers only briefly.
  for (int64_t column = 0; column < layout.ownColumns; column += piece[1])
    for (int64_t row = 0; row < layout.schedule.getRows(); row += piece[0])
      if (row < problem.rows && column < problem.columns)
        corners.emplace_back(row, column);
  if (layout.schedule.getDrain() == Drain::Staged) {
    staging = b.alloc(getStagedPieces(b, layout));
  } else if (layout.schedule.getDrain() == Drain::Bulk) {
    staging = b.allocStaging(
        *problem.bulkResult,
        {layout.pieces, piece[0], layout.pieceColumns / problem.thinning});
    for (int64_t number : llvm::seq(problem.bulkResults))
      descriptors.push_back(b.describeResult(number, *problem.bulkResult));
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

  for (auto [number, result] : llvm::enumerate(anchors.results)) {
    Value stored = b.getResult(number);
    Operation *op = result.getDefiningOp();
    if (isa<MomentsOp>(op))
      moments.emplace(b, problem, stored);
    if (isa<TileMomentsOp>(op))
      tileMoments.emplace(b, layout, getPieceType(), stored);
    results.push_back(
        isMoments(op) ? nullptr : viewByProduct(b, problem, result, stored));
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

/// Column values are kept in f32, and conditions too.
static Value convert(BlockBuilder &b, Value tile, Type element) {
  if (registersOf(tile).getElement() == getComputeType(element))
    return tile;
  return b.map(tile, [&](const Scalars &x) { return x[0].convertTo(element); });
}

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
  RegistersType like = b.getRowType(
      layout.ownColumns, layout.schedule.getConsumers() * warpgroupSize);
  Index corner = getCorner(tile, 0, 0);
  corner[1] = b.index(0);
  for (auto [value, input] : llvm::enumerate(problem.columnValues))
    unpublished.emplace_back(
        convert(b, b.load(findView(input), corner, like), b.getF32Type()),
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

RegistersType GemmEpilogue::getPieceType() {
  if (layout.schedule.getDrain() == Drain::Staged)
    return getResultOrder(b, layout);
  return RegistersType::get(
      getPieceShape(layout), b.getF32Type(),
      MmaLayoutAttr::get(b.getContext(), layout.schedule.getConsumers()));
}

void GemmEpilogue::requestPieces(const OutputTile &tile, size_t end) {
  while (requested.size() < std::min(end, corners.size())) {
    auto [row, column] = corners[requested.size()];
    Loaded &loaded = requested.emplace_back();
    for (auto [input, view] : back.getInputs())
      if (!preloaded.contains(input) &&
          !llvm::is_contained(problem.columnValues, input))
        loaded[input] =
            b.load(view, getCorner(tile, row, column), getPieceType());
  }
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
    else if (sizeInBytes(input->get()) >= leastBytes)
      BlockPrefetchOp::create(
          b, findView(input), b.materialize(getCorner(tile, 0, 0)),
          ShapeRef{layout.schedule.getRows(), layout.ownColumns},
          problem.isRowsLast ? 0 : 1);
  if (!layout.schedule.getStrict() && problem.gpu.has(Feature::WarpgroupMma))
    requestPieces(tile, layout.countPiecesAhead(0));
  if (!layout.preloadsColumns())
    loadColumns(tile);
  if (statistics)
    statistics->load(tile.row);
  if (statistics && !layout.holdsMoments())
    rowValues = statistics->merge();
}

//===----------------------------------------------------------------------===//
// After it
//===----------------------------------------------------------------------===//

using Tiles = BlockBuilder::Tiles;

Tiles GemmEpilogue::apply(TileEpilogue &ops, const OutputTile &tile,
                          int64_t row, int64_t column, Tiles parts,
                          Loaded loaded) {
  RegistersType like = registersOf(parts.front());
  for (auto [input, view] : ops.getInputs())
    if (Value whole = preloaded.lookup(input))
      loaded[input] = b.extract(whole, {row, column}, like.getShape());
    else if (!loaded.contains(input) &&
             !llvm::is_contained(problem.columnValues, input))
      loaded[input] = b.load(view, getCorner(tile, row, column), like);
  for (Value rows : rowValues)
    parts.push_back(b.extract(rows, {row, 0}, {like.getRows(), 1}));
  for (auto [value, input] : llvm::enumerate(problem.columnValues))
    if (ops.getInputs().contains(input))
      loaded[input] = convert(
          b,
          b.load(getColumns(tile, value, column, like.getColumns()), {}, like),
          elementOf(input->get()));
  return ops.apply(
      parts,
      llvm::map_to_vector(llvm::make_first_range(ops.getInputs()),
                          [&](OpOperand *input) { return loaded.at(input); }));
}

Tiles GemmEpilogue::turn(const OutputTile &tile, Value accumulators) {
  if (!front)
    return {accumulators};
  Value x = apply(*front, tile, 0, 0, {accumulators}, Loaded()).front();
  if (anchors.rowOp)
    return {applyRowOp(b, anchors.rowOp, x, problem.columns)};
  AffineMap map = SwapOp(anchors.swap).getIndexMap();
  return {x, b.permute(x, layout.ownColumns, [&](AffineExpr column) {
            return map.getResults().back().replaceDims(
                Index(map.getNumDims(), column));
          })};
}

void GemmEpilogue::storeResult(int64_t number, Value piece, Index corner,
                               AffineExpr use) {
  if (number >= std::ssize(descriptors))
    return b.store(piece, results[number], corner);
  if (problem.thinning > 1) {
    piece = b.permute(
        piece, layout.pieceColumns / problem.thinning,
        [&](AffineExpr column) { return problem.findKeptColumn(column); });
    corner[2] = corner[2].floorDiv(problem.thinning);
  }
  b.bulkStore(piece, descriptors[number], corner, staging,
              use * problem.bulkResults + number);
}

void GemmEpilogue::finishPiece(const OutputTile &tile, ValueRange starts,
                               size_t number) {
  auto [row, column] = corners[number];
  AffineExpr use =
      tile.number * std::ssize(corners) + static_cast<int64_t>(number);
  // Each finished piece frees registers, in which loads for later ones can
  // wait.
  requestPieces(
      tile,
      number + std::max<int64_t>(
                   layout.countPiecesAhead(static_cast<int64_t>(number)), 1));
  Tiles pieces = llvm::map_to_vector(starts, [&](Value start) {
    return b.extract(start, {row, column}, getPieceShape(layout));
  });
  if (layout.schedule.getDrain() == Drain::Staged)
    pieces = {BlockConvertOp::create(
        b, getPieceType().withElement(getComputeType(problem.element)),
        pieces.front(), staging, b.materialize(use))};
  Tiles finished = apply(back, tile, row, column, pieces, requested[number]);
  Index corner = getCorner(tile, row, column);
  for (auto [index, value, view, result] :
       llvm::enumerate(finished, results, anchors.results))
    if (view)
      storeResult(static_cast<int64_t>(index), value, corner, use);
    else if (moments && result.getDefiningOp<MomentsOp>())
      moments->add(value, corner);
    else if (tileMoments)
      tileMoments->add(tile, value, row, column);
}

void GemmEpilogue::finish(const OutputTile &tile, Value accumulators) {
  publishColumns();
  if (statistics && layout.holdsMoments())
    rowValues = statistics->merge();
  Tiles starts = turn(tile, accumulators);
  for (size_t number : llvm::seq(corners.size()))
    finishPiece(tile, starts, number);
  if (tileMoments)
    tileMoments->finish(tile, getCorner(tile, 0, 0).back());
}
