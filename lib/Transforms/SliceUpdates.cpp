//===- SliceUpdates.cpp - Scatters to adjacent places ---------------------===//

#include "SliceUpdates.h"

#include "WritesInPlace.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The first place that `op` writes, if it replaces a slice.
static std::optional<int64_t> findStart(ScatterOp op) {
  auto iota = op.getIndices().getDefiningOp<IotaOp>();
  if (!iota || op.getCombine() || iota.getFrom() < 0 ||
      iota.getFrom() + sizeOf(iota) > shapeOf(op)[axisOf(op)] ||
      isa<FusionOp>(op->getParentOp()))
    return std::nullopt;
  return iota.getFrom();
}

/// Whether a later update along the same axis starts from the result of `op`.
static bool isContinued(ScatterOp op) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    auto next = dyn_cast<ScatterOp>(user);
    return next && next.getTable() == op && axisOf(next) == axisOf(op) &&
           findStart(next);
  });
}

static ConcatOp findConcat(Value value, int64_t axis) {
  auto concat = value.getDefiningOp<ConcatOp>();
  return concat && axisOf(concat) == axis ? concat : nullptr;
}

/// The places from `begin` to `end` along `axis`, in the pieces that `table`
/// was joined of.
static SmallVector<Value> takePieces(TensorBuilder &b, Value table,
                                     int64_t axis, int64_t begin, int64_t end) {
  ConcatOp concat = findConcat(table, axis);
  SmallVector<Value> pieces;
  for (Value piece : concat ? ValueRange(concat.getInputs()) : table) {
    int64_t extent = shapeOf(piece)[axis];
    int64_t first = std::max<int64_t>(begin, 0);
    int64_t count = std::min(end, extent) - first;
    begin -= extent;
    end -= extent;
    if (count <= 0)
      continue;
    // What is left of the first table would otherwise be sliced ever deeper.
    auto slice = piece.getDefiningOp<SliceOp>();
    if (count == extent || !slice || slice.getStep()) {
      pieces.push_back(count == extent ? piece
                                       : b.slice(piece, axis, first, count));
      continue;
    }
    Shape shape(shapeOf(piece));
    Shape start(slice.getStart());
    shape[axis] = count;
    start[axis] += first;
    pieces.push_back(b.make<SliceOp>(typeOf(piece).clone(shape),
                                     slice.getInput(), start, nullptr));
  }
  return pieces;
}

/// Has slices of `joined` read only the pieces that they need.
static void forwardReads(Value joined, int64_t axis) {
  for (Operation *user : llvm::to_vector(joined.getUsers())) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || (slice.getStep() && (*slice.getStep())[axis] != 1))
      continue;
    TensorBuilder b(slice);
    Shape start(slice.getStart());
    int64_t first = std::exchange(start[axis], 0);
    slice.getInputMutable().assign(b.make<ConcatOp>(
        takePieces(b, joined, axis, first, first + shapeOf(slice)[axis]),
        axis));
    slice.setStart(start);
  }
}

static Value join(TensorBuilder &b, ScatterOp op, int64_t begin, int64_t end) {
  int64_t axis = axisOf(op);
  SmallVector<Value> pieces = takePieces(b, op.getTable(), axis, 0, begin);
  pieces.push_back(op.getUpdates());
  pieces.append(takePieces(b, op.getTable(), axis, end, shapeOf(op)[axis]));
  return b.make<ConcatOp>(pieces, axis);
}

static Value select(TensorBuilder &b, ScatterOp op, int64_t begin,
                    int64_t end) {
  int64_t axis = axisOf(op);
  int64_t extent = shapeOf(op)[axis];
  Value place = b.alongAxis(b.count(extent), axis, rankOf(op));
  Value isWritten =
      b.make<AndOp>(b.compare(Comparison::Ge, place, b.like(place, begin)),
                    b.compare(Comparison::Lt, place, b.like(place, end)));
  Value updates = op.getUpdates();
  if (end - begin > 1)
    updates = b.pad(updates, axis, begin, extent - end, 0);
  return b.make<SelectOp>(isWritten, updates, op.getTable());
}

void ferrule::expandSliceUpdates(func::FuncOp model) {
  // Updates may cover an axis at its written size alone.
  bool mayGrow = model->hasAttr(rangesAttribute);
  DenseSet<Operation *> inPlace;
  for (const WritesInPlace &writes : WritesInPlace::find(model))
    inPlace.insert_range(writes.scatters);
  model.walk([&](ScatterOp op) {
    std::optional<int64_t> begin = findStart(op);
    if (!begin || inPlace.contains(op))
      return;
    TensorBuilder b(op);
    int64_t axis = axisOf(op);
    int64_t end = *begin + sizeOf(op.getIndices());
    ConcatOp earlier = findConcat(op.getTable(), axis);
    if (mayGrow || (!earlier && !isContinued(op)))
      return replaceOp(op, select(b, op, *begin, end));
    Value joined = join(b, op, *begin, end);
    replaceOp(op, joined);
    if (findConcat(joined, axis))
      forwardReads(joined, axis);
    if (earlier && earlier->use_empty())
      earlier.erase();
  });
}
