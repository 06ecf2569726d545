//===- Generalize.cpp - Layer ops into the general forms ------------------===//

#include "Ranking.h"
#include "SliceUpdates.h"
#include "dialects/Net/Window.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETGENERALIZE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

namespace {
/// An operand of a contraction, and the element of it that each term reads.
struct Factor {
  Value value;
  Index index;
};
} // namespace

static Value contract(TensorBuilder &b, const Factor &lhs, const Factor &rhs,
                      ShapeRef shape, ShapeRef over, PrecisionAttr precision) {
  auto mapOf = [&](const Factor &factor) {
    return AffineMap::get(shape.size() + over.size(), 0, factor.index,
                          b.getContext());
  };
  return b.make<ContractOp>(typeOf(lhs.value).clone(shape), lhs.value,
                            rhs.value, mapOf(lhs), mapOf(rhs), over, precision);
}

static Value generalize(TensorBuilder &b, ConvOp op) {
  Window window(op, shapeOf(op.getWeight()).drop_front(2));
  int64_t channelAxis = window.getChannelAxis();
  auto groups = static_cast<int64_t>(op.getGroups());
  int64_t in = shapeOf(op.getInput())[channelAxis] / groups;
  int64_t out = shapeOf(op)[channelAxis] / groups;

  // With several groups, the group is a dimension before the channel.
  Shape shape(shapeOf(op));
  shape[channelAxis] = out;
  if (groups > 1)
    shape.insert(shape.begin() + channelAxis, groups);
  Shape over{in};
  over.append(window.taps);
  Index at =
      identityIndex(b.getContext(), std::ssize(shape) + std::ssize(over));
  AffineExpr group = b.getAffineConstantExpr(0);
  if (groups > 1) {
    group = at[channelAxis];
    at.erase(at.begin() + channelAxis);
  }
  AffineExpr outChannel = at[channelAxis];
  AffineExpr inChannel = at[rankOf(op)];
  IndexRef taps = IndexRef(at).take_back(window.getRank());

  Factor weight{op.getWeight(), {group * out + outChannel, inChannel}};
  if (op.getTransposed())
    weight.index = {group * in + inChannel, outChannel};
  llvm::append_range(weight.index, taps);

  Factor input{op.getInput(), Index(IndexRef(at).take_front(rankOf(op)))};
  input.index[channelAxis] = group * in + inChannel;
  Shape inputShape(shapeOf(input.value));
  for (auto [dim, tap] : llvm::enumerate(taps)) {
    int64_t axis = window.getAxis(static_cast<int64_t>(dim));
    AffineExpr shift = tap * window.dilation[dim] - window.before[dim];
    if (!op.getTransposed()) {
      input.index[axis] = at[axis] * window.stride[dim] + shift;
      continue;
    }
    // A tap that falls between two inputs must read zero. Its remainder
    // indexes an extra dimension of size 1, and so lies outside.
    input.index[axis] = (at[axis] - shift).floorDiv(window.stride[dim]);
    input.index.push_back((at[axis] - shift) % window.stride[dim]);
    inputShape.push_back(1);
  }
  input.value = b.reshape(input.value, inputShape);

  Value result =
      b.reshape(contract(b, input, weight, shape, over, op.getPrecisionAttr()),
                shapeOf(op));
  if (!op.getBias())
    return result;
  return b.make<AddOp>(result,
                       b.alongAxis(op.getBias(), channelAxis, rankOf(op)));
}

static Value generalize(TensorBuilder &b, MatmulOp op) {
  int64_t rank = rankOf(op);
  Index at = identityIndex(b.getContext(), rank + 1);
  auto factorOf = [&](Value value, AffineExpr own, bool depthFirst) {
    Factor factor{value, unbroadcast(IndexRef(at).drop_back(3),
                                     shapeOf(value).drop_back(2))};
    factor.index.append(
        {depthFirst ? at[rank] : own, depthFirst ? own : at[rank]});
    return factor;
  };
  Factor lhs = factorOf(op.getLhs(), at[rank - 2], op.getTransposeLhs());
  Factor rhs = factorOf(op.getRhs(), at[rank - 1], !op.getTransposeRhs());
  int64_t depth = shapeOf(lhs.value).take_back(2)[op.getTransposeLhs() ? 0 : 1];

  // The larger operand plays the weights, as in a matrix times a vector.
  if (sizeOf(lhs.value) > sizeOf(rhs.value) && shapeOf(op).back() <= 16)
    std::swap(lhs, rhs);
  return contract(b, lhs, rhs, shapeOf(op), depth, op.getPrecisionAttr());
}

static Value generalize(TensorBuilder &b, LinearOp op) {
  int64_t rank = rankOf(op);
  Index at = identityIndex(b.getContext(), rank + 1);
  Factor weight{op.getWeight(), {at[rank - 1], at[rank]}};
  at.erase(at.end() - 2);
  Value result = contract(b, {op.getInput(), at}, weight, shapeOf(op),
                          shapeOf(op.getInput()).back(), op.getPrecisionAttr());
  return op.getBias() ? b.make<AddOp>(result, op.getBias()) : result;
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

/// Applies a norm's scale and shift, which start at `axis`, and gives the
/// result the norm's type.
template <typename Norm>
static Value finishNorm(TensorBuilder &b, Norm op, Value x, Value scale,
                        int64_t axis) {
  Value shift = op.getShift();
  if ((scale && elementOf(scale) != elementOf(x)) ||
      (shift && elementOf(shift) != elementOf(x)))
    x = b.widen(x);
  auto fit = [&](Value parameter) {
    return b.alongAxis(b.convert(parameter, elementOf(x)), axis, rankOf(x));
  };
  if (scale)
    x = b.make<MulOp>(x, fit(scale));
  if (shift)
    x = b.make<AddOp>(x, fit(shift));
  return b.convert(x, elementOf(op));
}

template <typename Norm>
static int64_t channelAxisOf(Norm op) {
  return op.getChannelsLast() ? rankOf(op) - 1 : 1;
}

static Value generalize(TensorBuilder &b, BatchNormOp op) {
  int64_t axis = channelAxisOf(op);
  Value mean = b.alongAxis(b.widen(op.getMean()), axis, rankOf(op));
  Value centered = b.make<SubOp>(b.widen(op.getInput()), mean);
  return finishNorm(b, op, centered, b.gainOf(op), axis);
}

template <typename Norm>
static Value normalizeGroups(TensorBuilder &b, Norm op, int64_t groups) {
  int64_t axis = channelAxisOf(op);
  ShapeRef shape = shapeOf(op);
  Shape grouped{shape[0], llvm::product_of(shape.slice(1, axis - 1)), groups,
                shape[axis] / groups,
                llvm::product_of(shape.drop_front(axis + 1))};
  Value x = b.make<NormalizeOp>(b.reshape(op.getInput(), grouped),
                                ShapeRef{1, 3, 4}, op.getEpsilon(), true);
  return finishNorm(b, op, b.reshape(x, shape), op.getScale(), axis);
}

static Value generalize(TensorBuilder &b, GroupNormOp op) {
  return normalizeGroups(b, op, static_cast<int64_t>(op.getGroups()));
}

static Value generalize(TensorBuilder &b, InstanceNormOp op) {
  return normalizeGroups(b, op, shapeOf(op)[channelAxisOf(op)]);
}

template <typename Norm>
static Value normalizeTrailing(TensorBuilder &b, Norm op, bool centered) {
  int64_t axis = resolveAxis(static_cast<int64_t>(op.getAxis()), rankOf(op));
  Value x = b.make<NormalizeOp>(op.getInput(),
                                llvm::to_vector(llvm::seq(axis, rankOf(op))),
                                op.getEpsilon(), centered);
  return finishNorm(b, op, x, op.getScale(), axis);
}

static Value generalize(TensorBuilder &b, LayerNormOp op) {
  return normalizeTrailing(b, op, true);
}

static Value generalize(TensorBuilder &b, RmsNormOp op) {
  return normalizeTrailing(b, op, false);
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

/// Views `op`'s input as the result's dimensions followed by the window's.
static Value viewWindows(TensorBuilder &b, Operation *op, const Window &window,
                         double outside) {
  Value input = op->getOperand(0);
  Shape shape(shapeOf(op->getResult(0)));
  shape.append(window.taps);
  Index at = identityIndex(b.getContext(), std::ssize(shape));
  for (int64_t dim : llvm::seq(window.getRank())) {
    AffineExpr &position = at[window.getAxis(dim)];
    position = position * window.stride[dim] +
               at[rankOf(input) + dim] * window.dilation[dim] -
               window.before[dim];
  }
  at.truncate(rankOf(input));
  return b.make<RemapOp>(typeOf(input).clone(shape), input,
                         AffineMap::get(shape.size(), 0, at, b.getContext()),
                         APFloat(outside));
}

static Value reduceWindows(TensorBuilder &b, ReduceKind kind, Value windows,
                           const Window &window) {
  int64_t rank = rankOf(windows);
  return b.make<ReduceOp>(
      kind, windows, llvm::to_vector(llvm::seq(rank - window.getRank(), rank)),
      /*keep_dims=*/false, /*first=*/kind == ReduceKind::Max);
}

static Value generalize(TensorBuilder &b, MaxPoolOp op) {
  Window window(op, op.getWindow());
  Value windows =
      viewWindows(b, op, window, -std::numeric_limits<double>::infinity());
  return reduceWindows(b, ReduceKind::Max, windows, window);
}

/// How many taps of each window along `dim` count towards the mean.
static Value countTaps(TensorBuilder &b, AvgPoolOp op, const Window &window,
                       int64_t dim) {
  int64_t axis = window.getAxis(dim);
  int64_t first = op.getCountPadding() ? -window.before[dim] : 0;
  int64_t end = shapeOf(op.getInput())[axis] +
                (op.getCountPadding() ? window.after[dim] : 0);
  SmallVector<float> counts;
  for (int64_t position : llvm::seq(shapeOf(op)[axis])) {
    int64_t start = position * window.stride[dim] - window.before[dim];
    auto tapsBefore = [&](int64_t bound) {
      return std::clamp<int64_t>(
          llvm::divideCeilSigned(bound - start, window.dilation[dim]), 0,
          window.taps[dim]);
    };
    counts.push_back(static_cast<float>(tapsBefore(end) - tapsBefore(first)));
  }
  return b.alongAxis(b.constant(std::ssize(counts), counts), axis, rankOf(op));
}

static Value generalize(TensorBuilder &b, AvgPoolOp op) {
  Window window(op, op.getWindow());
  Value windows = b.widen(viewWindows(b, op, window, 0));
  Value sum = reduceWindows(b, ReduceKind::Sum, windows, window);
  Value count = countTaps(b, op, window, 0);
  for (int64_t dim : llvm::seq<int64_t>(1, window.getRank()))
    count = b.make<MulOp>(count, countTaps(b, op, window, dim));
  return b.convert(b.make<DivOp>(sum, count), elementOf(op));
}

//===----------------------------------------------------------------------===//
// Concats
//===----------------------------------------------------------------------===//

/// A kernel takes a few hundred buffers at most, so a wide concat becomes a
/// tree that fusion can cut.
static Value generalize(TensorBuilder &b, ConcatOp op) {
  constexpr size_t maxInputs = 32;
  SmallVector<Value> parts = op.getInputs();
  if (parts.size() <= maxInputs)
    return nullptr;
  while (parts.size() > 1) {
    SmallVector<Value> joined;
    for (size_t first = 0; first < parts.size(); first += maxInputs)
      joined.push_back(b.make<ConcatOp>(
          ValueRange(ArrayRef(parts).drop_front(first).take_front(maxInputs)),
          op.getAxis()));
    parts = std::move(joined);
  }
  return parts.front();
}

/// The passes that follow see through an attention, and `--net-form-attention`
/// then puts it together again if it still is one.
void ferrule::decomposeAttention(func::FuncOp model,
                                 function_ref<bool(Attending)> spares) {
  model.getBody().walk([&](Attending op) {
    if (isa<FusionOp>(op->getParentOp()) || (spares && spares(op)))
      return;
    TensorBuilder b(op);
    op->replaceAllUsesWith(op.decompose(b, op->getOperands()));
    op.erase();
  });
}

void ferrule::generalizeLayers(func::FuncOp model,
                               function_ref<bool(Attending)> spares) {
  decomposeAttention(model, spares);
  expandSliceUpdates(model);
  model.getBody().walk([](Operation *op) {
    if (isa<FusionOp>(op->getParentOp()))
      return;
    TensorBuilder b(op);
    Value general =
        TypeSwitch<Operation *, Value>(op)
            .Case<ConvOp, MatmulOp, LinearOp, BatchNormOp, GroupNormOp,
                  InstanceNormOp, LayerNormOp, RmsNormOp, MaxPoolOp, AvgPoolOp,
                  ConcatOp>([&](auto layer) { return generalize(b, layer); })
            .Case<ArgmaxOp, ArgsortOp>(
                [&](auto rank) { return rankByKeys(b, rank); })
            .Default(Value());
    if (general)
      replaceOp(op, general);
  });
}

namespace {
struct NetGeneralize
    : ModelPass<ferrule::impl::NetGeneralizeBase<NetGeneralize>> {
  void runOnModel(func::FuncOp model) override { generalizeLayers(model); }
};
} // namespace
