//===- LowerShared.cpp - Tiles in shared memory ---------------------------===//

#include "BlockLowering.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

Index ferrule::shift(IndexRef corner, IndexRef steps) {
  Index sum(corner);
  for (auto [position, step] :
       llvm::zip(llvm::reverse(sum), llvm::reverse(steps)))
    position = position + step;
  return sum;
}

SharedTile BlockLowering::wrap(Value buffer, SharedType type) {
  return {buffer, type, Index(type.getShape().size(), b.index(0))};
}

AffineExpr BlockLowering::place(const SharedTile &tile, IndexRef index) {
  return b.getSpace().apply(tile.whole.getPlacement(),
                            shift(tile.corner, index))[0];
}

AffineExpr BlockLowering::locate(const SharedTile &tile, IndexRef index) {
  AffineExpr offset = place(tile, index);
  SwizzledAttr swizzle = tile.whole.getSwizzle();
  if (!swizzle)
    return offset;
  // Each 128 bytes, the chunks of a line trade places in the next pattern.
  int64_t chunk = tile.whole.countElements(vectorBytes);
  int64_t chunks = swizzle.getBytes() / vectorBytes;
  AffineExpr line = b.getSpace().simplify(offset.floorDiv(chunks * chunk));
  AffineExpr position = b.getSpace().simplify(offset % (chunks * chunk));
  AffineExpr pattern =
      line.floorDiv(swizzleBytes / swizzle.getBytes()) % chunks;
  return (line * chunks +
          b.exclusiveOr(position.floorDiv(chunk), pattern, chunks)) *
             chunk +
         position % chunk;
}

SharedTile BlockLowering::getStaging(Value staging, AffineExpr use) {
  SharedTile tile = sharedTiles.at(staging);
  tile.corner.front() = use % tile.whole.getShape().front();
  return tile;
}

Scalars BlockLowering::loadShared(const SharedTile &tile, ShapeRef shape,
                                  RegistersType type, Reader &reader) {
  return llvm::map_to_vector(listElements(type), [&](const SafeIndex &at) {
    return reader.read(locate(tile, unbroadcast(at.index, shape)));
  });
}

void BlockLowering::storeShared(const SharedTile &tile, RegistersType type,
                                ArrayRef<Scalar> values) {
  settle(); // A product may still be reading the tile.
  readers.erase(tile.buffer);
  llvm::MapVector<Conditions, SmallVector<Write>> groups;
  for (auto [at, value] : llvm::zip_equal(listElements(type), values))
    groups[at.inside].push_back(
        {locate(tile, at.index), tile.whole.getElement().isTF32()
                                     ? value.apply<RoundToTF32Op>()
                                     : value});
  for (auto &[inside, writes] : groups)
    store(b, tile.buffer, writes, join(inside));
}

void BlockLowering::lower(BlockAllocOp op) {
  SharedType type = op.getType();
  sharedTiles[op] = wrap(
      b.allocateShared(type.getSize(), type.getStorage(), type.getAlignment()),
      type);
}

void BlockLowering::lower(BlockWindowOp op) {
  SharedTile tile = sharedTiles.at(op.getSource());
  tile.corner = shift(tile.corner, getIndex(op.getCorner()));
  sharedTiles[op] = tile;
}

void BlockLowering::lower(BlockTransposeOp op) {
  SharedTile tile = sharedTiles.at(op.getSource());
  tile.whole = tile.whole.transpose();
  std::swap(tile.corner.back(), tile.corner.end()[-2]);
  sharedTiles[op] = tile;
}

void BlockLowering::lower(BlockSyncOp) {
  settle();
  readers.clear();
  syncTeam();
}

void BlockLowering::lower(BlockConvertOp op) {
  RegistersType from = op.getInput().getType();
  RegistersType to = op.getType();
  // Warpgroup `w` needs no other if it has rows 64 w to 64 w + 63 in both.
  AffineExpr warpgroup = b.getSpace().simplify(team.warp.floorDiv(4));
  auto keepsRows = [&](RegistersType type) {
    return llvm::all_of(listElements(type), [&](const SafeIndex &at) {
      return b.getSpace().simplify(at.index[0].floorDiv(wgmmaRows)) ==
             warpgroup;
    });
  };
  bool isLocal = team.barrier && team.threads % warpgroupSize == 0 &&
                 keepsRows(from) && keepsRows(to);
  auto sync = [&] {
    if (!isLocal)
      return syncTeam();
    GroupBarrierOp::create(b, b.materialize(team.barrier + 1 + warpgroup),
                           warpgroupSize);
  };

  AffineExpr use = getIndex(op.getUse());
  SharedTile staging = getStaging(op.getStaging(), use);
  Scalars values = read(op.getInput());
  // With several matrices, the last conversion's barrier has freed this one.
  if (staging.whole.getShape().front() == 1 &&
      b.getSpace().getRange(use).max > 0)
    sync();
  storeShared(staging, from, values);
  sync();
  Reader reader(b, staging.buffer, false);
  registerTiles[op] = {loadShared(staging, to.getShape(), to, reader)};
}
