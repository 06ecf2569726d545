//===- ImageStatistics.cpp - Statistics that a product can give -----------===//

#include "ferrule/Schedule/ImageStatistics.h"

#include "ferrule/Analysis/Choice.h"
#include "ferrule/Schedule/GemmProblem.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The argument that has the same numbers as `value`, in some order, if any
/// does.
static BlockArgument findSource(Value value) {
  for (Operation *op; (op = value.getDefiningOp()); value = op->getOperand(0)) {
    bool widens = isa<CastOp>(op) && elementOf(value).isF32() &&
                  isWideFloat(elementOf(op->getOperand(0)));
    if (!widens && !isa<ReshapeOp, TransposeOp>(op))
      return nullptr;
  }
  return cast<BlockArgument>(value);
}

/// Finds the images, the groups and the run that give each element its row.
bool ImageStatistics::findGroups(BlockArgument argument) {
  Contraction product(Anchors(*getMaker().getBody()).contraction);
  MLIRContext *context = op.getContext();
  IndexSpace space(context);
  Index index = space.addDims(shapeOf(product.op));
  AffineExpr position = product.positions.gather(context, index);
  AffineExpr channel = product.channels.gather(context, index);
  index = pushIndex(space, product.op, index, getYielded(input));
  index = pushIndex(space, argument, index, op.getInput());
  FlatDims rows = RowShape(op).rows;
  AffineExpr row = space.simplify(rows.gather(context, index));

  int64_t channels = product.channels.getSize();
  for (int64_t count : {int64_t{1}, product.positions.getExtents().front()}) {
    images = count;
    groups = rows.getSize() / images;
    if (rows.getSize() % images != 0 || channels % groups != 0)
      continue;
    AffineExpr image = position.floorDiv(product.positions.getSize() / images);
    for (run = channels / groups; run > 0; --run)
      if (channels / groups % run == 0 &&
          row ==
              space.simplify(image * groups + channel.floorDiv(run) % groups))
        return true;
  }
  return false;
}

std::optional<ImageStatistics> ImageStatistics::find(FusionOp fusion) {
  ImageStatistics found;
  found.fusion = fusion;
  found.op = dyn_cast_if_present<NormStatisticsOp>(
      Anchors(*fusion.getBody()).getLast());
  BlockArgument argument = found.op ? findSource(found.op.getInput()) : nullptr;
  if (!argument || fusion.getScheduleAttr())
    return std::nullopt;
  Value input = fusion.getOperand(argument.getArgNumber());
  auto maker = input.getDefiningOp<FusionOp>();
  // Tiles are summed up as they are stored, so another launch must want them.
  if (!maker || maker.getScheduleAttr() || input.hasOneUse())
    return std::nullopt;
  found.input = cast<OpResult>(input);
  Anchors made(*maker.getBody());
  if (!made.contraction || made.earlier || made.rowOp || made.tileMoments ||
      Choice::of(made.contraction).reading != Reading::Tiled ||
      Contraction(made.contraction).positions.getSize() == 1 ||
      !llvm::all_of(findPath(made.contraction, getYielded(found.input)),
                    [](OpOperand *use) {
                      return isa<Elementwise, ReshapeOp, TransposeOp>(
                          use->getOwner());
                    }) ||
      !found.findGroups(argument))
    return std::nullopt;
  return found;
}

/// `value`, which is in the epilogue of `product`, with its positions first.
static Value putChannelsLast(TensorBuilder &b, const Contraction &product,
                             Value value) {
  SmallVector<OpOperand *> path = findPath(product.op->getResult(0), value);
  for (OpOperand *use : llvm::reverse(path))
    if (auto transpose = dyn_cast<TransposeOp>(use->getOwner())) {
      Shape order(transpose.getOrder());
      for (int64_t &axis : order)
        axis = resolveAxis(axis, std::ssize(order));
      value = b.make<TransposeOp>(value, invertPermutationVector(order));
    } else {
      value = b.reshape(value, shapeOf(use->get()));
    }
  Shape order(product.positions.getDims());
  llvm::append_range(order, product.channels.getDims());
  return b.make<TransposeOp>(value, order);
}

FusionOp ImageStatistics::buildMaker(int64_t rows, bool slide) {
  FusionOp maker = getMaker();
  GemmOperands product(Anchors(*maker.getBody()).contraction, slide);
  size_t skipped = images > 1 ? 1 : 0;
  ShapeRef grid = product.getGrid().drop_front(skipped);
  if (images > 1 && llvm::product_of(grid) < rows)
    return nullptr;
  Shape shape{images};
  llvm::append_range(shape,
                     product.shape.positions.getExtents().drop_front(skipped));
  shape.push_back(product.shape.channels.getSize());
  // Every piece of an epilogue has a multiple of 8 columns.
  int64_t columns = std::gcd(std::gcd(run, product.shape.siblings), 8);

  SmallVector<Type> types(maker.getResultTypes());
  types.push_back(types.back()); // The moments' type replaces this one.
  FusionOp copy = copyFusion(maker, types);
  Operation *yield = copy.getBody()->getTerminator();
  TensorBuilder b(yield);
  b.setLoc(op.getLoc());
  Value image =
      putChannelsLast(b, Contraction(Anchors(*copy.getBody()).contraction),
                      yield->getOperand(input.getResultNumber()));
  Value moments =
      TileMomentsOp::create(b, b.reshape(image, shape), grid, rows, columns);
  yield->insertOperands(yield->getNumOperands(), moments);
  copy.getResults().back().setType(moments.getType());
  eraseDeadOps(*copy.getBody());
  return copy;
}

FusionOp ImageStatistics::buildMerge(FusionOp maker) {
  TileMomentsOp moments = Anchors(*maker.getBody()).tileMoments;
  int64_t imageRows = moments.getImageRows();
  int64_t rows = moments.getTileRows();
  int64_t runTiles = run / moments.getTileColumns();
  int64_t phases = shapeOf(moments).front() / (groups * runTiles);
  // A tile that lies beyond an image has none of it on either side.
  int64_t tiles =
      llvm::divideCeilSigned(imageRows, rows) + moments.getSideCount() - 1;
  Shape shape{images, groups, phases, runTiles, tiles, 3};
  Index at = identityIndex(op.getContext(), std::ssize(shape));
  AffineExpr tile = (at[0] * imageRows).floorDiv(rows) + at[4];
  Index index{(at[2] * groups + at[1]) * runTiles + at[3], tile,
              moments.getSideCount() > 1
                  ? at[0] - (tile * rows).floorDiv(imageRows)
                  : getAffineConstantExpr(0, op.getContext()),
              at[5]};

  FusionOp copy = copyFusion(fusion, fusion.getResultTypes());
  Operation *statistics = Anchors(*copy.getBody()).rowOp;
  TensorBuilder b(statistics);
  Value own = b.make<RemapOp>(
      moments.getType().clone(shape), addInput(copy, maker.getResults().back()),
      AffineMap::get(at.size(), 0, index, b.getContext()), APFloat(0.0));
  replaceOp(statistics,
            b.reshape(b.make<MergeTileMomentsOp>(own, ShapeRef{2, 3, 4}),
                      shapeOf(op)));
  dropUnusedInputs(copy);
  return copy;
}
