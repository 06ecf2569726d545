//===- Order.cpp - Edges between launches ---------------------------------===//

#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/BitVector.h"

#include <map>

using namespace mlir;
using namespace ferrule::plan;

namespace ferrule {
#define GEN_PASS_DEF_PLANORDER
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static bool overlap(Value first, Value second) {
  auto slot = first.getDefiningOp<SlotOp>();
  auto other = second.getDefiningOp<SlotOp>();
  if (slot && other && slot.getSource() == other.getSource() &&
      slot.getIteration() == other.getIteration())
    return slot.getShift() % slot.getRows() ==
           other.getShift() % slot.getRows();

  BufferOp a = getBuffer(first);
  BufferOp b = getBuffer(second);
  if (a == b)
    return first == second || !first.getDefiningOp<PartOp>() ||
           !second.getDefiningOp<PartOp>();
  std::optional<uint64_t> aStart = a.getOffset();
  std::optional<uint64_t> bStart = b.getOffset();
  return a.getStorage() == b.getStorage() && aStart && bStart &&
         *aStart < *bStart + b.getBytes() && *bStart < *aStart + a.getBytes();
}

namespace {
/// A launch or a loop, with the memory that it uses.
struct Node {
  explicit Node(Operation *op) : op(op) {
    op->walk([&](LaunchOp launch) {
      llvm::append_range(used, launch.getArguments());
      llvm::append_range(written, launch.getWrites());
    });
  }

  /// Whether it writes any byte that `other` reads or writes.
  bool disturbs(const Node &other) const {
    return llvm::any_of(written, [&](Value own) {
      return llvm::any_of(other.used,
                          [&](Value theirs) { return overlap(own, theirs); });
    });
  }

  Operation *op;
  SmallVector<Value> used, written;
};

/// Remembers who has used which bytes, so that a node need not be compared with
/// all before it.
class History {
public:
  explicit History(ArrayRef<Node> nodes);

  /// Adds the next node. Returns the earlier ones that it may have to follow,
  /// the latest first; any others come before one of those.
  SmallVector<size_t> add(const Node &node, size_t number);

private:
  /// Bytes that each buffer has all or none of, and the nodes since all were
  /// last written.
  struct Cell {
    SmallVector<size_t, 1> writers, users;
  };
  /// A storage and an offset in it, or else a buffer that lies apart.
  using Border = std::tuple<Storage, Operation *, uint64_t>;

  static std::pair<Border, Border> getBorders(Value memory);
  auto getCells(Value memory) {
    auto [start, end] = getBorders(memory);
    assert(cells.contains(start) && cells.contains(end) &&
           "the constructor has seen every buffer");
    return llvm::make_second_range(
        llvm::make_range(cells.find(start), cells.find(end)));
  }

  std::map<Border, Cell> cells;
};
} // namespace

History::History(ArrayRef<Node> nodes) {
  for (const Node &node : nodes)
    for (auto [start, end] : llvm::map_range(node.used, getBorders))
      cells.insert({{start, {}}, {end, {}}});
}

auto History::getBorders(Value memory) -> std::pair<Border, Border> {
  BufferOp buffer = getBuffer(memory);
  Operation *apart = buffer.getOffset() ? nullptr : buffer.getOperation();
  uint64_t start = buffer.getOffset().value_or(0);
  return {{buffer.getStorage(), apart, start},
          {buffer.getStorage(), apart, start + buffer.getBytes()}};
}

SmallVector<size_t> History::add(const Node &node, size_t number) {
  SmallVector<size_t> earlier;
  for (Value memory : node.used)
    for (Cell &cell : getCells(memory))
      earlier.append(cell.writers);
  for (Value memory : node.written)
    for (Cell &cell : getCells(memory))
      earlier.append(cell.users);
  for (Value memory : node.written)
    for (Cell &cell : getCells(memory)) {
      if (memory.getDefiningOp<BufferOp>())
        cell = {};
      cell.writers.push_back(number);
    }
  for (Value memory : node.used)
    for (Cell &cell : getCells(memory))
      cell.users.push_back(number);
  llvm::sort(earlier, std::greater<>());
  earlier.erase(llvm::unique(earlier), earlier.end());
  return earlier;
}

template <typename Op>
static void setEdges(Op op, ValueRange edges, bool early) {
  op.getAfterMutable().assign(early ? ValueRange() : edges);
  op.getEarlyMutable().assign(early ? edges : ValueRange());
}

static void order(Block &block, bool early) {
  SmallVector<Node, 0> nodes;
  for (Operation &op : block)
    if (isa<LaunchOp, LoopOp>(op))
      nodes.emplace_back(&op);
  SmallVector<BitVector> ancestors(nodes.size(), BitVector(nodes.size()));
  History history(nodes);
  for (auto [index, node] : llvm::enumerate(nodes)) {
    // Going from the latest back finds implied edges already covered.
    SmallVector<Value> edges;
    for (size_t before : history.add(node, index)) {
      assert(before < index && "an edge comes from an earlier node");
      const Node &other = nodes[before];
      if (ancestors[index].test(before) ||
          !(other.disturbs(node) || node.disturbs(other)))
        continue;
      edges.insert(edges.begin(), other.op->getResult(0));
      ancestors[index] |= ancestors[before];
      ancestors[index].set(before);
    }
    if (auto loop = dyn_cast<LoopOp>(node.op)) {
      setEdges(loop, edges, early);
      loop.setOverlapped(early);
      order(*loop.getBody(), early);
    } else {
      setEdges(cast<LaunchOp>(node.op), edges, early);
    }
  }
}

namespace {
struct PlanOrder : ferrule::impl::PlanOrderBase<PlanOrder> {
  using PlanOrderBase::PlanOrderBase;

  void runOnOperation() override {
    for (SequenceOp sequence : getOperation().getOps<SequenceOp>())
      order(*sequence.getBody(),
            early &&
                ferrule::net::getTarget(sequence).has(
                    ferrule::Feature::ProgrammaticLaunch) &&
                sequence.getPhase() == Phase::Run);
  }
};
} // namespace
