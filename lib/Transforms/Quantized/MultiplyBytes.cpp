//===- MultiplyBytes.cpp - Contractions of dequantised operands -----------===//
//
// Where zero points and scales are the same along the sum,
//
//   sum (x - a) s (w - b) t
//       = (sum x w - a sum w - b (sum x - a sum 1)) s t
//
// The sums leave out the padding, where x is 0 and not a.
//
//===----------------------------------------------------------------------===//

#include "Dequantized.h"
#include "Scaling.h"
#include "dialects/Net/Box.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMULTIPLYBYTES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Signed codes whose zero point is -128, as after a ReLU, are unsigned ones
/// with none. Those need no correction.
static void dropLeastZeroPoint(SubOp op) {
  constexpr double least = -128;
  auto cast = op.getLhs().getDefiningOp<CastOp>();
  auto codes = cast ? cast.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  auto sum = codes ? codes.getInput().getDefiningOp<AddOp>() : nullptr;
  auto rounding = sum ? sum.getLhs().getDefiningOp<RoundOp>() : nullptr;
  if (!rounding || !elementOf(codes).isSignlessInteger() ||
      !elementOf(op).isF32() || getNumber(sum.getRhs()) != least ||
      getNumber(op.getRhs()) != least || shapeOf(rounding) != shapeOf(op))
    return;
  TensorBuilder b(codes);
  op.replaceAllUsesWith(b.widen(b.make<QuantizeOp>(
      typeOf(op).clone(b.getIntegerType(8, /*isSigned=*/false)),
      rounding.getInput())));
}

namespace {

class ByteProduct {
public:
  explicit ByteProduct(ContractOp op);

  /// Why bytes cannot take the place of the operands, or nothing.
  std::optional<StringRef> findObstacle(const Dequantized &lhs,
                                        const Dequantized &rhs, bool strict);
  Value build(const Dequantized &lhs, const Dequantized &rhs);

  TensorBuilder b;

private:
  Value contract(Value lhs, Value rhs);
  /// A zero point or a scale of an operand, for each result.
  Value gather(Value part, AffineMap map);
  Value ones(Value like) {
    return b.make<BroadcastOp>(typeOf(like), b.number(elementOf(like), 1));
  }

  ContractOp op;
  IndexSpace space;
  /// The result's dimensions and then the summed ones.
  Index dims;
};

} // namespace

ByteProduct::ByteProduct(ContractOp op)
    : b(op), op(op), space(op.getContext()) {
  dims = space.addDims(shapeOf(op));
  dims.append(space.addDims(op.getOver()));
}

std::optional<StringRef> ByteProduct::findObstacle(const Dequantized &lhs,
                                                   const Dequantized &rhs,
                                                   bool strict) {
  if (lhs.hasIntegers() != rhs.hasIntegers())
    return "only one operand holds integers";
  if (strict && !lhs.hasIntegers())
    return "the precision is strict";
  if (!lhs.hasIntegers() &&
      !llvm::all_of(ArrayRef(getWork(op, getDomain(op))).drop_front(rankOf(op)),
                    std::mem_fn(&Box::isWhole)))
    return "the length of a sum of 8-bit floats must be fixed";
  IndexRef summed = IndexRef(dims).drop_front(rankOf(op));
  if (!lhs.isUniform(space, space.apply(op.getLhsMap(), dims), summed) ||
      !rhs.isUniform(space, space.apply(op.getRhsMap(), dims), summed))
    return "a scale or a zero point changes along the sum";
  if (!elementOf(op).isInteger() &&
      lhs.getReach() * rhs.getReach() >
          INT32_MAX / llvm::product_of(op.getOver()))
    return "the sum could overflow 32 bits";
  return std::nullopt;
}

/// The contraction of other operands. Along a dimension that changes nothing
/// in it, as for an operand of ones, its extent is 1.
Value ByteProduct::contract(Value lhs, Value rhs) {
  auto matters = [&](Value operand, AffineMap map, unsigned dim) {
    bool isUniform = isSplat(skipViews(operand).getDefiningOp()) &&
                     operand.getDefiningOp<BroadcastOp>();
    return llvm::any_of(
        llvm::zip_equal(map.getResults(), space.apply(map, dims),
                        shapeOf(operand)),
        [&](auto axis) {
          auto [position, simple, extent] = axis;
          return position.isFunctionOfDim(dim) &&
                 !(isUniform && space.getRange(simple).isWithin(extent));
        });
  };
  Shape shape(shapeOf(op));
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (!matters(lhs, op.getLhsMap(), dim) &&
        !matters(rhs, op.getRhsMap(), dim))
      extent = 1;
  return ContractOp::create(
      b, RankedTensorType::get(shape, getComputeType(elementOf(lhs))), lhs, rhs,
      op.getLhsMap(), op.getRhsMap(), op.getOver(), nullptr);
}

Value ByteProduct::gather(Value part, AffineMap map) {
  Index first = identityIndex(b.getContext(), rankOf(op));
  first.resize(dims.size(), b.getAffineConstantExpr(0));
  return gatherPart(
      b, part,
      map.compose(AffineMap::get(rankOf(op), 0, first, b.getContext())),
      shapeOf(op));
}

Value ByteProduct::build(const Dequantized &lhs, const Dequantized &rhs) {
  auto product = ContractOp::create(
      b, typeOf(op).clone(getComputeType(elementOf(lhs.codes))), lhs.codes,
      rhs.codes, op.getLhsMap(), op.getRhsMap(), op.getOver(), nullptr);
  // Under f16, that keeps its results in f32.
  if (op.getPrecision() == Precision::TF32)
    product.setPrecision(Precision::TF32);
  // Its epilogue may have been made for that family.
  if (std::optional<Choice> choice = Choice::find(op);
      choice && choice->readsMatrices())
    choice->record(product);

  auto subtract = [&](Value sums, Value zero, AffineMap map, Value others) {
    return b.make<SubOp>(sums, b.make<MulOp>(others, gather(zero, map)));
  };
  auto centre = [&](Value sums, Value weights) {
    return lhs.zero ? subtract(sums, lhs.zero, op.getLhsMap(),
                               contract(ones(lhs.codes), weights))
                    : sums;
  };
  Value sums = centre(product, rhs.codes);
  if (rhs.zero) {
    Value weights = ones(rhs.codes);
    sums = subtract(sums, rhs.zero, op.getRhsMap(),
                    centre(contract(lhs.codes, weights), weights));
  }
  if (elementOf(op).isInteger())
    return sums;

  SmallVector<Value, 2> scales;
  for (auto [scale, map] :
       {std::pair(lhs.scale, op.getLhsMap()), {rhs.scale, op.getRhsMap()}})
    if (scale)
      scales.push_back(b.widen(gather(scale, map)));
  // Those of rows and of columns would make a whole matrix.
  if (scales.size() == 2 && std::min(sizeOf(scales[0]), sizeOf(scales[1])) == 1)
    scales = {b.make<MulOp>(scales[0], scales[1])};
  sums = b.widen(sums);
  for (Value scale : scales)
    sums = b.make<MulOp>(sums, scale);
  return b.convert(sums, elementOf(op));
}

static LogicalResult checkFloat8(func::FuncOp model) {
  const Gpu &gpu = getTarget(model);
  if (gpu.has(Feature::FP8))
    return success();
  auto isFloat8 = [](Value value) { return elementOf(value).isFloat(8); };
  for (Operation &op : model.front())
    if (llvm::any_of(op.getOperands(), isFloat8))
      return op.emitOpError("needs FP8, which the target ")
             << StringRef(gpu.name)
             << " lacks; INT8 and 4-bit weights run on every target";
  return success();
}

namespace {
struct NetMultiplyBytes
    : ModelPass<ferrule::impl::NetMultiplyBytesBase<NetMultiplyBytes>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    if (failed(checkFloat8(model)))
      return signalPassFailure();
    for (SubOp op : model.getOps<SubOp>())
      dropLeastZeroPoint(op);
    eraseDeadOps(model.front());
    bool hasChanged = false;
    for (ContractOp op : llvm::to_vector(model.getOps<ContractOp>()))
      hasChanged |= !isByte(elementOf(op.getLhs())) && replace(op);
    eraseDeadOps(model.front());
    if (hasChanged)
      foldScales(model);
    eraseDeadOps(model.front());
  }

  bool replace(ContractOp op) const {
    ByteProduct product(op);
    auto lhs = Dequantized::find(product.b, op.getLhs());
    auto rhs = lhs ? Dequantized::find(product.b, op.getRhs()) : std::nullopt;
    if (!rhs)
      return false;
    if (auto obstacle = product.findObstacle(*lhs, *rhs, strict)) {
      remark::missed(op.getLoc(), aboutFamily) << remark::add(
          "its operands are dequantised first, since {0}", *obstacle);
      return false;
    }
    remark::passed(op.getLoc(), aboutFamily)
        << "it multiplies bytes, and its epilogue applies their scales";
    op.replaceAllUsesWith(product.build(*lhs, *rhs));
    return true;
  }
};
} // namespace
