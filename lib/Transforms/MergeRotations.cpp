//===- MergeRotations.cpp - Rotary positions as a projection's epilogue ---===//
//
// With runs of a head's two halves in turn, a rotation of the projection `y` is
// `y * own + swap(y) * other`. Readers get a view that restores the order, and
// the attention gets a further one that cancels it, unless it has other keys
// too.
//
//===----------------------------------------------------------------------===//

#include "Projection.h"
#include "Rotation.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMERGEROTATIONS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

/// Queries or keys, and the channels of a projection that they are made of.
struct Rotated {
  static std::optional<Rotated> find(Value operand);

  int64_t getStart() { return slice.getStart().back(); }
  int64_t getWidth() { return shapeOf(slice).back(); }
  /// The element of a factor's table that goes with the projection's `index`,
  /// for channels that repeat with this one's width.
  Index findInTable(IndexSpace &space, IndexRef index, Value table);

  Rotation rotation;
  SliceOp slice;
};

/// Queries and keys that one projection gives, with or without a bias.
struct Pair {
  static std::optional<Pair> find(AttentionOp op,
                                  const DenseSet<Value> &dependent);
  bool shareTables();
  bool isInOneLoop(const LoopNest &nest) const {
    return nest.getLoop(sums) == nest.getLoop(query.rotation.result);
  }
  void merge(AttentionOp attention);

  Value sums;
  Projection projection;
  Value bias;
  Rotated query, key;
  /// Whether the keys join earlier ones, whose channels are in the usual order.
  bool isCached;

private:
  int64_t getHalf() const { return query.rotation.getHalf(); }
  int64_t getRun() const { return std::min(getHalf(), swappedRun); }
  Value reorder(TensorBuilder &b, Value value, int64_t axis);
  /// The type of the sums, if the tables have it too, or else f32.
  Type getElement();
  Value buildTable(TensorBuilder &b, bool isOwn);
  Value buildMask(TensorBuilder &b);
};

} // namespace

std::optional<Rotated> Rotated::find(Value operand) {
  // Pairs are rotated along an axis of their own, and perhaps in f32.
  Value result = skipViews(operand);
  if (auto cast = result.getDefiningOp<CastOp>();
      cast && !Rotation::find(result))
    result = skipViews(cast.getInput());
  std::optional<Rotation> rotation = Rotation::find(result);
  if (!rotation)
    return std::nullopt;
  Value source = rotation->input;
  auto keepsValues = [](Operation *op) {
    return isa_and_present<ReshapeOp, TransposeOp>(op) ||
           (isa_and_present<CastOp>(op) && elementOf(op->getResult(0)).isF32());
  };
  for (Operation *op; keepsValues(op = source.getDefiningOp()) &&
                      op->getOperand(0).hasOneUse();)
    source = op->getOperand(0);
  auto slice = source.getDefiningOp<SliceOp>();
  int64_t half = rotation->getHalf();
  if (!slice || slice.getStep() || rankOf(slice) == 0 ||
      (half != 1 &&
       (half % swappedRun != 0 || 2 * half != shapeOf(operand).back())))
    return std::nullopt;

  // The last axis of what is rotated must be adjacent channels.
  IndexSpace space(operand.getContext());
  Index index = space.addDims(shapeOf(slice));
  if (pushIndex(space, slice, index, rotation->input).back() !=
          space.simplify(index.back() % (2 * half)) ||
      slice.getStart().back() % (2 * half) != 0 ||
      shapeOf(slice).back() % (2 * half) != 0)
    return std::nullopt;
  return Rotated{*rotation, slice};
}

Index Rotated::findInTable(IndexSpace &space, IndexRef index, Value table) {
  Index own(index);
  own.back() = (own.back() + llvm::mod(-getStart(), getWidth())) % getWidth();
  return unbroadcast(pushIndex(space, slice, own, rotation.input),
                     shapeOf(table));
}

/// Whether each of `sums`' channels has at most one reader, which is a slice.
static bool isDealtOut(Value sums) {
  SmallVector<std::pair<int64_t, int64_t>> ranges;
  for (Operation *user : sums.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || slice.getStep() ||
        shapeOf(slice).drop_back() != shapeOf(sums).drop_back())
      return false;
    int64_t start = slice.getStart().back();
    ranges.emplace_back(start, start + shapeOf(slice).back());
  }
  llvm::sort(ranges);
  return std::ranges::adjacent_find(ranges, [](auto a, auto b) {
           return a.second > b.first;
         }) == ranges.end();
}

/// The keys that are added to a cache, if `keys` is one.
static Value findNewKeys(Value keys) {
  Operation *op = skipViews(keys).getDefiningOp();
  if (!isa_and_present<OverwriteOp, ConcatOp>(op) || Rotated::find(keys))
    return nullptr;
  Value added = op->getOperands().back();
  std::optional<Mask> mask = Mask::find(added);
  return mask ? mask->input : added;
}

std::optional<Pair> Pair::find(AttentionOp op,
                               const DenseSet<Value> &dependent) {
  std::optional<Rotated> query = Rotated::find(op.getQuery());
  Value newKeys = findNewKeys(op.getKey());
  std::optional<Rotated> key = Rotated::find(newKeys ? newKeys : op.getKey());
  if (!query || !key || query->slice == key->slice ||
      query->slice.getInput() != key->slice.getInput() ||
      query->rotation.getHalf() != key->rotation.getHalf())
    return std::nullopt;
  Value sums = query->slice.getInput();
  auto sum = sums.getDefiningOp<AddOp>();
  Value bias = sum ? sum.getRhs() : Value();
  auto product = (sum ? sum.getLhs() : sums).getDefiningOp<ContractOp>();
  if (!product || !isDealtOut(sums) ||
      shapeOf(sums).back() % (2 * query->rotation.getHalf()) != 0 ||
      (sum && (!product->hasOneUse() || dependent.contains(bias) ||
               shapeOf(bias) != shapeOf(product).take_back())))
    return std::nullopt;
  std::optional<Projection> projection = Projection::find(product, dependent);
  if (!projection || !Choice::of(product).readsMatrices())
    return std::nullopt;
  Pair pair{sums, *projection, bias, *query, *key, newKeys != nullptr};
  return pair.shareTables() ? std::optional(pair) : std::nullopt;
}

/// Whether the keys take the tables that the queries would take in their place,
/// none of which follows from the projection.
bool Pair::shareTables() {
  IndexSpace space(sums.getContext());
  Index index = space.addDims(shapeOf(key.slice));
  index.back() = index.back() + key.getStart();
  DenseSet<Value> later = findDependents(*sums.getParentBlock(), sums);
  Value first = query.rotation.factors[0][0].table;
  for (auto [own, others] :
       llvm::zip_equal(query.rotation.factors, key.rotation.factors))
    for (auto [factor, other] : llvm::zip_equal(own, others))
      if (factor != other || later.contains(factor.table) ||
          shapeOf(factor.table).drop_back() != shapeOf(first).drop_back())
        return false;
  return IndexRef(query.findInTable(space, index, first)).drop_back() ==
         IndexRef(key.findInTable(space, index, first)).drop_back();
}

/// Sees each `group` of `value`'s elements along `axis` as `rows` rows of runs,
/// and transposes that.
static Value transposeRuns(TensorBuilder &b, Value value, int64_t axis,
                           int64_t group, int64_t rows) {
  int64_t run =
      swappedRun * llvm::product_of(shapeOf(value).drop_front(axis + 1));
  int64_t runs = group / swappedRun;
  Value matrices =
      b.reshape(value, {sizeOf(value) / runs / run, rows, runs / rows, run});
  return b.reshape(b.make<TransposeOp>(matrices, ShapeRef{0, 2, 1, 3}),
                   shapeOf(value));
}

/// Interleaves the halves of each head of the queries and the keys, among the
/// projection's channels along `axis`.
Value Pair::reorder(TensorBuilder &b, Value value, int64_t axis) {
  if (getHalf() <= swappedRun)
    return value;
  SmallVector<Value> parts;
  int64_t done = 0;
  auto keepUpTo = [&](int64_t end) {
    if (end > done)
      parts.push_back(b.slice(value, axis, done, end - done));
  };
  std::array both{&query, &key};
  std::ranges::sort(both, {}, &Rotated::getStart);
  for (Rotated *each : both) {
    keepUpTo(each->getStart());
    parts.push_back(transposeRuns(
        b, b.slice(value, axis, each->getStart(), each->getWidth()), axis,
        2 * getHalf(), 2));
    done = each->getStart() + each->getWidth();
  }
  keepUpTo(shapeOf(value)[axis]);
  return b.make<ConcatOp>(parts, axis);
}

Type Pair::getElement() {
  for (const auto &half : query.rotation.factors)
    for (Rotation::Factor factor : half)
      if (elementOf(factor.table) != elementOf(sums))
        return Float32Type::get(sums.getContext());
  return elementOf(sums);
}

/// What each channel multiplies itself by or, unless `isOwn`, its partner.
Value Pair::buildTable(TensorBuilder &b, bool isOwn) {
  std::array<Value, 2> halves;
  for (auto [half, value] : llvm::enumerate(halves)) {
    auto [table, start, isNegated] =
        query.rotation.factors[half][isOwn ? half : 1 - half];
    value = b.convert(b.slice(table, rankOf(table) - 1, start, getHalf()),
                      getElement());
    value = isNegated ? b.make<NegOp>(value) : value;
  }
  Value table = StoredOp::create(
      b, interleave(b, halves[0], halves[1], rankOf(halves[0]) - 1, getRun()));
  IndexSpace space(b.getContext());
  // A space leaves out extents of 1, and a map needs all.
  Index dims =
      space.addDims(llvm::map_to_vector(shapeOf(sums), [](int64_t extent) {
        return std::max<int64_t>(extent, 2);
      }));
  Index index = dims;
  for (auto [position, extent] : llvm::zip_equal(index, shapeOf(sums)))
    position = extent == 1 ? b.getAffineConstantExpr(0) : position;
  return b.make<RemapOp>(typeOf(table).clone(shapeOf(sums)), table,
                         AffineMap::get(dims.size(), 0,
                                        query.findInTable(space, index, table),
                                        b.getContext()),
                         APFloat(0.0));
}

/// Which of the projection's channels are rotated.
Value Pair::buildMask(TensorBuilder &b) {
  Value channel = b.count(shapeOf(sums).back());
  auto isWithin = [&](Rotated &each) {
    auto compare = [&](Comparison comparison, int64_t bound) {
      return b.make<CompareOp>(
          comparison, channel,
          b.number(b.getI32Type(), static_cast<double>(bound)));
    };
    Value isReached = compare(Comparison::Ge, each.getStart());
    return b.make<AndOp>(
        isReached, compare(Comparison::Lt, each.getStart() + each.getWidth()));
  };
  Value isQuery = isWithin(query);
  return b.make<OrOp>(isQuery, isWithin(key));
}

void Pair::merge(AttentionOp attention) {
  remark::passed(query.rotation.result.getLoc(), aboutFusion)
      << "these rotary positions become the epilogue of their projection";
  TensorBuilder b(projection.op);
  ContractOp product =
      projection.rebuild(b, reorder(b, projection.op.getRhs(), projection.dim));
  Choice::of(projection.op).record(product);
  Value y = bias ? b.make<AddOp>(product, reorder(b, bias, 0)) : product;
  b.setLoc(query.rotation.result.getLoc());
  y = b.convert(y, getElement());
  Value swapped = SwapOp::create(b, y, getRun());
  Value own = b.make<MulOp>(y, buildTable(b, /*isOwn=*/true));
  Value other = b.make<MulOp>(swapped, buildTable(b, /*isOwn=*/false));
  Value rotated = b.make<AddOp>(own, other);
  y = b.convert(b.make<SelectOp>(buildMask(b), rotated, y), elementOf(sums));
  sums.replaceAllUsesWith(StoredOp::create(b, y));

  bool isReordered = getHalf() > swappedRun;
  for (auto [each, use] : {std::pair{&query, &attention.getQueryMutable()},
                           {&key, &attention.getKeyMutable()}}) {
    auto [x, result, factors] = each->rotation;
    b.setInsertionPointAfterValue(result);
    x = b.convert(x, elementOf(result));
    if (isReordered)
      x = transposeRuns(b, x, rankOf(x) - 1, 2 * getHalf(),
                        getHalf() / swappedRun);
    // No strides describe that order, so the attention could not copy it.
    if (isReordered && isCached && each == &query)
      x = StoredOp::create(b, x);
    result.replaceAllUsesWith(x);
    b.setInsertionPoint(attention);
    if (isReordered && !isCached)
      use->set(transposeRuns(b, use->get(), rankOf(use->get()) - 1,
                             2 * getHalf(), 2));
  }
}

namespace {
struct NetMergeRotations
    : ModelPass<ferrule::impl::NetMergeRotationsBase<NetMergeRotations>> {
  void runOnModel(func::FuncOp model) override {
    Block &body = model.front();
    for (AttentionOp op : llvm::to_vector(body.getOps<AttentionOp>())) {
      std::optional<Pair> pair = Pair::find(op, findInputDependent(model));
      // Tables that change with a loop's iteration would take the product
      // there.
      if (!pair || !pair->isInOneLoop(LoopNest(body)))
        continue;
      pair->merge(op);
      // A table or a bias may have been made after the projection.
      sortTopologically(&body);
      eraseDeadOps(body);
    }
  }
};
} // namespace
