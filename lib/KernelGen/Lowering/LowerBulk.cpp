//===- LowerBulk.cpp - Copies and stores by TMA ---------------------------===//

#include "BlockLowering.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

uint32_t BlockLowering::getMap(Operation *user, DescriptorOp descriptor,
                               SharedType tile, int64_t lines) {
  if (!gpu.has(Feature::TMA)) {
    fail(user) << "needs TMA, which " << gpu.name << " lacks";
    return 0;
  }
  Shape box{tile.countElements(tile.getSwizzle().getBytes()), lines};
  if (descriptor.getSteps().empty())
    box.resize(descriptor.getExtents().size(), 1);
  auto map = TensorMapAttr::getChecked(
      [&] { return fail(descriptor); }, b.getContext(),
      int64_t{findArgument(descriptor.getTensor()).getArgNumber()},
      static_cast<int64_t>(descriptor.getOffset()), descriptor.getExtents(),
      descriptor.getStrides(), ShapeRef(box), descriptor.getFirst(),
      descriptor.getLast(), descriptor.getSteps(), tile.getElement().isTF32(),
      descriptor.getFormulasAttr());
  return map ? b.addMap(map) : 0;
}

static bool transposesTiles(FuncOp func) {
  return func.walk([](BlockTransposeOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void BlockLowering::copyBulk(BlockCopyOp op) {
  auto descriptor = op.getSource().getDefiningOp<DescriptorOp>();
  const SharedTile &tile = sharedTiles.at(op.getTarget());
  SharedType type = tile.whole;
  bool isTransposed = type.getSwizzle().getTransposed();
  // A box is a part of one panel, and has only so many lines.
  int64_t width = type.countElements(type.getSwizzle().getBytes());
  int64_t boxes = llvm::divideCeilSigned(type.getPanelLines(), maxBox);
  int64_t blocks = op.getBlocks();
  int64_t lines = type.getPanelLines() / boxes / blocks;
  Shape grid(type.getShape().drop_back(2));
  grid.append(
      {(isTransposed ? type.getRows() : type.getColumns()) / width, boxes});
  size_t rank = descriptor.getExtents().size();
  Index corner = getIndex(op.getCorner());
  // TMA takes longer over a line beyond the tensor than over one within, and
  // rows need not be zero there, unless a product takes them for its K.
  int64_t bytes = type.getBytes();
  if (!isTransposed && blocks == 1 && rank > 1 &&
      descriptor.getSteps().empty() && descriptor.getExtents()[1] < lines &&
      b.getSpace().apply(descriptor.getCoordinates(), corner)[1] == 0 &&
      boxes == 1 && !transposesTiles(source)) {
    int64_t present = llvm::divideCeilSigned(descriptor.getExtents()[1], 8) * 8;
    bytes = bytes / lines * present;
    lines = present;
  }
  uint32_t map = getMap(op, descriptor, type, lines);

  inOneThread([&] {
    for (int64_t box : llvm::seq(llvm::product_of(grid))) {
      Index at = delinearize(b.index(box), grid);
      AffineExpr line =
          (at.pop_back_val() * blocks + b.getBlockId() % blocks) * lines;
      AffineExpr along = at.pop_back_val() * width;
      at.append({isTransposed ? along : line, isTransposed ? line : along});
      SmallVector<Value> coordinates = b.materialize(
          b.getSpace().apply(descriptor.getCoordinates(), shift(corner, at)));
      BulkLoadOp::create(b,
                         b.slice(tile.buffer, place(tile, at), lines * width),
                         fullBarrier, ValueRange(coordinates).take_front(rank),
                         ValueRange(coordinates).drop_front(rank), map, blocks);
    }
    // The bytes need only be announced before this thread arrives, so the copy
    // goes first. One that is sure to run leaves that to the arrival.
    auto stage = dyn_cast<ProduceOp>(op->getParentOp());
    if (stage && !stage.getEarly() &&
        pipelines.at(stage.getPipeline()).hasLoneArrival())
      bytesToAnnounce += bytes;
    else
      MbarrierAnnounceOp::create(b, fullBarrier, bytes);
  });
}

/// Each warp stores its own rows, and TMA leaves out what lies beyond the
/// tensor.
void BlockLowering::lower(BlockBulkStoreOp op) {
  auto descriptor = op.getTarget().getDefiningOp<DescriptorOp>();
  AffineExpr use = getIndex(op.getUse());
  SharedTile staging = getStaging(op.getStaging(), use);
  uint32_t map = getMap(op, descriptor, staging.whole, mmaRows);
  Scalars values = read(op.getValue());
  if (int64_t matrices = staging.whole.getShape().front();
      b.getSpace().getRange(use).max >= matrices) {
    b.inOneLane([&] { BulkWaitOp::create(b, matrices - 1); });
    WarpBarrierOp::create(b);
  }
  storeShared(staging, op.getValue().getType(), values);
  AsyncFenceOp::create(b);
  WarpBarrierOp::create(b);

  Index first{team.warp * mmaRows, b.index(0)};
  Value rows = b.slice(staging.buffer, place(staging, first),
                       mmaRows * staging.whole.getColumns());
  SmallVector<Value> coordinates = b.materialize(b.getSpace().apply(
      descriptor.getCoordinates(), shift(getIndex(op.getCorner()), first)));
  b.inOneLane([&] { BulkStoreOp::create(b, rows, coordinates, map); });
}
