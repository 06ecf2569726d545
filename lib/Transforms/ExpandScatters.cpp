//===- ExpandScatters.cpp - Scatters into what each place reads -----------===//

#include "Ranking.h"
#include "WritesInPlace.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETEXPANDSCATTERS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

class ScatterExpander {
public:
  explicit ScatterExpander(ScatterOp op);
  Value expand(int64_t maxPairs);
  /// The same in the memory of `table`, of which the op's own is a reshape.
  Value overwrite(Value table, int64_t maxPairs);

private:
  /// The table, with the update `writers[r]` in each place `r` that
  /// `isWritten`.
  Value replace(Value isWritten, Value writers);
  Value comparePlaces();
  Value replaceByComparing();
  Value combineByComparing(ReduceKind kind);

  Value sortKeys();
  /// For each place from `first` on, how many updates go to earlier ones.
  Value countBefore(Value sorted, int32_t first);
  Value replaceBySorting();
  Value combineBySorting(ReduceKind kind);

  /// For each update, the last one that goes to its place.
  Value findLastWriters(int64_t maxPairs);

  ScatterOp op;
  TensorBuilder b;
  int64_t axis, extent, count;
  Keys keys;
  /// Each update's place, from 0 to `extent`, which stands for none.
  Value places;
};

} // namespace

ScatterExpander::ScatterExpander(ScatterOp op)
    : op(op), b(op), axis(axisOf(op)), extent(shapeOf(op)[axis]),
      count(sizeOf(op.getIndices())), keys(b, count) {
  Value given = op.getIndices();
  auto isNegative = [&](Value x) {
    return b.compare(Comparison::Lt, x, b.like(x, 0));
  };
  places =
      b.make<SelectOp>(isNegative(given), b.apply<AddOp>(given, extent), given);
  places = b.make<SelectOp>(isNegative(places), b.like(places, extent),
                            b.apply<MinOp>(places, extent));
  places = b.convert(places, b.getI32Type());
}

Value ScatterExpander::replace(Value isWritten, Value writers) {
  return b.make<SelectOp>(b.alongAxis(isWritten, axis, rankOf(op)),
                          b.make<GatherOp>(op.getUpdates(), writers, axis),
                          op.getTable());
}

/// By [place, update].
Value ScatterExpander::comparePlaces() {
  return b.compare(Comparison::Eq, b.count({extent, 1}), places);
}

Value ScatterExpander::replaceByComparing() {
  Value writers =
      b.make<SelectOp>(comparePlaces(), b.count(count), b.like(places, -1));
  writers = count == 1
                ? b.reshape(writers, extent)
                : b.make<ReduceOp>(ReduceKind::Max, writers, ShapeRef(1));
  return replace(b.compare(Comparison::Ge, writers, b.like(writers, 0)),
                 writers);
}

Value ScatterExpander::combineByComparing(ReduceKind kind) {
  Value terms =
      b.make<SelectOp>(b.alongAxis(comparePlaces(), axis, rankOf(op) + 1),
                       b.reshapeAxis(op.getUpdates(), axis, {1, count}),
                       b.number(elementOf(op), getNeutralValue(kind)));
  return b.combine(kind, op.getTable(),
                   b.make<ReduceOp>(kind, terms, ShapeRef(axis + 1)));
}

Value ScatterExpander::sortKeys() {
  return b.make<SortOp>(keys.pack(b.convert(places, keys.getType(extent)), 0),
                        ShapeRef(int64_t{0}));
}

Value ScatterExpander::countBefore(Value sorted, int32_t first) {
  Value ranks = countLike(b, sorted, extent + 1 - first, first);
  return b.make<SearchOp>(sorted, keys.startOf(ranks));
}

Value ScatterExpander::replaceBySorting() {
  Value sorted = sortKeys();
  // With no update up to a place, this is the last key, which is a later one's.
  Value last =
      b.make<GatherOp>(sorted, b.apply<SubOp>(countBefore(sorted, 1), 1), 0);
  return replace(b.compare(Comparison::Eq, keys.rankIn(last),
                           countLike(b, sorted, extent)),
                 keys.indexIn(last));
}

Value ScatterExpander::combineBySorting(ReduceKind kind) {
  Value sorted = sortKeys();
  Value order = keys.indexIn(sorted);
  Value bounds = countBefore(sorted, 0);
  Value begins = b.slice(bounds, 0, 0, extent);
  Value ends = b.slice(bounds, 0, 1, extent);
  Value result = op.getTable();
  auto addBags = [&](Value table, Value indices, Value from, Value to) {
    Value bags = b.make<ReduceBagsOp>(kind, table, indices, from, to, axis);
    result = b.combine(kind, result, b.convert(bags, elementOf(op)));
  };
  constexpr int64_t longestBag = 256;
  if (count <= longestBag) {
    addBags(op.getUpdates(), order, begins, ends);
    return result;
  }

  // Most updates may go to one place, as those of a padding token do. So chunks
  // of them are reduced side by side, and a bag takes its whole chunks at once.
  auto bits = static_cast<int64_t>(llvm::Log2_64(count) - 1) / 2;
  int64_t chunk = int64_t{1} << bits;
  int64_t chunks = count / chunk;
  Value chunked =
      b.reshape(b.slice(order, 0, 0, chunks * chunk), {chunks, chunk});
  Value totals = b.make<ReduceOp>(
      kind, b.promote(b.make<GatherOp>(op.getUpdates(), chunked, axis)),
      ShapeRef(axis + 1));
  Value first = b.apply<ShrOp>(b.apply<AddOp>(begins, chunk - 1), bits);
  Value last = b.make<MaxOp>(b.apply<ShrOp>(ends, bits), first);
  addBags(op.getUpdates(), order, begins,
          b.make<MinOp>(b.apply<MulOp>(first, chunk), ends));
  addBags(totals, b.count(chunks), first, last);
  addBags(op.getUpdates(), order, b.apply<MulOp>(last, chunk), ends);
  return result;
}

Value ScatterExpander::expand(int64_t maxPairs) {
  std::optional<ReduceKind> kind = op.getCombine();
  if (!kind)
    return count == 1 || extent <= maxPairs / count ? replaceByComparing()
                                                    : replaceBySorting();
  Shape pairs(shapeOf(op));
  pairs.push_back(count);
  return sizeOf(op) <= maxPairs / count && isWithinLimits(pairs)
             ? combineByComparing(*kind)
             : combineBySorting(*kind);
}

Value ScatterExpander::findLastWriters(int64_t maxPairs) {
  if (count <= maxPairs / count) {
    Value isSame =
        b.compare(Comparison::Eq, b.reshape(places, {count, 1}), places);
    return b.make<ReduceOp>(
        ReduceKind::Max,
        b.make<SelectOp>(isSame, b.count(count), b.like(places, -1)),
        ShapeRef(1));
  }
  Value sorted = sortKeys();
  Value later = b.apply<AddOp>(b.convert(places, elementOf(sorted)), 1);
  Value last = b.apply<SubOp>(b.make<SearchOp>(sorted, keys.startOf(later)), 1);
  return b.convert(keys.indexIn(b.make<GatherOp>(sorted, last, 0)),
                   b.getI32Type());
}

/// Whether a kernel that computes `value` might read `table` for that.
static bool mayRead(Value value, Value table) {
  SetVector<Value> read(llvm::from_range, ValueRange(value));
  for (size_t next = 0; next < read.size(); ++next)
    if (Operation *op = read[next].getDefiningOp(); op && isPointwise(op))
      read.insert_range(op->getOperands());
  return read.contains(table);
}

Value ScatterExpander::overwrite(Value table, int64_t maxPairs) {
  auto iota = op.getIndices().getDefiningOp<IotaOp>();
  bool mayRepeat = count > 1 && (!iota || iota.getFrom() < 0);
  Value writers = mayRepeat ? findLastWriters(maxPairs) : nullptr;
  Value updates = op.getUpdates();
  // The last writer of a place takes the old element and all its updates.
  if (std::optional<ReduceKind> kind = op.getCombine()) {
    Value old = b.make<GatherOp>(op.getTable(), places, axis);
    updates = writers ? b.make<ScatterOp>(old, writers, updates, axis,
                                          op.getCombineAttr())
                      : b.combine(*kind, old, updates);
  }
  if (writers)
    places =
        b.make<SelectOp>(b.compare(Comparison::Eq, writers, b.count(count)),
                         places, b.like(places, extent));
  // No thread may read what another writes.
  for (Value *operand : {&places, &updates})
    if (mayRead(*operand, table) || (operand == &updates && op.getCombine()))
      *operand = StoredOp::create(b, *operand);
  return OverwriteOp::create(b, table, places, updates, axis);
}

static void expandScatters(func::FuncOp model, int64_t maxPairs) {
  for (auto &[table, scatters, next] : WritesInPlace::find(model)) {
    for (ScatterOp op : scatters) {
      table = ScatterExpander(op).overwrite(table, maxPairs);
      replaceOp(op, TensorBuilder(op).reshape(table, shapeOf(op)));
    }
    next->set(table);
  }
  model.walk([&](ScatterOp op) {
    replaceOp(op, ScatterExpander(op).expand(maxPairs));
  });
}

namespace {
struct NetExpandScatters
    : ModelPass<ferrule::impl::NetExpandScattersBase<NetExpandScatters>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    expandScatters(model, maxPairs);
  }
};
} // namespace
