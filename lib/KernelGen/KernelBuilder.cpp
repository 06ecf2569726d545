//===- KernelBuilder.cpp - A typed builder of a kernel's program ----------===//

#include "KernelBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;

Scalar ferrule::both(Scalar a, Scalar b) {
  if (a && b)
    return a & b;
  return a ? a : b;
}

Scalar ferrule::selectIf(Scalar condition, Scalar onTrue, double otherwise) {
  return condition ? select(condition, onTrue, onTrue.like(otherwise)) : onTrue;
}

KernelBuilder::KernelBuilder(tile::FuncOp func)
    : ImplicitLocOpBuilder(atBlockEnd(func.getLoc(), func.getBody())),
      func(func), space(func.getContext()), dims(net::getDims(func)) {}

LogicalResult KernelBuilder::finish() {
  if (overflowed)
    return mlir::emitError(func.getLoc(),
                           "an index here can reach 2^31, which only the "
                           "offsets in a tensor of a fixed size may");
  IRRewriter rewriter(getContext());
  (void)runRegionDCE(rewriter, func.getRegion());
  return success();
}

void KernelBuilder::setGrid(int64_t blocks, int64_t threads, int64_t cluster) {
  overflowed |= !llvm::isInt<32>(blocks);
  func.setBlocks(blocks);
  func.setThreads(threads);
  func.setCluster(cluster);
  block = track(tile::BlockIdOp::create(*this), blocks);
  thread = track(tile::ThreadIdOp::create(*this), threads);
}

void KernelBuilder::trigger() {
  if (net::getTarget(func).has(Feature::ProgrammaticLaunch))
    tile::GridTriggerOp::create(*this);
  hasTriggered = true;
}

void KernelBuilder::waitForInputs() {
  if (!net::getTarget(func).has(Feature::ProgrammaticLaunch))
    return;
  tile::GridWaitOp::create(*this);
  // Triggering only now keeps the graph from running more than one launch
  // ahead, and filling the GPU with blocks that can only wait.
  if (!hasTriggered)
    tile::GridTriggerOp::create(*this);
}

Value KernelBuilder::allocateShared(int64_t size, Type element,
                                    int64_t alignment) {
  tile::SharedAllocator shared(func.getSharedBytes());
  int64_t offset = shared.allocate(size * net::bytesOf(element), alignment);
  func.setSharedBytes(shared.getSize());
  return tile::SharedOp::create(
      *this, tile::getBufferType(size, element, tile::Shared), offset);
}

Value KernelBuilder::slice(Value buffer, AffineExpr start, int64_t size) {
  return tile::SliceOp::create(*this,
                               cast<MemRefType>(buffer.getType()).clone(size),
                               buffer, materialize(start));
}

Value KernelBuilder::inBlock(Value buffer, AffineExpr rank) {
  auto type = cast<MemRefType>(buffer.getType());
  return tile::ClusterMapOp::create(*this,
                                    tile::getBufferType(type.getNumElements(),
                                                        type.getElementType(),
                                                        tile::ClusterShared),
                                    buffer, materialize(rank));
}

uint32_t KernelBuilder::addMap(tile::TensorMapAttr map) {
  auto maps = llvm::to_vector_of<Attribute>(func.getTensorMaps());
  size_t number = llvm::find(maps, map) - maps.begin();
  if (number == maps.size())
    maps.push_back(map);
  func.setMapsAttr(getArrayAttr(maps));
  return number;
}

bool KernelBuilder::isVisible(Value value) {
  // Ops are only ever appended, so whatever an enclosing region holds is above.
  return value &&
         value.getParentRegion()->isAncestor(getInsertionBlock()->getParent());
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

AffineExpr KernelBuilder::bind(Value value, int64_t extent) {
  // Lowering will need the range again.
  if (func.isBlockLevel())
    value = tile::AssumeOp::create(*this, value, extent);
  return track(value, extent);
}

AffineExpr KernelBuilder::track(Value value, int64_t extent) {
  overflowed |= value.getType().isInteger(32) && !llvm::isInt<32>(extent);
  AffineExpr dim = space.addDim(extent);
  if (isa<AffineDimExpr>(dim))
    values[dim] = value;
  return dim;
}

Value KernelBuilder::integer(int64_t value) {
  Value &constant = values[index(value)];
  if (!constant) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(func.getBody());
    constant = arith::ConstantIntOp::create(*this, value,
                                            llvm::isInt<32>(value) ? 32 : 64);
  }
  return constant;
}

Value KernelBuilder::resize(Value value, bool isWide) {
  // Block-level ops are lowered by reading their indices back.
  overflowed |= isWide && func.isBlockLevel();
  return Scalar(*this, value)
      .convertTo(getIntegerType(isWide ? 64 : 32))
      .getValue();
}

template <typename Op, typename... Flags>
Value KernelBuilder::calculate(Interval range, Value a, Value b,
                               Flags... flags) {
  bool isWide = !fitsWord(range) || a.getType().isInteger(64) ||
                b.getType().isInteger(64);
  a = resize(a, isWide);
  return resize(createOrFold<Op>(a, resize(b, isWide), flags...),
                !fitsWord(range));
}

Value KernelBuilder::evaluate(const IndexSpace::Atom &atom) {
  if (Value known = values.lookup(atom.expr); isVisible(known))
    return known;
  Value dividend = evaluate(atom.operand);
  Value divisor = integer(atom.divisor);
  Value value = atom.kind == AffineExprKind::Mod
                    ? calculate<arith::RemUIOp>(atom.range, dividend, divisor)
                    : calculate<arith::DivUIOp>(atom.range, dividend, divisor);
  return values[atom.expr] = value;
}

Value KernelBuilder::evaluate(IndexSpace::Sum sum) {
  if (sum.terms.empty())
    return integer(sum.constant);
  AffineExpr expr = space.compose(sum);
  if (Value known = values.lookup(expr); isVisible(known))
    return known;
  Interval range = sum.getRange();

  // Peel the constant, or else the last term. Neighbouring elements then share
  // all but the last addition, which becomes part of the address.
  constexpr auto exact = arith::IntegerOverflowFlags::nsw;
  Value value;
  if (int64_t constant = std::exchange(sum.constant, 0)) {
    Value rest = evaluate(sum);
    value = calculate<arith::AddIOp>(range, rest, integer(constant), exact);
  } else if (sum.terms.size() > 1) {
    IndexSpace::Term last = sum.terms.pop_back_val();
    Value rest = evaluate(sum);
    value = calculate<arith::AddIOp>(range, rest, evaluate({{last}, 0}), exact);
  } else {
    auto [atom, factor] = sum.terms.front();
    value = evaluate(*atom);
    if (factor != 1)
      value = calculate<arith::MulIOp>(range, value, integer(factor), exact);
  }
  return values[expr] = value;
}

Value KernelBuilder::materialize(AffineExpr expr) {
  IndexSpace::Sum sum = space.decompose(expr);
  overflowed |= !fitsWord(sum.getRange());
  return resize(evaluate(sum), /*isWide=*/false);
}

std::pair<Value, Value> KernelBuilder::reach(Value buffer, AffineExpr offset,
                                             int64_t count) {
  IndexSpace::Sum sum = space.decompose(offset);
  if (fitsWord(sum.getRange()))
    return {buffer, materialize(offset)};
  Value part = tile::FarSliceOp::create(
      *this, cast<MemRefType>(buffer.getType()).clone(count), buffer,
      resize(evaluate(sum), /*isWide=*/true));
  return {part, integer(0)};
}

SmallVector<Value> KernelBuilder::materialize(net::IndexRef index) {
  return llvm::map_to_vector(
      index, [&](AffineExpr position) { return materialize(position); });
}

AffineExpr KernelBuilder::exclusiveOr(AffineExpr a, AffineExpr b,
                                      int64_t extent) {
  a = space.simplify(a);
  b = space.simplify(b);
  if (a == 0 || b == 0)
    return a + b;
  if (AffineExpr known = exclusiveOrs.lookup({a, b});
      known && isVisible(values.lookup(known)))
    return known;
  Value first = materialize(a);
  return exclusiveOrs[{a, b}] =
             bind(createOrFold<arith::XOrIOp>(first, materialize(b)), extent);
}

Scalar KernelBuilder::computeNow(Scalar number) {
  // Each lane takes its own bits from a shuffle, which is never moved.
  return shuffle(number, 0);
}

Scalar KernelBuilder::shuffle(Scalar value, int64_t mask) {
  if (value.isFloat())
    return {*this, tile::ShuffleOp::create(*this, value.getValue(), mask)};
  Type type = value.getValue().getType();
  auto shuffleLow = [&](Scalar bits) {
    Scalar word = bits.convertTo(getI32Type());
    return shuffle(word.reinterpret(), mask).reinterpret().convertTo(type);
  };
  Scalar low = shuffleLow(value);
  if (type.isInteger(32))
    return low;
  Scalar high = shuffleLow(value.apply<arith::ShRUIOp>(value.like(32)));
  high = high.apply<arith::ShLIOp>(value.like(32));
  return high.apply<arith::OrIOp>(low & UINT32_MAX);
}

Scalar KernelBuilder::isBelow(AffineExpr expr, int64_t limit) {
  if (space.getRange(expr).isWithin(limit))
    return {};
  // Compared as unsigned, a negative index is not below anything either.
  Value value = evaluate(space.decompose(expr));
  bool isWide = value.getType().isInteger(64) || !llvm::isInt<32>(limit);
  value = resize(value, isWide);
  return {*this, createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, value,
                                             resize(integer(limit), isWide))};
}

Scalar KernelBuilder::isAtLeast(AffineExpr expr, int64_t least) {
  int64_t most = space.getRange(expr).max;
  return isBelow(most - expr, std::max<int64_t>(most + 1 - least, 0));
}

Bounded KernelBuilder::bound(AffineExpr expr, int64_t extent) {
  IndexSpace::Sum sum = space.decompose(expr);
  expr = space.compose(sum);
  if (sum.getRange().isWithin(extent))
    return {expr, {}};
  if (sum.getRange().isOutside(extent))
    return {index(0), Scalar::constant(*this, getI1Type(), 0)};

  // Bound whole runs of indices at once, so that they stay adjacent.
  int64_t run = extent;
  for (IndexSpace::Term term : sum.terms)
    run = std::gcd(run, term.factor);
  if (run > 1) {
    Bounded runs = bound(expr.floorDiv(run), extent / run);
    return {space.simplify(runs.index * run + expr % run), runs.inside};
  }

  Bounded known = bounds.lookup({expr, extent});
  if (isVisible(known.inside.getValue()))
    return known;
  Scalar inside = isBelow(expr, extent);
  bool isWide = !llvm::isInt<32>(extent);
  Value value = resize(evaluate(sum), isWide);
  Value safe = arith::SelectOp::create(*this, inside.getValue(), value,
                                       resize(integer(0), isWide));
  return bounds[{expr, extent}] = {bind(safe, extent), inside};
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

SmallVector<Value> KernelBuilder::unwrap(ArrayRef<Scalar> scalars) {
  return llvm::map_to_vector(scalars,
                             [](Scalar scalar) { return scalar.getValue(); });
}

Scalars KernelBuilder::wrap(ValueRange raw) {
  return llvm::map_to_vector(raw,
                             [&](Value value) { return Scalar(*this, value); });
}

Scalars KernelBuilder::loop(int64_t count, int64_t unrollLimit, Scalars carried,
                            LoopBody body) {
  if (count <= std::max<int64_t>(unrollLimit, 1)) {
    for (int64_t iteration : llvm::seq(count))
      carried = body(index(iteration), carried);
    return carried;
  }
  return loop(index(count), carried, body);
}

Scalars KernelBuilder::loop(AffineExpr count, Scalars carried, LoopBody body) {
  Interval range = space.getRange(count);
  if (range.max <= 0)
    return carried;
  if (range.min == 1 && range.max == 1)
    return body(index(0), carried);
  Value first = integer(0);
  Value end = materialize(count);
  auto op = scf::ForOp::create(*this, first, end, integer(1), unwrap(carried),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Scalars next = body(track(op.getInductionVar(), range.max),
                      wrap(op.getRegionIterArgs()));
  scf::YieldOp::create(*this, unwrap(next));
  return wrap(op.getResults());
}

void KernelBuilder::loop(int64_t count, int64_t unrollLimit,
                         function_ref<void(AffineExpr)> body) {
  loop(count, unrollLimit, {}, [&](AffineExpr iteration, const Scalars &) {
    body(iteration);
    return Scalars();
  });
}

void KernelBuilder::loop(AffineExpr count, int64_t unrollLimit,
                         function_ref<void(AffineExpr)> body) {
  Interval range = space.getRange(count);
  if (range.min == range.max || range.max <= 0)
    return loop(std::max<int64_t>(range.max, 0), unrollLimit, body);
  loop(count, Scalars(), [&](AffineExpr iteration, const Scalars &) {
    body(iteration);
    return Scalars();
  });
}

void KernelBuilder::when(Scalar condition, function_ref<void()> body,
                         function_ref<void()> otherwise) {
  if (!condition)
    return body();
  auto op = scf::IfOp::create(*this, condition.getValue(),
                              static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  body();
  if (!otherwise)
    return;
  setInsertionPointToStart(op.elseBlock());
  otherwise();
}

Scalars KernelBuilder::branch(Scalar condition, Type type, size_t count,
                              function_ref<Scalars()> onTrue,
                              function_ref<Scalars()> onFalse) {
  auto op = scf::IfOp::create(*this, SmallVector<Type>(count, type),
                              condition.getValue(), true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  scf::YieldOp::create(*this, unwrap(onTrue()));
  setInsertionPointToStart(op.elseBlock());
  scf::YieldOp::create(*this, unwrap(onFalse()));
  return wrap(op.getResults());
}
