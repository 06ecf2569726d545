//===- Drainer.cpp - From sums to stored results --------------------------===//

#include "GemmParts.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

/// The rows whose sums one warp holds.
constexpr int64_t warpRows = 16;

/// A warp's buffer for one bulk store.
static SharedMatrix getBulkPiece(const GemmLayout &layout) {
  return {1, warpRows, layout.pieceColumns,
          bytesOf(elementOf(layout.problem.result))};
}

Drainer::Drainer(KernelBuilder &builder, ElementEmitter &emitter,
                 const GemmLayout &layout)
    : b(builder), emitter(emitter), layout(layout), problem(layout.problem) {
  int64_t bytes = layout.pieces * layout.pieceBytes;
  if (layout.schedule.getDrain() == Drain::Staged) {
    pieces = b.allocateShared(bytes / int64_t{sizeof(float)}, b.getF32Type());
  } else if (layout.schedule.getDrain() == Drain::Bulk) {
    SharedMatrix piece = getBulkPiece(layout);
    pieces =
        b.allocateShared(bytes / piece.elementBytes, elementOf(problem.result),
                         8 * piece.getLineBytes());
    map = addMap(b, emitter, *problem.bulkResult, piece, warpRows,
                 /*tf32=*/false);
  }
  if (!problem.columnValues.empty())
    columnValues = b.allocateShared(
        layout.columnSets * layout.getColumnSetBytes() / int64_t{sizeof(float)},
        b.getF32Type());
}

//===----------------------------------------------------------------------===//
// The epilogue
//===----------------------------------------------------------------------===//

Bounded Drainer::findPosition(AffineExpr row) {
  if (!problem.patches)
    return {row, {}};
  ShapeRef extents = problem.shape.positions.getExtents();
  Index at = delinearize(row, problem.patches->grid);
  Scalar inside;
  for (auto [position, extent] : llvm::zip_equal(at, extents)) {
    Bounded bounded = b.bound(position, extent);
    position = bounded.index;
    inside = both(inside, bounded.inside);
  }
  return {linearize(b.getContext(), at, extents), inside};
}

/// What is too large to be in L2 already can come there during the main loop.
void Drainer::prefetchElementValues() {
  constexpr int64_t lineBytes = 128;
  constexpr int64_t leastBytes = 8 << 20;
  int64_t threads = layout.schedule.getConsumers() * warpgroupSize;
  for (OpOperand *operand : problem.elementValues) {
    Value value = operand->get();
    int64_t bytes = bytesOf(elementOf(value));
    if (sizeOf(value) * bytes < leastBytes)
      continue;
    Shape steps{1, 1};
    steps[problem.isRowsLast ? 0 : 1] = lineBytes / bytes;
    Shape grid{llvm::divideCeilSigned(layout.schedule.getRows(), steps[0]),
               llvm::divideCeilSigned(layout.ownColumns, steps[1])};
    for (int64_t first = 0; first < grid[0] * grid[1]; first += threads) {
      Index at = delinearize(
          b.bound(thread.getId() + first, grid[0] * grid[1]).index, grid);
      AffineExpr row = b.bound(tile.row + at[0] * steps[0], problem.rows).index;
      Index sum = problem.getResultIndex(
          tile.batch, findPosition(row).index,
          b.bound(tile.column + at[1] * steps[1], problem.columns).index);
      Index index = pushIndex(b.getSpace(), problem.shape.op->getResult(0), sum,
                              operand->getOwner()->getResult(0));
      emitter.prefetch(value, unbroadcast(index, shapeOf(value)));
    }
  }
}

bool Drainer::hasEarlyColumns() const {
  return llvm::all_of(problem.columnValues, [&](OpOperand *operand) {
    return emitter.isInvariant(operand->get());
  });
}

void Drainer::preloadColumns(ArrayRef<GemmTile> tiles, GemmThread own) {
  thread = own;
  for (const GemmTile &next : tiles) {
    tile = next;
    loadColumnValues();
  }
  publishColumnValues();
}

void Drainer::prepare(const GemmTile &next, GemmThread own) {
  tile = next;
  thread = own;
  prefetchElementValues();
  if (!layout.preloadsColumns())
    loadColumnValues();
}

void Drainer::loadColumnValues() {
  int64_t columns = layout.ownColumns;
  int64_t threads = layout.schedule.getConsumers() * warpgroupSize;
  for (int64_t first = 0; first < columns && columnValues; first += threads) {
    Bounded column = b.bound(thread.getId() + first, columns);
    Index at = problem.getResultIndex(
        tile.batch, b.index(0),
        b.bound(tile.column + column.index, problem.columns).index);
    DenseMap<Value, Index> indices =
        mapEpilogue(b.getSpace(), problem.shape.op->getResult(0), at);
    for (auto [number, operand] : llvm::enumerate(problem.columnValues)) {
      Scalar value = emitter.emit(
          operand->get(),
          unbroadcast(indices.at(operand->getOwner()->getResult(0)),
                      shapeOf(operand->get())));
      ownValues.push_back(
          {{locateColumnValue(number, column.index), value}, column.inside});
    }
  }
}

AffineExpr Drainer::locateColumnValue(size_t number, AffineExpr column) const {
  // One load gets all the values of a pair of columns.
  AffineExpr set = tile.pass % layout.columnSets;
  AffineExpr pair = (set * layout.ownColumns + column).floorDiv(2);
  return (pair * std::ssize(problem.columnValues) +
          static_cast<int64_t>(number)) *
             2 +
         column % 2;
}

void Drainer::publishColumnValues() {
  if (ownValues.empty())
    return;
  for (auto [write, inside] : std::exchange(ownValues, {}))
    store(b, columnValues, write, inside);
  GroupBarrierOp::create(b, b.materialize(b.index(1)),
                         layout.schedule.getConsumers() * warpgroupSize);
  columnReader.emplace(b, columnValues, false);
}

Drainer::Run Drainer::finishRun(AffineExpr row, AffineExpr column,
                                int64_t count, bool alongRows,
                                function_ref<Scalar(int64_t)> sumOf) {
  IndexSpace &space = b.getSpace();
  Run run;
  if (space.isOutside({tile.row + row, tile.column + column},
                      {problem.rows, problem.columns}))
    return run;
  // `count` divides the extent, so a run is inside or outside as a whole.
  auto boundRun = [&](AffineExpr first, int64_t extent, int64_t length) {
    Bounded number = b.bound(first.floorDiv(length), extent / length);
    run.inside = both(run.inside, number.inside);
    return number.index * length;
  };
  AffineExpr firstRow =
      boundRun(tile.row + row, problem.rows, alongRows ? count : 1);
  Bounded position = findPosition(firstRow);
  firstRow = position.index;
  run.inside = both(run.inside, position.inside);
  AffineExpr firstColumn =
      boundRun(tile.column + column, problem.columns, alongRows ? 1 : count);
  for (int64_t element : llvm::seq(count)) {
    int64_t across = alongRows ? 0 : element;
    for (auto [number, operand] : llvm::enumerate(problem.columnValues))
      emitter.supply(operand, sumOf ? columnReader->read(locateColumnValue(
                                          number, column + across))
                                    : Scalar());
    Index index = problem.getResultIndex(
        tile.batch, firstRow + (element - across), firstColumn + across);
    run.elements.push_back(emitter.advance(
        problem.shape.op, {index, sumOf ? sumOf(element) : Scalar()},
        problem.result));
  }
  return run;
}

/// Stores come after all loads, which could not move above them.
void Drainer::storeRuns(ArrayRef<Run> runs) {
  for (const Run &run : runs)
    if (!run.elements.empty())
      emitter.storeResults(run.elements, run.inside);
}

void Drainer::forEachPiece(
    function_ref<void(int64_t, int64_t, AffineExpr)> body) {
  int64_t columns = layout.ownColumns;
  AffineExpr turn = tile.pass * (layout.slabs * columns / layout.pieceColumns);
  for (int64_t slab : llvm::seq(layout.slabs))
    for (int64_t column = 0; column < columns;
         column += layout.pieceColumns, turn = turn + 1)
      body(slab, column, turn);
}

//===----------------------------------------------------------------------===//
// Drains from registers
//===----------------------------------------------------------------------===//

/// The runs of a thread's sums in the piece of `slab` from `column` on.
SmallVector<Drainer::Run, 0> Drainer::finishInRegisters(Multiplier &sums,
                                                        int64_t slab,
                                                        int64_t column,
                                                        int64_t count) {
  SmallVector<Run, 0> runs;
  for (int64_t number = column / 2; number < (column + layout.pieceColumns) / 2;
       number += count)
    runs.push_back(finishRun(
        sums.getFirstRow(slab) + thread.getRow(number),
        thread.getColumn(number), count, /*alongRows=*/false,
        [&](int64_t element) { return sums.get(slab, number + element); }));
  return runs;
}

void Drainer::drainDirect(Multiplier &sums) {
  forEachPiece([&](int64_t slab, int64_t column, AffineExpr) {
    storeRuns(finishInRegisters(sums, slab, column,
                                problem.columns % 2 == 0 ? 2 : 1));
  });
}

/// Each warp has a ring of buffers to itself. The copy engine leaves out what
/// lies beyond the tensor.
void Drainer::drainBulk(Multiplier &sums) {
  SharedMatrix piece = getBulkPiece(layout);
  bool wraps =
      layout.passes * layout.slabs * layout.ownColumns / layout.pieceColumns >
      layout.pieces;
  forEachPiece([&](int64_t slab, int64_t column, AffineExpr turn) {
    int64_t count = problem.columns % 2 == 0 ? 2 : 1;
    SmallVector<Run, 0> runs = finishInRegisters(sums, slab, column, count);
    if (wraps) {
      b.inOneLane([&] { BulkWaitOp::create(b, layout.pieces - 1); });
      WarpBarrierOp::create(b);
    }
    Value buffer = b.slice(
        pieces,
        (thread.warp * layout.pieces + turn % layout.pieces) * piece.getSize(),
        piece.getSize());
    SmallVector<Write> writes;
    for (auto [place, run] : llvm::enumerate(runs)) {
      int64_t number = static_cast<int64_t>(place) * count;
      for (const ElementEmitter::Element &element : run.elements) {
        writes.push_back({locate(b, piece, thread.getRow(number) % warpRows,
                                 thread.getColumn(number)),
                          element.value});
        ++number;
      }
    }
    store(b, buffer, writes);
    AsyncFenceOp::create(b);
    WarpBarrierOp::create(b);

    Index corner{tile.batch,
                 tile.row + sums.getFirstRow(slab) + thread.warp % 4 * warpRows,
                 b.index(0), tile.column + column};
    SmallVector<Value> at = b.materialize(
        b.getSpace().apply(problem.bulkResult->coordinates, corner));
    b.inOneLane([&] { BulkStoreOp::create(b, buffer, at, map); });
    for (const Run &run : runs)
      emitter.storeOthers(run.elements, run.inside);
  });
}

void Drainer::finish() {
  if (layout.schedule.getDrain() == Drain::Bulk)
    b.inOneLane([&] { BulkWaitOp::create(b, 0); });
}

//===----------------------------------------------------------------------===//
// Drains through shared memory
//===----------------------------------------------------------------------===//

AffineExpr Drainer::locateStaged(AffineExpr row, AffineExpr column) const {
  return problem.isRowsLast ? column * layout.getStagingPitch() + row
                            : row * layout.getStagingPitch() + column;
}

/// Finishes the piece in `buffer`, with a warpgroup laid out as the result is.
/// With no buffer, it only loads what else the epilogue will need.
void Drainer::finishStaged(AffineExpr firstRow, int64_t firstColumn,
                           Value buffer) {
  int64_t count = problem.resultRun;
  Shape grid = problem.isRowsLast
                   ? Shape{layout.pieceColumns, wgmmaRows / count}
                   : Shape{wgmmaRows, layout.pieceColumns / count};
  Reader reader(b, buffer, false);
  SmallVector<Run, 0> runs;
  for (int64_t first = 0; first < grid[0] * grid[1]; first += warpgroupSize) {
    Bounded number =
        b.bound(thread.getId() % warpgroupSize + first, grid[0] * grid[1]);
    Index at = delinearize(number.index, grid);
    // A thread takes adjacent columns, whose values it can load together.
    if (int64_t abreast = warpgroupSize / grid[1];
        problem.isRowsLast && grid[0] % abreast == 0)
      at[0] = at[0] % abreast * (grid[0] / abreast) + at[0].floorDiv(abreast);
    AffineExpr row = problem.isRowsLast ? at[1] * count : at[0];
    AffineExpr column = problem.isRowsLast ? at[0] : at[1] * count;
    auto sumOf = [&](int64_t element) {
      return reader.read(locateStaged(row, column) + element);
    };
    runs.push_back(finishRun(firstRow + row, column + firstColumn, count,
                             problem.isRowsLast,
                             buffer ? sumOf : function_ref<Scalar(int64_t)>()));
    runs.back().inside = both(runs.back().inside, number.inside);
  }
  if (buffer)
    storeRuns(runs);
}

/// A warpgroup uses two buffers in turn, so that one barrier a piece is enough.
void Drainer::drainStaged(Multiplier &sums) {
  int64_t size = layout.pieceBytes / layout.schedule.getConsumers() /
                 int64_t{sizeof(float)};
  forEachPiece([&](int64_t slab, int64_t column, AffineExpr turn) {
    Value buffer = b.slice(
        pieces,
        (thread.getWarpgroup() * layout.pieces + turn % layout.pieces) * size,
        size);
    finishStaged(sums.getFirstRow(slab), column, nullptr);
    SmallVector<Write> writes;
    for (int64_t number : llvm::seq(layout.pieceColumns / 2))
      writes.push_back(
          {locateStaged(thread.getRow(number), thread.getColumn(number)),
           sums.get(slab, column / 2 + number)});
    store(b, buffer, writes);
    GroupBarrierOp::create(b, b.materialize(thread.getWarpgroup() + 2),
                           warpgroupSize);
    finishStaged(sums.getFirstRow(slab), column, buffer);
  });
}

void Drainer::drain(Multiplier &sums) {
  publishColumnValues();

  switch (layout.schedule.getDrain()) {
  case Drain::Direct:
    return drainDirect(sums);
  case Drain::Staged:
    return drainStaged(sums);
  case Drain::Bulk:
    return drainBulk(sums);
  }
}
