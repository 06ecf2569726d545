//===- Fusions.cpp - Building fusions from ops ----------------------------===//

#include "ferrule/Transforms/Fusions.h"

#include "dialects/Net/Box.h"
#include "dialects/Net/Epilogue.h"
#include "dialects/Net/Model.h"
#include "dialects/Net/Target.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Value ferrule::skipViews(Value value) {
  while (auto view = value.getDefiningOp<View>())
    value = view->getOperand(0);
  return value;
}

Value ferrule::skipPrepared(Value value) {
  auto prepared = value.getDefiningOp<PreparedOp>();
  return prepared ? prepared.getInput() : value;
}

bool ferrule::isInMemory(Value value) {
  Operation *op = value.getDefiningOp();
  return !op ||
         isa<WeightOp, StateOp, ConstantOp, PreparedOp, StoredOp, FusionOp,
             CustomKernelOp, OverlayOp, OverwriteOp, EnterOp, EachOp, LeaveOp>(
             op);
}

bool ferrule::isInvariant(Value value) {
  return isa_and_present<WeightOp, ConstantOp, PreparedOp>(
      value.getDefiningOp());
}

UnpackOp ferrule::findUnpacking(Value weights) {
  if (auto cast = weights.getDefiningOp<CastOp>())
    weights = cast.getInput();
  if (auto scaling = weights.getDefiningOp<MulOp>())
    weights = scaling.getLhs();
  return weights.getDefiningOp<UnpackOp>();
}

bool ferrule::unpacksWeights(Operation *op) {
  if (!isa<UnpackOp, MulOp, CastOp, RemapOp>(op) || op->use_empty())
    return false;
  return findUnpacking(op->getResult(0)) ||
         (isa<CastOp, RemapOp>(op) &&
          llvm::all_of(op->getUsers(), [&](Operation *user) {
            return isa<CastOp>(user) ? isa<RemapOp>(op) && unpacksWeights(user)
                                     : isa<UnpackOp, MulOp>(user) &&
                                           findUnpacking(user->getResult(0));
          }));
}

Value ferrule::findStoredWeights(ContractOp op) {
  auto fusion = op->getParentOfType<FusionOp>();
  auto argument = dyn_cast<BlockArgument>(skipViews(op.getRhs()));
  if (!fusion || !argument)
    return {};
  Value input = fusion.getOperand(argument.getArgNumber());
  return isInvariant(input) ? input : Value();
}

bool ferrule::overlapsLaunch(Operation *op) {
  return getTarget(op).has(Feature::ProgrammaticLaunch) &&
         llvm::any_of(op->getParentOp()->getOperands(), [](Value input) {
           return isa_and_present<FusionOp, EnterOp>(input.getDefiningOp());
         });
}

Operation *ferrule::findSuccessor(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  return isa_and_present<Elementwise, ReshapeOp, TransposeOp, RowOp, StoredOp>(
             user)
             ? user
             : nullptr;
}

bool ferrule::leadsToRowOp(ContractOp op) {
  Operation *next = op;
  while (next && !isa<RowOp, StoredOp>(next))
    next = findSuccessor(next->getResult(0));
  return isa_and_present<RowOp>(next);
}

FusionOp ferrule::buildFusion(OpBuilder &builder, ArrayRef<Operation *> ops,
                              ValueRange results) {
  Value result = results.front();
  // The fusion is located at all that it computes, for labels and errors.
  SmallVector<Location> locations;
  for (Operation *op : ops)
    if (!isImmediate(skipViews(op->getResult(0)).getDefiningOp()))
      locations.push_back(op->getLoc());
  locations.push_back(result.getLoc());
  auto fusion = FusionOp::create(builder, builder.getFusedLoc(locations),
                                 results.getTypes(), ValueRange(), nullptr);

  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&fusion.getRegion());
  IRMapping inside;
  auto import = [&](Value value) {
    if (inside.contains(value))
      return;
    fusion.getInputsMutable().append(value);
    inside.map(value, body->addArgument(value.getType(), value.getLoc()));
  };
  for (Operation *op : ops) {
    assert(llvm::none_of(op->getResults(),
                         [&](Value own) { return inside.contains(own); }) &&
           "each op comes once, and before its users");
    llvm::for_each(op->getOperands(), import);
    builder.clone(*op, inside);
  }
  llvm::for_each(results, import);
  YieldOp::create(builder, result.getLoc(),
                  llvm::map_to_vector(results, [&](Value each) {
                    return inside.lookup(each);
                  }));
  return fusion;
}

OwningOpRef<FusionOp> ferrule::joinFusions(FusionOp maker, FusionOp reader,
                                           bool keepsMade) {
  OpBuilder builder(maker.getContext());
  SmallVector<Type> types;
  if (keepsMade)
    llvm::append_range(types, maker.getResultTypes());
  llvm::append_range(types, reader.getResultTypes());
  auto joined = FusionOp::create(
      builder, builder.getFusedLoc({maker.getLoc(), reader.getLoc()}), types,
      ValueRange(), nullptr);
  Block *body = builder.createBlock(&joined.getRegion());
  IRMapping inside;
  SmallVector<Value> results;
  for (FusionOp part : {maker, reader}) {
    for (auto [input, argument] :
         llvm::zip_equal(part.getInputs(), part.getBody()->getArguments())) {
      if (!inside.contains(input)) {
        joined.getInputsMutable().append(input);
        inside.map(input, body->addArgument(input.getType(), input.getLoc()));
      }
      inside.map(argument, inside.lookup(input));
    }
    for (Operation &op : part.getBody()->without_terminator())
      builder.clone(op, inside);
    for (auto [result, yielded] : llvm::zip_equal(
             part.getResults(), part.getBody()->back().getOperands())) {
      results.push_back(inside.lookup(yielded));
      inside.map(result, results.back());
    }
  }
  YieldOp::create(builder, joined.getLoc(),
                  ArrayRef(results).take_back(types.size()));
  return joined;
}

/// Whether the overwrites of two fusions let them be one kernel. None can read
/// a table that it writes. To take one over, `maker` must store by threads, and
/// should not have to wait for other readers of the table.
static bool canOverwrite(FusionOp maker, FusionOp reader) {
  if (llvm::any_of(reader.getInputs(), [&](Value input) {
        return input.getDefiningOp() == maker && findOverwritten(input);
      }))
    return false;
  Value table = findOverwritten(reader.getResult(0));
  if (!table)
    return true;
  Anchors anchors(*maker.getBody());
  return table.hasOneUse() && !anchors.attention && !anchors.earlier &&
         (!anchors.contraction ||
          Choice::of(anchors.contraction).reading != Reading::Tiled);
}

OwningOpRef<FusionOp> ferrule::absorbFusion(FusionOp maker, FusionOp reader) {
  // These bound the code that a generator writes out for each element.
  constexpr size_t maxResults = 9;
  constexpr size_t maxOps = 64;
  Block &first = *maker.getBody();
  Block &second = *reader.getBody();
  auto hasAnchor = [](Block &body) {
    return llvm::any_of(llvm::make_pointer_range(body), isAnchor);
  };
  // Not every family could take a swap.
  if (maker.getScheduleAttr() || reader.getScheduleAttr() ||
      !hasAnchor(first) || hasAnchor(second) || !canOverwrite(maker, reader) ||
      !second.getOps<SwapOp>().empty() || maker.getNumResults() >= maxResults ||
      first.getOperations().size() + second.getOperations().size() > maxOps)
    return nullptr;
  OwningOpRef<FusionOp> joined = joinFusions(maker, reader, /*keepsMade=*/true);
  return findStrayOp(*joined->getBody()) ? nullptr : std::move(joined);
}

/// Lets `edit` change the boxes of `fusion`'s buffers, if it has any.
static void editBoxes(FusionOp fusion,
                      function_ref<void(SmallVector<Attribute> &)> edit) {
  if (auto boxes = fusion->getAttrOfType<ArrayAttr>(boxesAttribute)) {
    SmallVector<Attribute> list(boxes.getValue());
    list.resize(fusion.getNumOperands() + fusion.getNumResults(),
                UnitAttr::get(fusion.getContext()));
    edit(list);
    fusion->setAttr(boxesAttribute, ArrayAttr::get(fusion.getContext(), list));
  }
}

Value ferrule::addInput(FusionOp fusion, Value input) {
  editBoxes(fusion, [&](SmallVector<Attribute> &boxes) {
    boxes.insert(boxes.begin() + fusion.getNumOperands(),
                 UnitAttr::get(fusion.getContext()));
  });
  fusion.getInputsMutable().append(input);
  return fusion.getBody()->addArgument(input.getType(), input.getLoc());
}

FusionOp ferrule::copyFusion(FusionOp fusion, TypeRange results) {
  OpBuilder builder(fusion);
  auto copy = FusionOp::create(builder, fusion.getLoc(), results,
                               fusion.getInputs(), nullptr);
  IRMapping inside;
  fusion.getRegion().cloneInto(&copy.getRegion(), inside);
  return copy;
}

/// Has the first two results of `fusion` trade places.
static void swapResults(FusionOp fusion) {
  Operation &yield = fusion.getBody()->back();
  auto yielded = llvm::to_vector(yield.getOperands());
  std::swap(yielded[0], yielded[1]);
  yield.setOperands(yielded);
  FusionOp copy = copyFusion(fusion, ValueRange(yielded).getTypes());
  SmallVector<Value> results(copy.getResults());
  std::swap(results[0], results[1]);
  IRRewriter(fusion).replaceOp(fusion, results);
}

void ferrule::dropUnusedResults(FusionOp fusion) {
  BitVector unused(fusion.getNumResults());
  for (OpResult result : fusion.getResults())
    unused[result.getResultNumber()] = result.use_empty();
  if (unused.none())
    return;
  fusion.getBody()->back().eraseOperands(unused);
  auto kept = cast<FusionOp>(IRRewriter(fusion).eraseOpResults(fusion, unused));
  // A schedule follows the first result, so that is no attention's second.
  if (auto first = dyn_cast<OpResult>(getYielded(kept->getResult(0)));
      first && first.getResultNumber() > 0)
    swapResults(kept);
}

void ferrule::dropUnusedInputs(FusionOp fusion) {
  Block &body = *fusion.getBody();
  eraseDeadOps(body);
  for (unsigned index : llvm::reverse(llvm::seq(body.getNumArguments())))
    if (body.getArgument(index).use_empty()) {
      editBoxes(fusion, [&](SmallVector<Attribute> &boxes) {
        boxes.erase(boxes.begin() + index);
      });
      body.eraseArgument(index);
      fusion.getInputsMutable().erase(index);
    }
}

bool ferrule::isUpdate(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    auto end = dyn_cast<func::ReturnOp>(use.getOwner());
    return end &&
           !getUpdatedName(end.getParentOp(), use.getOperandNumber()).empty();
  });
}

bool ferrule::hasOwnFusion(OpOperand &output) {
  if (findOverwritten(output.get())) {
    StringRef name =
        getUpdatedName(output.getOwner()->getParentOfType<func::FuncOp>(),
                       output.getOperandNumber());
    return !name.empty() &&
           name ==
               getDeclaredName(skipOverwrites(output.get()).getDefiningOp());
  }
  // What a custom kernel reads is not known, so it updates no state in place.
  Operation *maker = output.get().getDefiningOp();
  return (isa_and_present<FusionOp>(maker) ||
          (isa_and_present<CustomKernelOp>(maker) &&
           !isUpdate(output.get()))) &&
         llvm::none_of(output.get().getUses(), [&](OpOperand &use) {
           return isa<PreparedOp>(use.getOwner()) ||
                  (use.getOwner() == output.getOwner() &&
                   use.getOperandNumber() < output.getOperandNumber());
         });
}

void ferrule::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
