//===- AbsorbReaders.cpp - Fusions with several results -------------------===//

#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETABSORBREADERS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

class Absorber {
public:
  explicit Absorber(func::FuncOp model)
      : model(model), nest(model.front()),
        dependent(findInputDependent(model)) {}
  void run();

private:
  void measureDepths();
  FusionOp findMaker(FusionOp reader) const;
  void raiseAbove(Value value, Operation *limit);
  void absorb(FusionOp maker, FusionOp reader);

  func::FuncOp model;
  LoopNest nest;
  DenseSet<Value> dependent;
  /// The most ops on a path from an input or a state.
  DenseMap<Operation *, int64_t> depths;
};

} // namespace

void Absorber::measureDepths() {
  for (Operation &op : model.front()) {
    int64_t depth = 0;
    for (Value operand : op.getOperands())
      if (dependent.contains(operand))
        depth = std::max(depth, depths.lookup(operand.getDefiningOp()) + 1);
    depths[&op] = depth;
  }
}

/// The fusion that makes the deepest of `reader`'s inputs, if it is in the same
/// loop. No other input can depend on that one.
FusionOp Absorber::findMaker(FusionOp reader) const {
  Value deepest;
  for (Value input : reader.getInputs())
    if (input.getDefiningOp() && dependent.contains(input) &&
        (!deepest || depths.lookup(input.getDefiningOp()) >
                         depths.lookup(deepest.getDefiningOp())))
      deepest = input;
  auto maker = deepest ? deepest.getDefiningOp<FusionOp>() : nullptr;
  return maker && nest.getLoop(maker) == nest.getLoop(reader) ? maker : nullptr;
}

/// Moves the ops that make `value`, as far as they are below `limit`.
void Absorber::raiseAbove(Value value, Operation *limit) {
  SetVector<Operation *> below;
  for (SmallVector<Value> needed{value}; !needed.empty();)
    if (Operation *op = needed.pop_back_val().getDefiningOp();
        op && limit->isBeforeInBlock(op) && below.insert(op))
      llvm::append_range(needed, op->getOperands());
  SmallVector<Operation *> ops(below.getArrayRef());
  sortInProgramOrder(ops);
  for (Operation *op : ops)
    op->moveBefore(limit);
}

void Absorber::absorb(FusionOp maker, FusionOp reader) {
  OwningOpRef<FusionOp> draft = absorbFusion(maker, reader);
  if (!draft)
    return;
  remark::passed(reader.getLoc(), aboutFusion)
      << "it joins the kernel before it after all, as a further result";
  for (Value input : reader.getInputs())
    raiseAbove(input, maker);
  FusionOp joined = draft.release();
  OpBuilder(maker).insert(joined);
  ResultRange results = joined.getResults();
  maker.replaceAllUsesWith(results.drop_back());
  reader.replaceAllUsesWith(results.take_back());
  // They are erased last, so that no new value takes the address of a known
  // one.
  maker->dropAllReferences();
  reader->dropAllReferences();
  dependent.insert_range(results);
  nest.add(joined, nest.getLoop(reader));
  // The reader's other inputs may be as deep as the maker was.
  measureDepths();
}

/// Only an anchor can have several results. So if the updates of several states
/// follow from what `fusion` computes, that becomes a sum of one term.
static void anchorUpdates(FusionOp fusion) {
  Value result = fusion.getResult(0);
  Shape shape(shapeOf(result));
  shape.push_back(1);
  auto updatesAlike = [&](Operation *user) {
    return isa<FusionOp>(user) && isUpdate(user->getResult(0)) &&
           user->getResult(0).getType() == result.getType();
  };
  if (Anchors(*fusion.getBody()).getLast() || fusion.getScheduleAttr() ||
      sizesVary(fusion) || findOverwritten(result) || !isWithinLimits(shape) ||
      !elementOf(result).isF32() ||
      llvm::count_if(result.getUsers(), updatesAlike) < 2)
    return;
  Operation &yield = fusion.getBody()->back();
  TensorBuilder b(&yield);
  yield.setOperand(0, ReduceOp::create(b, ReduceKind::Sum,
                                       b.reshape(yield.getOperand(0), shape),
                                       ShapeRef(-1)));
}

void Absorber::run() {
  llvm::for_each(model.getOps<FusionOp>(), anchorUpdates);
  measureDepths();
  for (FusionOp reader : llvm::to_vector(model.getOps<FusionOp>()))
    if (FusionOp maker = findMaker(reader))
      absorb(maker, reader);
  eraseDeadOps(model.front());
  for (FusionOp fusion : llvm::make_early_inc_range(model.getOps<FusionOp>()))
    dropUnusedResults(fusion);
}

namespace {
struct NetAbsorbReaders
    : ModelPass<ferrule::impl::NetAbsorbReadersBase<NetAbsorbReaders>> {
  void runOnModel(func::FuncOp model) override { Absorber(model).run(); }
};
} // namespace
