//===- AssignLayouts.cpp - The layouts that tensor cores ask for ----------===//

#include "DepthOrder.h"
#include "LayoutEditor.h"
#include "PixelSums.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Analysis/Strides.h"
#include "ferrule/Schedule/AttentionProblem.h"
#include "ferrule/Schedule/GemmProblem.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETASSIGNLAYOUTS
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// A launch that only repacks pays if tiles would gather each element more
/// often than this, and there are so many elements that the launch itself is
/// little.
constexpr int64_t gathersPerRepack = 8;
constexpr int64_t minElementsToRepack = 1 << 22;
/// Operands that trade places need no launch, which pays sooner.
constexpr int64_t minElementsToSwap = 1 << 20;

/// A contraction reads zero outside its operands anyway, and TMA can only
/// see to that if no pad is in the way.
static void absorbPadding(ContractOp op) {
  auto pad = op.getLhs().getDefiningOp<PadOp>();
  auto isCut = [](int64_t count) { return count < 0; };
  if (!pad || !pad.getValue().isPosZero() ||
      llvm::any_of(pad.getLow(), isCut) || llvm::any_of(pad.getHigh(), isCut))
    return;
  op.setLhsMap(pad.getIndexMap().compose(op.getLhsMap()));
  op.getLhsMutable().assign(pad.getInput());
  if (pad->use_empty())
    pad.erase();
}

namespace {

class LayoutAssigner {
public:
  LayoutAssigner(func::FuncOp model, bool strict)
      : model(model), strict(strict), editor(model),
        pixelSums(findPixelSums(model)) {}
  void run();

private:
  void layOutProduct(ContractOp op);
  void layOutAttention(Attending op);
  bool layOutImages(ContractOp op, ArrayRef<int64_t> channels);
  void layOutActivations(ContractOp op);
  void layOutSecondActivations(ContractOp op);
  void transposeProduct(ContractOp op);
  void packAsMatrix(const GemmOperands &operands);

  func::FuncOp model;
  bool strict;
  LayoutEditor editor;
  PixelSums pixelSums;
  /// What all products would gather of a first operand. They can share one
  /// copy.
  DenseMap<Value, int64_t> gathers;
};

} // namespace

static int64_t padToVectors(int64_t count, Type element) {
  return static_cast<int64_t>(
      llvm::alignTo(count, tile::vectorBytes / bytesOf(element)));
}

static void explainRepack(ContractOp op, StringRef operand, StringRef how) {
  remark::passed(op.getLoc(), aboutLayout) << remark::add(
      "the {0} operand is repacked with K contiguous, {1}", operand, how);
}

/// How many elements tiles would gather of `operand`, whose lines meet
/// `otherLines`.
static int64_t countGathers(const GemmOperands &operands,
                            const MatrixOperand &operand, int64_t otherLines) {
  return operands.batches * operand.countLines() * operands.outer *
         operands.inner * llvm::divideCeilSigned(otherLines, 256);
}

static int64_t countVaryingAxes(BlockArgument input) {
  auto names =
      cast<func::FuncOp>(input.getOwner()->getParentOp())
          .getArgAttrOfType<ArrayAttr>(input.getArgNumber(), dimsAttribute);
  return names ? llvm::count_if(names.getAsValueRange<StringAttr>(),
                                std::not_fn(&StringRef::empty))
               : 0;
}

/// Whether a launch should repack `operand`, to save so many `gathered`
/// elements.
static bool isWorthALaunch(const GemmOperands &operands,
                           const MatrixOperand &operand, int64_t gathered) {
  int64_t distinct = operands.batches * operand.countLines() *
                     findChannels(operands.shape).second;
  // Such a copy would need room for the largest sizes of several dimensions.
  if (auto input = dyn_cast<BlockArgument>(skipViews(operand.value));
      input && !operands.hasTaps() && countVaryingAxes(input) > 1)
    return false;
  // A gather would have to branch among the inputs of a long concat.
  auto concat = skipViews(operand.value).getDefiningOp<ConcatOp>();
  bool branches = concat && branchesAmong(concat.getInputs());
  int64_t elements = std::min(distinct, sizeOf(operand.value));
  // A second operand whose K is not contiguous, such as a convolution's weights
  // in training, is gathered one element at a time. That costs twice as much.
  if (&operand == &operands.rhs && operand.depthStride != 1 &&
      2 * gathered >=
          std::max(gathersPerRepack * elements, minElementsToRepack))
    return true;
  return gathered >=
         std::max(branches ? elements : gathersPerRepack * elements + 1,
                  minElementsToRepack);
}

/// Puts each operand's `channels` last, if they make whole vectors and a kernel
/// can store them so. Fails if neither does.
bool LayoutAssigner::layOutImages(ContractOp op, ArrayRef<int64_t> channels) {
  bool isAnyLast = false;
  for (auto [use, axis] : llvm::zip_equal(op->getOpOperands(), channels)) {
    Value image = use.get();
    int64_t extent = shapeOf(image)[axis];
    std::optional<StridedView> view = StridedView::of(image);
    bool isLast = view && view->strides[axis] == 1;
    if (!isLast && padToVectors(extent, elementOf(image)) == extent &&
        (editor.canBeStoredTwice(image) || image.getDefiningOp<ConcatOp>())) {
      remark::passed(op.getLoc(), aboutLayout)
          << "an operand is stored channels last, and fetched across K";
      editor.moveLast(use, axis, extent);
      isLast = true;
    }
    isAnyLast |= isLast;
  }
  return isAnyLast;
}

void LayoutAssigner::layOutActivations(ContractOp op) {
  GemmOperands operands(op);
  auto [dim, channels] = findChannels(operands.shape);
  // TMA could also read an image channel by channel, but the convolution before
  // would rather not store it so.
  bool isPlanarImage = operands.lhs.bulk && operands.lhs.bulk->isTransposed &&
                       dim + 2 < rankOf(op.getLhs()) &&
                       !editor.needsInput(op.getRhs()) &&
                       editor.isMadeByKernel(op.getLhs());
  if ((operands.lhs.bulk && !isPlanarImage) ||
      channels * bytesOf(operands.element) < tile::wgmmaDepthBytes)
    return;
  int64_t extent = shapeOf(op.getLhs())[dim];
  int64_t pitch = padToVectors(extent, operands.element);
  if (pitch == extent &&
      operands.lhs.depthRun * bytesOf(operands.element) == tile::vectorBytes &&
      StridedView::of(op.getLhs()))
    return;
  if (!canCopy(op.getLhs(), sizeOf(op.getLhs()) / extent * pitch))
    return;
  StringRef how;
  if (editor.canBeStoredTwice(op.getLhs()) && pitch == extent) {
    how = "by the kernel that makes it";
  } else if (!editor.needsInput(op.getLhs())) {
    how = "at load";
  } else if (!isWorthALaunch(operands, operands.lhs,
                             std::max(gathers.lookup(op.getLhs()),
                                      countGathers(operands, operands.lhs,
                                                   operands.columns)))) {
    remark::missed(op.getLoc(), aboutLayout)
        << "the first operand is not repacked, since tiles read it too seldom "
           "to pay for a launch";
    return;
  } else if (avoidsTF32(op, strict) || editor.needsInput(op.getRhs()) ||
             pitch != extent || !prepareToSlide(op)) {
    how = "by a launch of its own, which costs less than gathering it for each "
          "tile";
  } else {
    remark::missed(op.getLoc(), aboutLayout)
        << "the first operand is not repacked, since it can be gathered in "
           "patches that all taps share";
    return;
  }
  explainRepack(op, "first", how);
  editor.moveLast(op.getLhsMutable(), dim, pitch);
  sortDepth(op);
}

/// In a weight's gradient, and in attention, kernels make both operands.
void LayoutAssigner::layOutSecondActivations(ContractOp op) {
  if (op.getOver().size() != 1 || GemmOperands(op).rhs.bulk ||
      !editor.canBeStoredTwice(op.getRhs()))
    return;
  std::optional<unsigned> dim = op.getRhsMap().getResultPosition(
      getAffineDimExpr(rankOf(op), op.getContext()));
  int64_t extent = dim ? shapeOf(op.getRhs())[*dim] : 0;
  if (dim && *dim + 1 < rankOf(op.getRhs()) &&
      padToVectors(extent, elementOf(op.getRhs())) == extent) {
    explainRepack(op, "second", "by the kernel that makes it");
    editor.moveLast(op.getRhsMutable(), *dim, extent);
  }
}

/// TMA can fetch f32 across K only for the first operand, so one that lies so
/// becomes that. Results then cost more to store, which a long sum outweighs.
void LayoutAssigner::transposeProduct(ContractOp op) {
  GemmOperands given(op);
  if (!given.element.isF32() || avoidsTF32(op, strict) || given.rhs.bulk ||
      !editor.needsInput(op.getRhs()) || Choice::of(op).fusesRowOp ||
      hasDims(op) || given.columns < tile::wgmmaRows ||
      given.inner < std::max<int64_t>(given.rows / 4, 256) ||
      countGathers(given, given.rhs, given.rows) < minElementsToSwap)
    return;
  swapOperands(op);
  // If both lie across K, the smaller may be stored the other way too.
  if (GemmOperands(op).lhs.bulk && sizeOf(op.getRhs()) < sizeOf(op.getLhs()))
    layOutSecondActivations(op);
  if (GemmOperands swapped(op); !swapped.lhs.bulk || !swapped.rhs.bulk)
    return swapOperands(op);
  remark::passed(op.getLoc(), aboutLayout)
      << "the operands trade places, so that both can be copied as they lie";
}

/// As [batch, column, outer, inner]. Nothing reads what pads inner.
void LayoutAssigner::packAsMatrix(const GemmOperands &operands) {
  ContractOp op = operands.shape.op;
  MLIRContext *context = op.getContext();
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  AffineExpr channel = operands.shape.channels.gather(context, at);
  AffineExpr term =
      linearize(context, IndexRef(at).drop_front(rankOf(op)), op.getOver());
  bool isConstant = !editor.needsInput(op.getRhs());
  bool isPacked = editor.packWeights(
      op,
      {operands.batches, operands.columns, operands.outer,
       padToVectors(operands.inner, operands.element)},
      [&](IndexRef index) {
        return operands.getIndex(index[0], getAffineConstantExpr(0, context),
                                 index[1], index[2], index[3]);
      },
      {channel.floorDiv(operands.columns), channel % operands.columns,
       term.floorDiv(operands.inner), term % operands.inner});
  if (isPacked)
    explainRepack(op, "second",
                  isConstant ? "at load" : "by a launch of its own");
}

void LayoutAssigner::layOutProduct(ContractOp op) {
  absorbPadding(op);
  sumForwards(op);
  bool hasImages = pixelSums.contains(op) && layOutImages(op, pixelSums[op]);
  sortDepth(op);
  if (!hasImages) {
    layOutActivations(op);
    layOutSecondActivations(op);
  }
  transposeProduct(op);
  GemmOperands operands(op);
  // TMA could also read weights across K, but a gemv kernel could not.
  bool needsLines =
      !editor.needsInput(op.getRhs()) &&
      (Choice::of(op).reading == Reading::Lines || sharesWeights(op));
  if (findUnpacking(op.getRhs()))
    operands.rhs.bulk.reset();
  else if ((!operands.rhs.bulk ||
            (needsLines && operands.rhs.bulk->isTransposed)) &&
           (!editor.needsInput(op.getRhs()) ||
            isWorthALaunch(
                operands, operands.rhs,
                countGathers(operands, operands.rhs, operands.rows))))
    packAsMatrix(operands);
  for (const MatrixOperand *operand : {&operands.lhs, &operands.rhs}) {
    if (!operand->bulk)
      continue;
    Value source =
        skipViews(operand == &operands.lhs ? op.getLhs() : op.getRhs());
    if (editor.needsInput(source) && !isInMemory(source))
      remark::passed(source.getLoc(), aboutLayout)
          << "the result is stored, so that the contraction that reads it can "
             "copy whole tiles";
    editor.keepInMemory(source);
  }
}

/// Each tile of queries reads all keys and values again, so no operand
/// is worth computing in the kernel.
void LayoutAssigner::layOutAttention(Attending op) {
  for (OpOperand &use : op.getMatrices()) {
    Value operand = use.get();
    int64_t channels = shapeOf(operand).back();
    std::optional<StridedView> view = StridedView::of(operand);
    AttentionProblem problem(op);
    if (!problem.getOperands()[use.getOperandNumber()]->bulk && view &&
        view->strides.back() > 1 && editor.canBeStoredTwice(operand) &&
        padToVectors(channels, elementOf(operand)) == channels)
      editor.moveLast(use, rankOf(operand) - 1, channels);
    if (Value source = skipViews(use.get());
        !isImmediate(source.getDefiningOp()))
      editor.keepInMemory(source);
  }
  // What the ops on the scores leave outside their region, they mean to read.
  for (Value capture : llvm::to_vector(op.getCaptures()))
    if (isa_and_present<GatherOp, TransposeOp>(capture.getDefiningOp()))
      editor.keepInMemory(capture);
}

void LayoutAssigner::run() {
  for (ContractOp op : model.getOps<ContractOp>())
    if (!op.getLhs().hasOneUse() && Choice::of(op).reading == Reading::Tiled) {
      GemmOperands operands(op);
      gathers[op.getLhs()] +=
          countGathers(operands, operands.lhs, operands.columns);
    }
  // Readers go first, so that an op knows how its result is wanted.
  auto anchors =
      llvm::filter_to_vector(llvm::make_pointer_range(model.front()), isAnchor);
  for (Operation *op : llvm::reverse(anchors))
    if (auto attention = dyn_cast<Attending>(op))
      layOutAttention(attention);
    else if (auto product = dyn_cast<ContractOp>(op);
             product && Choice::of(product).readsMatrices())
      layOutProduct(product);
}

namespace {

struct NetAssignLayouts
    : ModelPass<ferrule::impl::NetAssignLayoutsBase<NetAssignLayouts>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    eraseDeadOps(model.front());
    LayoutAssigner(model, strict).run();
    eraseDeadOps(model.front());
  }
};

} // namespace
