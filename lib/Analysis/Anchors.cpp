//===- Anchors.cpp - Contractions and row ops as flat iteration spaces ----===//

#include "ferrule/Analysis/Anchors.h"

#include "dialects/Net/Epilogue.h"
#include "ferrule/Analysis/Dependents.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {

Anchors::Anchors(Block &body) {
  for (Value stored : body.getTerminator()->getOperands()) {
    if (auto place = stored.getDefiningOp<PlaceOp>())
      stored = place.getInput();
    else if (auto write = stored.getDefiningOp<OverwriteOp>())
      stored = write.getUpdates();
    results.push_back(stored);
  }
  result = results.front();
  for (Operation &op : body)
    TypeSwitch<Operation *>(&op)
        .Case([&](ContractOp found) {
          earlier = std::exchange(contraction, found);
        })
        .Case([&](RowOp found) { rowOp = found; })
        .Case([&](Attending found) { attention = found; })
        .Case([&](PrenormalizeOp found) { prenorm = found; })
        .Case([&](OverwriteOp) { overwrites = true; })
        .Case([&](MomentsOp found) { moments = found; })
        .Case([&](MergeMomentsOp found) { statistics = found; })
        .Case([&](TileMomentsOp found) { tileMoments = found; })
        .Case([&](SwapOp found) {
          if (contraction && findDependents(body, contraction->getResults())
                                 .contains(found.getInput()))
            swap = found;
        });
  if (Operation *last = getLast())
    for (OpOperand *use : findPath(last->getResult(0), result))
      if (isa<SliceOp>(use->getOwner())) {
        result = use->get();
        break;
      }
}

Operation *Anchors::getLast() const {
  if (rowOp)
    return rowOp;
  if (attention)
    return attention;
  return contraction;
}

AffineExpr Anchors::locate(size_t number, IndexRef index) const {
  Value stored = getStored(number);
  if (auto place = stored.getDefiningOp<PlaceOp>())
    return place.locate(index);
  if (auto write = stored.getDefiningOp<OverwriteOp>())
    return linearize(stored.getContext(), index, write.getSeenShape());
  return linearize(stored.getContext(), index, shapeOf(stored));
}

SmallVector<OpOperand *> findPath(Value from, Value to) {
  DenseMap<Value, OpOperand *> reachedBy{{from, nullptr}};
  for (Operation *op = from.getDefiningOp(); !reachedBy.contains(to);) {
    op = op ? op->getNextNode() : &from.getParentBlock()->front();
    if (readsStatistics(op))
      reachedBy.try_emplace(op->getResult(0), nullptr);
    for (OpOperand &use : op->getOpOperands())
      if (reachedBy.contains(use.get()))
        reachedBy.try_emplace(op->getResult(0), &use);
  }
  SmallVector<OpOperand *> path;
  for (; OpOperand *use = reachedBy.at(to); to = use->get())
    path.push_back(use);
  return llvm::to_vector(llvm::reverse(path));
}

Index passThrough(IndexSpace &space, OpOperand &use, IndexRef index) {
  if (auto transpose = dyn_cast<TransposeOp>(use.getOwner()))
    return space.apply(inversePermutation(transpose.getIndexMap()), index);
  Value from = use.get();
  ShapeRef shape = shapeOf(use.getOwner()->getResult(0));
  if (shape == shapeOf(from))
    return Index(index);
  return space.simplify(
      delinearize(linearize(from.getContext(), index, shapeOf(from)), shape));
}

Index pushIndex(IndexSpace &space, Value from, IndexRef start, Value to) {
  Index index = space.simplify(start);
  // All paths through an epilogue agree.
  for (OpOperand *use : findPath(from, to))
    index = passThrough(space, *use, index);
  return index;
}

DenseMap<Value, Index> mapEpilogue(IndexSpace &space, Value anchor,
                                   IndexRef index) {
  DenseMap<Value, Index> indices{{anchor, space.simplify(index)}};
  for (Operation &op : anchor.getParentBlock()->without_terminator()) {
    if (readsStatistics(&op))
      indices.try_emplace(op.getResult(0), space.simplify(index));
    for (OpOperand &use : op.getOpOperands())
      if (indices.contains(use.get()) && !isMoments(&op) &&
          !isa<SliceOp, OverwriteOp, PlaceOp>(op)) {
        Index next = passThrough(space, use, indices.at(use.get()));
        indices.try_emplace(op.getResult(0), std::move(next));
      }
  }
  return indices;
}

void FlatDims::append(unsigned dim, int64_t extent) {
  dims.push_back(dim);
  extents.push_back(extent);
}

void FlatDims::append(const FlatDims &other) {
  dims.append(other.dims);
  extents.append(other.extents);
}

void FlatDims::lead(unsigned dim) {
  ptrdiff_t at = llvm::find(dims, dim) - dims.begin();
  std::rotate(dims.begin(), dims.begin() + at, dims.begin() + at + 1);
  std::rotate(extents.begin(), extents.begin() + at, extents.begin() + at + 1);
}

void FlatDims::sortBy(ShapeRef strides) {
  SmallVector<unsigned> order = dims;
  llvm::stable_sort(
      order, [&](unsigned a, unsigned b) { return strides[a] > strides[b]; });
  for (unsigned dim : llvm::reverse(order))
    lead(dim);
}

AffineExpr FlatDims::gather(MLIRContext *context, IndexRef index) const {
  return linearize(
      context,
      llvm::map_to_vector(dims, [&](unsigned dim) { return index[dim]; }),
      extents);
}

void FlatDims::scatter(AffineExpr position, Index &index) const {
  for (auto [dim, part] : llvm::zip_equal(dims, delinearize(position, extents)))
    index[dim] = part;
}

Box FlatDims::getWork(Operation *anchor) const {
  if (!anchor->hasAttr(workAttribute))
    return Box(getSize());
  Boxes work = net::getWork(anchor, getDomain(anchor));
  return Box::join(
      llvm::map_to_vector<0>(dims, [&](unsigned dim) { return work[dim]; }));
}

Boxes Anchors::getWork() const {
  if (Operation *anchor = getLast())
    return net::getWork(anchor, getDomain(anchor));
  return net::getWork(Value(result).getParentBlock()->getTerminator(),
                      shapeOf(result));
}

int64_t expectSize(Operation *op, const Box &box) {
  if (box.isWhole())
    return box.getCapacity();
  return std::clamp<int64_t>(getDims(op).evaluate(box.getSize()), 1,
                             box.getCapacity());
}

Contraction::Contraction(ContractOp op) : op(op) {
  FlatDims own;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(op))) {
    if (!op.getRhsMap().isFunctionOfDim(dim))
      positions.append(dim, extent);
    else
      (op.getLhsMap().isFunctionOfDim(dim) ? channels : own)
          .append(dim, extent);
  }
  channels.append(own);
  siblings = own.getSize();

  ShapeRef over = op.getOver();
  // A depthwise window is the whole sum, and so may be larger.
  int64_t maxTaps =
      siblings == 1 && positions.getSize() > maxStreamedRows ? 25 : 16;
  size_t firstTap = over.size();
  while (firstTap > 1 &&
         llvm::product_of(over.drop_front(firstTap - 1)) <= maxTaps)
    --firstTap;
  for (auto [dim, extent] : llvm::enumerate(over))
    (dim < firstTap ? depth : taps).append(rankOf(op) + dim, extent);
}

int64_t Contraction::getLineLength() const {
  int64_t length = 1;
  for (int64_t extent : positions.getExtents())
    length = extent > 1 ? extent : length;
  return length;
}

Index Contraction::getResultIndex(AffineExpr channel,
                                  AffineExpr position) const {
  Index index(channels.getDims().size() + positions.getDims().size());
  channels.scatter(channel, index);
  positions.scatter(position, index);
  return index;
}

Index Contraction::getIndex(AffineExpr channel, AffineExpr position,
                            AffineExpr deep, AffineExpr tap) const {
  Index index = getResultIndex(channel, position);
  index.resize(index.size() + depth.getDims().size() + taps.getDims().size());
  depth.scatter(deep, index);
  taps.scatter(tap, index);
  return index;
}

RowShape::RowShape(RowOp op) : op(op) {
  ShapeRef shape = shapeOf(op->getOperand(0));
  SmallVector<bool> isAlongRow(shape.size());
  for (int64_t axis : op.getAxes())
    isAlongRow[resolveAxis(axis, std::ssize(shape))] = true;
  for (auto [dim, extent] : llvm::enumerate(shape))
    (isAlongRow[dim] ? columns : rows).append(dim, extent);
}

Index RowShape::getOperandIndex(AffineExpr row, AffineExpr column) const {
  Index index(rankOf(op->getOperand(0)));
  rows.scatter(row, index);
  columns.scatter(column, index);
  return index;
}

Index RowShape::getReducedIndex(AffineExpr row) const {
  Index index =
      getOperandIndex(row, getAffineConstantExpr(0, row.getContext()));
  if (rankOf(op->getResult(0)) < std::ssize(index))
    for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(index.size())))
      if (llvm::is_contained(columns.getDims(), dim))
        index.erase(index.begin() + dim);
  return index;
}

int64_t alignRowsWithChannels(const Contraction &contraction, RowShape &shape) {
  Value operand = shape.op->getOperand(0);
  int64_t total = contraction.channels.getSize();
  IndexSpace space(operand.getContext());
  AffineExpr channel = space.addDim(total);
  AffineExpr position = space.addDim(contraction.positions.getSize());
  Index index =
      pushIndex(space, contraction.op->getResult(0),
                contraction.getResultIndex(channel, position), operand);

  for (unsigned dim : shape.rows.getDims()) {
    int64_t runs = shapeOf(operand)[dim];
    if (runs > 1 && total % runs == 0 &&
        index[dim] == space.simplify(channel.floorDiv(total / runs))) {
      shape.rows.lead(dim);
      return total / runs;
    }
  }
  return total;
}

} // namespace ferrule
