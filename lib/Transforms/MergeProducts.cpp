//===- MergeProducts.cpp - Contractions of one input into one -------------===//

#include "Projection.h"
#include "dialects/Net/Box.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMERGEPRODUCTS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Each result of the merged kernel goes through all its members' epilogues.
constexpr size_t maxMembers = 8;
/// How much larger than the first group of an input its later ones may be.
constexpr int64_t laterFactor = 16;

/// Weights count as f32, so that the same products merge in any precision.
static int64_t measureWeights(ContractOp op) {
  return sizeOf(op.getRhs()) * int64_t{sizeof(float)};
}

/// The sum of `op` and a vector that needs no input, if that is its one reader.
static AddOp findBias(ContractOp op, const DenseSet<Value> &dependent) {
  auto sum = dyn_cast_if_present<AddOp>(findSuccessor(op));
  return sum && sum.getLhs() == op && !dependent.contains(sum.getRhs()) &&
                 shapeOf(sum.getRhs()) == shapeOf(op).take_back()
             ? sum
             : AddOp();
}

/// Whether `result` is stored in any case, since an attention, a row op, an
/// overwrite or a slice reads it. Tiles of a merged product are stored fastest
/// as one tensor, and so should have no epilogues that differ.
static bool isStoredAsItIs(Value result) {
  SetVector<Operation *> readers(llvm::from_range, result.getUsers());
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation *op = readers[next];
    if (isa<AttentionOp, RowOp, OverwriteOp, SliceOp>(op))
      return true;
    if (isa<View, CastOp>(op) ||
        (isa<SelectOp>(op) && Mask::find(op->getResult(0))))
      readers.insert_range(op->getUsers());
  }
  return false;
}

/// Whether an attention waits for `op` before any other anchor does. It then
/// needs all of that input's projections at once.
static bool feedsAttention(ContractOp op) {
  SetVector<Operation *> reached(llvm::from_range, op->getUsers());
  for (size_t next = 0; next < reached.size(); ++next) {
    if (isAnchor(reached[next]) && !isa<RowOp>(reached[next]))
      return isa<AttentionOp>(reached[next]);
    reached.insert_range(reached[next]->getUsers());
  }
  return false;
}

/// Whether a row op is better off with `op` alone. A norm of queries or keys is
/// a launch of its own either way, unless the family was chosen for both.
static bool keepsRowOp(ContractOp op) {
  return leadsToRowOp(op) &&
         (!feedsAttention(op) ||
          (Choice::of(op).fusesRowOp && !sharesWeights(op)));
}

namespace {

/// Contractions that differ only in their channels, in program order.
struct Group {
  bool accepts(Projection next, int64_t maxBytes) {
    return first.isLike(next) && members.size() < maxMembers &&
           bytes + measureWeights(next.op) <= maxBytes;
  }
  void merge(const DenseSet<Value> &dependent);

  Projection first;
  SmallVector<ContractOp> members = {};
  int64_t bytes = 0;
};

} // namespace

/// All members' weights and biases must be defined above the first.
void Group::merge(const DenseSet<Value> &dependent) {
  TensorBuilder b(first.op);
  b.setLoc(b.getFusedLoc(
      llvm::map_to_vector(members, [](ContractOp op) { return op.getLoc(); })));
  remark::passed(b.getLoc(), aboutFusion) << remark::add(
      "these {0} contractions of one input become one", members.size());
  Value weights = b.make<ConcatOp>(
      llvm::map_to_vector(members,
                          [](ContractOp op) -> Value { return op.getRhs(); }),
      first.dim);
  Value merged = first.rebuild(b, weights);

  auto sums = llvm::map_to_vector(
      members, [&](ContractOp op) { return findBias(op, dependent); });
  if (llvm::any_of(sums, [](AddOp sum) { return sum != nullptr; })) {
    SmallVector<Value> biases;
    for (auto [op, sum] : llvm::zip_equal(members, sums))
      biases.push_back(
          sum ? sum.getRhs()
              : b.make<BroadcastOp>(typeOf(op).clone(shapeOf(op).back()),
                                    b.number(elementOf(op), -0.0)));
    merged = b.make<AddOp>(merged, b.make<ConcatOp>(biases, 0));
  }

  int64_t start = 0;
  for (auto [op, sum] : llvm::zip_equal(members, sums)) {
    Value part = TensorBuilder(op).slice(merged, rankOf(op) - 1, start,
                                         shapeOf(op).back());
    start += shapeOf(op).back();
    if (sum)
      replaceOp(sum, op);
    replaceOp(op, part);
  }
}

namespace {
struct NetMergeProducts
    : ModelPass<ferrule::impl::NetMergeProductsBase<NetMergeProducts>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    DenseSet<Value> dependent = findInputDependent(model);
    llvm::MapVector<Value, SmallVector<Group>> groups;
    for (ContractOp op : model.getOps<ContractOp>()) {
      std::optional<Projection> projection = Projection::find(op, dependent);
      if (!projection || keepsRowOp(op) ||
          llvm::any_of(op->getUsers(), llvm::IsaPred<SwapOp>))
        continue;
      // Variants that share their weights must merge the same products.
      bool mayStream = Choice::of(op).mayStream && !sharesWeights(op);
      AddOp sum = findBias(op, dependent);
      if (!mayStream && !isStoredAsItIs(sum ? sum.getResult() : op.getResult()))
        continue;
      // Only neighbours merge, so that no result is made long before its time.
      SmallVector<Group> &open = groups[op.getLhs()];
      // The first results are soon needed. Later ones are made beside other
      // work, and each launch of theirs delays the kernel that joins it.
      int64_t room = open.size() == 1 ? maxBytes : laterFactor * maxBytes;
      if (!mayStream || feedsAttention(op))
        room = INT64_MAX;
      if (open.empty() || !open.back().accepts(*projection, room))
        open.push_back({*projection});
      open.back().members.push_back(op);
      open.back().bytes += measureWeights(op);
    }

    SmallVector<Group> work;
    for (SmallVector<Group> &open : llvm::make_second_range(groups))
      llvm::copy_if(open, std::back_inserter(work),
                    [](Group &group) { return group.members.size() > 1; });
    if (!work.empty())
      raiseWeights(model);
    for (Group &group : work)
      group.merge(dependent);
  }
};
} // namespace
