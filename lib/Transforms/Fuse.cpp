//===- Fuse.cpp - General forms into fusions ------------------------------===//
//
// Fusion decides which values are stored. The op of a stored value is a *root*,
// and its fusion is all that leads to it from other stored values.
//
//===----------------------------------------------------------------------===//

#include "Recomputation.h"
#include "dialects/Net/Epilogue.h"
#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include <map>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFUSE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Bounds on one kernel's code, and with it on its arguments.
constexpr int64_t maxEpilogueCode = 64;
constexpr int64_t maxInlinedCode = 128;
constexpr int64_t maxOperandsPerFusion = 400;
/// Reshapes and transposes in turn can double the size of an index at each
/// step.
constexpr int64_t maxNestedViews = 12;
constexpr int64_t maxEpilogueTransposes = 4;
/// Computing this many elements again takes about as long as a launch.
constexpr double freeEvaluations = 1 << 20;

/// How much code one element of `op` takes, with an addition as the unit.
static int64_t measureCode(Operation *op) {
  if (isa<SinOp, CosOp, TanOp, PowOp, RandomOp, TF32PartOp>(op))
    return 8;
  if (isa<RemOp, SearchOp, ReduceBagsOp>(op))
    return 16;
  return isa<View>(op) ? 0 : 1;
}

static bool widensStored(Operation *op) {
  auto cast = dyn_cast<CastOp>(op);
  return cast && isInMemory(skipViews(cast.getInput())) &&
         bytesOf(elementOf(cast.getInput())) < bytesOf(elementOf(cast));
}

/// Whether `op` is one of the few that dequantise what is best stored as bytes.
static bool dequantizes(Operation *op) {
  constexpr int maxOps = 5;
  for (int count = 0;
       count < maxOps && isa_and_present<CastOp, SubOp, MulOp>(op); ++count) {
    if (op->getNumOperands() > 1 && !isInMemory(skipViews(op->getOperand(1))))
      return false;
    op = skipViews(op->getOperand(0)).getDefiningOp();
    while (isa_and_present<StoredOp>(op))
      op = skipViews(op->getOperand(0)).getDefiningOp();
    if (isa_and_present<QuantizeOp>(op))
      return true;
  }
  return false;
}

static void explainUnfused(Operation *op, StringRef neighbour,
                           StringRef reason) {
  remark::missed(op->getLoc(), aboutFusion)
      << remark::add("{0} is not fused with {1}, since {2}",
                     op->getName().stripDialect(), neighbour, reason);
}

/// How many elements of `operand` a kernel computes, in all, if it computes
/// `count` elements of the op that reads it.
static double countEvaluations(OpOperand &operand, double count) {
  Operation *user = operand.getOwner();
  auto size = static_cast<double>(sizeOf(operand.get()));
  if (isa<ConcatOp>(user))
    return count * size / static_cast<double>(sizeOf(user->getResult(0)));
  if (isa<RowOp>(user))
    return size;
  // How often these read a list, or a table, depends on the data.
  if (isa<SearchOp, ReduceBagsOp>(user) &&
      operand.getOperandNumber() <= (isa<SearchOp>(user) ? 0 : 1))
    return 16 * std::max(count, size);
  // Whatever its kernel does not load, it computes for each score.
  if (auto attention = dyn_cast<Attending>(user))
    return static_cast<double>(sizeOf(attention.getScores()));
  auto op = dyn_cast<ContractOp>(user);
  if (!op)
    return count;
  // What a gemv kernel computes of its operand is left to a price.
  if (Choice choice = Choice::of(op);
      !choice.mayStream || choice.reading == Reading::Lines)
    return count * static_cast<double>(llvm::product_of(op.getOver()));
  // Each block reads all the activations, and its own share of the weights.
  constexpr double blocks = 128;
  return operand.getOperandNumber() == 0 ? size * blocks : size;
}

/// The anchors in the order in which they choose their epilogues. Where two
/// branches meet, the longer takes the join, and the shorter can run beside it.
static SmallVector<Operation *> rankAnchors(Block &body) {
  DenseMap<Operation *, int64_t> depths;
  for (Operation &op : body) {
    int64_t depth = 0;
    for (Value operand : op.getOperands())
      depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
    depths[&op] = depth + (isAnchor(&op) ? 1 : 0);
  }
  auto anchors =
      llvm::filter_to_vector(llvm::make_pointer_range(body), isAnchor);
  llvm::stable_sort(anchors, [&](Operation *a, Operation *b) {
    return std::pair(!isa<RowOp>(a), depths[a]) >
           std::pair(!isa<RowOp>(b), depths[b]);
  });
  return anchors;
}

namespace {

/// One way in which a fusion indexes a value.
struct Access {
  Operation *root;
  double evaluations;
  /// How many views and concats lie between it and the root.
  int64_t views = 0;
  /// How much more often than the root a generator writes it out.
  int64_t copies = 1;
};

/// Whether several inputs of `concat` are too long to be inlined into its
/// readers as well. One launch for the concat is then better than one for each.
bool joinsLongOps(Operation *concat, const std::map<size_t, Access> &reads) {
  return llvm::count_if(concat->getOperands(), [&](Value input) {
           return input.hasOneUse() && input.getDefiningOp<Elementwise>() &&
                  measureCode(input.getDefiningOp()) *
                          reads.begin()->second.copies >=
                      maxInlinedCode;
         }) > 1;
}

/// Why two ops cannot share a kernel, or nothing.
using Obstacle = std::optional<StringRef>;

class Partition {
public:
  Partition(Block &body, bool isolate);
  void buildFusions();

private:
  void growEpilogues();
  void growEpilogue(Operation *anchor);
  Obstacle findEpilogueObstacle(const Epilogue &epilogue, int64_t code,
                                Operation *next) const;
  void placeProducers(bool isolate);
  std::optional<std::map<size_t, Access>> collectAccesses(Operation *op);
  Obstacle findInliningObstacle(Operation *op,
                                const std::map<size_t, Access> &reads);
  SmallVector<Operation *> collectFusion(Operation *root);

  Block &body;
  LoopNest nest;
  DenseSet<Value> dependent;
  DenseMap<Value, int64_t> recomputable;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, size_t> positions;
  /// The root of each op that belongs to exactly one fusion by right: roots
  /// themselves, and the members of epilogues. Other ops are inlined.
  DenseMap<Operation *, Operation *> roots;
  /// Each op's accesses, by a number that is equal for equal indices.
  DenseMap<Operation *, std::map<size_t, Access>> accesses;
  DenseMap<std::pair<size_t, OpOperand *>, size_t> accessNumbers;
  DenseMap<Operation *, int64_t> operandCounts, inlinedCode;
  /// For the epilogue of a contraction that is computed in tiles, its channels.
  DenseMap<Operation *, int64_t> tiledChannels;
};

} // namespace

Partition::Partition(Block &body, bool isolate)
    : body(body), nest(body),
      dependent(findInputDependent(cast<func::FuncOp>(body.getParentOp()))),
      recomputable(findRecomputable(body)) {
  for (Operation &op : body) {
    positions.try_emplace(&op, positions.size());
    if (isPointwise(&op) || isAnchor(&op) || isa<OverwriteOp>(op))
      ops.push_back(&op);
    if (isa<OverwriteOp>(op))
      roots[&op] = &op;
  }
  if (!isolate)
    growEpilogues();
  placeProducers(isolate);
}

void Partition::growEpilogues() {
  for (Operation *anchor : rankAnchors(body))
    if (!roots.contains(anchor))
      growEpilogue(anchor);
}

Obstacle Partition::findEpilogueObstacle(const Epilogue &epilogue, int64_t code,
                                         Operation *next) const {
  if (code >= maxEpilogueCode ||
      llvm::count_if(epilogue.getOps(), llvm::IsaPred<TransposeOp>) >=
          maxEpilogueTransposes)
    return "that kernel's epilogue is as long as it may be";
  if (roots.contains(next))
    return "it is in another kernel already";
  if (dequantizes(next))
    return "bytes take less memory than what it makes of them";
  // A slice is its readers' business, unless it drops what a swap has used up.
  if (!epilogue.accepts(next) ||
      (isa<SliceOp>(next) &&
       llvm::none_of(epilogue.getOps(), llvm::IsaPred<SwapOp>)) ||
      (isa<SwapOp>(next) &&
       !Choice::of(cast<ContractOp>(epilogue.getOps().front()))
            .readsMatrices()))
    return isa<RowOp>(next)
               ? "that kernel has a row op already, or another op reads its "
                 "values"
               : "it does not make one element of each of that kernel's";
  if (nest.getLoop(next) != nest.getLoop(epilogue.getOps().front()))
    return "a loop's border lies between them";
  return std::nullopt;
}

void Partition::growEpilogue(Operation *anchor) {
  // A second result could have readers that come before an epilogue's end.
  if (anchor->getNumResults() > 1) {
    roots[anchor] = anchor;
    operandCounts[anchor] = anchor->getNumOperands();
    return;
  }
  Epilogue epilogue(anchor);
  size_t closedSize = 1;
  std::map<size_t, Operation *> readers;
  int64_t code = 0;
  while (true) {
    for (Operation *user : epilogue.getOps().back()->getUsers())
      readers[positions[user]] = user;
    Operation *next = readers.extract(readers.begin()).mapped();
    if (Obstacle obstacle = findEpilogueObstacle(epilogue, code, next)) {
      // A view costs nothing in its reader, and a contraction is never an
      // epilogue.
      if (isa<Elementwise, RowOp>(next))
        explainUnfused(next, "the kernel before it", *obstacle);
      break;
    }
    // The choice of the family has explained this one.
    if (isa<RowOp>(next) && !Choice::of(cast<ContractOp>(anchor)).fusesRowOp)
      break;
    epilogue.append(next);
    code += std::max<int64_t>(measureCode(next), 1);
    if (epilogue.isClosed())
      closedSize = epilogue.getOps().size();
  }

  ArrayRef<Operation *> members = epilogue.getOps().take_front(closedSize);
  for (Operation *member : members) {
    roots[member] = members.back();
    operandCounts[members.back()] += member->getNumOperands();
  }
  if (auto op = dyn_cast<ContractOp>(anchor))
    if (Choice::of(op).reading == Reading::Tiled)
      for (Operation *member : members.drop_front())
        tiledChannels[member] = Contraction(op).channels.getSize();
}

/// The ways in which `op` would be indexed if it were inlined into all its
/// readers, or nothing if one of them needs it stored.
std::optional<std::map<size_t, Access>>
Partition::collectAccesses(Operation *op) {
  std::map<size_t, Access> reads;
  for (OpOperand &use : op->getUses()) {
    Operation *user = use.getOwner();
    auto found = accesses.find(user);
    if (found == accesses.end())
      return std::nullopt;
    bool keepsIndex = isa<Elementwise>(user) &&
                      sizeOf(user->getResult(0)) == sizeOf(use.get());
    for (auto [number, access] : found->second) {
      size_t fresh = positions.size() + accessNumbers.size();
      size_t derived =
          keepsIndex
              ? number
              : accessNumbers.try_emplace({number, &use}, fresh).first->second;
      // A block works out what is the same in a column once for its whole tile.
      bool isPerColumn =
          !keepsIndex && sizeOf(use.get()) <= tiledChannels.lookup(user);
      double evaluations = isPerColumn
                               ? static_cast<double>(sizeOf(use.get()))
                               : countEvaluations(use, access.evaluations);
      Access &read = reads[derived];
      read = {access.root, std::max(read.evaluations, evaluations),
              access.views +
                  (isa<View, ConcatOp, GatherOp, SearchOp, ReduceBagsOp>(user)
                       ? 1
                       : 0),
              access.copies * (isa<ContractOp, Attending>(user) ? 16
                               : isa<RowOp>(user)               ? 4
                                                                : 1)};
    }
  }
  return reads;
}

Obstacle
Partition::findInliningObstacle(Operation *op,
                                const std::map<size_t, Access> &reads) {
  auto unless = [](bool isFine, StringRef reason) {
    return isFine ? Obstacle() : reason;
  };
  // No bound on code may have packed weights stored in full.
  if (unpacksWeights(op))
    return std::nullopt;
  for (const Access &read : llvm::make_second_range(reads))
    if (operandCounts[read.root] + op->getNumOperands() >
            maxOperandsPerFusion ||
        inlinedCode[read.root] + measureCode(op) * read.copies >
            maxInlinedCode ||
        (!isa<Elementwise>(op) && read.views >= maxNestedViews))
      return "a kernel would have too much code or too many operands";
  // Loading and widening an element is no more work than loading a wide one.
  if (isa<View>(op) || widensStored(op) || dequantizes(op))
    return std::nullopt;
  if (!isa<ConcatOp>(op) && llvm::any_of(reads, [&](const auto &read) {
        return nest.getLoop(read.second.root) != nest.getLoop(op);
      }))
    return "each iteration of a loop would compute it again";
  // Each access is a copy of the code, so these limits also keep a chain of
  // diamonds from growing exponentially.
  constexpr StringLiteral manyCopies = "they index it in several ways, each of "
                                       "which would be a copy of its code";
  if (isa<ConcatOp>(op))
    return reads.size() > 4 ? manyCopies
                            : unless(!joinsLongOps(op, reads),
                                     "its inputs are too long to inline, and "
                                     "so share a launch");
  constexpr StringLiteral muchWork =
      "computing its elements again for each use would cost more than a launch";
  auto size = static_cast<double>(sizeOf(op->getResult(0)));
  auto isEachReadWithin = [&](double evaluations) {
    return llvm::all_of(
        llvm::make_second_range(reads),
        [&](const Access &read) { return read.evaluations <= evaluations; });
  };
  // Drawing the same numbers again is quicker than storing them.
  if (isa<RandomOp>(op))
    return unless(isEachReadWithin(std::max(size, freeEvaluations)), muchWork);
  if (int64_t times = recomputable.lookup(op->getResult(0));
      times > 0 && isEachReadWithin(size * static_cast<double>(times)))
    return std::nullopt;
  double evaluations = 0;
  for (const Access &read : llvm::make_second_range(reads))
    evaluations += read.evaluations;
  // An op on inputs alone starts a chain, so two copies of it cannot multiply.
  bool mayRepeat =
      elementOf(op->getResult(0)).isF32() && reads.size() == 2 &&
      reads.begin()->second.root == reads.rbegin()->second.root &&
      llvm::all_of(llvm::map_range(op->getOperands(), skipViews), isInMemory);
  if (reads.size() != 1 && !mayRepeat)
    return manyCopies;
  return unless(evaluations <= std::max(size, freeEvaluations), muchWork);
}

void Partition::placeProducers(bool isolate) {
  for (Operation *op : llvm::reverse(ops)) {
    if (!roots.contains(op)) {
      auto reads = collectAccesses(op);
      if (isImmediate(op) && reads)
        continue;
      Obstacle obstacle = "fusion is switched off";
      if (reads && !isolate)
        obstacle = findInliningObstacle(op, *reads);
      if (reads && !obstacle) {
        for (const Access &read : llvm::make_second_range(*reads)) {
          operandCounts[read.root] += op->getNumOperands();
          inlinedCode[read.root] += measureCode(op) * read.copies;
        }
        accesses[op] = std::move(*reads);
        continue;
      }
      // What runs only at load is of little interest.
      if (reads && !isAnchor(op) && dependent.contains(op->getResult(0)))
        explainUnfused(op, "its readers", *obstacle);
      roots[op] = op;
      operandCounts[op] = op->getNumOperands();
    }
    Operation *root = roots[op];
    auto write = dyn_cast<OverwriteOp>(op);
    Value computed = write ? Value(write.getUpdates()) : op->getResult(0);
    accesses[op][positions[root]] = {root,
                                     static_cast<double>(sizeOf(computed))};
  }
}

SmallVector<Operation *> Partition::collectFusion(Operation *root) {
  SetVector<Operation *> members;
  members.insert(root);
  for (size_t next = 0; next < members.size(); ++next)
    for (Value operand : members[next]->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      // Earlier roots are fusions by now, and so fail this test.
      if (producer && (isPointwise(producer) || isAnchor(producer)))
        members.insert(producer);
    }
  SmallVector<Operation *> sorted(members.getArrayRef());
  llvm::sort(sorted, [&](Operation *a, Operation *b) {
    return positions[a] < positions[b];
  });
  return sorted;
}

void Partition::buildFusions() {
  for (Operation *op : ops) {
    if (roots.lookup(op) != op)
      continue;
    OpBuilder builder(op);
    FusionOp fusion = buildFusion(builder, collectFusion(op), op->getResults());
    // An immediate that must be stored for one reader stays free for the
    // others.
    op->replaceUsesWithIf(fusion.getResults(), [&](OpOperand &use) {
      return !isImmediate(op) || !accesses.contains(use.getOwner());
    });
  }
}

LogicalResult ferrule::fuseOps(Block &body, bool isolate) {
  eraseDeadOps(body);
  for (Operation &op : body.without_terminator())
    if (!isPointwise(&op) && !isAnchor(&op) && !isInMemory(op.getResult(0)))
      return op.emitOpError(
          "is not a general form; run --net-generalize first");
  Partition(body, isolate).buildFusions();
  for (StoredOp mark : body.getOps<StoredOp>())
    mark.replaceAllUsesWith(mark.getInput());
  eraseDeadOps(body);

  // A kernel writes a stacked row in place, so that cannot be carried as well.
  for (LeaveOp leave : body.getOps<LeaveOp>()) {
    OpBuilder builder(leave);
    for (OpOperand &row : getStacked(leave))
      if (llvm::count(leave.getInputs(), row.get()) > 1)
        row.set(buildFusion(builder, {}, row.get()).getResult(0));
  }
  OpBuilder builder(body.getTerminator());
  for (OpOperand &output : body.getTerminator()->getOpOperands())
    if (!hasOwnFusion(output))
      output.set(buildFusion(builder, {}, output.get()).getResult(0));
  return success();
}

namespace {
struct NetFuse : ModelPass<ferrule::impl::NetFuseBase<NetFuse>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    if (failed(fuseOps(model.front(), isolate)))
      signalPassFailure();
  }
};
} // namespace
