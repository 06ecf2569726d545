//===- Order.cpp - Edges between launches ---------------------------------===//

#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/BitVector.h"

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
      slot.getPass() == other.getPass())
    return slot.getShift() % slot.getRows() ==
           other.getShift() % slot.getRows();

  BufferOp a = getBuffer(first);
  BufferOp b = getBuffer(second);
  if (a == b)
    return true;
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
} // namespace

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
  for (auto [index, node] : llvm::enumerate(nodes)) {
    // Going from the latest back finds implied edges already covered.
    SmallVector<Value> edges;
    for (size_t before : llvm::reverse(llvm::seq(index))) {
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
            early && ferrule::net::getTarget(sequence).isHopper &&
                sequence.getPhase() == Phase::Run);
  }
};
} // namespace
