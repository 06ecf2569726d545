//===- MarkWork.cpp - The work and the memory of the present sizes --------===//
//
// After `--net-resize` a model is an ordinary one of the largest sizes, and the
// passes that follow need not know more. This one finds out again, from the
// outputs and the masks alone, how little of it has to be computed.
//
//===----------------------------------------------------------------------===//

#include "Fillers.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Demand.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMARKWORK
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

class WorkMarker {
public:
  explicit WorkMarker(func::FuncOp model)
      : model(model), dims(getDims(model)), demand(dims.ranges) {}
  void run(bool stores);

private:
  Boxes readPort(Attribute names, Value port) const;
  bool holds(const Boxes &boxes, const Boxes &others) const;
  void separatePorts();
  void pull(FusionOp fusion);
  bool pullAll(bool givesUp);

  void chooseMemory(OpResult result);
  void dropMasks(FusionOp fusion);
  void mark(Operation *anchor, const Demand &needed);
  void mark(FusionOp fusion);
  void markMemory(FusionOp fusion);

  func::FuncOp model;
  Dims dims;
  Demand demand;
  Fillers fillers;
};

} // namespace

Boxes WorkMarker::readPort(Attribute names, Value port) const {
  Boxes boxes = getWholeBoxes(shapeOf(port));
  if (std::optional<Extents> extents = readExtents(dims, names, shapeOf(port)))
    for (auto [box, extent] : llvm::zip_equal(boxes, *extents))
      box = {box.getCapacity(), dims.simplify(extent.max(0))};
  return boxes;
}

bool WorkMarker::holds(const Boxes &boxes, const Boxes &others) const {
  return llvm::all_of_zip(boxes, others, [&](const Box &box, const Box &other) {
    return box.unite(other, dims.ranges) == box;
  });
}

//===----------------------------------------------------------------------===//
// What is needed
//===----------------------------------------------------------------------===//

void WorkMarker::pull(FusionOp fusion) {
  Block &body = *fusion.getBody();
  for (OpResult result : fusion.getResults())
    if (std::optional<Boxes> boxes = demand.find(result))
      demand.need(getYielded(result), *boxes);
  for (Operation &op : llvm::reverse(body.without_terminator()))
    demand.pull(&op);
  for (auto [input, argument] :
       llvm::zip_equal(fusion.getInputs(), body.getArguments()))
    if (std::optional<Boxes> boxes = demand.find(argument))
      demand.need(input, *boxes);
}

/// Returns whether an iteration turns out to need more of the one before.
bool WorkMarker::pullAll(bool givesUp) {
  bool hasGrown = false;
  auto pass = [&](Value from, Value to) {
    std::optional<Boxes> boxes =
        givesUp ? getWholeBoxes(shapeOf(to)) : demand.find(from);
    return boxes && demand.need(to, *boxes);
  };
  for (Operation &op : llvm::reverse(model.front().without_terminator())) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      pull(fusion);
    } else if (auto leave = dyn_cast<LeaveOp>(op)) {
      for (auto [result, next] :
           llvm::zip(leave.getResults().drop_back(getStacked(leave).size()),
                     leave.getInputs()))
        pass(result, next);
      for (OpOperand &row : getStacked(leave))
        demand.need(row.get(), getWholeBoxes(shapeOf(row.get())));
    } else if (auto enter = dyn_cast<EnterOp>(op)) {
      // The runtime reads the condition, and may run no iteration.
      if (LeaveOp end = enter.getConditional() ? getEnd(enter) : nullptr) {
        demand.need(enter.getCarried().front(), {});
        for (auto [result, start] :
             llvm::zip(end.getResults(), enter.getInputs()))
          pass(result, start);
      }
      for (auto [carried, start] :
           llvm::zip(enter.getCarried(), enter.getInputs()))
        pass(carried, start);
    } else {
      demand.pull(&op);
    }
  }
  for (LeaveOp leave : model.getOps<LeaveOp>())
    for (auto [carried, next] : llvm::zip(
             getLoopOf(leave.getIteration()).getCarried(), leave.getInputs()))
      hasGrown |= pass(carried, next);
  return hasGrown;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// Only a kernel can address a port, and it finds nothing beyond an output's
/// extents. Others that need more get a copy.
void WorkMarker::separatePorts() {
  auto copy = [&](OpOperand &use) {
    OpBuilder builder(use.getOwner());
    use.set(buildFusion(builder, {}, use.get()).getResult(0));
  };
  for (BlockArgument input : model.getArguments())
    if (fillers.stored.contains(input))
      for (OpOperand &use : llvm::make_early_inc_range(input.getUses()))
        if (!isa<FusionOp>(use.getOwner()))
          copy(use);
  for (OpOperand &output : model.front().back().getOpOperands()) {
    Value value = output.get();
    Boxes port = readPort(
        model.getResultAttr(output.getOperandNumber(), dimsAttribute), value);
    bool isRead = !llvm::all_of(value.getUses(), [&](OpOperand &use) {
      return &use == &output || isa<FusionOp>(use.getOwner());
    });
    if (!Box::join(port).isWhole() &&
        (isRead || !holds(port, demand.get(value))))
      copy(output);
  }
}

/// The use of the mask whose elements `result` stores, if that has zeros, and
/// the part of them that `boxes` hold.
static OpOperand *findStoredMask(OpResult result, Boxes &boxes) {
  OpOperand *use = &cast<FusionOp>(result.getOwner())
                        .getBody()
                        ->back()
                        .getOpOperand(result.getResultNumber());
  for (Operation *op; isa_and_present<ReshapeOp, TransposeOp, CastOp>(
                          op = use->get().getDefiningOp()) &&
                      op->hasOneUse();
       use = &op->getOpOperand(0))
    if (auto view = dyn_cast<View>(op))
      boxes = pullDigits(boxes, view.getIndexMap(), shapeOf(op->getOperand(0)));
  std::optional<Mask> mask = Mask::find(use->get());
  return mask && mask->fillsWithZero() ? use : nullptr;
}

/// What lies beyond a box reads as zero, so zeros need not be stored.
void WorkMarker::chooseMemory(OpResult result) {
  if (findOverwritten(result))
    return;
  Boxes boxes = demand.get(result);
  auto output = llvm::find_if(result.getUses(), [](OpOperand &use) {
    return isa<func::ReturnOp>(use.getOwner());
  });
  if (output != result.use_end()) {
    boxes = readPort(
        model.getResultAttr(output->getOperandNumber(), dimsAttribute), result);
    fillers.consulted.insert(result);
  } else if (llvm::all_of(result.getUsers(), llvm::IsaPred<FusionOp>)) {
    for (auto [box, kept] :
         llvm::zip_equal(boxes, fillers.find(getYielded(result), 0)))
      if (!kept.isWhole() && !holds({kept}, {std::exchange(box, kept)}))
        fillers.consulted.insert(result);
    // Lines that start on whole vectors make for much faster kernels.
    for (Box &box : llvm::reverse(boxes))
      if (box.getCapacity() > 1) {
        if (box.getCapacity() % Dims::alignment == 0 &&
            !box.getDigits().back().isWhole())
          box = Box::join({box.inRuns(Dims::alignment), Box(Dims::alignment)});
        break;
      }
  } else {
    return;
  }
  if (Box::join(boxes).isWhole())
    return;
  fillers.stored[result] = boxes;
  if (OpOperand *use = findStoredMask(result, boxes))
    if (Mask mask = *Mask::find(use->get()); hasDigitsOf(boxes, mask.kept)) {
      use->set(mask.input);
      fillers.consulted.insert(result);
    }
}

/// Loads do what a mask with zeros would. An attention's values need either.
void WorkMarker::dropMasks(FusionOp fusion) {
  Block &body = *fusion.getBody();
  for (SelectOp op : body.getOps<SelectOp>())
    if (std::optional<Mask> mask = Mask::find(op);
        mask && mask->fillsWithZero() && !op.use_empty() &&
        hasDigitsOf(fillers.find(mask->input, 0), mask->kept))
      op.replaceAllUsesWith(mask->input);
  for (AttentionOp op : body.getOps<AttentionOp>())
    if (std::optional<StringRef> keys = op.getPresentKeys()) {
      Value values = op.getValue();
      Extents kept(shapeOf(values).begin(), shapeOf(values).end());
      kept.end()[-2] = getExtent(*keys);
      TensorBuilder b(op);
      if (!hasDigitsOf(fillers.find(values, 0),
                       getBoxes(kept, shapeOf(values))))
        op.getValueMutable().assign(
            b.mask(values, kept, b.number(elementOf(values), 0)));
    }
  eraseDeadOps(body);
}

/// A box with no holes is laid out like the whole tensor, so it is worth its
/// checks only if its zeros count.
void WorkMarker::markMemory(FusionOp fusion) {
  SmallVector<Attribute> boxes;
  for (ValueRange values :
       {ValueRange(fusion.getInputs()), ValueRange(fusion.getResults())})
    for (Value value : values) {
      Box box = Box::join(fillers.stored.lookup(value));
      bool isDense = !box.isPrefix() ||
                     (!box.isWhole() && fillers.consulted.contains(value));
      boxes.push_back(isDense ? Attribute(box.toAttribute(model.getContext()))
                              : UnitAttr::get(model.getContext()));
    }
  fusion->setAttr(boxesAttribute, ArrayAttr::get(model.getContext(), boxes));
}

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

/// A sum may stop where its terms no longer change it.
void WorkMarker::mark(Operation *anchor, const Demand &needed) {
  Boxes work = needed.getWork(anchor);
  DenseSet<Value> consulted = fillers.consulted;
  if (auto product = dyn_cast<ContractOp>(anchor)) {
    for (auto [operand, map] :
         {std::pair{product.getLhs(), product.getLhsMap()},
          {product.getRhs(), product.getRhsMap()}}) {
      Boxes kept = fillers.find(operand, 0, map, getDomain(anchor));
      for (size_t axis : llvm::seq<size_t>(rankOf(product), work.size()))
        if (!kept[axis].isWhole())
          work[axis] = kept[axis];
    }
  } else if (auto reduce = dyn_cast<ReduceOp>(anchor)) {
    Boxes kept =
        fillers.find(reduce.getInput(), getNeutralValue(reduce.getKind()));
    for (int64_t axis : reduce.getAxes())
      work[resolveAxis(axis, std::ssize(work))] =
          kept[resolveAxis(axis, std::ssize(work))];
  }
  fillers.consulted = std::move(consulted);
  setWork(anchor, work);
}

/// A kernel must store all of a result's box, whatever a mask hides there.
void WorkMarker::mark(FusionOp fusion) {
  Block &body = *fusion.getBody();
  Demand own(dims.ranges);
  for (OpResult result : fusion.getResults())
    own.need(getYielded(result),
             fillers.stored.lookup_or(result, demand.get(result)));
  for (Operation &op : llvm::reverse(body.without_terminator()))
    own.pull(&op, /*ignoresMasks=*/true);
  Anchors anchors(body);
  if (!anchors.getLast())
    setWork(&body.back(), own.get(anchors.result));
  for (Operation &op : body)
    if (isAnchor(&op))
      mark(&op, own);
}

void WorkMarker::run(bool stores) {
  for (BlockArgument input : model.getArguments())
    if (Boxes port = readPort(
            model.getArgAttr(input.getArgNumber(), dimsAttribute), input);
        !Box::join(port).isWhole()) {
      fillers.stored[input] = port;
      fillers.consulted.insert(input);
    }
  auto findDemand = [&] {
    // Windows in a loop would need more with each round.
    constexpr int patience = 4;
    demand = Demand(dims.ranges);
    for (OpOperand &output : model.front().back().getOpOperands())
      demand.need(output.get(),
                  readPort(model.getResultAttr(output.getOperandNumber(),
                                               dimsAttribute),
                           output.get()));
    for (int round = 0; pullAll(/*givesUp=*/round >= patience);)
      ++round;
  };
  findDemand();
  if (stores) {
    separatePorts();
    findDemand();
    for (FusionOp fusion : model.getOps<FusionOp>()) {
      for (OpResult result : fusion.getResults())
        chooseMemory(result);
      dropMasks(fusion);
    }
  }
  for (Operation &op : model.front())
    if (auto fusion = dyn_cast<FusionOp>(op))
      mark(fusion);
    else if (isAnchor(&op))
      mark(&op, demand);
  if (stores)
    for (FusionOp fusion : model.getOps<FusionOp>())
      markMemory(fusion);
}

namespace {
struct NetMarkWork : ferrule::impl::NetMarkWorkBase<NetMarkWork> {
  using NetMarkWorkBase::NetMarkWorkBase;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    if (!hasDims(model))
      return;
    if (failed(verifyModel(model)))
      return signalPassFailure();
    // Once masks are dropped, it is only the boxes that stand for them.
    if (llvm::none_of(model.getOps<FusionOp>(),
                      [](FusionOp op) { return op->hasAttr(boxesAttribute); }))
      WorkMarker(model).run(store);
  }
};
} // namespace
