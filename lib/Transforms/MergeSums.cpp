//===- MergeSums.cpp - The sum of two products into one -------------------===//
//
// With a gain and a shift for each channel,
//
//   (x V^T * g + s) + (y W^T * h + t) = [x y] [V * g, W * h]^T + s + t
//
//===----------------------------------------------------------------------===//

#include "Quantized/Dequantized.h"
#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMERGESUMS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

/// A product with constant weights and no window, and its gain and its shift.
struct Term {
  static std::optional<Term> trace(Value end, const DenseSet<Value> &dependent);

  int64_t getDepth() { return op.getOver().front(); }
  /// As the result's positions, and then the depth.
  Value buildActivations(TensorBuilder &b);
  /// As [channel, depth], in f32 and with the gain applied.
  Value buildWeights(TensorBuilder &b);

  ContractOp op;
  /// Of the result's channels.
  int64_t axis = 0;
  /// Each is null, or broadcasts to the result.
  Value gain = nullptr, shift = nullptr;
};

} // namespace

/// Goes back over the casts that need not round.
static Value skipCasts(Value value) {
  while (auto cast = value.getDefiningOp<CastOp>()) {
    if (!value.hasOneUse() || !isWideFloat(elementOf(cast.getInput())) ||
        !(cast.getRelaxed() || elementOf(cast).isF32()))
      break;
    value = cast.getInput();
  }
  return value;
}

/// If an `Op` makes `value` of another and a constant, goes back to that other
/// one, and gives the constant.
template <typename Op>
static Value peel(Value &value, const DenseSet<Value> &dependent) {
  auto op = value.getDefiningOp<Op>();
  if (!op || !value.hasOneUse() || dependent.contains(op.getRhs()))
    return nullptr;
  value = skipCasts(op.getLhs());
  return op.getRhs();
}

std::optional<Term> Term::trace(Value end, const DenseSet<Value> &dependent) {
  Value value = skipCasts(end);
  Value shift = peel<AddOp>(value, dependent);
  Value gain = peel<MulOp>(value, dependent);
  auto op = value.getDefiningOp<ContractOp>();
  if (!op || !op->hasOneUse() || shapeOf(op) != shapeOf(end) ||
      !isWideFloat(elementOf(op.getRhs())) || op.getOver().empty() ||
      llvm::product_of(op.getOver().drop_front()) > 1 ||
      !dependent.contains(op.getLhs()) || dependent.contains(op.getRhs()))
    return std::nullopt;
  Contraction shape(op);
  ArrayRef<unsigned> channels = shape.channels.getDims();
  if (channels.size() != 1 || op.getLhsMap().isFunctionOfDim(channels.front()))
    return std::nullopt;
  int64_t axis = channels.front();
  int64_t own = axis - rankOf(op) + (gain ? rankOf(gain) : 0);
  if (gain && sizeOf(gain) != (own < 0 ? 1 : shapeOf(gain)[own]))
    return std::nullopt;
  return Term{op, axis, gain, shift};
}

Value Term::buildActivations(TensorBuilder &b) {
  int64_t rank = rankOf(op);
  Shape shape(shapeOf(op));
  shape.erase(shape.begin() + axis);
  shape.push_back(getDepth());
  Index index = identityIndex(b.getContext(), rank);
  AffineExpr zero = b.getAffineConstantExpr(0);
  index.insert(index.begin() + axis, zero);
  index.resize(op.getLhsMap().getNumDims(), zero);
  AffineMap map =
      op.getLhsMap().compose(AffineMap::get(rank, 0, index, b.getContext()));
  // A kernel can store its result through a transpose, but through no remap.
  if (map.isPermutation()) {
    auto order = llvm::map_to_vector(
        inversePermutation(map).getResults(), [](AffineExpr dim) -> int64_t {
          return cast<AffineDimExpr>(dim).getPosition();
        });
    if (applyPermutation(shapeOf(op.getLhs()), order) == shape)
      return b.make<TransposeOp>(op.getLhs(), order);
  }
  return b.make<RemapOp>(typeOf(op).clone(shape), op.getLhs(), map,
                         APFloat(0.0));
}

Value Term::buildWeights(TensorBuilder &b) {
  Index index(op.getRhsMap().getNumDims(), b.getAffineConstantExpr(0));
  index[axis] = b.getAffineDimExpr(0);
  index[rankOf(op)] = b.getAffineDimExpr(1);
  Value weights = b.widen(b.make<RemapOp>(
      typeOf(op).clone({shapeOf(op)[axis], getDepth()}), op.getRhs(),
      op.getRhsMap().compose(AffineMap::get(2, 0, index, b.getContext())),
      APFloat(0.0)));
  return gain ? b.make<MulOp>(weights,
                              b.reshape(b.widen(gain), {sizeOf(gain), 1}))
              : weights;
}

/// One of the products no longer goes through memory. That must save more than
/// it would cost to copy both inputs into their concat. Codes must stay bytes.
static bool isWorthMerging(Term first, Term second, int64_t minBytes) {
  return first.op.getType() == second.op.getType() &&
         first.axis == second.axis &&
         first.op.getPrecision() == second.op.getPrecision() &&
         sizeInBytes(first.op) >= minBytes &&
         first.getDepth() + second.getDepth() <=
             shapeOf(first.op)[first.axis] &&
         llvm::none_of(first.op->getOperands(), hasCodes) &&
         llvm::none_of(second.op->getOperands(), hasCodes);
}

/// What to divide each channel's `weights` by, so that they come near the top
/// of f16's range. Then none overflows, and the small ones keep their digits.
static Value buildScales(TensorBuilder &b, Value weights) {
  constexpr double peak = 1 << 14;
  Value largest = b.make<ReduceOp>(ReduceKind::Max, b.make<AbsOp>(weights),
                                   ShapeRef{1}, /*keep_dims=*/false);
  return b.make<MaxOp>(b.make<MulOp>(largest, b.scalar(1 / peak)),
                       b.scalar(std::numeric_limits<float>::min()));
}

static Value merge(AddOp sum, Term first, Term second) {
  remark::passed(sum.getLoc(), aboutFusion)
      << "this sum of two products becomes one product";
  TensorBuilder b(sum);
  b.setLoc(b.getFusedLoc({first.op.getLoc(), second.op.getLoc(), b.getLoc()}));
  int64_t rank = rankOf(first.op);
  Value activations = StoredOp::create(
      b, b.make<ConcatOp>(
             ValueRange{first.buildActivations(b), second.buildActivations(b)},
             rank - 1));
  Value weights = b.make<ConcatOp>(
      ValueRange{first.buildWeights(b), second.buildWeights(b)}, 1);
  Value scales;
  if (elementOf(first.op).isF16() && (first.gain || second.gain)) {
    scales = buildScales(b, weights);
    weights = b.make<DivOp>(weights, b.alongAxis(scales, 0, 2));
  }

  Index dims = identityIndex(b.getContext(), rank + 1);
  Index reads = dims;
  reads.erase(reads.begin() + first.axis);
  auto toMap = [&](IndexRef index) {
    return AffineMap::get(rank + 1, 0, index, b.getContext());
  };
  Value result = b.widen(ContractOp::create(
      b, first.op.getType(), activations,
      b.convert(weights, elementOf(first.op)), toMap(reads),
      toMap({dims[first.axis], dims.back()}), shapeOf(weights).take_back(),
      first.op.getPrecisionAttr()));
  if (scales)
    result = b.make<MulOp>(result, b.alongAxis(scales, first.axis, rank));
  Value shift;
  for (Value own : {first.shift, second.shift})
    if (own)
      shift = shift ? b.make<AddOp>(shift, b.widen(own)) : b.widen(own);
  return b.convert(shift ? b.make<AddOp>(result, shift) : result,
                   elementOf(sum));
}

namespace {
struct NetMergeSums : ModelPass<ferrule::impl::NetMergeSumsBase<NetMergeSums>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    // A concat of such tensors would be a launch of its own.
    if (sizesVary(model))
      return;
    DenseSet<Value> dependent = findInputDependent(model);
    // Replace last, so that no search meets a value that `dependent` lacks.
    SmallVector<std::tuple<AddOp, Term, Term>> sums;
    for (AddOp sum : model.getOps<AddOp>()) {
      std::optional<Term> first = Term::trace(sum.getLhs(), dependent);
      std::optional<Term> second = Term::trace(sum.getRhs(), dependent);
      if (first && second && isWideFloat(elementOf(sum)) &&
          isWorthMerging(*first, *second, minBytes))
        sums.emplace_back(sum, *first, *second);
    }
    for (auto [sum, first, second] : sums)
      sum.replaceAllUsesWith(merge(sum, first, second));
    eraseDeadOps(model.front());
  }
};
} // namespace
