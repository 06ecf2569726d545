//===- FollowReaders.cpp - Tensors in the order of their readers ----------===//
//
// Most kernels lay their threads out along their result, and read fastest what
// lies in the same order. Readers go first, so a layout that one product asks
// for spreads back through pools, depthwise convolutions, concats and
// residuals.
//
//===----------------------------------------------------------------------===//

#include "DepthOrder.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFOLLOWREADERS
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// A reduction with so many results, or so many elements to split among blocks,
/// keeps the GPU busy in any order.
constexpr int64_t minResultsInAnyOrder = 1 << 14;
constexpr int64_t minElementsInAnyOrder = 1 << 20;

/// A value's *step* is the distance, in its row-major elements, between what
/// adjacent threads read of it. Readers may not care, or need it left alone.
constexpr int64_t anyStep = 0, asItLies = -1;

static void addReader(int64_t &step, int64_t own) {
  if (own != anyStep)
    step = step == anyStep || step == own ? own : asItLies;
}

static bool isPool(Operation *op) {
  if (!isa<ReduceOp>(op))
    return false;
  Value windows = op->getOperand(0);
  // A pool's gradient compares the windows with their maxima.
  while (auto each = windows.getDefiningOp<Elementwise>())
    windows = *llvm::max_element(each->getOperands(), [](Value a, Value b) {
      return sizeOf(a) < sizeOf(b);
    });
  return windows.getDefiningOp<RemapOp>();
}

/// Whether `op` is a group or an instance norm with a kernel of its own. That
/// takes the axes of its rows in any order.
static bool isImageNorm(Operation *op) {
  auto norm = dyn_cast<NormalizeOp>(op);
  return norm && norm.getAxes().size() > 1 &&
         op->getBlock()->getOps<ContractOp>().empty();
}

static bool suitsAnyOrder(Operation *op) {
  if (!isa<ReduceOp>(op))
    return isReduction(op);
  return sizeOf(op->getResult(0)) >= minResultsInAnyOrder ||
         sizeOf(op->getOperand(0)) >= minElementsInAnyOrder;
}

/// Whether `op` reads its operands in the order in which its result is made.
static bool followsResult(Operation *op) {
  if (auto product = dyn_cast<ContractOp>(op))
    return Choice::of(product).reading == Reading::Direct;
  return isa<View, Elementwise, ConcatOp, GatherOp>(op) || isPool(op) ||
         isImageNorm(op);
}

/// The first element of `use` that its op reads for element `offset`.
static Index findRead(IndexSpace &space, OpOperand &use, int64_t offset) {
  Operation *user = use.getOwner();
  AffineExpr zero = getAffineConstantExpr(0, user->getContext());
  Index index = net::delinearize(zero + offset, shapeOf(user->getResult(0)));
  return TypeSwitch<Operation *, Index>(user)
      .Case([&](View op) { return space.apply(op.getIndexMap(), index); })
      .Case([&](Elementwise) { return unbroadcast(index, shapeOf(use.get())); })
      .Case([&](ContractOp op) {
        index.append(op.getOver().size(), zero);
        return space.apply(use.getOperandNumber() == 0 ? op.getLhsMap()
                                                       : op.getRhsMap(),
                           index);
      })
      .Case([&](GatherOp op) {
        // Neighbours are taken to pick neighbours, as they do in a resize.
        IndexRef picks =
            IndexRef(index).slice(axisOf(op), rankOf(op.getIndices()));
        if (&use == &op.getIndicesMutable())
          return Index(picks);
        Index read(IndexRef(index).take_front(axisOf(op)));
        read.push_back(picks.empty() ? zero : picks.back());
        read.append(picks.end(), IndexRef(index).end());
        return read;
      })
      .Case([&](ReduceOp op) {
        return RowShape(op).getOperandIndex(zero + offset, zero);
      })
      .Default(index);
}

/// The step in `use` of an op that does not follow its result.
static int64_t findFixedStep(OpOperand &use) {
  auto product = dyn_cast<ContractOp>(use.getOwner());
  if (!product)
    return suitsAnyOrder(use.getOwner()) ? anyStep : asItLies;
  // Tiles have to gather a concat, and do so fastest along K.
  if (Choice::of(product).reading != Reading::Tiled ||
      &use != &product.getLhsMutable() ||
      !skipViews(use.get()).getDefiningOp<ConcatOp>())
    return asItLies;
  return computeSuffixProduct(
      shapeOf(use.get()))[findChannels(Contraction(product)).first];
}

/// The step in `use` that goes with `step` in its op's result.
static int64_t passBack(OpOperand &use, int64_t step) {
  Operation *user = use.getOwner();
  if (!followsResult(user))
    return findFixedStep(use);
  if (step == anyStep || step == asItLies)
    return step;
  // From one input of a concat to the next is a step within each, too.
  if (auto concat = dyn_cast<ConcatOp>(user)) {
    int64_t axis = axisOf(concat);
    int64_t inner = llvm::product_of(shapeOf(concat).drop_front(axis + 1));
    int64_t outer = inner * shapeOf(concat)[axis];
    return step < outer ? step
                        : step / outer * inner * shapeOf(use.get())[axis];
  }
  IndexSpace space(user->getContext());
  int64_t back = 0;
  for (auto [first, next, extent] :
       llvm::zip_equal(findRead(space, use, 0), findRead(space, use, step),
                       shapeOf(use.get())))
    back = back * extent +
           std::abs(space.decompose(next - first).constant) % extent;
  return back;
}

static bool isTiled(const Anchors &anchors) {
  return anchors.contraction &&
         Choice::of(anchors.contraction).reading == Reading::Tiled;
}

/// The step in what a row op reads, if it works on a tile's accumulators. The
/// threads of such a kernel lie along the row.
static std::optional<int64_t> findAccumulatorStep(const Anchors &anchors) {
  if (!anchors.rowOp || !isTiled(anchors))
    return std::nullopt;
  FlatDims row = RowShape(anchors.rowOp).columns;
  if (row.getSize() == 1)
    return std::nullopt;
  Value operand = anchors.rowOp->getOperand(0);
  return computeSuffixProduct(shapeOf(operand))[row.getDims().back()];
}

/// The step along which the anchors of `body` would rather store `result`.
static int64_t findOwnStep(Block &body, Value result) {
  Anchors anchors(body);
  if (result != anchors.results.front() || isReduction(anchors.rowOp) ||
      (anchors.rowOp && isImageNorm(anchors.rowOp)))
    return anyStep;
  if (anchors.rowOp || anchors.attention)
    return measureResultStrides(anchors.getLast()->getResult(0)).back();
  if (!isTiled(anchors))
    return anyStep;
  FlatDims channels = Contraction(anchors.contraction).channels;
  return channels.getSize() == 1
             ? anyStep
             : measureResultStrides(
                   anchors.contraction)[channels.getDims().back()];
}

/// The first of the axes up to `axis` that were one before `value` was
/// reshaped, as a norm's groups and their channels were.
static int64_t findFirstPart(Value value, int64_t axis) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  if (!reshape)
    return axis;
  ShapeRef shape = shapeOf(value);
  int64_t step = llvm::product_of(shape.drop_front(axis + 1));
  int64_t end = 1;
  for (int64_t extent : llvm::reverse(shapeOf(reshape.getInput())))
    if (end <= step)
      end *= extent;
  while (axis > 0 && end % llvm::product_of(shape.drop_front(axis - 1)) == 0)
    --axis;
  return axis;
}

/// Has a fusion store `result` with `axis` last, and its readers undo that.
static void moveLast(OpResult result, int64_t axis) {
  auto order = llvm::to_vector(llvm::seq(rankOf(result)));
  std::rotate(order.begin() + findFirstPart(getYielded(result), axis),
              order.begin() + axis + 1, order.end());
  Operation &yield = cast<FusionOp>(result.getOwner()).getBody()->back();
  OpOperand &made = yield.getOpOperand(result.getResultNumber());
  remark::passed(made.get().getLoc(), aboutLayout)
      << remark::add("the result is stored with axis {0} last, which suits its "
                     "kernel and its readers",
                     axis);
  OpBuilder builder(&yield);
  made.set(
      TransposeOp::create(builder, made.get().getLoc(), made.get(), order));
  result.setType(made.get().getType());

  for (OpOperand &use : result.getUses()) {
    Block *body = cast<FusionOp>(use.getOwner()).getBody();
    Value input = body->getArgument(use.getOperandNumber());
    input.setType(result.getType());
    builder.setInsertionPointToStart(body);
    auto back = TransposeOp::create(builder, input.getLoc(), input,
                                    invertPermutationVector(order));
    input.replaceAllUsesExcept(back, back);
  }
}

namespace {

struct NetFollowReaders
    : ferrule::impl::NetFollowReadersBase<NetFollowReaders> {
  void runOnOperation() override {
    DenseMap<Value, int64_t> steps;
    for (Block &block : getOperation())
      for (Operation &op : llvm::reverse(block)) {
        auto fusion = dyn_cast<FusionOp>(op);
        // A schedule that is given was written for the layouts as they are.
        if (!fusion || fusion.getScheduleAttr()) {
          for (Value operand : op.getOperands())
            steps[operand] = asItLies;
          continue;
        }
        for (OpResult result : fusion->getResults())
          if (!findOverwritten(result))
            layOut(result, steps.lookup(result));
        noteReads(fusion, steps);
      }
  }

  static void layOut(OpResult result, int64_t step) {
    Block &body = *cast<FusionOp>(result.getOwner()).getBody();
    int64_t own = findOwnStep(body, getYielded(result));
    RowOp rowOp = Anchors(body).rowOp;
    if (step == anyStep)
      step = own;
    // An anchor keeps the order that suits it, unless it follows its result.
    if (step <= 1 || own == 1 ||
        (rowOp && !followsResult(rowOp) && step != own))
      return;
    for (auto [axis, stride, extent] : llvm::enumerate(
             computeSuffixProduct(shapeOf(result)), shapeOf(result)))
      if (stride == step && extent > 1)
        return moveLast(result, static_cast<int64_t>(axis));
  }

  static void noteReads(FusionOp fusion, DenseMap<Value, int64_t> &steps) {
    Block &body = *fusion.getBody();
    Anchors anchors(body);
    std::optional<int64_t> rowStep = findAccumulatorStep(anchors);
    DenseMap<Value, int64_t> inside{{anchors.results.front(), 1}};
    for (Operation &op : llvm::reverse(body.without_terminator())) {
      int64_t step = inside.lookup(op.getResult(0));
      for (OpOperand &use : op.getOpOperands())
        addReader(inside[use.get()], &op == anchors.rowOp && rowStep
                                         ? *rowStep
                                         : passBack(use, step));
    }
    for (auto [input, argument] :
         llvm::zip_equal(fusion.getInputs(), body.getArguments()))
      addReader(steps[input], inside.lookup(argument));
  }
};

} // namespace
