//===- Updates.cpp - States and carried values that are updated in place --===//

#include "Updates.h"

#include "EarlyResults.h"
#include "OwnElements.h"
#include "dialects/Net/Loops.h"
#include "dialects/Net/Model.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include <queue>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

class UpdateArranger {
public:
  explicit UpdateArranger(func::FuncOp model)
      : model(model), nest(model.front()) {}
  LogicalResult run();

private:
  FusionOp copy(Value value);
  SetVector<Operation *> listReaders(ValueRange values, EnterOp loop) const;
  SmallVector<Operation *> listFollowers(Operation *op) const;
  bool leadsTo(Operation *from, const SetVector<Operation *> &targets) const;
  void precede(Operation *writer, ValueRange old);

  void arrangeOverwrite(OpResult result, ValueRange old);
  void arrange(OpOperand &next, ValueRange old);
  void arrange(LeaveOp end);
  void sort();

  func::FuncOp model;
  LoopNest nest;
  /// The ops that must follow a reader, beside its users.
  DenseMap<Operation *, SmallVector<Operation *>> writers;
  DenseSet<Value> arrangedOverwrites;
};

} // namespace

FusionOp UpdateArranger::copy(Value value) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  FusionOp fusion = buildFusion(builder, {}, value);
  fusion.setScheduleAttr(chooseGenericSchedule(Anchors(*fusion.getBody())));
  EnterOp loop = nest.getLoop(value.getDefiningOp());
  nest.add(fusion, loop);
  return fusion;
}

/// The fusions and the inner loops of `loop` that read any of `values`.
SetVector<Operation *> UpdateArranger::listReaders(ValueRange values,
                                                   EnterOp loop) const {
  SetVector<Operation *> readers;
  for (Value value : values)
    for (Operation *reader : value.getUsers()) {
      for (EnterOp own = nest.getLoop(reader); own != loop;
           own = getParent(own))
        reader = getEnd(own);
      readers.insert(reader);
    }
  return readers;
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

void UpdateArranger::precede(Operation *writer, ValueRange old) {
  for (Operation *reader : listReaders(old, nest.getLoop(writer)))
    if (reader != writer)
      writers[reader].push_back(writer);
}

/// Readers of the `old` values that cannot come first get a copy.
void UpdateArranger::arrangeOverwrite(OpResult result, ValueRange old) {
  auto writer = cast<FusionOp>(result.getOwner());
  Value table = findOverwritten(result);
  size_t reads = 0;
  for (auto [input, argument] :
       llvm::zip_equal(writer.getInputs(), writer.getBody()->getArguments()))
    reads += llvm::is_contained(old, input) ? argument.getNumUses() : 0;
  if (reads > 1 || leadsTo(writer, listReaders(old, nest.getLoop(writer)))) {
    FusionOp snapshot = copy(table);
    for (Value value : old)
      value.replaceAllUsesExcept(snapshot.getResult(0), snapshot);
    getYielded(result).getDefiningOp<OverwriteOp>().getTableMutable().assign(
        addInput(writer, table));
    dropUnusedInputs(writer);
  }
  precede(writer, old);
  arrangedOverwrites.insert(result);
}

/// `next`, which a fusion makes, is to lie where the `old` values do.
void UpdateArranger::arrange(OpOperand &next, ValueRange old) {
  auto result = cast<OpResult>(next.get());
  EnterOp loop = nest.getLoop(result.getOwner());
  if (findOverwritten(result)) {
    while (Value table = findOverwritten(result)) {
      if (nest.getLoop(table.getDefiningOp()) != loop)
        return;
      arrangeOverwrite(result, findOverwritten(table) ? table : old);
      result = cast<OpResult>(table);
    }
    return;
  }
  if (!readsOnlyOwnElements(result, old) ||
      leadsTo(result.getOwner(), listReaders(old, loop)))
    next.set(copy(result).getResult(0));
  precede(next.get().getDefiningOp(), old);
}

void UpdateArranger::arrange(LeaveOp end) {
  EnterOp loop = getLoopOf(end.getIteration());
  SmallVector<Carrying> kinds;
  for (size_t number : llvm::seq(loop.getCarried().size()))
    kinds.push_back(getCarrying(loop, number));
  if (!llvm::is_contained(kinds, Carrying::InPlace))
    return;
  // The copies at the end of an iteration come after all its writes, so they
  // are only for values from outside.
  DenseSet<Value> taken;
  for (auto [number, next] : llvm::enumerate(end.getInputsMutable())) {
    Value value = next.get();
    bool isCarried = number < kinds.size();
    if (!value.getDefiningOp() || nest.getLoop(value.getDefiningOp()) != loop ||
        (isCarried && kinds[number] == Carrying::Unchanged))
      continue;
    bool isOwn =
        findOverwritten(value)
            ? isCarried && skipOverwrites(value) == loop.getCarried()[number]
            : value.getDefiningOp<FusionOp>() && taken.insert(value).second;
    if (!isOwn)
      next.set(copy(value).getResult(0));
  }
  for (auto [kind, carried, next] :
       llvm::zip(kinds, loop.getCarried(), end.getInputsMutable()))
    if (Operation *maker = next.get().getDefiningOp();
        kind == Carrying::InPlace && maker && nest.getLoop(maker) == loop)
      arrange(next, carried);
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

LogicalResult UpdateArranger::run() {
  for (LeaveOp end : model.getOps<LeaveOp>())
    arrange(end);
  llvm::StringMap<SmallVector<Value>> states;
  for (StateOp state : model.getOps<StateOp>())
    states[state.getName()].push_back(state);
  for (OpOperand &update :
       model.front().back().getOpOperands().drop_front(countOutputs(model)))
    arrange(update, states[getUpdatedName(model, update.getOperandNumber())]);
  sort();
  for (FusionOp fusion : model.getOps<FusionOp>())
    for (Value result : fusion.getResults())
      if (findOverwritten(result) && !arrangedOverwrites.contains(result))
        return emitError(result.getLoc(),
                         "a net.overwrite must lead from a state or a carried "
                         "value to its next value, within one loop");
  return success();
}

LogicalResult ferrule::arrangeUpdates(func::FuncOp model) {
  eraseDeadOps(model.front());
  hastenResults(model);
  return UpdateArranger(model).run();
}
