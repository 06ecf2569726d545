//===- LowerGlobal.cpp - Threads' accesses to global memory ---------------===//

#include "BlockLowering.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

std::optional<SafeIndex> BlockLowering::offset(Value tensor, IndexRef corner,
                                               IndexRef element) {
  SafeIndex at{Index(corner)};
  for (size_t axis : {0, 1}) {
    size_t dim = corner.size() - 2 + axis;
    AffineExpr position = corner[dim] + element[axis];
    int64_t extent = shapeOf(tensor)[dim];
    if (b.getSpace().getRange(position).isOutside(extent))
      return std::nullopt;
    at.index[dim] = bound(position, extent, at.inside);
  }
  return at;
}

Value BlockLowering::followViews(Value tensor, SafeIndex &at) {
  while (true) {
    if (auto compact = tensor.getDefiningOp<CompactOp>()) {
      AffineExpr &position = at.index[compact.getAxis()];
      Bounded found = b.findIndex(
          Box::fromAttribute(compact.getBox()).value_or(Box()), position);
      position = found.index;
      if (found.inside)
        at.inside.push_back(found.inside.getValue());
      tensor = compact.getSource();
      continue;
    }
    auto view = tensor.getDefiningOp<tile::ViewOp>();
    if (!view || view.getOutside() == Outside::Zero)
      return tensor;
    tensor = view.getSource();
    at.index = b.getSpace().apply(view.getMap(), at.index);
    if (view.getOutside() != Outside::Masked)
      continue;
    if (b.getSpace().isOutside(at.index, shapeOf(tensor)))
      return nullptr;
    for (auto [position, extent] : llvm::zip_equal(at.index, shapeOf(tensor)))
      position = bound(position, extent, at.inside);
  }
}

/// `tensor` as what it pads with zeros, and the map to that.
static std::pair<Value, AffineMap> skipPadding(Value tensor) {
  if (auto view = tensor.getDefiningOp<tile::ViewOp>())
    return {view.getSource(), view.getMap()};
  return {tensor, AffineMap::getMultiDimIdentityMap(rankOf(tensor),
                                                    tensor.getContext())};
}

Scalars BlockLowering::loadGlobal(Value tensor, IndexRef corner,
                                  RegistersType type, bool padded) {
  Scalars values;
  for (const SafeIndex &element : listElements(type)) {
    std::optional<SafeIndex> at = offset(tensor, corner, element.index);
    Value viewed = at ? followViews(tensor, *at) : nullptr;
    if (!viewed) {
      values.push_back(Scalar::constant(b, type.getElement(), 0));
      continue;
    }
    auto padding = viewed.getDefiningOp<tile::ViewOp>();
    Scalar value = padding ? emitter.emitMapped(padding.getSource(),
                                                padding.getMap(), at->index, 0)
                           : emitter.emit(viewed, at->index);
    if (padded)
      value = selectIf(
          b.bound(corner.back() + element.index[1], shapeOf(tensor).back())
              .inside,
          value, 0);
    values.push_back(value);
  }
  return values;
}

void BlockLowering::lower(BlockLoadOp op) {
  Scalars values;
  if (auto type = dyn_cast<SharedType>(op.getSource().getType())) {
    const SharedTile &tile = sharedTiles.at(op.getSource());
    std::unique_ptr<Reader> &reader = readers[tile.buffer];
    if (!reader)
      reader = std::make_unique<Reader>(b, tile.buffer, false);
    values = loadShared(tile, type.getShape(), op.getType(), *reader);
  } else {
    values = loadGlobal(op.getSource(), getIndex(op.getCorner()), op.getType(),
                        op.getPadded());
  }
  registerTiles[op] = {values};
}

void BlockLowering::lower(BlockReadOp op) {
  SafeIndex at{getIndex(op.getIndex())};
  Value viewed = followViews(op.getSource(), at);
  if (!viewed || viewed.getDefiningOp<tile::ViewOp>()) {
    fail(op) << "may read outside its tensor";
    return;
  }
  scalars[op] = emitter.emit(viewed, at.index).getValue();
}

void BlockLowering::storeGlobal(BlockStoreOp op) {
  BlockArgument argument = findArgument(op.getTarget());
  Index corner = getIndex(op.getCorner());
  // Elements that share their conditions can share a store.
  llvm::MapVector<Conditions, SmallVector<Write>> groups;
  for (auto [number, element] :
       llvm::enumerate(listElements(op.getValue().getType()))) {
    std::optional<SafeIndex> at = offset(op.getTarget(), corner, element.index);
    Value viewed = at ? followViews(op.getTarget(), *at) : nullptr;
    if (!viewed)
      continue;
    if (viewed.getDefiningOp<tile::ViewOp>()) {
      fail(op) << "cannot store through a view that pads; mask it instead";
      return;
    }
    at->inside.append(element.inside);
    Bounded place =
        emitter.offsetOf(argument.getArgNumber(), argument, at->index);
    if (place.inside)
      at->inside.push_back(place.inside.getValue());
    groups[at->inside].push_back({place.index, read(op.getValue(), number)});
  }
  for (auto &[inside, writes] : groups)
    store(b, emitter.getBuffer(argument), writes, join(inside));
}

void BlockLowering::lower(BlockStoreOp op) {
  auto type = dyn_cast<SharedType>(op.getTarget().getType());
  if (!type)
    return storeGlobal(op);
  storeShared(sharedTiles.at(op.getTarget()), op.getValue().getType(),
              read(op.getValue()));
  // `wgmma` may read it next. A producer fences once, for its whole stage.
  if (type.getSwizzle() && gpu.has(Feature::WarpgroupMma) &&
      !op->getParentOfType<ProduceOp>())
    AsyncFenceOp::create(b);
}

void BlockLowering::copyAsync(BlockCopyOp op, RegistersType spread) {
  Value tensor = op.getSource();
  auto [padded, map] = skipPadding(tensor);
  std::optional<StridedView> view = StridedView::of(padded);
  if (gpu.has(Feature::WarpgroupMma) || !view ||
      !isa<BlockArgument>(view->source) || findBox(view->source)) {
    fail(op) << "can be async only from a strided argument of a fixed size, on "
                "a target with no wgmma";
    return;
  }
  const SharedTile &tile = sharedTiles.at(op.getTarget());
  Index corner = getIndex(op.getCorner());
  ArrayRef<SafeIndex> own = listElements(spread);
  for (size_t first = 0; first < own.size();
       first += tile.whole.countElements(vectorBytes)) {
    const SafeIndex &chunk = own[first];
    ElementEmitter::Address from{emitter.getBuffer(view->source), b.index(0),
                                 Scalar::constant(b, b.getI1Type(), 0)};
    if (std::optional<SafeIndex> at = offset(tensor, corner, chunk.index)) {
      from = emitter.locate(padded, map, at->index);
      from.inside =
          both(both(Scalar::constant(b, b.getI1Type(), 1), from.inside),
               b.bound(corner.back() + chunk.index[1], shapeOf(tensor).back())
                   .inside);
    }
    AffineExpr to = locate(tile, chunk.index);
    b.when(join(chunk.inside), [&] {
      // An offset of 64 bits must be real even where nothing is copied.
      if (int64_t size = sizeOf(view->source); !llvm::isInt<32>(size))
        from.offset = b.bound(from.offset, size).index;
      auto [part, start] = b.reach(from.buffer, from.offset,
                                   tile.whole.countElements(vectorBytes));
      CopyAsyncOp::create(b, from.inside.getValue(), part, start, tile.buffer,
                          b.materialize(to));
    });
  }
}

void BlockLowering::lower(BlockCopyOp op) {
  if (op.isBulk())
    return copyBulk(op);
  if (team.threads == 1) {
    fail(op) << "gathers, so it needs a warpgroup of producers";
    return;
  }
  // Each thread takes 16 bytes at a time, along the lines of shared memory.
  SharedType type = op.getTarget().getType();
  int64_t axis = type.getSwizzle().getTransposed() ? 0 : 1;
  auto spread = RegistersType::get(
      type.getShape(), getComputeType(type.getStorage()),
      spreadInRuns(b.getContext(), type.getShape(), team.threads,
                   {type.countElements(vectorBytes), axis, axis}));
  if (op.getAsync())
    return copyAsync(op, spread);
  storeShared(sharedTiles.at(op.getTarget()), spread,
              loadGlobal(op.getSource(), getIndex(op.getCorner()), spread,
                         /*padded=*/true));
}

void BlockLowering::lower(BlockPrefetchOp op) {
  constexpr int64_t lineBytes = 128;
  Value tensor = op.getSource();
  Shape steps{1, 1};
  steps[op.getAxis()] = lineBytes / bytesOf(elementOf(tensor));
  Shape grid{llvm::divideCeilSigned(op.getShape()[0], steps[0]),
             llvm::divideCeilSigned(op.getShape()[1], steps[1])};
  Index corner = getIndex(op.getCorner());
  for (int64_t first = 0; first < grid[0] * grid[1]; first += team.threads) {
    Index line = delinearize(
        b.bound(team.thread + first, grid[0] * grid[1]).index, grid);
    std::optional<SafeIndex> at =
        offset(tensor, corner, {line[0] * steps[0], line[1] * steps[1]});
    if (Value viewed = at ? followViews(tensor, *at) : nullptr)
      emitter.prefetch(viewed, at->index);
  }
}
