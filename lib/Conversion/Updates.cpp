//===- Updates.cpp - States that are updated in place ---------------------===//

#include "Updates.h"

#include "dialects/Net/Loops.h"
#include "dialects/Net/Model.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include <queue>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Whether the thread that writes an element of `result` is the only one to use
/// that element of the state `name`.
static bool readsOnlyOwnElements(OpResult result, StringRef name) {
  auto fusion = cast<FusionOp>(result.getOwner());
  Block &body = *fusion.getBody();
  DenseSet<Value> fromState;
  for (BlockArgument input : body.getArguments())
    if (getDeclaredName(
            fusion.getOperand(input.getArgNumber()).getDefiningOp()) == name)
      fromState.insert(input);
  if (fromState.empty())
    return true;
  for (Operation &op : body.without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return fromState.contains(operand);
        })) {
      if (!isa<Elementwise, View>(op))
        return false;
      fromState.insert(op.getResult(0));
    }

  // Follow one thread's element of each result back to the state.
  Anchors anchors(body);
  Operation *anchor = anchors.getLast();
  Value start = anchor ? anchor->getResult(0) : anchors.result;
  IndexSpace space(fusion.getContext());
  DenseMap<Value, Index> held =
      mapEpilogue(space, start, space.addDims(shapeOf(start)));
  SmallVector<std::pair<Value, Index>> work;
  for (Value each : anchors.results) {
    if (!held.contains(each))
      return false;
    work.emplace_back(each, held.at(each));
  }
  auto offsetOf = [&](Value value, IndexRef index) {
    return space.simplify(linearize(value.getContext(), index, shapeOf(value)));
  };
  auto [written, place] = work[result.getResultNumber()];
  AffineExpr own = offsetOf(written, place);
  DenseSet<std::pair<Value, AffineExpr>> seen;
  while (!work.empty()) {
    auto [value, index] = work.pop_back_val();
    AffineExpr offset = offsetOf(value, index);
    if (!fromState.contains(value) || !seen.insert({value, offset}).second)
      continue;
    Operation *op = value.getDefiningOp();
    if (!op && offset != own)
      return false;
    if (auto view = dyn_cast_if_present<View>(op))
      work.emplace_back(op->getOperand(0),
                        space.apply(view.getIndexMap(), index));
    else if (op)
      for (Value operand : op->getOperands())
        work.emplace_back(operand, unbroadcast(index, shapeOf(operand)));
  }
  return true;
}

namespace {

class UpdateArranger {
public:
  explicit UpdateArranger(func::FuncOp model);
  void run();

private:
  SmallVector<Operation *> listFollowers(Operation *op) const;
  bool leadsTo(Operation *from, const SetVector<Operation *> &targets) const;
  void arrange(OpOperand &update, StringRef name);
  void sort();

  func::FuncOp model;
  /// By a state's name, the top-level fusions and loops that read it.
  llvm::StringMap<SetVector<Operation *>> readers;
  /// The ops that must follow a reader, beside its users.
  DenseMap<Operation *, SmallVector<Operation *>> writers;
};

} // namespace

UpdateArranger::UpdateArranger(func::FuncOp model) : model(model) {
  LoopNest nest(model.front());
  DenseMap<Operation *, LeaveOp> ends;
  for (LeaveOp leave : model.getOps<LeaveOp>())
    ends[getLoopOf(leave.getIteration())] = leave;
  for (StateOp state : model.getOps<StateOp>())
    for (Operation *reader : state->getUsers()) {
      for (EnterOp loop = nest.getLoop(reader); loop; loop = getParent(loop))
        reader = ends.lookup(loop);
      readers[state.getName()].insert(reader);
    }
}

SmallVector<Operation *> UpdateArranger::listFollowers(Operation *op) const {
  SmallVector<Operation *> followers = writers.lookup(op);
  llvm::append_range(followers, op->getUsers());
  return followers;
}

bool UpdateArranger::leadsTo(Operation *from,
                             const SetVector<Operation *> &targets) const {
  SetVector<Operation *> reached(llvm::from_range, listFollowers(from));
  for (size_t next = 0; next < reached.size(); ++next) {
    if (targets.contains(reached[next]))
      return true;
    reached.insert_range(listFollowers(reached[next]));
  }
  return false;
}

void UpdateArranger::arrange(OpOperand &update, StringRef name) {
  Operation *writer = update.get().getDefiningOp();
  if (!readsOnlyOwnElements(cast<OpResult>(update.get()), name) ||
      leadsTo(writer, readers[name])) {
    OpBuilder builder(update.getOwner());
    FusionOp copy = buildFusion(builder, {}, update.get());
    copy.setScheduleAttr(chooseGenericSchedule(Anchors(*copy.getBody())));
    update.set(copy.getResult(0));
    writer = copy;
  }
  for (Operation *reader : readers[name])
    if (reader != writer)
      writers[reader].push_back(writer);
}

/// Keeps the present order, as far as it can.
void UpdateArranger::sort() {
  Block &body = model.front();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  DenseMap<Operation *, size_t> positions;
  DenseMap<Operation *, size_t> waits;
  for (Operation *op : ops) {
    positions.try_emplace(op, positions.size());
    for (Operation *follower : listFollowers(op))
      ++waits[follower];
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (Operation *op : ops)
    if (!waits.contains(op))
      ready.push(positions.at(op));
  while (!ready.empty()) {
    Operation *op = ops[ready.top()];
    ready.pop();
    op->moveBefore(body.getTerminator());
    for (Operation *follower : listFollowers(op))
      if (--waits[follower] == 0 && follower != body.getTerminator())
        ready.push(positions.at(follower));
  }
  assert(
      llvm::all_of(ops, [&](Operation *op) { return waits.lookup(op) == 0; }) &&
      "the copies have broken every cycle of readers and writers");
}

void UpdateArranger::run() {
  for (OpOperand &update :
       model.front().back().getOpOperands().drop_front(countOutputs(model)))
    arrange(update, getUpdatedName(model, update.getOperandNumber()));
  sort();
}

void ferrule::arrangeUpdates(func::FuncOp model) {
  eraseDeadOps(model.front());
  UpdateArranger(model).run();
}
