//===- SequenceBuilder.cpp - Fusions into the launches of one sequence ----===//

#include "SequenceBuilder.h"

#include "OwnElements.h"
#include "ferrule/Analysis/CacheHints.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using plan::BufferOp;
using plan::Phase;
using plan::Storage;

static MemRefType toMemory(Type type) {
  auto shaped = cast<ShapedType>(type);
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

BufferOp ferrule::addBuffer(OpBuilder &builder, Location loc, Type type,
                            Storage storage, StringRef name,
                            ElementsAttr value) {
  return BufferOp::create(builder, loc, toMemory(type), storage,
                          name.empty() ? nullptr : builder.getStringAttr(name),
                          nullptr, value, /*changing=*/false, nullptr);
}

/// "contract_normalize_mish": the anchors and the last op.
static std::string nameAfterOps(Block &body) {
  SmallVector<StringRef> parts;
  for (Operation &op : body.without_terminator())
    if (isAnchor(&op) || op.getNextNode() == body.getTerminator())
      parts.push_back(op.getName().stripDialect());
  return parts.empty() ? "copy" : llvm::join(parts, "_");
}

/// "backward+optimiser": the phases of the anchor and of the last op.
static std::string namePhases(Block &body) {
  auto anchor =
      llvm::find_if(body, [](Operation &op) { return isAnchor(&op); });
  StringRef last = findPhase(body.back().getOperands().back().getLoc());
  StringRef first = anchor == body.end() ? last : findPhase(anchor->getLoc());
  return first == last ? first.str() : (first + "+" + last).str();
}

StringRef KernelTable::intern(OwningOpRef<Operation *> kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().printGenericOpForm());
  StringAttr &symbol = symbolsByText[text];
  if (!symbol) {
    symbol = StringAttr::get(program.getContext(),
                             SymbolTable::getSymbolName(*kernel).strref() +
                                 "_" + Twine(symbolsByText.size() - 1));
    SymbolTable::setSymbolName(*kernel, symbol);
    OpBuilder(program).insert(kernel.release());
  }
  return symbol;
}

StringRef KernelTable::get(FusionOp fusion, ArrayRef<int64_t> invariant) {
  OpBuilder detached(fusion.getContext());
  auto kernel = tile::KernelOp::create(detached, fusion.getLoc(),
                                       nameAfterOps(*fusion.getBody()),
                                       fusion.getScheduleAttr(), invariant);
  for (StringRef name :
       {boxesAttribute, backwardsAttribute, evictFirstAttribute})
    if (Attribute value = fusion->getAttr(name))
      kernel->setAttr(name, value);
  IRMapping mapping;
  fusion.getRegion().cloneInto(&kernel.getRegion(), mapping);
  return intern(kernel.getOperation());
}

StringRef KernelTable::get(CustomKernelOp op) {
  OpBuilder detached(op.getContext());
  auto kernel = plan::ExternalOp::create(detached, op.getLoc(), op.getEntry());
  Block *body = detached.createBlock(
      &kernel.getRegion(), {}, op.getOperandTypes(),
      SmallVector<Location>(op.getNumOperands(), op.getLoc()));
  detached.cloneWithoutRegions(*op)->setOperands(body->getArguments());
  return intern(kernel.getOperation());
}

/// Whether `model` is a training step, whose launches belong to phases.
static bool hasPhases(Block &model) {
  return llvm::any_of(
      model, [](Operation &op) { return findPhase(op.getLoc()) != "forward"; });
}

SequenceBuilder::SequenceBuilder(plan::SequenceOp sequence, Block &model,
                                 const IRMapping &lasting, KernelTable &kernels)
    : sequence(sequence), model(model), lasting(lasting), kernels(kernels),
      nest(model), builder(OpBuilder::atBlockEnd(sequence.getBody())),
      buffers(lasting), isTraining(hasPhases(model)) {}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value SequenceBuilder::addScratch(Location loc, Type type, Storage storage) {
  OpBuilder outside = builder;
  if (Operation *loop = sequence.getBody()->findAncestorOpInBlock(
          *builder.getBlock()->getParentOp()))
    outside.setInsertionPoint(loop);
  return addBuffer(outside, loc, type, storage);
}

Value SequenceBuilder::addSlot(Value memory, Value iteration, uint32_t shift,
                               Value held) {
  return plan::SlotOp::create(builder, held.getLoc(), toMemory(held.getType()),
                              memory, iteration, shift);
}

/// The memory of a value that `loop` changes.
Value SequenceBuilder::getCarrier(EnterOp loop, size_t number) {
  Value carried = loop.getCarried()[number];
  if (!carriers.contains(carried)) {
    RankedTensorType type = typeOf(carried);
    auto pitch = static_cast<int64_t>(llvm::alignTo(
        sizeOf(carried), tile::swizzleBytes / bytesOf(elementOf(carried))));
    if (getCarrying(loop, number) == Carrying::InTurns)
      type = type.clone({2, pitch});
    carriers.map(carried,
                 addScratch(carried.getLoc(), type, Storage::Temporary));
  }
  return carriers.lookup(carried);
}

/// Where that value lies `shift` iterations after `iteration`, or after the
/// start.
Value SequenceBuilder::locateCarried(EnterOp loop, size_t number,
                                     Value iteration, uint32_t shift) {
  Value carrier = getCarrier(loop, number);
  return getCarrying(loop, number) == Carrying::InTurns
             ? addSlot(carrier, iteration, shift, loop.getCarried()[number])
             : carrier;
}

/// Whether `value` is in a temporary that `reader`'s iteration has made for it.
bool SequenceBuilder::isOwnTemporary(Value value, Operation *reader) const {
  auto buffer = buffers.lookup(value).getDefiningOp<BufferOp>();
  return !findOverwritten(value) &&
         isa_and_present<FusionOp, CustomKernelOp>(value.getDefiningOp()) &&
         nest.getLoop(value) == nest.getLoop(reader) && buffer &&
         buffer.getStorage() == Storage::Temporary;
}

/// The temporary of an input that a fusion may replace with `result`, or null.
/// A residual stream then takes half as much of L2.
Value SequenceBuilder::findReplaced(OpResult result) const {
  // Smaller tensors stay in L2 anyway, and their earlier readers need no edge.
  constexpr int64_t minBytes = 4 << 20;
  auto fusion = dyn_cast<FusionOp>(result.getOwner());
  if (!fusion || hasDims(fusion) || result.getResultNumber() > 0 ||
      sizeInBytes(result) < minBytes)
    return nullptr;
  auto isDone = [&](Operation *reader) {
    return isa<FusionOp>(reader) && !fusion->isBeforeInBlock(reader) &&
           nest.getLoop(reader) == nest.getLoop(fusion) &&
           llvm::none_of(reader->getResults(), findOverwritten);
  };
  for (Value input : fusion.getInputs())
    if (sizeOf(input) == sizeOf(result) &&
        elementOf(input) == elementOf(result) &&
        isOwnTemporary(input, fusion) &&
        llvm::all_of(input.getUsers(), isDone) &&
        readsOnlyOwnElements(result, input))
      return buffers.lookup(input);
  return nullptr;
}

/// Where a fusion writes `result`.
Value SequenceBuilder::place(Value result) {
  if (buffers.contains(result))
    return buffers.lookup(result);
  if (Value table = findOverwritten(result))
    return buffers.lookup(table);
  if (auto user = llvm::find_if(result.getUsers(), llvm::IsaPred<OverlayOp>);
      user != result.user_end()) {
    auto whole = cast<OverlayOp>(*user);
    if (!buffers.contains(whole.getResult()))
      buffers.map(whole.getResult(), addScratch(whole.getLoc(), whole.getType(),
                                                Storage::Temporary));
    return plan::PartOp::create(builder, result.getLoc(),
                                toMemory(result.getType()),
                                buffers.lookup(whole.getResult()));
  }
  auto loop =
      result.hasOneUse() ? dyn_cast<EnterOp>(*result.user_begin()) : nullptr;
  size_t number = loop ? result.use_begin()->getOperandNumber() : 0;
  if (loop && getParent(loop) == nest.getLoop(result) &&
      getCarrying(loop, number) != Carrying::Unchanged)
    return locateCarried(loop, number, nullptr, 0);
  if (Value replaced = findReplaced(cast<OpResult>(result)))
    return replaced;
  return addScratch(result.getLoc(), result.getType(), Storage::Temporary);
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

void SequenceBuilder::launch(FusionOp fusion, ValueRange results) {
  assert(results.size() == fusion.getNumResults() &&
         "each result has a buffer");
  SmallVector<Value> reads;
  SmallVector<int64_t> invariant;
  for (Value input : fusion.getInputs()) {
    assert(buffers.contains(input) && "a launch comes after its inputs' own");
    BufferOp buffer = plan::getBuffer(buffers.lookup(input));
    Storage storage = buffer.getStorage();
    if ((storage == Storage::Weight && !buffer.getChanging()) ||
        storage == Storage::Constant ||
        (storage == Storage::Prepared && sequence.getPhase() == Phase::Run))
      invariant.push_back(std::ssize(reads));
    reads.push_back(buffers.lookup(input));
  }
  SmallVector<Value> writes(results);
  for (Scratch scratch :
       getScratch(*fusion.getBody(), fusion.getScheduleAttr()))
    writes.push_back(
        addScratch(fusion.getLoc(), scratch.type,
                   scratch.isState ? Storage::State : Storage::Temporary));
  plan::LaunchOp::create(
      builder, fusion.getLoc(), builder.getType<plan::EventType>(),
      kernels.get(fusion, invariant), reads, writes, ValueRange(), ValueRange(),
      isTraining ? builder.getStringAttr(namePhases(*fusion.getBody()))
                 : nullptr,
      /*serial=*/false);
}

/// A result takes over the temporary that it starts as, if nothing else needs
/// that.
void SequenceBuilder::launch(CustomKernelOp op) {
  auto reads = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return buffers.lookup(input); });
  SmallVector<Value> writes;
  for (OpResult result : op.getResults()) {
    OpOperand *start = op.findStart(result.getResultNumber());
    if (start && start->get().hasOneUse() && isOwnTemporary(start->get(), op) &&
        !buffers.contains(result))
      buffers.map(result, buffers.lookup(start->get()));
    buffers.map(result, writes.emplace_back(place(result)));
    if (start && std::exchange(reads[start->getOperandNumber()],
                               writes.back()) != writes.back())
      copy(start->get(), writes.back());
  }
  plan::LaunchOp::create(
      builder, op.getLoc(), builder.getType<plan::EventType>(), kernels.get(op),
      reads, writes, ValueRange(), ValueRange(),
      isTraining ? builder.getStringAttr(findPhase(op.getLoc())) : nullptr,
      /*serial=*/!op.getWaits());
}

void SequenceBuilder::copy(Value value, Value target) {
  OpBuilder detached(value.getContext());
  OwningOpRef<FusionOp> fusion = buildFusion(detached, {}, value);
  fusion->setScheduleAttr(chooseGenericSchedule(Anchors(*fusion->getBody())));
  launch(*fusion, target);
}

void SequenceBuilder::buildLoop(LeaveOp leave) {
  EnterOp enter = getLoopOf(leave.getIteration());
  SmallVector<size_t> changing;
  for (auto [number, start, carried] :
       llvm::enumerate(enter.getInputs(), enter.getCarried())) {
    if (getCarrying(enter, number) == Carrying::Unchanged) {
      buffers.map(carried, buffers.lookup(start));
      continue;
    }
    changing.push_back(number);
    if (plan::getBuffer(buffers.lookup(start)) !=
        getCarrier(enter, number).getDefiningOp())
      copy(start, locateCarried(enter, number, nullptr, 0));
  }

  auto loop = plan::LoopOp::create(
      builder, enter.getLoc(), builder.getType<plan::EventType>(),
      enter.getCount(), enter.getConditional() ? getCarrier(enter, 0) : nullptr,
      /*overlapped=*/false, ValueRange(), ValueRange());
  Value iteration = builder
                        .createBlock(&loop.getRegion(), {},
                                     builder.getIndexType(), enter.getLoc())
                        ->getArgument(0);
  iterations.map(enter.getIteration(), iteration);
  if (Value numbers = lasting.lookupOrNull(enter.getIteration()))
    buffers.map(enter.getIteration(),
                addSlot(numbers, iteration, 0, enter.getIteration()));
  SmallVector<std::pair<Value, Value>> copies;
  auto direct = [&](Value value, Value target) {
    if (value.getDefiningOp<FusionOp>() && nest.getLoop(value) == enter &&
        !buffers.contains(value))
      buffers.map(value, target);
    else
      copies.emplace_back(value, target);
  };
  for (size_t number : changing) {
    buffers.map(enter.getCarried()[number],
                locateCarried(enter, number, iteration, 0));
    direct(leave.getOperand(number),
           locateCarried(enter, number, iteration, 1));
  }
  for (OpOperand &row : getStacked(leave)) {
    Value table = leave.getResult(row.getOperandNumber());
    buffers.map(
        table, addScratch(table.getLoc(), table.getType(), Storage::Temporary));
    direct(row.get(), addSlot(buffers.lookup(table), iteration, 0, row.get()));
  }
  buildOps(enter);
  for (auto [next, target] : copies)
    copy(next, target);

  builder.setInsertionPointAfter(loop);
  for (size_t number : changing)
    buffers.map(leave.getResult(number),
                locateCarried(enter, number, nullptr, enter.getCount() % 2));
}

void SequenceBuilder::buildOps(EnterOp loop) {
  for (Operation *op : work.lookup(loop)) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      SmallVector<Value> results;
      for (Value result : fusion.getResults())
        buffers.map(result, results.emplace_back(place(result)));
      launch(fusion, results);
    } else if (auto kernel = dyn_cast<CustomKernelOp>(op)) {
      launch(kernel);
    } else if (auto each = dyn_cast<EachOp>(op)) {
      buffers.map(each.getResult(),
                  addSlot(buffers.lookup(each.getTable()),
                          iterations.lookup(each.getIteration()), 0, each));
    } else if (auto leave = dyn_cast<LeaveOp>(op)) {
      buildLoop(leave);
    }
  }
}

void SequenceBuilder::build(ValueRange results, ValueRange targets) {
  assert(results.size() == targets.size() && "each result has a target");
  buffers.map(results, targets);
  DenseSet<Value> needed(llvm::from_range, results);
  for (Operation &op : llvm::reverse(model)) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    work[nest.getLoop(&op)].push_back(&op);
    for (Value input : op.getOperands())
      if (!lasting.contains(input) || getLoopOf(input))
        needed.insert(input);
  }
  for (auto &ops : llvm::make_second_range(work))
    std::ranges::reverse(ops);
  buildOps(nullptr);
}
