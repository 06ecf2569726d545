//===- AssignLayouts.cpp - The order in which tensors are stored ----------===//
//
// A layout is written as views: a value is transposed, marked `net.stored`,
// and transposed back. Fusion then gives the first view to the kernel that
// makes the value, and the second to those that read it.
//
//===----------------------------------------------------------------------===//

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

/// Has `op` sum over the dimensions of `depth`, in their order.
static void reorderDepth(ContractOp op, const FlatDims &depth) {
  int64_t rank = rankOf(op);
  Index index = identityIndex(op.getContext(), rank);
  index.resize(rank + op.getOver().size(),
               getAffineConstantExpr(0, op.getContext()));
  for (auto [place, dim] : llvm::enumerate(depth.getDims()))
    index[dim] = getAffineDimExpr(rank + place, op.getContext());
  auto reorder =
      AffineMap::get(rank + depth.getDims().size(), 0, index, op.getContext());
  op.setLhsMap(op.getLhsMap().compose(reorder));
  op.setRhsMap(op.getRhsMap().compose(reorder));
  op.setOver(depth.getExtents());
}

/// Has the summed dimensions run in the order of the activations' memory.
static void sortDepth(ContractOp op) {
  Shape domain(shapeOf(op));
  llvm::append_range(domain, op.getOver());
  Shape strides = measureStrides(
      op.getContext(), domain, [&](IndexSpace &space, IndexRef index) {
        return traceElement(space, op.getLhs(),
                            space.apply(op.getLhsMap(), index))
            .offset;
      });
  FlatDims depth;
  for (int64_t dim : llvm::seq(rankOf(op), std::ssize(domain)))
    if (domain[dim] > 1)
      depth.append(dim, domain[dim]);
  if (depth.getDims().empty())
    return;
  depth.sortBy(strides);
  reorderDepth(op, depth);
}

/// Moves the first summed dimension last, if threads can then gather patches at
/// less cost than a launch would repack the activations.
static bool prepareToSlide(ContractOp op) {
  FlatDims depth;
  for (auto [dim, extent] : llvm::enumerate(op.getOver()))
    depth.append(rankOf(op) + dim, extent);
  for (size_t turn = 1; turn < op.getOver().size(); ++turn)
    depth.lead(depth.getDims().back());
  reorderDepth(op, depth);
  GemmOperands operands(op, /*slide=*/true);
  constexpr int64_t maxColumns = 128;
  if (operands.patches && operands.columns <= maxColumns &&
      4 * operands.rows <= 5 * operands.shape.positions.getSize() &&
      operands.patches->getHalo() <= tile::maxBox)
    return true;
  sortDepth(op);
  return false;
}

/// The dimension of the activations that holds channels, and how many of them
/// one sum takes: the longest summed dimension that no position slides along.
static std::pair<int64_t, int64_t> findChannels(const Contraction &shape) {
  ContractOp op = shape.op;
  std::pair<int64_t, int64_t> found{0, 0};
  for (auto [dim, expr] : llvm::enumerate(op.getLhsMap().getResults()))
    for (auto [summed, extent] : llvm::enumerate(op.getOver()))
      if (extent > found.second && expr.isFunctionOfDim(rankOf(op) + summed) &&
          llvm::none_of(shape.positions.getDims(), [&](unsigned position) {
            return expr.isFunctionOfDim(position);
          }))
        found = {dim, extent};
  return found;
}

namespace {

class LayoutAssigner {
public:
  LayoutAssigner(func::FuncOp model, bool strict)
      : model(model), strict(strict), dependent(findInputDependent(model)),
        b(model.getLoc(), model.getContext()) {}
  void run();

private:
  void layOutProduct(ContractOp op);
  void layOutActivations(ContractOp op);
  void layOutSecondActivations(ContractOp op);
  void packWeights(ContractOp op, ShapeRef sizes,
                   function_ref<Index(IndexRef)> unpack, IndexRef packedIndex);
  void packAsMatrix(const GemmOperands &operands);
  void layOutDirect(ContractOp op);
  void followResult(Operation *anchor, OpOperand &input, AffineMap map);
  void layOutResult(ContractOp op);
  void moveLast(OpOperand &use, int64_t dim, int64_t pitch);
  void keepInMemory(Value value);
  bool isMadeByKernel(Value value) const;
  bool canBeStoredTwice(Value value) const;
  void startAfter(Value value);

  func::FuncOp model;
  bool strict;
  DenseSet<Value> dependent;
  ImplicitLocOpBuilder b;
  /// The values that are now stored with a dimension moved last, and which.
  DenseMap<Value, int64_t> moved;
  /// For each op in a product's epilogue, the value that the epilogue ends in.
  DenseMap<Operation *, Value> epilogueEnds;
};

} // namespace

void LayoutAssigner::startAfter(Value value) {
  b.setLoc(value.getLoc());
  b.setInsertionPointAfterValue(value);
}

/// Whether a kernel computes `value` at run time, and may store it in any
/// order.
bool LayoutAssigner::isMadeByKernel(Value value) const {
  Value source = value;
  while (isa_and_present<ReshapeOp, TransposeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return dependent.contains(value) && !isInMemory(source) &&
         !isa<View, ConcatOp>(source.getDefiningOp()) &&
         llvm::none_of(
             value.getUsers(),
             llvm::IsaPred<func::ReturnOp, StoredOp, EnterOp, LeaveOp, CropOp>);
}

/// Whether the kernel that makes `value` could store it in another order too.
bool LayoutAssigner::canBeStoredTwice(Value value) const {
  while (
      isa_and_present<ReshapeOp, TransposeOp, StoredOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return dependent.contains(value) && !isInMemory(value) &&
         !isa<View, ConcatOp>(value.getDefiningOp());
}

/// Whether `use` is of a product whose depth is contiguous as it is.
static bool wantsPresentOrder(OpOperand &use) {
  auto op = dyn_cast<ContractOp>(use.getOwner());
  if (!op || op.getOver().size() != 1 || !Contraction(op).isMatrixSized())
    return false;
  GemmOperands operands(op);
  const GemmOperand &operand =
      use.getOperandNumber() == 0 ? operands.lhs : operands.rhs;
  return operand.bulk && !operand.bulk->isTransposed;
}

void LayoutAssigner::keepInMemory(Value value) {
  if (isInMemory(value))
    return;
  startAfter(value);
  auto stored = StoredOp::create(b, value);
  value.replaceUsesWithIf(stored, [&](OpOperand &use) {
    return !isa<StoredOp, func::ReturnOp, LeaveOp>(use.getOwner());
  });
  if (dependent.contains(value))
    dependent.insert(stored);
}

/// Gives `use` a copy of its value that has `dim` last, in rows of `pitch`. If
/// a kernel makes the value, all its readers take the copy, if that suits them.
void LayoutAssigner::moveLast(OpOperand &use, int64_t dim, int64_t pitch) {
  Value value = use.get();
  bool isShared = isMadeByKernel(value) && pitch == shapeOf(value)[dim] &&
                  llvm::none_of(value.getUses(), wantsPresentOrder);
  ShapeRef shape = shapeOf(value);
  int64_t before = llvm::product_of(shape.take_front(dim));
  int64_t after = llvm::product_of(shape.drop_front(dim + 1));
  auto resize = [&](Value rows, int64_t by) {
    return b.createOrFold<PadOp>(rows, ShapeRef{0, 0, 0}, ShapeRef{0, 0, by},
                                 APFloat(0.0));
  };

  startAfter(value);
  auto flat = ReshapeOp::create(
      b, typeOf(value).clone({before, shape[dim], after}), value);
  Value copy = TransposeOp::create(b, flat, ShapeRef{0, 2, 1});
  copy = StoredOp::create(b, resize(copy, pitch - shape[dim]));
  copy = TransposeOp::create(b, resize(copy, shape[dim] - pitch),
                             ShapeRef{0, 2, 1});
  copy = ReshapeOp::create(b, typeOf(value), copy);
  use.set(copy);
  if (dependent.contains(value))
    dependent.insert(copy);
  if (!isShared)
    return;
  value.replaceAllUsesExcept(copy, flat);
  moved[value] = dim;
}

static int64_t padToVectors(int64_t count, Type element) {
  return static_cast<int64_t>(
      llvm::alignTo(count, tile::vectorBytes / bytesOf(element)));
}

/// Whether a copy of `size` elements is in proportion to what `value` views.
static bool canCopy(Value value, int64_t size) {
  return size <= 4 * sizeOf(skipViews(value)) + 4096 && llvm::isInt<32>(size);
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
  if ((canBeStoredTwice(op.getLhs()) && pitch == extent) ||
      !dependent.contains(op.getLhs()) ||
      (isWorthALaunch(operands, operands.lhs, operands.columns) &&
       (strict || dependent.contains(op.getRhs()) || pitch != extent ||
        !prepareToSlide(op)))) {
    moveLast(op.getLhsMutable(), dim, pitch);
    sortDepth(op);
  }
}

/// In a weight's gradient, and in attention, kernels make both operands.
void LayoutAssigner::layOutSecondActivations(ContractOp op) {
  if (op.getOver().size() != 1 || GemmOperands(op).rhs.bulk ||
      !canBeStoredTwice(op.getRhs()))
    return;
  std::optional<unsigned> dim = op.getRhsMap().getResultPosition(
      getAffineDimExpr(rankOf(op), op.getContext()));
  int64_t extent = dim ? shapeOf(op.getRhs())[*dim] : 0;
  if (dim && *dim + 1 < rankOf(op.getRhs()) &&
      padToVectors(extent, elementOf(op)) == extent)
    moveLast(op.getRhsMutable(), *dim, extent);
}

/// Has `op` read its weights at `packedIndex` in a tensor of `sizes`. `unpack`
/// takes an index of that tensor back to one for the op's maps.
void LayoutAssigner::packWeights(ContractOp op, ShapeRef sizes,
                                 function_ref<Index(IndexRef)> unpack,
                                 IndexRef packedIndex) {
  if (!canCopy(op.getRhs(), llvm::product_of(sizes)))
    return;
  MLIRContext *context = op.getContext();
  b.setLoc(op.getLoc());
  b.setInsertionPoint(op);
  auto source = AffineMap::get(
      sizes.size(), 0, unpack(identityIndex(context, std::ssize(sizes))),
      context);
  Value packed = RemapOp::create(b, typeOf(op).clone(sizes), op.getRhs(),
                                 op.getRhsMap().compose(source), APFloat(0.0));
  op.getRhsMutable().assign(StoredOp::create(b, packed));
  op.setRhsMap(
      AffineMap::get(op.getRhsMap().getNumDims(), 0, packedIndex, context));
}

/// As [batch, column, outer, inner]. Nothing reads what pads inner.
void LayoutAssigner::packAsMatrix(const GemmOperands &operands) {
  ContractOp op = operands.shape.op;
  MLIRContext *context = op.getContext();
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  AffineExpr channel = operands.shape.channels.gather(context, at);
  AffineExpr term =
      linearize(context, IndexRef(at).drop_front(rankOf(op)), op.getOver());
  packWeights(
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
      (!dependent.contains(op.getRhs()) ||
       isWorthALaunch(operands, operands.rhs, operands.rows)))
    packAsMatrix(operands);
  for (const GemmOperand *operand : {&operands.lhs, &operands.rhs})
    if (operand->bulk)
      keepInMemory(
          skipViews(operand == &operands.lhs ? op.getLhs() : op.getRhs()));
}

/// If `anchor`'s result ends up stored with a dimension moved last, does the
/// same for `input`, which the anchor reads through `map`.
void LayoutAssigner::followResult(Operation *anchor, OpOperand &input,
                                  AffineMap map) {
  Value value = anchor->getResult(0);
  while (!moved.contains(value)) {
    Operation *next = findSuccessor(value);
    if (!isa_and_present<Elementwise, ReshapeOp>(next))
      return;
    value = next->getResult(0);
  }
  int64_t dim = moved.at(value);
  if (isMadeByKernel(input.get()) && rankOf(input.get()) == rankOf(value) &&
      map.getResult(dim).isFunctionOfDim(dim))
    moveLast(input, dim, shapeOf(input.get())[dim]);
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
  if (dependent.contains(op.getRhs()) || strides[0] == 0 ||
      strides[0] >= strides[1])
    return;
  Index at = identityIndex(context, op.getRhsMap().getNumDims());
  packWeights(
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
  auto joined = moved.find(epilogueEnds.lookup(next));
  for (Operation *member : epilogue)
    epilogueEnds[member] = end;
  if (!(pool || epilogueEnds.contains(next)) || !shape.isMatrixSized() ||
      shape.hasFewPositions() || !isMadeByKernel(end) ||
      shape.channels.getDims().size() != 1)
    return;

  int64_t dim = shape.channels.getDims().front();
  auto isChannels = [&](int64_t axis) {
    return resolveAxis(axis, rankOf(op)) == dim;
  };
  if (llvm::product_of(shapeOf(op).drop_front(dim + 1)) > 1 &&
      (pool ? sizeOf(pool) >= minResultsToPoolAcross &&
                  llvm::none_of(pool.getAxes(), isChannels)
            : joined != moved.end() && joined->second == dim &&
                  shapeOf(joined->first) == shapeOf(op)))
    moveLast(*end.use_begin(), dim, shapeOf(op)[dim]);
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
