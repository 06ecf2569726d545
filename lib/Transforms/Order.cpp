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
      isSerial |= launch.getSerial();
    });
  }

  /// Whether it writes any byte that `other` reads or writes.
  bool disturbs(const Node &other) const {
    return llvm::any_of(written, [&](Value own) {
      return llvm::any_of(other.used,
                          [&](Value theirs) { return overlap(own, theirs); });
    });
  }

  uint64_t countBytes() const {
    uint64_t bytes = 0;
    for (Value memory : used)
      bytes += getBuffer(memory).getBytes();
    return bytes;
  }

  Operation *op;
  SmallVector<Value> used, written;
  bool isSerial = false;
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
static void setEdges(Op op, ValueRange after, ValueRange early) {
  op.getAfterMutable().assign(after);
  op.getEarlyMutable().assign(early);
}

/// For each node, the earlier ones that it follows directly.
using Edges = SmallVector<SmallVector<size_t, 2>, 0>;

/// A launch that touches fewer bytes leaves most of the GPU to others.
constexpr uint64_t heavyBytes = 4 << 20;

/// `inLanes`, each node also follows the last heavy one if it is heavy itself,
/// and else the last light one.
static Edges findEdges(ArrayRef<Node> nodes, bool inLanes) {
  Edges edges(nodes.size());
  SmallVector<BitVector> ancestors(nodes.size(), BitVector(nodes.size()));
  History history(nodes);
  std::array<std::optional<size_t>, 2> lanes;
  for (auto [index, node] : llvm::enumerate(nodes)) {
    SmallVector<size_t> earlier = history.add(node, index);
    std::optional<size_t> ahead;
    if (inLanes)
      ahead =
          std::exchange(lanes[node.countBytes() < heavyBytes ? 0 : 1], index);
    if (ahead)
      earlier.insert(llvm::upper_bound(earlier, *ahead, std::greater<>()),
                     *ahead);
    // Going from the latest back finds implied edges already covered.
    for (size_t before : earlier) {
      assert(before < index && "an edge comes from an earlier node");
      const Node &other = nodes[before];
      if (ancestors[index].test(before) ||
          !(before == ahead || other.disturbs(node) || node.disturbs(other)))
        continue;
      edges[index].insert(edges[index].begin(), before);
      ancestors[index] |= ancestors[before];
      ancestors[index].set(before);
    }
  }
  return edges;
}

/// Whether the graph is wide, as a training step's is, although its launches
/// fill the GPU one at a time. Its branches then gain nothing from each other,
/// and it runs up to a third longer than two lanes do.
static bool isBetterInLanes(ArrayRef<Node> nodes, const Edges &edges) {
  constexpr size_t minEnds = 16;
  BitVector followed(nodes.size());
  size_t roots = 0;
  uint64_t bytes = 0;
  for (auto [node, own] : llvm::zip_equal(nodes, edges)) {
    roots += own.empty() ? 1 : 0;
    bytes += node.countBytes();
    for (size_t before : own)
      followed.set(before);
  }
  return std::max<size_t>(roots, nodes.size() - followed.count()) >= minEnds &&
         bytes >= 2 * heavyBytes * nodes.size();
}

static void order(Block &block, bool early) {
  SmallVector<Node, 0> nodes;
  for (Operation &op : block)
    if (isa<LaunchOp, LoopOp>(op))
      nodes.emplace_back(&op);
  Edges all = findEdges(nodes, /*inLanes=*/false);
  if (auto sequence = dyn_cast<SequenceOp>(block.getParentOp());
      sequence && sequence.getPhase() == Phase::Run &&
      isBetterInLanes(nodes, all))
    all = findEdges(nodes, /*inLanes=*/true);
  for (auto [node, own] : llvm::zip_equal(nodes, all)) {
    bool mayOverlap = early && !node.isSerial;
    SmallVector<Value> full, programmatic;
    for (size_t before : own)
      (mayOverlap && !nodes[before].isSerial ? programmatic : full)
          .push_back(nodes[before].op->getResult(0));
    if (auto loop = dyn_cast<LoopOp>(node.op)) {
      setEdges(loop, full, programmatic);
      loop.setOverlapped(mayOverlap);
      order(*loop.getBody(), early);
    } else {
      setEdges(cast<LaunchOp>(node.op), full, programmatic);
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
