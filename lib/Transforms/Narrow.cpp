//===- Narrow.cpp - f32 models in 16 bits ---------------------------------===//

#include "Compared.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Dependents.h"
#include "ferrule/Transforms/Exponents.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "llvm/ADT/MapVector.h"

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

namespace {

class ProductNarrower {
public:
  ProductNarrower(func::FuncOp model, Type element)
      : model(model), element(element), dependent(findInputDependent(model)) {}
  void run();

private:
  Value narrow(Value value);
  void narrowProduct(Operation *op, MutableArrayRef<OpOperand> factors);
  void narrowActivation(Operation *op);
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
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return narrowed.lookup(operand);
    });
    narrowed[next] = b.copy(op, operands, typeOf(next).clone(element));
  }
  return narrowed.lookup(value);
}

/// Has other readers take the rounded value too, so that only that is stored.
/// They lose little by it if the value is inexact already.
void ProductNarrower::shareWithReaders(Value value, Value narrowed) {
  auto concat = value.getDefiningOp<ConcatOp>();
  bool isInexact =
      concat
          ? llvm::all_of(concat.getInputs(),
                         [&](Value input) {
                           return inexact.contains(input) &&
                                  !skipViews(input).getDefiningOp<ConcatOp>();
                         })
          : inexact.contains(value) && narrowed.getDefiningOp<CastOp>();
  if (isInMemory(value) || !isInexact)
    return;
  for (OpOperand &use : llvm::make_early_inc_range(value.getUses()))
    if (Operation *user = use.getOwner(); user != narrowed.getDefiningOp() &&
                                          (isPointwise(user) || isAnchor(user)))
      use.set(TensorBuilder(user).widen(narrowed));
}

void ProductNarrower::narrowProduct(Operation *op,
                                    MutableArrayRef<OpOperand> factors) {
  Value result = op->getResult(0);
  // Work on weights alone is done once, and may as well be exact. An attention
  // has been formed for 16 bits, whatever its operands hold.
  if (!elementOf(op->getOperand(0)).isF32() || op->hasAttr("precision") ||
      (isa<ContractOp>(op) &&
       (!dependent.contains(result) ||
        llvm::any_of(op->getOperands(), isCastFromIntegers))))
    return;
  auto operands = llvm::to_vector(op->getOperands());
  for (OpOperand &factor : factors)
    operands[factor.getOperandNumber()] = narrow(factor.get());
  TensorBuilder b(op);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(typeOf(result).clone(element));
  SmallVector<Value> results(copy->getResults());
  results.front() = b.widen(results.front());
  op->replaceAllUsesWith(results);
  dependent.insert_range(results);
  inexact.insert(results.front());
}

/// Whether `value` is the result of a narrow product, with at most a bias.
static bool isFreshProduct(Value value) {
  if (auto sum = value.getDefiningOp<AddOp>();
      sum && sizeOf(sum.getRhs()) < sizeOf(sum))
    value = sum.getLhs();
  auto cast = value.getDefiningOp<CastOp>();
  return cast && !elementOf(cast.getInput()).isF32() &&
         cast.getInput().getDefiningOp<ContractOp>();
}

/// An activation between two products has a shorter formula in 16 bits, and so
/// has its slope.
void ProductNarrower::narrowActivation(Operation *op) {
  Value input = op->getOperand(0);
  Value result = op->getResult(0);
  if (!elementOf(result).isF32() || !isFreshProduct(input) ||
      (isa<GeluOp, GeluTanhOp>(op) && !narrowed.contains(result)))
    return;
  TensorBuilder b(op);
  Value copy = b.copy(op, narrow(input), typeOf(result).clone(element));
  if (Value rounded = narrowed.lookup(result))
    rounded.replaceAllUsesWith(copy);
  result.replaceAllUsesWith(b.widen(copy));
}

void ProductNarrower::run() {
  auto ops = llvm::to_vector(llvm::make_pointer_range(model.front()));
  for (Operation *op : ops)
    if (auto attention = dyn_cast<Attending>(op))
      narrowProduct(op, attention.getMatrices());
    else if (isa<ContractOp>(op))
      narrowProduct(op, op->getOpOperands());
  DenseSet<Value> unrounded = findExponents(model.front());
  unrounded.insert_range(findCompared(model.front()));
  for (Operation *op : ops)
    if (isa<GeluOp, GeluTanhOp, GeluSlopeOp, GeluTanhSlopeOp>(op) &&
        !unrounded.contains(op->getResult(0)))
      narrowActivation(op);
  for (Operation &op : model.front())
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return inexact.contains(operand); }))
      inexact.insert_range(op.getResults());
  for (auto [value, narrow] : narrowed)
    if (!unrounded.contains(value))
      shareWithReaders(value, narrow);
  eraseDeadOps(model.front());
}

/// Whether `op` can take values far beyond the range of its operands, as
/// squares, exponentials and masks do. `sums` follow from the fusion's product.
static bool mayGrow(Operation &op, const DenseSet<Value> &sums) {
  if (isa<SelectOp>(op))
    return !llvm::all_of(op.getOperands().drop_front(), [&](Value choice) {
      return getNumber(choice) == 0 || sums.contains(choice);
    });
  return isa<ExpOp, Expm1Op, PowOp, DivOp, ReciprocalOp, ReduceOp>(op) ||
         (isa<MulOp>(op) &&
          sizeOf(op.getOperand(0)) == sizeOf(op.getOperand(1)));
}

/// Whether `fusion` has a product of `element` or of bytes, whose range its
/// results keep.
static bool keepsRange(FusionOp fusion, Type element) {
  Block &body = *fusion.getBody();
  ContractOp product = Anchors(body).contraction;
  if (!product || product.getPrecision() ||
      (elementOf(product) != element && !isByte(elementOf(product.getLhs()))))
    return false;
  DenseSet<Value> sums = findDependents(body, product.getResult());
  return llvm::none_of(body, [&](Operation &op) { return mayGrow(op, sums); });
}

/// Whether each element of `value` is zero, or is one of a narrow input's.
static bool fitsAlready(Value value, Type element) {
  if (elementOf(value) == element || getNumber(value) == 0)
    return true;
  Operation *op = value.getDefiningOp();
  return isa_and_present<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ConcatOp,
                         SelectOp, CastOp>(op) &&
         llvm::all_of(
             op->getOperands().drop_front(isa<SelectOp>(op) ? 1 : 0),
             [&](Value operand) { return fitsAlready(operand, element); });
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
    : ModelPass<ferrule::impl::NetNarrowProductsBase<NetNarrowProducts>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    ProductNarrower(model, getNarrowType(&getContext(), bf16)).run();
  }
};

struct NetNarrowResults
    : ModelPass<ferrule::impl::NetNarrowResultsBase<NetNarrowResults>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    Type element = getNarrowType(&getContext(), bf16);
    DenseSet<Value> exponents = findExponents(model.front());
    for (FusionOp fusion : model.getOps<FusionOp>()) {
      bool mayRound = keepsRange(fusion, element);
      if (fusion.getScheduleAttr() ||
          (Anchors(*fusion.getBody()).getLast() && !mayRound))
        continue;
      for (OpResult result : fusion.getResults())
        if (elementOf(result).isF32() && !exponents.contains(result) &&
            !findOverwritten(result) &&
            (mayRound || fitsAlready(getYielded(result), element)) &&
            llvm::all_of(result.getUsers(), canWiden))
          narrowResult(fusion, result, element);
    }
  }
};

} // namespace
