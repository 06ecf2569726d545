//===- Simplify.cpp - Constant folding and clean-up -----------------------===//

#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETSIMPLIFY
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Larger results are computed by the prepare plan, much faster than here.
constexpr int64_t maxFoldedSize = 256;

static DenseElementsAttr constantOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getElements() : nullptr;
}

/// The element of `constant` at an index of constant expressions, or null if
/// that lies outside.
static Attribute lookup(DenseElementsAttr constant, IndexRef index) {
  SmallVector<uint64_t> positions;
  for (AffineExpr position : index)
    positions.push_back(cast<AffineConstantExpr>(position).getValue());
  if (!ElementsAttr::isValidIndex(constant, positions))
    return nullptr;
  return constant.getValues<Attribute>()[positions];
}

/// Replaces `op`, whose operands must be constants, by the constant that
/// `compute` gives one element at a time. It may give up by returning null.
static LogicalResult foldToConstant(Operation *op, PatternRewriter &rewriter,
                                    bool keepsSplats,
                                    function_ref<Attribute(IndexRef)> compute) {
  if (!llvm::all_of(op->getOperands(), constantOf))
    return failure();
  RankedTensorType type = typeOf(op->getResult(0));
  bool isUniform = keepsSplats && llvm::all_of(op->getOperands(), [](Value v) {
                     return constantOf(v).isSplat();
                   });
  int64_t count = isUniform ? 1 : type.getNumElements();
  if (count > maxFoldedSize)
    return failure();

  SmallVector<Attribute> elements;
  for (int64_t offset : llvm::seq(count)) {
    elements.push_back(compute(
        delinearize(rewriter.getAffineConstantExpr(offset), type.getShape())));
    if (!elements.back())
      return failure();
  }
  rewriter.replaceOpWithNewOp<ConstantOp>(
      op, type, DenseElementsAttr::get(type, elements));
  return success();
}

namespace {

struct FoldElementwise : OpInterfaceRewritePattern<Elementwise> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(Elementwise op,
                                PatternRewriter &rewriter) const override {
    return foldToConstant(op, rewriter, true, [&](IndexRef index) -> Attribute {
      // Build the op's own arithmetic on the side, and let `arith` fold it.
      OwningOpRef<ModuleOp> scratch = ModuleOp::create(op.getLoc());
      auto builder =
          ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), scratch->getBody());
      SmallVector<Scalar> operands;
      for (Value operand : op->getOperands())
        operands.push_back(Scalar::constant(
            builder,
            lookup(constantOf(operand), unbroadcast(index, shapeOf(operand)))));
      Attribute folded;
      if (!matchPattern(op.compute(operands).getValue(), m_Constant(&folded)))
        return nullptr;
      if (!isa<FloatAttr>(folded) && !elementOf(op->getResult(0)).isInteger(8))
        return folded;
      // Kernels keep f32 between ops, so a value that its type would round is
      // left to the prepare plan.
      Attribute element =
          toElement(elementOf(op->getResult(0)), toNumber(folded));
      bool isExact =
          toNumber(element) == toNumber(folded) || std::isnan(toNumber(folded));
      return isExact ? element : nullptr;
    });
  }
};

struct FoldView : OpInterfaceRewritePattern<View> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(View op,
                                PatternRewriter &rewriter) const override {
    std::optional<double> outside = op.getOutsideValue();
    return foldToConstant(op, rewriter, !outside, [&](IndexRef index) {
      Index source;
      for (AffineExpr result : op.getIndexMap().getResults())
        source.push_back(result.replaceDims(index));
      Attribute element = lookup(constantOf(op->getOperand(0)), source);
      return element ? element
                     : Attribute(toElement(elementOf(op->getResult(0)),
                                           outside.value_or(0)));
    });
  }
};

/// Libraries build a mask even where it hides nothing.
struct FoldChoice : OpRewritePattern<SelectOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(SelectOp op,
                                PatternRewriter &rewriter) const override {
    DenseElementsAttr condition = constantOf(op.getCondition());
    if (!condition || !condition.isSplat())
      return failure();
    Value chosen =
        condition.getSplatValue<bool>() ? op.getOnTrue() : op.getOnFalse();
    rewriter.replaceOp(op, rewriter.createOrFold<BroadcastOp>(
                               op.getLoc(), op.getType(), chosen));
    return success();
  }
};

struct NetSimplify : ferrule::impl::NetSimplifyBase<NetSimplify> {
  void runOnOperation() override {
    // A fusion's body is final: a constant folded there could not be stored.
    SmallVector<Operation *> ops;
    for (Operation &op : getOperation().getOps())
      ops.push_back(&op);
    RewritePatternSet patterns(&getContext());
    patterns.add<FoldChoice, FoldElementwise, FoldView>(&getContext());
    if (failed(applyOpPatternsGreedily(
            ops, std::move(patterns),
            GreedyRewriteConfig().setStrictness(
                GreedyRewriteStrictness::ExistingAndNewOps))))
      return signalPassFailure();

    IRRewriter rewriter(&getContext());
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(),
                                  getOperation());
  }
};

} // namespace
