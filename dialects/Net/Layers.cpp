//===- Layers.cpp - Shape rules of convs, matmuls, norms and pools --------===//

#include "dialects/Net/Net.h"
#include "dialects/Net/Window.h"

using namespace mlir;
using namespace ferrule::net;

/// Checks the shape of an operand that may be absent.
static LogicalResult verifyParameter(ErrorLoc loc, StringRef name, Value value,
                                     ShapeRef expected) {
  if (!value || shapeOf(value) == expected)
    return success();
  return emitOptionalError(loc, "the ", name, " must have shape ",
                           describe(expected), ", got ",
                           describe(shapeOf(value)));
}

//===----------------------------------------------------------------------===//
// Convs and pools
//===----------------------------------------------------------------------===//

static LogicalResult verifyList(ErrorLoc loc, StringRef name, ShapeRef values,
                                int64_t count, int64_t least) {
  if (std::ssize(values) != count)
    return emitOptionalError(loc, "'", name, "' needs one entry for each of ",
                             count, " spatial dimensions, got ", values.size());
  if (*llvm::min_element(values) < least)
    return emitOptionalError(loc, "'", name, "' must be at least ", least,
                             ", got ", describe(values));
  return success();
}

static LogicalResult verifyWindowedInput(ErrorLoc loc, Value input) {
  if (rankOf(input) < 3 || rankOf(input) > 5)
    return emitOptionalError(loc,
                             "the input needs a batch, channels and 1 to 3 "
                             "spatial dimensions, got rank ",
                             rankOf(input));
  if (!llvm::all_of(shapeOf(input), llvm::isInt<32>))
    return emitOptionalError(loc, "the input's sizes must fit in 32 bits, got ",
                             describe(shapeOf(input)));
  return success();
}

static LogicalResult verifyWindow(ErrorLoc loc, const Window &window,
                                  Value input) {
  int64_t rank = rankOf(input) - 2;
  return success(
      succeeded(verifyList(loc, "window", window.taps, rank, 1)) &&
      succeeded(verifyList(loc, "stride", window.stride, rank, 1)) &&
      succeeded(verifyList(loc, "dilation", window.dilation, rank, 1)) &&
      succeeded(verifyList(loc, "padding", window.before, rank, 0)) &&
      succeeded(verifyList(loc, "padding_end", window.after, rank, 0)));
}

/// Replaces the spatial sizes in `shape` by the number of windows along each.
static LogicalResult countWindows(ErrorLoc loc, const Window &window,
                                  bool ceilMode, Shape &shape) {
  for (int64_t dim : llvm::seq(window.getRank())) {
    int64_t &size = shape[window.getAxis(dim)];
    int64_t stride = window.stride[dim];
    int64_t padded = size + window.before[dim] + window.after[dim];
    int64_t slack = padded - window.getReach(dim) + (ceilMode ? stride - 1 : 0);
    if (slack < 0)
      return emitOptionalError(loc, "the window spans ", window.getReach(dim),
                               " elements in spatial dimension ", dim,
                               ", but the padded input has ", padded);
    int64_t last = slack / stride;
    if (ceilMode && last * stride >= size + window.before[dim])
      --last;
    size = last + 1;
  }
  return success();
}

/// Replaces the spatial sizes in `shape` by those of a transposed conv.
static LogicalResult spreadWindows(ErrorLoc loc, const Window &window,
                                   ShapeRef extra, Shape &shape) {
  if (failed(verifyList(loc, "output_padding", extra, window.getRank(), 0)))
    return failure();
  for (int64_t dim : llvm::seq(window.getRank())) {
    int64_t limit = std::max(window.stride[dim], window.dilation[dim]);
    if (extra[dim] >= limit)
      return emitOptionalError(loc, "'output_padding' must be less than the ",
                               "stride or the dilation (", limit, "), got ",
                               extra[dim]);
    int64_t &size = shape[window.getAxis(dim)];
    size = (size - 1) * window.stride[dim] + window.getReach(dim) -
           window.before[dim] - window.after[dim] + extra[dim];
  }
  return success();
}

LogicalResult ConvOp::inferReturnTypes(MLIRContext *, ErrorLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  Value input = op.getInput();
  ShapeRef weight = shapeOf(op.getWeight());
  if (failed(verifyWindowedInput(loc, input)) ||
      failed(verifySameElements(loc, op.getOperands())))
    return failure();
  if (std::ssize(weight) != rankOf(input))
    return emitOptionalError(loc, "the weight must have the input's rank ",
                             rankOf(input), ", got ", weight.size());
  Window window(op, weight.drop_front(2));
  if (failed(verifyWindow(loc, window, input)))
    return failure();

  auto groups = static_cast<int64_t>(op.getGroups());
  if (weight[0] % groups != 0)
    return emitOptionalError(loc, groups, " groups do not divide the weight's ",
                             "first dimension, ", weight[0]);
  int64_t in = weight[1] * groups;
  int64_t out = weight[0];
  if (op.getTransposed())
    std::swap(in, out);
  Shape shape(shapeOf(input));
  if (int64_t got = std::exchange(shape[window.getChannelAxis()], out);
      got != in)
    return emitOptionalError(loc, "the weight takes ", in,
                             " input channels, but the input has ", got);
  if (failed(verifyParameter(loc, "bias", op.getBias(), out)))
    return failure();

  if (!op.getOutputPadding().empty() && !op.getTransposed())
    return emitOptionalError(loc, "'output_padding' needs 'transposed'");
  Shape extra =
      Window::listOr(op.getOutputPadding(), Shape(window.getRank(), 0));
  if (failed(op.getTransposed() ? spreadWindows(loc, window, extra, shape)
                                : countWindows(loc, window, false, shape)))
    return failure();
  return inferTensor(loc, shape, elementOf(input), types);
}

template <typename Adaptor>
static LogicalResult inferPool(ErrorLoc loc, Adaptor op,
                               SmallVectorImpl<Type> &types) {
  Window window(op, op.getWindow());
  // Frameworks disagree on the default, so there is none.
  if (op.getStride().empty())
    return emitOptionalError(loc, "a pool needs a 'stride'");
  if (failed(verifyWindowedInput(loc, op.getInput())) ||
      failed(verifyWindow(loc, window, op.getInput())))
    return failure();
  for (int64_t dim : llvm::seq(window.getRank()))
    if (int64_t padding = std::max(window.before[dim], window.after[dim]);
        padding >= window.getReach(dim))
      return emitOptionalError(loc, "padding must be less than the window (",
                               window.getReach(dim), "), got ", padding);
  Shape shape(shapeOf(op.getInput()));
  if (failed(countWindows(loc, window, op.getCeilMode(), shape)))
    return failure();
  return inferTensor(loc, shape, elementOf(op.getInput()), types);
}

LogicalResult MaxPoolOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  return inferPool(loc, op, types);
}

LogicalResult AvgPoolOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  return inferPool(loc, op, types);
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

LogicalResult MatmulOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  ShapeRef lhs = shapeOf(op.getLhs());
  ShapeRef rhs = shapeOf(op.getRhs());
  if (failed(verifySameElements(loc, op.getOperands())))
    return failure();
  if (lhs.size() < 2 || rhs.size() < 2)
    return emitOptionalError(loc, "both operands need rank 2 or more, got ",
                             lhs.size(), " and ", rhs.size());
  auto matrix = [](ShapeRef shape, bool transposed) {
    ShapeRef last = shape.take_back(2);
    return transposed ? std::pair(last[1], last[0])
                      : std::pair(last[0], last[1]);
  };
  auto [rows, lhsDepth] = matrix(lhs, op.getTransposeLhs());
  auto [rhsDepth, columns] = matrix(rhs, op.getTransposeRhs());
  if (lhsDepth != rhsDepth)
    return emitOptionalError(loc, "the summed dimension has size ", lhsDepth,
                             " on the left and ", rhsDepth, " on the right");
  FailureOr<Shape> shape =
      broadcastShapes(loc, lhs.drop_back(2), rhs.drop_back(2));
  if (failed(shape))
    return failure();
  shape->append({rows, columns});
  return inferTensor(loc, *shape, elementOf(op.getLhs()), types);
}

LogicalResult LinearOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Shape shape(shapeOf(op.getInput()));
  ShapeRef weight = shapeOf(op.getWeight());
  if (failed(verifySameElements(loc, op.getOperands())))
    return failure();
  if (shape.empty() || weight.size() != 2 || weight[1] != shape.back())
    return emitOptionalError(loc, "expected an input [..., in] and a weight ",
                             "[out, in], got ", describe(shape), " and ",
                             describe(weight));
  if (failed(verifyParameter(loc, "bias", op.getBias(), weight[0])))
    return failure();
  shape.back() = weight[0];
  return inferTensor(loc, shape, elementOf(op.getInput()), types);
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

template <typename Adaptor>
static LogicalResult inferNorm(ErrorLoc loc, Adaptor op, ShapeRef parameters,
                               SmallVectorImpl<Type> &types) {
  types.push_back(op.getInput().getType());
  return success(
      succeeded(verifyEpsilon(loc, op.getEpsilon())) &&
      succeeded(verifyParameter(loc, "scale", op.getScale(), parameters)) &&
      succeeded(verifyParameter(loc, "shift", op.getShift(), parameters)));
}

/// Infers a norm with per-channel parameters, and returns the channel count.
template <typename Adaptor>
static FailureOr<int64_t> inferChannelNorm(ErrorLoc loc, Adaptor op,
                                           SmallVectorImpl<Type> &types) {
  ShapeRef shape = shapeOf(op.getInput());
  if (shape.size() < 2)
    return emitOptionalError(
        loc, "the input needs a batch and channels, got rank ", shape.size());
  int64_t channels = op.getChannelsLast() ? shape.back() : shape[1];
  if (failed(inferNorm(loc, op, channels, types)))
    return failure();
  return channels;
}

template <typename Adaptor>
static LogicalResult inferTrailingNorm(ErrorLoc loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  ShapeRef shape = shapeOf(op.getInput());
  auto axis = static_cast<int64_t>(op.getAxis());
  if (failed(verifyAxes(loc, axis, std::ssize(shape))))
    return failure();
  return inferNorm(
      loc, op, shape.drop_front(resolveAxis(axis, std::ssize(shape))), types);
}

LogicalResult BatchNormOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  FailureOr<int64_t> channels = inferChannelNorm(loc, op, types);
  return success(
      succeeded(channels) &&
      succeeded(verifyParameter(loc, "mean", op.getMean(), *channels)) &&
      succeeded(verifyParameter(loc, "variance", op.getVariance(), *channels)));
}

LogicalResult GroupNormOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  FailureOr<int64_t> channels = inferChannelNorm(loc, op, types);
  if (succeeded(channels) && *channels % op.getGroups() != 0)
    return emitOptionalError(loc, op.getGroups(), " groups do not divide ",
                             *channels, " channels");
  return channels;
}

LogicalResult InstanceNormOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  return inferChannelNorm(loc, op, types);
}

LogicalResult LayerNormOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                            Adaptor op,
                                            SmallVectorImpl<Type> &types) {
  return inferTrailingNorm(loc, op, types);
}

LogicalResult RmsNormOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  return inferTrailingNorm(loc, op, types);
}
