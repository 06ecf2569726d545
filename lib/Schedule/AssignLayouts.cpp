//===- AssignLayouts.cpp - The order in which tensors are stored ----------===//

#include "DepthOrder.h"
#include "LayoutEditor.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Schedule/GemmProblem.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETASSIGNLAYOUTS
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// A launch that only repacks pays if tiles would gather each element this
/// often, and there are so many elements that the launch itself is little.
constexpr int64_t minGathersToRepack = 9;
constexpr int64_t minElementsToRepack = 1 << 22;
/// A reduction with so many results keeps the GPU busy with a thread for each.
constexpr int64_t minResultsToPoolAcross = 1 << 14;

static Value skipCasts(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  return cast ? cast.getOperand() : value;
}

/// A contraction reads zero outside its operands anyway, and the copy engine
/// can only see to that if no pad is in the way.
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
      : model(model), strict(strict), editor(model) {}
  void run();

private:
  void layOutProduct(ContractOp op);
  void layOutActivations(ContractOp op);
  void layOutSecondActivations(ContractOp op);
  void packAsMatrix(const GemmOperands &operands);
  void layOutDirect(ContractOp op);
  void followResult(Operation *anchor, OpOperand &input, AffineMap map);
  void layOutResult(ContractOp op);

  func::FuncOp model;
  bool strict;
  LayoutEditor editor;
  /// For each op in a product's epilogue, the value that the epilogue ends in.
  DenseMap<Operation *, Value> epilogueEnds;
};

} // namespace

static int64_t padToVectors(int64_t count, Type element) {
  return static_cast<int64_t>(
      llvm::alignTo(count, tile::vectorBytes / bytesOf(element)));
}

/// Whether a launch should repack `operand`, whose lines meet `otherLines`.
static bool isWorthALaunch(const GemmOperands &operands,
                           const GemmOperand &operand, int64_t otherLines) {
  int64_t gathered = operands.batches * operand.lines * operands.outer *
                     operands.inner * llvm::divideCeilSigned(otherLines, 256);
  int64_t distinct =
      operands.batches * operand.lines * findChannels(operands.shape).second;
  // Such a copy would need room for the largest sizes of several dimensions.
  if (llvm::count_if(getPortDims(skipViews(operand.value)),
                     [](int64_t dim) { return dim >= 0; }) > 1)
    return false;
  return gathered >= std::max(minGathersToRepack *
                                  std::min(distinct, sizeOf(operand.value)),
                              minElementsToRepack);
}

void LayoutAssigner::layOutActivations(ContractOp op) {
  GemmOperands operands(op);
  auto [dim, channels] = findChannels(operands.shape);
  if (operands.lhs.bulk ||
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
  if ((editor.canBeStoredTwice(op.getLhs()) && pitch == extent) ||
      !editor.needsInput(op.getLhs()) ||
      (isWorthALaunch(operands, operands.lhs, operands.columns) &&
       (strict || editor.needsInput(op.getRhs()) || pitch != extent ||
        !prepareToSlide(op)))) {
    editor.moveLast(op.getLhsMutable(), dim, pitch);
    sortDepth(op);
  }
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
      padToVectors(extent, elementOf(op)) == extent)
    editor.moveLast(op.getRhsMutable(), *dim, extent);
}

/// As [batch, column, outer, inner]. Nothing reads what pads inner.
void LayoutAssigner::packAsMatrix(const GemmOperands &operands) {
  ContractOp op = operands.shape.op;
  MLIRContext *context = op.getContext();
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  AffineExpr channel = operands.shape.channels.gather(context, at);
  AffineExpr term =
      linearize(context, IndexRef(at).drop_front(rankOf(op)), op.getOver());
  editor.packWeights(
      op,
      {operands.batches, operands.columns, operands.outer,
       padToVectors(operands.inner, operands.element)},
      [&](IndexRef index) { return operands.getIndex(operands.rhs, index); },
      {channel.floorDiv(operands.columns), channel % operands.columns,
       term.floorDiv(operands.inner), term % operands.inner});
}

void LayoutAssigner::layOutProduct(ContractOp op) {
  absorbPadding(op);
  sortDepth(op);
  layOutActivations(op);
  layOutSecondActivations(op);
  GemmOperands operands(op);
  if (!operands.rhs.bulk &&
      (!editor.needsInput(op.getRhs()) ||
       isWorthALaunch(operands, operands.rhs, operands.rows)))
    packAsMatrix(operands);
  for (const GemmOperand *operand : {&operands.lhs, &operands.rhs})
    if (operand->bulk)
      editor.keepInMemory(
          skipViews(operand == &operands.lhs ? op.getLhs() : op.getRhs()));
}

/// If `anchor`'s result ends up stored with a dimension moved last, does the
/// same for `input`, which the anchor reads through `map`.
void LayoutAssigner::followResult(Operation *anchor, OpOperand &input,
                                  AffineMap map) {
  Value value = anchor->getResult(0);
  std::optional<int64_t> dim = editor.getMovedDim(value);
  while (!dim) {
    Operation *next = findSuccessor(value);
    if (!isa_and_present<Elementwise, ReshapeOp>(next))
      return;
    value = next->getResult(0);
    dim = editor.getMovedDim(value);
  }
  if (editor.isMadeByKernel(input.get()) &&
      rankOf(input.get()) == rankOf(value) &&
      map.getResult(*dim).isFunctionOfDim(*dim))
    editor.moveLast(input, *dim, shapeOf(input.get())[*dim]);
}

/// Where adjacent threads take adjacent channels, so should the weights.
void LayoutAssigner::layOutDirect(ContractOp op) {
  followResult(op, op.getLhsMutable(), op.getLhsMap());
  Contraction shape(op);
  MLIRContext *context = op.getContext();
  AffineExpr zero = getAffineConstantExpr(0, context);
  Shape strides = measureStrides(
      context,
      {shape.channels.getSize() / shape.siblings, shape.positions.getSize()},
      [&](IndexSpace &space, IndexRef at) {
        Index index = shape.getIndex(at[0] * shape.siblings, at[1], zero, zero);
        return traceElement(space, op.getLhs(),
                            space.apply(op.getLhsMap(), index))
            .offset;
      });
  if (editor.needsInput(op.getRhs()) || strides[0] == 0 ||
      strides[0] >= strides[1])
    return;
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  editor.packWeights(
      op,
      {shape.depth.getSize(), shape.taps.getSize(), shape.channels.getSize()},
      [&](IndexRef index) {
        return shape.getIndex(index[2], zero, index[0], index[1]);
      },
      {shape.depth.gather(context, at), shape.taps.gather(context, at),
       shape.channels.gather(context, at)});
}

/// A product stores channels last fastest. That also suits two readers which do
/// not ask for it: a global pool, and an epilogue that stores so itself.
void LayoutAssigner::layOutResult(ContractOp op) {
  Value end = op;
  SmallVector<Operation *> epilogue;
  Operation *next = findSuccessor(end);
  for (; isa_and_present<Elementwise>(next) && !epilogueEnds.contains(next) &&
         shapeOf(next->getResult(0)) == shapeOf(op);
       next = findSuccessor(end))
    end = epilogue.emplace_back(next)->getResult(0);
  Contraction shape(op);
  auto pool = dyn_cast_if_present<ReduceOp>(next);
  Value joined = epilogueEnds.lookup(next);
  for (Operation *member : epilogue)
    epilogueEnds[member] = end;
  if (!(pool || epilogueEnds.contains(next)) || !shape.isMatrixSized() ||
      shape.hasFewPositions() || !editor.isMadeByKernel(end) ||
      shape.channels.getDims().size() != 1)
    return;

  int64_t dim = shape.channels.getDims().front();
  auto isChannels = [&](int64_t axis) {
    return resolveAxis(axis, rankOf(op)) == dim;
  };
  if (llvm::product_of(shapeOf(op).drop_front(dim + 1)) > 1 &&
      (pool ? sizeOf(pool) >= minResultsToPoolAcross &&
                  llvm::none_of(pool.getAxes(), isChannels)
            : editor.getMovedDim(joined) == dim &&
                  shapeOf(joined) == shapeOf(op)))
    editor.moveLast(*end.use_begin(), dim, shapeOf(op)[dim]);
}

void LayoutAssigner::run() {
  // Readers go first, so that an op knows how its result is wanted.
  auto anchors =
      llvm::filter_to_vector(llvm::make_pointer_range(model.front()), isAnchor);
  for (Operation *anchor : llvm::reverse(anchors)) {
    if (auto op = dyn_cast<ContractOp>(anchor)) {
      Contraction shape(op);
      if (shape.isMatrixSized() &&
          !(shape.hasFewPositions() && leadsToRowOp(op)))
        layOutProduct(op);
      else if (!shape.hasFewPositions())
        layOutDirect(op);
    } else if (auto windows =
                   skipCasts(anchor->getOperand(0)).getDefiningOp<RemapOp>();
               windows && isa<ReduceOp>(anchor)) {
      followResult(anchor, windows.getInputMutable(), windows.getMap());
    }
  }
  for (Operation *anchor : rankAnchors(model.front()))
    if (auto op = dyn_cast<ContractOp>(anchor))
      layOutResult(op);
}

namespace {

struct NetAssignLayouts
    : ferrule::impl::NetAssignLayoutsBase<NetAssignLayouts> {
  using NetAssignLayoutsBase::NetAssignLayoutsBase;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    eraseDeadOps(getOperation().front());
    LayoutAssigner(getOperation(), strict).run();
    eraseDeadOps(getOperation().front());
  }
};

} // namespace
