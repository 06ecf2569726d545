//===- Resize.cpp - A model at other sizes than it is written for ---------===//
//
// Kernels are compiled for the largest sizes. What lies beyond the present size
// is then undefined, which is harmless as long as no sum takes it in. Only
// inputs and outputs have another layout than that.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Analysis/DimFlow.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETRESIZE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Vectors of any type fit a multiple of this.
constexpr int64_t alignedMultiple = 8;

namespace {

class Resizer {
public:
  Resizer(func::FuncOp model, Dims &dims)
      : model(model), dims(dims),
        flow(llvm::map_to_vector(dims, std::mem_fn(&Dim::written))) {}

  /// Finds each value's digits, and checks that none is broken.
  LogicalResult analyze();
  void resize(ShapeRef sizes);
  /// Keeps what lies beyond the present sizes from reaching any result.
  void addMasks();
  void markPorts();

private:
  LogicalResult refuse(Operation *op, int64_t dim, const Twine &reason) const;
  int64_t findDim(StringRef name) const;
  LogicalResult analyze(Block &block);
  LogicalResult analyze(LoopOp loop);
  LogicalResult applyNames(Operation *op);
  LogicalResult analyzeResults();
  Shape listPortDims(Value value) const;
  void mask(OpOperand &use, Digit digit, double outside);
  void maskSums(Operation *op, const Digits &summed);

  func::FuncOp model;
  Dims &dims;
  DimFlow flow;
  /// The digits along which an op adds up, by the axes of its work.
  llvm::MapVector<Operation *, Digits> sums;
};

} // namespace

LogicalResult Resizer::refuse(Operation *op, int64_t dim,
                              const Twine &reason) const {
  Cause cause{codes::dimensionCannotVary.str(),
              {{"dimension", dims[dim].name.str()}, {"reason", reason.str()}}};
  return emitCodedError(op->getLoc(), cause)
         << "dimension '" << dims[dim].name << "' cannot vary: " << reason;
}

int64_t Resizer::findDim(StringRef name) const {
  const auto *found =
      llvm::find_if(dims, [&](const Dim &dim) { return dim.name == name; });
  return found == dims.end() ? -1 : found - dims.begin();
}

/// Whether `op` makes up its result's `axis`, which could then have any size.
static bool createsAxis(Operation *op, int64_t axis, int64_t most) {
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return llvm::none_of(
        broadcast.getIndexMap().getResults(),
        [&](AffineExpr index) { return index.isFunctionOfDim(axis); });
  auto slice = dyn_cast<SliceOp>(op);
  return isImmediate(op) || (slice && most <= shapeOf(slice.getInput())[axis] &&
                             slice.getIndexMap().getResult(axis) ==
                                 getAffineDimExpr(axis, op->getContext()));
}

/// Adds the digits that `op` creates, and checks the others against its names.
LogicalResult Resizer::applyNames(Operation *op) {
  auto names = dyn_cast_if_present<ArrayAttr>(op->removeAttr(dimsAttribute));
  if (!names)
    return success();
  Value result = op->getResult(0);
  if (std::cmp_not_equal(names.size(), rankOf(result)))
    return op->emitOpError("needs a name in 'net.dims', or \"\", for each of ")
           << rankOf(result) << " axes";
  Digits digits = flow.get(result);
  for (auto [number, joined, extent] :
       llvm::enumerate(names.getAsValueRange<StringAttr>(), shapeOf(result))) {
    auto axis = static_cast<int64_t>(number);
    SmallVector<StringRef> parts;
    joined.split(parts, '*', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
    Shape named = llvm::map_to_vector(
        parts, [&](StringRef name) { return findDim(name); });
    if (llvm::is_contained(named, -1))
      return op->emitOpError("names '") << joined << "', which no input does";
    llvm::sort(named);
    Shape found;
    for (Digit digit : digits)
      if (digit.axis == axis)
        found.push_back(digit.dim);
    if (found.empty() && named.size() == 1 &&
        extent % dims[named[0]].written == 0) {
      int64_t stride = extent / dims[named[0]].written;
      if (createsAxis(op, axis, stride * dims[named[0]].most)) {
        digits.push_back({named[0], axis, stride});
        continue;
      }
    }
    if (found != named)
      return refuse(op, named.empty() ? found[0] : named[0],
                    "it does not reach the axes that 'net.dims' says");
  }
  flow.set(result, digits);
  return success();
}

LogicalResult Resizer::analyze(LoopOp loop) {
  Block &body = *loop.getBody();
  for (auto [start, carried, result] :
       llvm::zip(loop.getInputs(), body.getArguments().drop_front(),
                 loop.getResults()))
    for (Value same : {Value(carried), Value(result)})
      flow.set(same, flow.get(start));
  if (failed(analyze(body)))
    return failure();
  for (auto [start, next] :
       llvm::zip(loop.getInputs(), body.back().getOperands()))
    if (Digits own = flow.get(next); own != flow.get(start))
      return refuse(
          loop, (own.empty() ? flow.get(start) : own).front().dim,
          "a carried value has it in other places after an iteration");
  for (auto [row, table] : llvm::drop_begin(
           llvm::zip_equal(body.back().getOperands(), loop.getResults()),
           loop.getInputs().size())) {
    Digits digits = flow.get(row);
    for (Digit &digit : digits)
      ++digit.axis;
    flow.set(table, digits);
  }
  loop->removeAttr(dimsAttribute);
  return success();
}

LogicalResult Resizer::analyze(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (auto loop = dyn_cast<LoopOp>(op)) {
      if (failed(analyze(loop)))
        return failure();
      continue;
    }
    if (isa<GradientOp>(op))
      return refuse(&op, 0, "the model has a gradient");
    DimFlow::Work work = flow.follow(&op);
    if (work.broken >= 0)
      return refuse(&op, work.broken,
                    "this op splits it, moves along it, or meets it with a "
                    "tensor of a fixed size");
    auto row = dyn_cast<RowOp>(op);
    for (Digit digit : work.digits) {
      if (row ? llvm::none_of(row.getAxes(),
                              [&](int64_t axis) {
                                return resolveAxis(axis,
                                                   std::ssize(work.shape)) ==
                                       digit.axis;
                              })
              : digit.axis < rankOf(op.getResult(0)))
        continue;
      if (isa<NormalizeOp>(op))
        return refuse(&op, digit.dim, "this op normalises along it");
      if (row && !isa<ReduceOp, SoftmaxOp>(op))
        return refuse(&op, digit.dim, "this op scans or sorts along it");
      sums[&op].push_back(digit);
      dims[digit.dim].isSummed = true;
    }
    if (failed(applyNames(&op)))
      return failure();
  }
  return success();
}

LogicalResult Resizer::analyzeResults() {
  Operation &end = model.front().back();
  for (auto [number, result] : llvm::enumerate(end.getOperands()))
    for (Digit digit : flow.get(result)) {
      if (number >= countOutputs(model))
        return refuse(&end, digit.dim, "a state would have it");
      if (digit.stride * dims[digit.dim].written != shapeOf(result)[digit.axis])
        return refuse(&end, digit.dim,
                      "it does not lead its axis of an output");
    }
  return success();
}

LogicalResult Resizer::analyze() {
  for (BlockArgument input : model.getArguments()) {
    Digits digits;
    if (auto names = model.getArgAttrOfType<ArrayAttr>(input.getArgNumber(),
                                                       dimsAttribute))
      for (auto [axis, name] :
           llvm::enumerate(names.getAsValueRange<StringAttr>()))
        if (!name.empty())
          digits.push_back({findDim(name), static_cast<int64_t>(axis), 1});
    flow.set(input, digits);
  }
  return success(succeeded(analyze(model.front())) &&
                 succeeded(analyzeResults()));
}

void Resizer::resize(ShapeRef sizes) {
  // A digit's stride grows with the digits below it.
  auto scale = [&](Shape &shape, Digits &digits) {
    const Digits before = digits;
    for (Digit low : before) {
      auto grow = [&](int64_t &extent) {
        extent = llvm::SaturatingMultiply<uint64_t>(
                     extent / dims[low.dim].written, sizes[low.dim]) &
                 INT64_MAX;
      };
      grow(shape[low.axis]);
      for (auto [old, high] : llvm::zip_equal(before, digits))
        if (old.axis == low.axis && old.stride > low.stride)
          grow(high.stride);
    }
  };
  auto retype = [&](Value value) {
    Shape shape(shapeOf(value));
    Digits digits = flow.get(value);
    scale(shape, digits);
    flow.set(value, digits);
    value.setType(typeOf(value).clone(shape));
  };
  for (auto &[op, summed] : sums)
    if (auto product = dyn_cast<ContractOp>(op)) {
      Shape domain(shapeOf(product));
      llvm::append_range(domain, product.getOver());
      scale(domain, summed);
      product.setOver(ShapeRef(domain).drop_front(rankOf(product)));
    }
  model.walk([&](Operation *op) {
    llvm::for_each(op->getResults(), retype);
    if (isa<func::FuncOp, LoopOp>(op))
      llvm::for_each(op->getRegion(0).getArguments(), retype);
    if (auto constant = dyn_cast<ConstantOp>(op); isSplat(op))
      constant.setValueAttr(
          constant.getElements().resizeSplat(typeOf(constant)));
  });
  model.setType(FunctionType::get(model.getContext(),
                                  model.front().getArgumentTypes(),
                                  model.front().back().getOperandTypes()));
}

//===----------------------------------------------------------------------===//
// At the largest sizes
//===----------------------------------------------------------------------===//

/// Spells `op` out in means, which can be masked.
static void decompose(NormStatisticsOp op) {
  TensorBuilder b(op);
  auto average = [&](Value x) {
    return b.make<ReduceOp>(ReduceKind::Mean, x, op.getAxes(), true);
  };
  Value x = b.widen(op.getInput());
  Value mean = average(x);
  Value distance = b.make<SubOp>(x, mean);
  Value rest = average(distance);
  Value deviation = b.make<SubOp>(distance, rest);
  SmallVector<Value> parts{mean, rest,
                           average(b.make<MulOp>(deviation, deviation))};
  for (Value &part : parts)
    part = b.alongAxis(part, 0, rankOf(op));
  replaceOp(op, b.make<ConcatOp>(parts, rankOf(op) - 1));
}

static Value buildSize(TensorBuilder &b, int64_t dim) {
  return SizeOp::create(b, RankedTensorType::get({}, b.getI32Type()), dim);
}

/// Has `use` take `outside` wherever `digit` is beyond its present size.
void Resizer::mask(OpOperand &use, Digit digit, double outside) {
  TensorBuilder b(use.getOwner());
  Value value = use.get();
  int64_t most = dims[digit.dim].most;
  AffineExpr index = b.getAffineDimExpr(0).floorDiv(digit.stride) % most;
  Value places = b.make<RemapOp>(
      RankedTensorType::get(shapeOf(value)[digit.axis], b.getI32Type()),
      b.count(most), AffineMap::get(1, 0, index), APFloat(0.0));
  Value isInside = b.make<CompareOp>(
      Comparison::Lt, b.alongAxis(places, digit.axis, rankOf(value)),
      buildSize(b, digit.dim));
  use.set(b.make<SelectOp>(isInside, value,
                           b.convert(b.scalar(outside), elementOf(value))));
}

/// Whether `value` is an input with its elements in some order, and so is zero
/// beyond its size already.
static bool isPermutedInput(Value value) {
  while (isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(value) &&
         isa<func::FuncOp>(value.getParentBlock()->getParentOp());
}

void Resizer::maskSums(Operation *op, const Digits &summed) {
  if (auto product = dyn_cast<ContractOp>(op)) {
    for (auto [use, map] :
         llvm::zip_equal(op->getOpOperands(),
                         std::array{product.getLhsMap(), product.getRhsMap()}))
      if (!isPermutedInput(use.get()))
        for (Digit digit : flow.get(use.get()))
          if (cast<AffineDimExpr>(map.getResult(digit.axis)).getPosition() >=
              rankOf(product))
            mask(use, digit, 0);
    return;
  }

  auto reduce = dyn_cast<ReduceOp>(op);
  for (Digit digit : flow.get(op->getOperand(0)))
    if (llvm::any_of(summed, [&](Digit sum) { return sum.axis == digit.axis; }))
      mask(op->getOpOperand(0), digit,
           getNeutralValue(reduce ? reduce.getKind() : ReduceKind::Max));
  if (!reduce || reduce.getKind() != ReduceKind::Mean)
    return;
  TensorBuilder b(op);
  Value wide = b.widen(reduce.getInput());
  Value mean = b.make<ReduceOp>(ReduceKind::Sum, wide, reduce.getAxes(),
                                reduce.getKeepDims());
  int64_t fixed = sizeOf(wide) / sizeOf(mean);
  for (Digit digit : summed) {
    fixed /= dims[digit.dim].most;
    mean = b.make<DivOp>(mean, b.widen(buildSize(b, digit.dim)));
  }
  mean = b.make<DivOp>(mean, b.scalar(static_cast<double>(fixed)));
  mean = b.convert(mean, elementOf(reduce));
  flow.set(mean, flow.get(reduce));
  reduce.replaceAllUsesWith(mean);
}

void Resizer::addMasks() {
  for (auto &[op, summed] : sums)
    maskSums(op, summed);
}

Shape Resizer::listPortDims(Value value) const {
  Shape numbers(rankOf(value), -1);
  for (Digit digit : flow.get(value))
    numbers[digit.axis] = digit.dim;
  return numbers;
}

void Resizer::markPorts() {
  auto describe = [&](Value port) {
    Shape numbers = listPortDims(port);
    // Rows that start on whole vectors make for much faster kernels.
    if (int64_t last = numbers.back(); last >= 0 &&
                                       dims[last].size % alignedMultiple == 0 &&
                                       dims[last].most % alignedMultiple == 0)
      dims[last].multiple = alignedMultiple;
    return numbers;
  };
  Operation &end = model.front().back();
  for (OpOperand &output : end.getOpOperands())
    if (!flow.get(output.get()).empty())
      output.set(TensorBuilder(&end).make<CropOp>(
          output.get(), describe(output.get()), output.getOperandNumber()));
  for (BlockArgument input : model.getArguments())
    if (!flow.get(input).empty()) {
      TensorBuilder b(&model.front().front());
      b.setLoc(input.getLoc());
      auto expand = ExpandOp::create(b, input, describe(input));
      input.replaceAllUsesExcept(expand, expand);
    }
}

namespace {
struct NetResize : ferrule::impl::NetResizeBase<NetResize> {
  using NetResizeBase::NetResizeBase;

  LogicalResult readSizes(Location loc, Dims &dims) {
    for (StringRef entry : sizes) {
      auto [name, number] = entry.split('=');
      auto *dim =
          llvm::find_if(dims, [&](Dim &dim) { return dim.name == name; });
      if (dim == dims.end() || number.getAsInteger(10, dim->size) ||
          dim->size < dim->least || dim->size > dim->most)
        return emitError(loc, "'")
               << entry << "' is no size that the model allows";
    }
    return success();
  }

  LogicalResult run(func::FuncOp model) {
    FailureOr<Dims> dims = readDeclaredDims(model);
    if (failed(dims) || failed(readSizes(model.getLoc(), *dims)))
      return failure();
    if (dims->empty())
      return success();
    generalizeLayers(model);
    expandScatters(model);
    model.walk([](NormStatisticsOp op) { decompose(op); });
    eraseDeadOps(model.front());
    Resizer resizer(model, *dims);
    if (failed(resizer.analyze()))
      return failure();
    resizer.resize(llvm::map_to_vector(
        *dims, [&](const Dim &dim) { return fix ? dim.size : dim.most; }));
    model->removeAttr(rangesAttribute);
    if (fix) {
      for (unsigned number : llvm::seq(model.getNumArguments()))
        model.removeArgAttr(number, dimsAttribute);
      return success();
    }
    if (failed(verify(model)))
      return failure();
    resizer.addMasks();
    resizer.markPorts();
    setDims(getOperation(), *dims);
    return success();
  }

  void runOnOperation() override {
    if (getOperation()->hasAttr(sizesAttribute))
      return;
    for (func::FuncOp model : getOperation().getOps<func::FuncOp>())
      if (failed(verifyModel(model)) || failed(run(model)))
        return signalPassFailure();
  }
};
} // namespace
