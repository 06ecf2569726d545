//===- SymbolicShapes.cpp - The extents of a model's values ---------------===//
//
// An op that makes a shape says what that is. Any other's follows from its
// operands. What the verifier has checked at the written sizes must hold at the
// present ones too, and becomes a condition unless it is known to.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Analysis/SymbolicShapes.h"

#include "dialects/Net/Box.h"
#include "dialects/Net/Model.h"
#include "dialects/Net/Window.h"
#include "ferrule/Analysis/Diagnostics.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Extents SymbolicShapes::get(Value value) const {
  auto found = values.find(value);
  return found == values.end()
             ? Extents(shapeOf(value).begin(), shapeOf(value).end())
             : found->second;
}

Extents SymbolicShapes::get(OpOperand &use) const {
  auto found = uses.find(&use);
  return found == uses.end() ? get(use.get()) : found->second;
}

std::vector<std::string>
SymbolicShapes::listConditions(const Ranges &wider) const {
  std::vector<std::string> all;
  for (const auto &[name, range] : dims.ranges) {
    auto found = wider.find(name);
    std::string text = Extent::symbol(name).spell();
    if (found == wider.end() || found->second.min < range.min)
      all.push_back(text + " >= " + std::to_string(range.min));
    if (found == wider.end() || found->second.max > range.max)
      all.push_back(text + " <= " + std::to_string(range.max));
  }
  llvm::append_range(all, conditions);
  return all;
}

std::optional<std::string> SymbolicShapes::findUnmet(const Dims &given) const {
  for (const std::string &condition : listConditions({}))
    if (given.evaluate(getExtent(condition)) == 0)
      return condition;
  return std::nullopt;
}

namespace {

/// An axis of an operand of the op at hand. It may count from the end.
struct Axis {
  unsigned operand;
  int64_t axis;
};

class Inference {
public:
  explicit Inference(SymbolicShapes &shapes)
      : shapes(shapes), declared(shapes.dims) {}
  LogicalResult run(func::FuncOp model);

private:
  void refuse(const Extent &extent, const Twine &reason);
  /// Adds a condition of the op at hand.
  void require(const Extent &condition);
  void requireFixed(ValueRange operands, const Twine &reason);

  Extents of(unsigned operand) { return shapes.get(op->getOpOperand(operand)); }
  Extent of(Axis at);
  /// Makes an axis agree with `extent`.
  void match(Axis at, const Extent &extent);
  void match(OpOperand &use, int64_t axis, const Extent &extent);
  Extent unify(ArrayRef<Axis> axes);
  /// Joins the operands' axes that end `skipped` before their last.
  Extents broadcast(int64_t rank, int64_t skipped = 0);

  void inferBlock(Block &block);
  std::optional<Extents> readNamed();
  Extents infer(const std::optional<Extents> &named);
  Extents inferThrough(ValueRange operands, ArrayRef<AffineMap> maps,
                       ShapeRef domain, const std::optional<Extents> &named);
  Extents regroup(ReshapeOp reshape);
  Extents inferSlice(SliceOp slice, const std::optional<Extents> &named);
  Extents inferWindows(const Window &window, bool ceilMode);
  Extents inferConv(ConvOp conv);
  Extents inferRows(RowOp row);
  Extents inferIndexing();
  void inferLoop(Operation *loop);
  void inferBranches(IfOp branches);

  SymbolicShapes &shapes;
  const Dims declared;
  Operation *op = nullptr;
  bool hasFailed = false;
  /// The factors of each product that a reshape has made, in their order. A
  /// product that has had several orders has none.
  llvm::StringMap<Extents> merged;
};

} // namespace

void Inference::refuse(const Extent &extent, const Twine &reason) {
  if (std::exchange(hasFailed, true))
    return;
  std::set<std::string> names = extent.listSymbols();
  std::string name =
      names.empty() ? declared.ranges.begin()->first : *names.begin();
  Cause cause{codes::dimensionCannotVary.str(),
              {{"dimension", name}, {"reason", reason.str()}}};
  emitCodedError(op->getLoc(), cause)
      << "dimension '" << name << "' cannot vary: " << reason;
}

void Inference::require(const Extent &condition) {
  Ranges &ranges = shapes.dims.ranges;
  if (condition.getRange(ranges).isOutside(1))
    return;
  Ranges before = ranges;
  std::string text = condition.spell();
  if (!narrow(ranges, condition))
    return refuse(condition, "this op needs " + text + ", which never holds");
  for (const auto &[name, range] : ranges)
    if (range.min == range.max && range != before[name] &&
        before[name].max - std::max<int64_t>(before[name].min, 1) > 0)
      return refuse(Extent::symbol(name), "this op needs " + text);
  if (!condition.getRange(ranges).isOutside(1) &&
      !llvm::is_contained(shapes.conditions, text))
    shapes.conditions.push_back(text);
}

void Inference::requireFixed(ValueRange operands, const Twine &reason) {
  for (Value operand : operands)
    for (const Extent &extent : shapes.get(operand))
      if (!extent.getConstant())
        refuse(extent, reason);
}

Extent Inference::of(Axis at) {
  Extents extents = of(at.operand);
  return extents[resolveAxis(at.axis, std::ssize(extents))];
}

void Inference::match(OpOperand &use, int64_t axis, const Extent &extent) {
  Extents extents = shapes.get(use);
  Extent &own = extents[resolveAxis(axis, std::ssize(extents))];
  if (own == extent)
    return;
  require(own.isEqual(extent));
  own = extent;
  shapes.uses[&use] = extents;
}

void Inference::match(Axis at, const Extent &extent) {
  match(op->getOpOperand(at.operand), at.axis, extent);
}

/// The simplest of the extents stands for all.
Extent Inference::unify(ArrayRef<Axis> axes) {
  auto measure = [&](Axis at) {
    return of(at).getConstant() ? 0 : of(at).spell().size();
  };
  Extent common = of(*llvm::min_element(
      axes, [&](Axis a, Axis b) { return measure(a) < measure(b); }));
  for (Axis at : axes)
    match(at, common);
  return common;
}

Extents Inference::broadcast(int64_t rank, int64_t skipped) {
  Extents extents;
  for (int64_t axis : llvm::seq(-rank, -skipped)) {
    SmallVector<Axis> own;
    for (unsigned operand : llvm::seq(op->getNumOperands()))
      if (rankOf(op->getOperand(operand)) >= -axis && of({operand, axis}) != 1)
        own.push_back({operand, axis});
    extents.push_back(own.empty() ? 1 : unify(own));
  }
  return extents;
}

//===----------------------------------------------------------------------===//
// Ops that make a shape
//===----------------------------------------------------------------------===//

/// A product of names may leave out a fixed factor.
std::optional<Extents> Inference::readNamed() {
  Attribute names = op->getAttr(dimsAttribute);
  if (!names || op->getNumRegions() > 0)
    return std::nullopt;
  ShapeRef shape = shapeOf(op->getResult(0));
  std::optional<Extents> named = readExtents(declared, names, shape);
  bool fits = named.has_value();
  for (auto [extent, size] :
       llvm::zip(named ? *named : named.emplace(), shape)) {
    if (int64_t written = declared.evaluate(extent);
        written > 0 && extent.getTerms().size() == 1 &&
        extent.getCommonFactor() == 1)
      extent = extent * (size / written);
    fits &= declared.evaluate(extent) == size;
    extent = extent.simplify(declared.ranges);
    if (fits)
      require(Extent(0).isAtMost(extent));
  }
  if (!fits && !std::exchange(hasFailed, true))
    op->emitOpError("needs in 'net.dims', for each of its axes, \"\" or an "
                    "extent of the inputs' dimensions that comes to ")
        << describe(shape) << " as written; got " << names;
  return fits ? named : std::nullopt;
}

/// A dimension of `domain` that is not `named` is like the axes that it indexes
/// on its own, if they are as long.
Extents Inference::inferThrough(ValueRange operands, ArrayRef<AffineMap> maps,
                                ShapeRef domain,
                                const std::optional<Extents> &named) {
  Extents extents = named.value_or(Extents());
  for (size_t dim = extents.size(); dim < domain.size(); ++dim) {
    SmallVector<Axis> own;
    for (auto [operand, value, map] : llvm::enumerate(operands, maps))
      for (auto [axis, index] : llvm::enumerate(map.getResults()))
        if (index == getAffineDimExpr(dim, op->getContext()) &&
            shapeOf(value)[axis] == domain[dim])
          own.push_back(
              {static_cast<unsigned>(operand), static_cast<int64_t>(axis)});
    extents.push_back(own.empty() ? domain[dim] : unify(own));
  }
  return extents;
}

/// Deals the operand's factors out to the result's axes, by their written
/// sizes.
Extents Inference::regroup(ReshapeOp reshape) {
  Extents factors;
  for (const Extent &extent : of(0)) {
    auto known = merged.find(extent.spell());
    llvm::append_range(factors,
                       known == merged.end() ? Extents{extent} : known->second);
  }
  Extents extents;
  for (int64_t size : llvm::reverse(shapeOf(reshape))) {
    Extents own;
    while (size > 1 && !factors.empty()) {
      Extent &last = factors.back();
      int64_t fixed = std::gcd(size, last.getCommonFactor());
      Extent taken = fixed > 1 ? fixed : last;
      int64_t written = declared.evaluate(taken);
      if (size % written != 0)
        break;
      size /= written;
      own.insert(own.begin(), taken);
      if (last = fixed > 1 ? last.floorDiv(fixed) : 1; last == 1)
        factors.pop_back();
    }
    if (size > 1)
      refuse(multiplyAll(of(0)),
             "this reshape splits it, and has no 'net.dims' "
             "to say how");
    Extent product = multiplyAll(own) * size;
    if (!product.getConstant() && own.size() > 1)
      if (auto [known, isNew] = merged.try_emplace(product.spell(), own);
          known->second != own)
        known->second.clear();
    extents.insert(extents.begin(), product);
  }
  return extents;
}

Extents Inference::inferSlice(SliceOp slice,
                              const std::optional<Extents> &named) {
  Extents extents = inferThrough(slice.getInput(), slice.getIndexMap(),
                                 shapeOf(slice), named);
  for (auto [axis, count, size, start] :
       llvm::enumerate(extents, of(0), slice.getStart())) {
    int64_t step = slice.getStep() ? (*slice.getStep())[axis] : 1;
    Extent last = start + (count - 1) * step;
    Extent fits = step > 0
                      ? last.isBelow(size)
                      : Extent(start).isBelow(size) * Extent(-1).isBelow(last);
    require(fits.max(count.isEqual(0)).simplify(shapes.dims.ranges));
  }
  return extents;
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

Extents Inference::inferWindows(const Window &window, bool ceilMode) {
  Extents extents = of(0);
  for (int64_t dim : llvm::seq(window.getRank())) {
    Extent &size = extents[window.getAxis(dim)];
    int64_t stride = window.stride[dim];
    Extent slack = size + window.before[dim] + window.after[dim] -
                   window.getReach(dim) + (ceilMode ? stride - 1 : 0);
    require(Extent(0).isBelow(size));
    require(Extent(0).isAtMost(slack));
    Extent last = slack.floorDiv(stride);
    size = last +
           (ceilMode ? (last * stride).isBelow(size + window.before[dim]) : 1);
  }
  return extents;
}

Extents Inference::inferConv(ConvOp conv) {
  requireFixed(conv->getOperands().drop_front(),
               "it is in a convolution's weights");
  Window window(conv, shapeOf(conv.getWeight()).drop_front(2));
  int64_t channels = window.getChannelAxis();
  match({0, channels}, shapeOf(conv.getInput())[channels]);
  Extents extents = conv.getTransposed() ? of(0) : inferWindows(window, false);
  extents[channels] = shapeOf(conv)[channels];
  if (conv.getTransposed())
    for (int64_t dim : llvm::seq(window.getRank())) {
      int64_t axis = window.getAxis(dim);
      require(Extent(0).isBelow(extents[axis]));
      extents[axis] = (extents[axis] - shapeOf(conv.getInput())[axis]) *
                          window.stride[dim] +
                      shapeOf(conv)[axis];
      require(Extent(0).isBelow(extents[axis]));
    }
  return extents;
}

Extents Inference::inferRows(RowOp row) {
  Extents extents = of(0);
  if (!isReduction(row))
    return extents;
  auto reduce = dyn_cast<ReduceOp>(op);
  Extents kept;
  for (auto [axis, extent] : llvm::enumerate(extents))
    if (llvm::none_of(row.getAxes(), [&, axis = axis](int64_t own) {
          return std::cmp_equal(resolveAxis(own, std::ssize(extents)), axis);
        }))
      kept.push_back(extent);
    else if (!reduce || reduce.getKeepDims())
      kept.emplace_back(1);
  if (!reduce)
    kept.emplace_back(shapeOf(op->getResult(0)).back());
  return kept;
}

static Extents replaceAxis(Extents extents, int64_t axis, const Extents &with) {
  extents.insert(extents.erase(extents.begin() + axis), with.begin(),
                 with.end());
  return extents;
}

Extents Inference::inferIndexing() {
  return TypeSwitch<Operation *, Extents>(op)
      .Case([&](GatherOp gather) {
        return replaceAxis(of(0), axisOf(gather), of(1));
      })
      .Case([&](ScatterOp scatter) {
        for (int64_t axis : llvm::seq(rankOf(scatter)))
          unify({axis == axisOf(scatter) ? Axis{1, 0} : Axis{0, axis},
                 {2, axis}});
        return of(0);
      })
      .Case([&](ArgmaxOp argmax) {
        require(Extent(0).isBelow(of({0, axisOf(argmax)})));
        return replaceAxis(of(0), axisOf(argmax), {1});
      })
      .Case([&](ArgsortOp sort) {
        Extent length = of({0, axisOf(sort)});
        Extent count = sort.getCount() ? shapeOf(sort)[axisOf(sort)] : length;
        require(count.isAtMost(length));
        return replaceAxis(of(0), axisOf(sort), {count});
      })
      .Case([&](SearchOp) { return of(1); })
      .Case([&](ReduceBagsOp bags) {
        return replaceAxis(of(0), axisOf(bags), {unify({{2, 0}, {3, 0}})});
      })
      .Default([&](Operation *) {
        requireFixed(op->getOperands(),
                     isa<CustomKernelOp>(op)
                         ? "a custom kernel's launch is for fixed sizes"
                         : "this op takes only fixed sizes");
        return shapes.get(op->getResult(0));
      });
}

Extents Inference::infer(const std::optional<Extents> &named) {
  Value result = op->getResult(0);
  int64_t rank = rankOf(result);
  auto matchParameters = [&](int64_t first) {
    for (OpOperand &use : op->getOpOperands().drop_front())
      for (int64_t axis : llvm::seq(rankOf(use.get())))
        unify({{0, first + axis}, {use.getOperandNumber(), axis}});
    return of(0);
  };
  if (isImmediate(op))
    return named.value_or(shapes.get(result));
  return TypeSwitch<Operation *, Extents>(op)
      .Case([&](Elementwise) { return broadcast(rank); })
      .Case([&](ReshapeOp reshape) {
        Extents extents = named ? *named : regroup(reshape);
        require(multiplyAll(extents).isEqual(multiplyAll(of(0))));
        return extents;
      })
      .Case([&](BroadcastOp) {
        Extents extents = named.value_or(shapes.get(result));
        for (int64_t axis : llvm::seq(-std::ssize(of(0)), int64_t{0}))
          if (Extent own = of({0, axis}); own != 1)
            match({0, axis},
                  extents.end()[axis] = named ? extents.end()[axis] : own);
        return extents;
      })
      .Case([&](SliceOp slice) { return inferSlice(slice, named); })
      .Case([&](PadOp pad) {
        Extents extents = of(0);
        for (auto [extent, low, high] :
             llvm::zip_equal(extents, pad.getLow(), pad.getHigh()))
          require(Extent(0).isAtMost(extent = extent + low + high));
        return extents;
      })
      .Case<TransposeOp, RemapOp>([&](View view) {
        return inferThrough(op->getOperands(), view.getIndexMap(),
                            shapeOf(result),
                            isa<RemapOp>(op) ? named : std::nullopt);
      })
      .Case([&](ConcatOp concat) {
        Extents extents(rank);
        for (auto [axis, extent] : llvm::enumerate(extents)) {
          SmallVector<Axis> own;
          for (unsigned operand : llvm::seq(op->getNumOperands()))
            own.push_back({operand, static_cast<int64_t>(axis)});
          if (std::cmp_not_equal(axis, axisOf(concat)))
            extent = unify(own);
          else
            for (Axis at : own)
              extent = extent + of(at);
        }
        return extents;
      })
      .Case([&](ContractOp product) {
        Shape domain = getDomain(product);
        Extents extents = inferThrough(
            op->getOperands(), {product.getLhsMap(), product.getRhsMap()},
            domain, named);
        shapes.sums[op].assign(extents.begin() + rank, extents.end());
        extents.resize(rank);
        return extents;
      })
      .Case([&](MatmulOp product) {
        int64_t left = product.getTransposeLhs() ? -2 : -1;
        int64_t right = product.getTransposeRhs() ? -1 : -2;
        unify({{0, left}, {1, right}});
        Extents extents = broadcast(rank, /*skipped=*/2);
        extents.insert(extents.end(),
                       {of({0, -3 - left}), of({1, -3 - right})});
        return extents;
      })
      .Case([&](LinearOp layer) {
        unify({{0, -1}, {1, 1}});
        return replaceAxis(
            of(0), rank - 1,
            {layer.getBias() ? unify({{1, 0}, {2, 0}}) : of({1, 0})});
      })
      .Case([&](ConvOp conv) { return inferConv(conv); })
      .Case<MaxPoolOp, AvgPoolOp>([&](auto pool) {
        return inferWindows(Window(pool, pool.getWindow()), pool.getCeilMode());
      })
      .Case<BatchNormOp, GroupNormOp, InstanceNormOp>([&](auto norm) {
        int64_t channels = norm.getChannelsLast() ? rank - 1 : 1;
        match({0, channels}, shapeOf(result)[channels]);
        return matchParameters(channels);
      })
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto norm) { return matchParameters(axisOf(norm)); })
      .Case([&](RowOp row) { return inferRows(row); })
      .Default([&](Operation *) { return inferIndexing(); });
}

void Inference::inferLoop(Operation *loop) {
  // A condition comes before the carried values, and has no extents.
  size_t skipped = isa<WhileOp>(loop) ? 1 : 0;
  MutableArrayRef<OpOperand> starts = loop->getOpOperands().drop_front(skipped);
  Block &body = loop->getRegion(0).front();
  for (auto [start, carried] :
       llvm::zip_equal(starts, body.getArguments().drop_front()))
    shapes.values[carried] = shapes.get(start);
  inferBlock(body);
  op = loop;
  for (auto [number, next, result] :
       llvm::enumerate(body.back().getOpOperands().drop_front(skipped),
                       loop->getResults())) {
    Extents extents = shapes.get(next);
    if (number < starts.size())
      for (auto [axis, extent] :
           llvm::enumerate(extents = shapes.get(starts[number])))
        match(next, static_cast<int64_t>(axis), extent);
    else
      extents.insert(extents.begin(), shapeOf(result).front());
    shapes.values[result] = extents;
  }
}

void Inference::inferBranches(IfOp branches) {
  Block &first = branches.getThenRegion().front();
  Block &second = branches.getElseRegion().front();
  inferBlock(first);
  inferBlock(second);
  op = branches;
  for (auto [result, own, other] :
       llvm::zip_equal(branches.getResults(), first.back().getOpOperands(),
                       second.back().getOpOperands())) {
    Extents extents = shapes.get(own);
    for (auto [axis, extent] : llvm::enumerate(extents))
      match(other, static_cast<int64_t>(axis), extent);
    shapes.values[result] = extents;
  }
}

void Inference::inferBlock(Block &block) {
  for (Operation &each : block.without_terminator()) {
    if (hasFailed)
      return;
    op = &each;
    if (isa<LoopOp, WhileOp>(op)) {
      inferLoop(op);
      continue;
    }
    if (auto branches = dyn_cast<IfOp>(op)) {
      inferBranches(branches);
      continue;
    }
    if (auto gradient = dyn_cast<GradientOp>(op)) {
      for (auto [source, result] :
           llvm::zip_equal(gradient.getSources(), gradient.getResults()))
        shapes.values[result] = shapes.get(source);
      continue;
    }
    if (auto size = dyn_cast<SizeOp>(op);
        size && !declared.parse(size.getExtent())) {
      hasFailed = true;
      size.emitOpError("has '")
          << size.getExtent()
          << "', which is no extent of the inputs' dimensions";
    }
    std::optional<Extents> named = readNamed();
    Extents extents = infer(named);
    for (auto [axis, extent] : llvm::enumerate(extents)) {
      extent = extent.simplify(declared.ranges);
      if (named && (*named)[axis] != extent)
        refuse((*named)[axis] + extent,
               "it does not reach the axes that 'net.dims' says");
    }
    shapes.values[op->getResult(0)] = extents;
  }
}

LogicalResult Inference::run(func::FuncOp model) {
  op = model;
  if (auto texts = model->getAttrOfType<ArrayAttr>(whenAttribute))
    for (StringRef text : texts.getAsValueRange<StringAttr>()) {
      std::optional<Extent> condition = declared.parse(text);
      if (!condition || !narrow(shapes.dims.ranges, *condition))
        return emitError(model.getLoc(), "'net.when' has '")
               << text << "', which is no condition that sizes in range meet";
      bool isPlain = Extent::parse(text) == condition;
      if (!condition->getRange(shapes.dims.ranges).isOutside(1))
        shapes.conditions.push_back(isPlain ? text.str() : condition->spell());
      for (const std::string &name : condition->listSymbols())
        if (*condition == (Extent::symbol(name) % Dims::alignment).isEqual(0))
          shapes.dims.aligned.insert(name);
    }
  for (BlockArgument input : model.getArguments()) {
    Extents &extents = shapes.values[input] =
        readExtents(declared,
                    model.getArgAttr(input.getArgNumber(), dimsAttribute),
                    shapeOf(input))
            .value_or(Extents());
    for (Extent &extent : extents)
      require(Extent(0).isAtMost(extent = extent.simplify(declared.ranges)));
  }
  inferBlock(model.front());
  op = &model.front().back();
  requireFixed(op->getOperands().drop_front(countOutputs(model)),
               "a state would have it");
  return failure(hasFailed);
}

FailureOr<SymbolicShapes> SymbolicShapes::infer(func::FuncOp model) {
  FailureOr<Dims> dims = readDeclaredDims(model);
  if (failed(dims))
    return failure();
  SymbolicShapes shapes;
  shapes.dims = *dims;
  if (failed(Inference(shapes).run(model)))
    return failure();
  return shapes;
}
