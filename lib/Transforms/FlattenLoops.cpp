//===- FlattenLoops.cpp - Loops and branches without regions --------------===//

#include "dialects/Net/Loops.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFLATTENLOOPS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Computing this many elements in vain takes less time than the launches that
/// would skip them.
constexpr int64_t maxElementsInVain = 1 << 20;

namespace {

/// Moves the regions of one op out, to just before it.
class Flattener {
public:
  /// Each op that has yet to be flattened, with the iteration around it.
  using Work = SmallVector<std::pair<Operation *, Value>>;

  Flattener(Operation *op, Value within, uint64_t &nextId, Work &work)
      : op(op), within(within), nextId(nextId), work(work), b(op) {}

  void flatten(LoopOp loop);
  void flatten(WhileOp loop);
  void flatten(IfOp branches);

private:
  EnterOp enter(ValueRange starts, std::optional<uint64_t> count);
  /// Returns what `body` yields.
  SmallVector<Value> moveOut(Block &body, Value iteration);
  LeaveOp leave(EnterOp loop, ValueRange given);
  SmallVector<unsigned> dropUnchanged(ValueRange starts, ValueRange next);
  SmallVector<Value> guard(Region &branch, Value condition,
                           ValueRange otherwise);

  Operation *op;
  Value within;
  uint64_t &nextId;
  Work &work;
  TensorBuilder b;
};

} // namespace

static SmallVector<Value> pick(ValueRange values, ArrayRef<unsigned> numbers) {
  return llvm::map_to_vector(numbers,
                             [&](unsigned number) { return values[number]; });
}

static void replaceAll(ValueRange values, ValueRange others) {
  for (auto [value, other] : llvm::zip(values, others))
    value.replaceAllUsesWith(other);
}

/// With no `count`, the loop is conditional.
EnterOp Flattener::enter(ValueRange starts, std::optional<uint64_t> count) {
  return EnterOp::create(b, RankedTensorType::get({}, b.getI64Type()),
                         starts.getTypes(), starts, within, count.value_or(1),
                         nextId++, /*conditional=*/!count);
}

SmallVector<Value> Flattener::moveOut(Block &body, Value iteration) {
  for (Operation &inner : body)
    if (isControlFlow(&inner))
      work.emplace_back(&inner, iteration);
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         body.getOperations(), body.begin(),
                                         body.back().getIterator());
  return body.back().getOperands();
}

LeaveOp Flattener::leave(EnterOp loop, ValueRange given) {
  SmallVector<Type> types(loop.getCarried().getTypes());
  for (Value row : given.drop_front(types.size()))
    types.push_back(getTableType(loop, typeOf(row)));
  return LeaveOp::create(b, types, given, loop.getIteration());
}

/// Replaces each carried value that no iteration changes by its start, and
/// returns the numbers of the others.
SmallVector<unsigned> Flattener::dropUnchanged(ValueRange starts,
                                               ValueRange next) {
  SmallVector<unsigned> changing;
  for (auto [number, start] : llvm::enumerate(starts)) {
    Value carried = op->getRegion(0).getArgument(number + 1);
    if (next[number] != carried) {
      changing.push_back(number);
      continue;
    }
    carried.replaceAllUsesWith(start);
    op->getResult(number).replaceAllUsesWith(start);
  }
  return changing;
}

void Flattener::flatten(LoopOp loop) {
  Block &body = *loop.getBody();
  SmallVector<unsigned> changing =
      dropUnchanged(loop.getInputs(), body.back().getOperands());
  SmallVector<unsigned> kept = changing;
  for (OpResult stack : loop.getResults().drop_front(loop.getInputs().size()))
    if (!stack.use_empty())
      kept.push_back(stack.getResultNumber());
  if (kept.empty())
    return;

  EnterOp start = enter(pick(loop.getInputs(), changing), loop.getCount());
  body.getArgument(0).replaceAllUsesWith(start.getIteration());
  replaceAll(pick(body.getArguments().drop_front(), changing),
             start.getCarried());
  LeaveOp end = leave(start, pick(moveOut(body, start.getIteration()), kept));
  SmallVector<Value> results = end.getResults();
  for (OpOperand &row : getStacked(end)) {
    Value &table = results[row.getOperandNumber()];
    table = b.reshape(b.slice(table, 1, 0, sizeOf(row.get())),
                      shapeOf(loop.getResult(kept[row.getOperandNumber()])));
  }
  replaceAll(pick(loop.getResults(), kept), results);
}

/// No launch knows its iteration here, so the loop carries a counter if the
/// body needs one.
void Flattener::flatten(WhileOp loop) {
  Block &body = *loop.getBody();
  SmallVector<unsigned> changing =
      dropUnchanged(loop.getInputs(), body.back().getOperands().drop_front());
  if (changing.empty())
    return;
  Value counter = body.getArgument(0);
  bool counts = !counter.use_empty();

  SmallVector<Value> starts{loop.getCondition()};
  starts.append(pick(loop.getInputs(), changing));
  if (counts)
    starts.push_back(b.like(counter, 0));
  EnterOp start = enter(starts, std::nullopt);
  replaceAll(pick(body.getArguments().drop_front(), changing),
             start.getCarried().drop_front());
  if (counts)
    counter.replaceAllUsesWith(start.getCarried().back());

  SmallVector<Value> yielded = moveOut(body, start.getIteration());
  SmallVector<Value> next{yielded.front()};
  next.append(pick(ValueRange(yielded).drop_front(), changing));
  if (counts)
    next.push_back(b.apply<AddOp>(start.getCarried().back(), 1));
  replaceAll(pick(loop.getResults(), changing),
             leave(start, next).getResults().drop_front());
}

/// A loop of at most one iteration. It carries what the branch reads, since an
/// op that depends on nothing in a loop is outside it.
SmallVector<Value> Flattener::guard(Region &branch, Value condition,
                                    ValueRange otherwise) {
  SetVector<Value> read;
  getUsedValuesDefinedAbove(branch, read);
  DenseSet<Value> dependent =
      findInputDependent(op->getParentOfType<func::FuncOp>());
  read.remove_if([&](Value value) { return !dependent.contains(value); });

  SmallVector<Value> starts{condition};
  llvm::append_range(starts, otherwise);
  llvm::append_range(starts, read);
  EnterOp start = enter(starts, std::nullopt);
  ValueRange tied = start.getCarried().take_back(read.size());
  for (auto [value, own] : llvm::zip_equal(read, tied))
    replaceAllUsesInRegionWith(value, own, branch);

  SmallVector<Value> next{b.like(condition, 0)};
  next.append(moveOut(branch.front(), start.getIteration()));
  llvm::append_range(next, tied);
  return leave(start, next).getResults().slice(1, otherwise.size());
}

static bool isCheap(Region &branch) {
  int64_t elements = 0;
  for (Operation &op : branch.front().without_terminator()) {
    if (!isPointwise(&op) && op.getNumOperands() > 0 &&
        !isa<ReduceOp, ArgmaxOp, SoftmaxOp>(op))
      return false;
    if (op.getNumOperands() > 0 && !isa<View>(op))
      elements += std::max(sizeOf(op.getResult(0)),
                           isAnchor(&op) ? sizeOf(op.getOperand(0)) : 0);
  }
  return elements <= maxElementsInVain;
}

/// A cheap branch always runs. Any other replaces those results, if it is
/// taken.
void Flattener::flatten(IfOp branches) {
  Value condition = branches.getCondition();
  SmallVector<Value> results;
  for (Region &branch : op->getRegions()) {
    if (!isCheap(branch))
      continue;
    SmallVector<Value> own = moveOut(branch.front(), within);
    for (auto [other, first] : llvm::zip(own, results))
      other = b.make<SelectOp>(condition, first, other);
    results = own;
    branch.dropAllReferences();
    branch.getBlocks().clear();
  }
  if (results.empty())
    for (Value result : branches.getResults())
      results.push_back(b.make<BroadcastOp>(typeOf(result), b.like(result, 0)));
  if (Region &branch = branches.getThenRegion(); !branch.empty())
    results = guard(branch, condition, results);
  if (Region &branch = branches.getElseRegion(); !branch.empty())
    results = guard(branch, b.apply<XorOp>(condition, 1), results);
  replaceAll(branches.getResults(), results);
}

namespace {
struct NetFlattenLoops
    : ModelPass<ferrule::impl::NetFlattenLoopsBase<NetFlattenLoops>> {
  void runOnModel(func::FuncOp model) override {
    uint64_t nextId = 0;
    for (EnterOp enter : model.getOps<EnterOp>())
      nextId = std::max(nextId, enter.getId() + 1);

    Flattener::Work work;
    for (Operation &op : model.front())
      if (isControlFlow(&op))
        work.emplace_back(&op, nullptr);
    for (size_t next = 0; next < work.size(); ++next) {
      auto [op, within] = work[next];
      Flattener flattener(op, within, nextId, work);
      TypeSwitch<Operation *>(op).Case<LoopOp, WhileOp, IfOp>(
          [&](auto known) { flattener.flatten(known); });
      op->erase();
    }
  }
};
} // namespace
