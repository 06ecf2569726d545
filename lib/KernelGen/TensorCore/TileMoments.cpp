//===- TileMoments.cpp - An image's statistics, from its product ----------===//

#include "TileMoments.h"

#include "../Summary.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

TileMomentWriter::TileMomentWriter(BlockBuilder &builder,
                                   const GemmLayout &layout,
                                   RegistersType piece, Value result)
    : b(builder), layout(layout), op(layout.problem.tileMoments),
      shareCount(countSharingWarps(piece, op.getTileColumns()) *
                 layout.schedule.getConsumers()) {
  int64_t columns = layout.problem.columns / op.getTileColumns();
  target = b.view(
      result,
      {op.getSideCount(), 3, layout.problem.batches, shapeOf(op)[1], columns},
      Outside::Never, [&](IndexSpace &, IndexRef at) {
        return Index{at[2] * columns + at[4], at[3], at[0], at[1]};
      });
  Shape shape{op.getSideCount(), 3, shareCount,
              layout.ownColumns / op.getTileColumns()};
  AffineMap order = AffineMap::get(
      4, 0, linearize(b.getContext(), identityIndex(b.getContext(), 4), shape));
  shares = b.alloc(SharedType::get(
      shape, b.getF32Type(),
      LinearAttr::get(b.getContext(), AffineMapAttr::get(order))));
}

Scalar TileMomentWriter::reaches(const OutputTile &tile, int64_t side) {
  if (side == 0)
    return {};
  return b.isAtLeast(tile.row % op.getImageRows() + op.getTileRows(),
                     op.getImageRows() + 1);
}

Value TileMomentWriter::buildMask(const OutputTile &tile, int64_t row,
                                  int64_t side) {
  ShapeRef positions = shapeOf(op.getInput()).drop_front().drop_back();
  int64_t imageRows = op.getImageRows();
  auto isPosition = [&](IndexRef at, const Scalars &) {
    AffineExpr own = tile.row % imageRows + row + at[0];
    Scalar counts =
        both(Scalar::constant(b, b.getI1Type(), 1),
             b.isBelow(tile.row + row + at[0], layout.problem.rows));
    if (op.getSideCount() > 1)
      counts = both(counts, side == 0 ? b.isBelow(own, imageRows)
                                      : b.isAtLeast(own, imageRows));
    for (auto [position, extent, padded] :
         llvm::zip_equal(delinearize(own % imageRows, op.getGrid()), positions,
                         op.getGrid()))
      if (extent < padded)
        counts = both(counts, b.isBelow(position, extent));
    return Scalars{counts};
  };
  return b.mapAll(strip.front(), isPosition).front();
}

void TileMomentWriter::add(const OutputTile &tile, Value piece, int64_t row,
                           int64_t column) {
  strip.push_back(b.map(piece, [&](const Scalars &element) {
    return element[0].convertTo(elementOf(op.getInput()));
  }));
  RegistersType type = registersOf(piece);
  if (row + type.getRows() < std::min(op.getTileRows(), layout.problem.rows))
    return;
  int64_t length = op.getTileColumns();
  for (int64_t side : llvm::seq(op.getSideCount()))
    b.when(reaches(tile, side), [&] {
      auto masks = llvm::map_to_vector(
          llvm::seq<int64_t>(std::ssize(strip)), [&](int64_t slab) {
            return buildMask(tile, slab * type.getRows(), side);
          });
      BlockSummarizeOp::create(
          b, strip, masks,
          b.window(
              shares,
              {b.index(side), b.index(0), b.index(0), b.index(column / length)},
              {3, shareCount, type.getColumns() / length}));
    });
  strip.clear();
  width = column + type.getColumns();
}

BlockBuilder::Tiles TileMomentWriter::mergeShares(int64_t side,
                                                  RegistersType like) {
  BlockBuilder::Tiles loaded;
  for (int64_t share : llvm::seq(shareCount))
    for (int64_t moment : {1, 2, 0})
      loaded.push_back(b.load(
          b.window(shares,
                   {b.index(side), b.index(moment), b.index(share), b.index(0)},
                   like.getShape()),
          {}, like));
  return b.mapAll(loaded, [](IndexRef, const Scalars &numbers) {
    SmallVector<Scalars, 0> parts;
    for (size_t first = 0; first < numbers.size(); first += 3)
      parts.emplace_back(ArrayRef(numbers).slice(first, 3));
    Scalars total = mergeInPairs(std::move(parts), mergeSpreads);
    return Scalars{total[2], total[0],
                   total[1].quickDivide(maximum(total[2], 1))};
  });
}

void TileMomentWriter::finish(const OutputTile &tile, AffineExpr column) {
  RegistersType like =
      b.getRowType(width / op.getTileColumns(),
                   layout.schedule.getConsumers() * warpgroupSize);
  b.sync();
  for (int64_t side : llvm::seq(op.getSideCount())) {
    auto store = [&](const BlockBuilder::Tiles &moments) {
      for (auto [number, moment] : llvm::enumerate(moments))
        b.store(moment, target,
                {b.index(side), b.index(number), tile.batch,
                 tile.row.floorDiv(op.getTileRows()),
                 column.floorDiv(op.getTileColumns())});
    };
    b.when(
        reaches(tile, side), [&] { store(mergeShares(side, like)); },
        [&] { store(BlockBuilder::Tiles(3, BlockZerosOp::create(b, like))); });
  }
  // The next tile's shares take the same place.
  if (layout.mostTasksPerBlock > 1)
    b.sync();
}
