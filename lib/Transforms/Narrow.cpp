//===- Narrow.cpp - f32 models in 16 bits ---------------------------------===//

#include "Exponents.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETNARROWPRODUCTS
#define GEN_PASS_DEF_NETNARROWRESULTS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static Type getNarrowType(MLIRContext *context, bool bf16) {
  Builder builder(context);
  return bf16 ? Type(builder.getBF16Type()) : builder.getF16Type();
}

/// Whether `value` holds integers, which 16 bits would not keep.
static bool isCastFromIntegers(Value value) {
  auto cast = skipViews(value).getDefiningOp<CastOp>();
  return cast && elementOf(cast.getInput()).isInteger() &&
         !elementOf(cast.getInput()).isInteger(1);
}

/// Whether each element that `op` gives is one that it was given.
static bool picksElements(Operation &op) {
  std::optional<ReduceKind> kind =
      TypeSwitch<Operation *, std::optional<ReduceKind>>(&op)
          .Case<ReduceOp, ScanOp, ReduceBagsOp>(
              [](auto reduction) { return reduction.getKind(); })
          .Default(std::nullopt);
  return kind == ReduceKind::Max || kind == ReduceKind::Min ||
         isa<View, ConcatOp, GatherOp, CastOp, SelectOp, MaxOp, MinOp>(op);
}

/// The values whose elements are compared with those of another tensor. A
/// maximum that was rounded would equal nothing that it was taken from, and its
/// gradient would be lost.
static DenseSet<Value> findCompared(Block &block) {
  auto isConstant = [](Value value) {
    return isa_and_present<ConstantOp>(skipViews(value).getDefiningOp());
  };
  DenseSet<Value> compared;
  for (Operation &op : llvm::reverse(block)) {
    bool compares =
        isa<CompareOp>(op) && llvm::none_of(op.getOperands(), isConstant);
    if (compares || (picksElements(op) && compared.contains(op.getResult(0))))
      compared.insert_range(op.getOperands());
  }
  return compared;
}

namespace {

class ProductNarrower {
public:
  ProductNarrower(func::FuncOp model, Type element)
      : model(model), element(element), dependent(findInputDependent(model)) {}
  void run();

private:
  Value narrow(Value value);
  void shareWithReaders(Value value, Value narrowed);

  func::FuncOp model;
  Type element;
  /// `inexact` is what follows from a narrow product.
  DenseSet<Value> dependent, inexact;
  llvm::MapVector<Value, Value> narrowed;
};

} // namespace

/// Rounds `value` before the views and concats that lead to it, so that they
/// stay addressing.
Value ProductNarrower::narrow(Value value) {
  SmallVector<Value> work{value};
  while (!work.empty()) {
    Value next = work.back();
    Operation *op = next.getDefiningOp();
    bool isAddressing = isa_and_present<View, ConcatOp>(op);
    size_t pending = work.size();
    if (isAddressing)
      for (Value operand : op->getOperands())
        if (!narrowed.contains(operand))
          work.push_back(operand);
    if (work.size() > pending || narrowed.contains(work.pop_back_val()))
      continue;

    TensorBuilder b(model);
    b.setLoc(next.getLoc());
    b.setInsertionPointAfterValue(next);
    if (!isAddressing) {
      narrowed[next] =
          CastOp::create(b, typeOf(next).clone(element), next, true);
      continue;
    }
    Operation *copy = b.clone(*op);
    for (OpOperand &operand : copy->getOpOperands())
      operand.set(narrowed.lookup(operand.get()));
    copy->getResult(0).setType(typeOf(next).clone(element));
    narrowed[next] = copy->getResult(0);
  }
  return narrowed.lookup(value);
}

/// Has other readers take the rounded value too, so that only that is stored.
/// They lose little by it if the value is inexact already.
void ProductNarrower::shareWithReaders(Value value, Value narrowed) {
  if (isInMemory(value) || !inexact.contains(value) ||
      !narrowed.getDefiningOp<CastOp>())
    return;
  for (OpOperand &use : llvm::make_early_inc_range(value.getUses()))
    if (Operation *user = use.getOwner(); user != narrowed.getDefiningOp() &&
                                          (isPointwise(user) || isAnchor(user)))
      use.set(TensorBuilder(user).widen(narrowed));
}

void ProductNarrower::run() {
  auto products = llvm::to_vector(model.getOps<ContractOp>());
  for (ContractOp op : products) {
    // Work on weights alone is done once, and may as well be exact.
    if (!elementOf(op).isF32() || !dependent.contains(op) ||
        llvm::any_of(op.getOperands(), isCastFromIntegers))
      continue;
    TensorBuilder b(op);
    Value lhs = narrow(op.getLhs());
    Value sums = b.widen(b.make<ContractOp>(
        typeOf(op).clone(element), lhs, narrow(op.getRhs()), op.getLhsMap(),
        op.getRhsMap(), op.getOver(), /*precision=*/nullptr));
    op.replaceAllUsesWith(sums);
    dependent.insert(sums);
    inexact.insert(sums);
  }
  for (Operation &op : model.front())
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return inexact.contains(operand); }))
      inexact.insert_range(op.getResults());
  DenseSet<Value> exponents = findExponents(model.front());
  DenseSet<Value> compared = findCompared(model.front());
  for (auto [value, narrow] : narrowed)
    if (!exponents.contains(value) && !compared.contains(value))
      shareWithReaders(value, narrow);
  eraseDeadOps(model.front());
}

/// Whether `op` can take values far beyond the range of its operands, as
/// squares, exponentials and masks do.
static bool mayGrow(Operation &op) {
  return isa<ExpOp, Expm1Op, PowOp, DivOp, ReciprocalOp, SelectOp, ReduceOp>(
             op) ||
         (isa<MulOp>(op) &&
          sizeOf(op.getOperand(0)) == sizeOf(op.getOperand(1)));
}

/// Whether `user` can take a narrow input.
static bool canWiden(Operation *user) {
  auto reader = dyn_cast<FusionOp>(user);
  return reader && !reader.getScheduleAttr();
}

/// Has `fusion` store `result` as `element`, and its readers widen it.
static void narrowResult(FusionOp fusion, OpResult result, Type element) {
  Operation *yield = fusion.getBody()->getTerminator();
  OpOperand &yielded = yield->getOpOperand(result.getResultNumber());
  yielded.set(TensorBuilder(yield).convert(yielded.get(), element));
  result.setType(yielded.get().getType());
  for (OpOperand &use : result.getUses()) {
    Block &body = *cast<FusionOp>(use.getOwner()).getBody();
    BlockArgument input = body.getArgument(use.getOperandNumber());
    input.setType(result.getType());
    Value wide = TensorBuilder(&body.front()).widen(input);
    input.replaceAllUsesExcept(wide, wide.getDefiningOp());
    eraseDeadOps(body);
  }
  eraseDeadOps(*fusion.getBody());
}

namespace {

struct NetNarrowProducts
    : ferrule::impl::NetNarrowProductsBase<NetNarrowProducts> {
  using NetNarrowProductsBase::NetNarrowProductsBase;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    ProductNarrower(getOperation(), getNarrowType(&getContext(), bf16)).run();
  }
};

struct NetNarrowResults
    : ferrule::impl::NetNarrowResultsBase<NetNarrowResults> {
  using NetNarrowResultsBase::NetNarrowResultsBase;

  void runOnOperation() override {
    Type element = getNarrowType(&getContext(), bf16);
    DenseSet<Value> exponents = findExponents(getOperation().front());
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Anchors anchors(*fusion.getBody());
      if (!anchors.contraction || elementOf(anchors.contraction) != element ||
          llvm::any_of(*fusion.getBody(), mayGrow) || fusion.getScheduleAttr())
        continue;
      for (OpResult result : fusion.getResults())
        if (elementOf(result).isF32() && !exponents.contains(result) &&
            !findOverwritten(result) &&
            llvm::all_of(result.getUsers(), canWiden))
          narrowResult(fusion, result, element);
    }
  }
};

} // namespace
