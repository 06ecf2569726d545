//===- MergeGates.cpp - A gate as the epilogue of one product -------------===//
//
// In `act(x A) * (x B)`, runs of A's and B's channels take turns in one product
// `y`. The gate is then `act(y) * swap(y)`, of which every other run is kept. A
// kernel computes only what it stores, so the rest costs nothing.
//
//===----------------------------------------------------------------------===//

#include "Projection.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMERGEGATES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Both sides must fit into one epilogue.
constexpr size_t maxOps = 24;

namespace {

/// The ops that make one operand of a gate from some channels of a projection.
struct Side {
  static std::optional<Side> trace(Value end, const DenseSet<Value> &dependent);

  Value getWeights(TensorBuilder &b) {
    return b.slice(projection.op.getRhs(), projection.dim, start, width);
  }
  /// Builds the side again at twice the width, with `sums` for its channels.
  Value rebuild(TensorBuilder &b, Value sums);

  Projection projection;
  int64_t start, width;
  /// In program order, from the projection on.
  SmallVector<Operation *> ops;
};

} // namespace

/// Whether `value` is constant, and the same in each row that it is broadcast
/// to.
static bool isPerChannel(Value value, const DenseSet<Value> &dependent) {
  return !dependent.contains(value) &&
         (rankOf(value) == 0 || sizeOf(value) == shapeOf(value).back());
}

std::optional<Side> Side::trace(Value end, const DenseSet<Value> &dependent) {
  if (!dependent.contains(end) || rankOf(end) == 0)
    return std::nullopt;
  SetVector<Value> values(llvm::from_range, ValueRange(end));
  SmallVector<Operation *> ops;
  SmallVector<ContractOp> products;
  SmallVector<SliceOp> slices;
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    if (isPerChannel(value, dependent))
      continue;
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<Elementwise, SliceOp, ContractOp>(op) ||
        ops.size() == maxOps || rankOf(value) != rankOf(end) ||
        shapeOf(value).drop_back() != shapeOf(end).drop_back())
      return std::nullopt;
    ops.push_back(op);
    if (auto slice = dyn_cast<SliceOp>(op))
      slices.push_back(slice);
    if (auto product = dyn_cast<ContractOp>(op))
      products.push_back(product);
    else
      values.insert_range(op->getOperands());
  }
  if (products.size() != 1 || slices.size() > 1)
    return std::nullopt;
  std::optional<Projection> projection =
      Projection::find(products.front(), dependent);
  int64_t width = shapeOf(end).back();
  int64_t whole = shapeOf(products.front()).back();
  if (!projection || whole != width * (1 + std::ssize(slices)) ||
      (!slices.empty() &&
       (slices.front().getStep() || shapeOf(slices.front()).back() != width)))
    return std::nullopt;
  sortInProgramOrder(ops);
  return Side{*projection,
              slices.empty() ? 0 : slices.front().getStart().back(), width,
              ops};
}

/// A copy of the elementwise `op`, with other operands of the same elements.
static Value copyWith(TensorBuilder &b, Operation *op, ValueRange operands,
                      ShapeRef shape) {
  return b.copy(op, operands, typeOf(op->getResult(0)).clone(shape));
}

Value Side::rebuild(TensorBuilder &b, Value sums) {
  IRMapping wide;
  auto widen = [&](Value value) {
    if (wide.contains(value) || sizeOf(value) == 1)
      return wide.lookupOrDefault(value);
    value = b.reshape(value, sizeOf(value));
    value = b.slice(value, 0, sizeOf(value) == width ? 0 : start, width);
    return interleave(b, value, value, 0);
  };
  wide.map(projection.op.getResult(), sums);
  for (Operation *op : llvm::drop_begin(ops)) {
    SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), widen);
    wide.map(op->getResult(0), isa<SliceOp>(op)
                                   ? operands.front()
                                   : copyWith(b, op, operands, shapeOf(sums)));
  }
  return wide.lookup(ops.back()->getResult(0));
}

/// Whether one product can take the place of both sides of `gate`.
static bool canMerge(Operation *gate, Side &first, Side &second) {
  DenseSet<Operation *> all(llvm::from_range, first.ops);
  all.insert_range(second.ops);
  bool isClosed = llvm::all_of(all, [&](Operation *op) {
    return llvm::all_of(op->getUsers(), [&](Operation *user) {
      return user == gate || all.contains(user);
    });
  });
  auto canSwap = [](Side &side) {
    Choice choice = Choice::of(side.projection.op);
    return choice.readsMatrices() && !choice.fusesRowOp;
  };
  return isClosed && first.width == second.width &&
         first.width % swappedRun == 0 &&
         (first.projection.op != second.projection.op ||
          first.start != second.start) &&
         first.projection.isLike(second.projection) && canSwap(first) &&
         canSwap(second);
}

static Value merge(Operation *gate, Side &first, Side &second) {
  remark::passed(gate->getLoc(), aboutFusion)
      << "this gate becomes the epilogue of one product";
  TensorBuilder b(gate);
  b.setLoc(b.getFusedLoc(
      {first.projection.op.getLoc(), second.projection.op.getLoc()}));
  Value weights = first.getWeights(b);
  ContractOp product = first.projection.rebuild(
      b, interleave(b, weights, second.getWeights(b), first.projection.dim));
  Choice::of(first.projection.op).record(product);
  Value swapped = SwapOp::create(b, product, swappedRun);
  Value both =
      copyWith(b, gate, {first.rebuild(b, product), second.rebuild(b, swapped)},
               shapeOf(product));

  Shape pairs(shapeOf(both).drop_back());
  pairs.append({first.width / swappedRun, 2 * swappedRun});
  Value kept =
      b.slice(b.reshape(both, pairs), std::ssize(pairs) - 1, 0, swappedRun);
  return StoredOp::create(b, b.reshape(kept, shapeOf(gate->getResult(0))));
}

namespace {
struct NetMergeGates
    : ModelPass<ferrule::impl::NetMergeGatesBase<NetMergeGates>> {
  void runOnModel(func::FuncOp model) override {
    Block &body = model.front();
    eraseDeadOps(body);
    DenseSet<Value> dependent = findInputDependent(model);
    for (Elementwise gate : llvm::to_vector(body.getOps<Elementwise>())) {
      if (gate->getNumOperands() != 2)
        continue;
      std::optional<Side> first = Side::trace(gate->getOperand(0), dependent);
      std::optional<Side> second = Side::trace(gate->getOperand(1), dependent);
      if (!first || !second || !canMerge(gate, *first, *second))
        continue;
      Value result = merge(gate, *first, *second);
      gate->getResult(0).replaceAllUsesWith(result);
      dependent.insert(result);
    }
    eraseDeadOps(body);
  }
};
} // namespace
