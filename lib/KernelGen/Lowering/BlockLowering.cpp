//===- BlockLowering.cpp - Indices, scalars and control flow --------------===//

#include "BlockLowering.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

BlockLowering::BlockLowering(FuncOp source, FuncOp target)
    : source(source), gpu(getTarget(source)), b(target),
      emitter(b, *source.getBody(), source.getInvariant().value_or(ShapeRef())),
      hasWaited(source.getOps<BlockWaitOp>().empty()) {
  b.setGrid(source.getBlocks(), source.getThreads(), source.getCluster());
}

void BlockLowering::lowerDeclarations() {
  for (Operation &op : *source.getBody()) {
    b.setLoc(op.getLoc());
    TypeSwitch<Operation *>(&op).Case<PipelineOp, BlockAllocOp>(
        [&](auto declaration) { lower(declaration); });
  }
}

LogicalResult BlockLowering::run() {
  // Whatever else a block does first delays its first copy.
  lowerDeclarations();
  warp = b.bind(WarpIdOp::create(b), source.getThreads() / warpSize);
  team = {source.getThreads(), b.getThreadId(), warp, nullptr};
  Block &body = *source.getBody();
  Block *prefetches = nullptr;
  if (!body.getOps<DescriptorOp>().empty())
    b.when(b.isAtLeast(warp, team.threads / warpSize - 1),
           [&] { b.inOneLane([&] { prefetches = b.getInsertionBlock(); }); });
  if (!pipelines.empty())
    b.barrier();
  if (llvm::any_of(llvm::make_second_range(pipelines),
                   [](const PipelineState &each) { return each.blocks > 1; }))
    b.clusterBarrier();
  if (hasWaited)
    b.waitForInputs();
  lowerBody(body);
  settle();
  if (hasFailed)
    return failure();

  // Only now are the tensor maps known.
  if (prefetches) {
    b.setInsertionPointToStart(prefetches);
    for (uint32_t map : llvm::seq(b.getFunc().getTensorMaps().size()))
      PrefetchMapOp::create(b, map);
  }
  return b.finish();
}

InFlightDiagnostic BlockLowering::fail(Operation *op) {
  hasFailed = true;
  return op->emitOpError();
}

void BlockLowering::lowerBody(Block &body) {
  for (Operation &op : body)
    if (!hasFailed && !op.hasTrait<OpTrait::IsTerminator>())
      lowerOp(&op);
}

/// Checks what depends on where `op` stands.
bool BlockLowering::checkOp(Operation *op) {
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (auto tile = dyn_cast<RegistersType>(type);
          tile && tile.getThreadCount() != team.threads && !hasFailed)
        fail(op) << "has a tile for " << tile.getThreadCount()
                 << " threads, in a team of " << team.threads;
  auto isVariant = [&](Value operand) {
    return isa<TensorType, DescriptorType>(operand.getType()) &&
           !emitter.isInvariant(operand);
  };
  if (!hasWaited &&
      isa<BlockLoadOp, BlockReadOp, BlockStoreOp, BlockCopyOp,
          BlockBulkStoreOp>(op) &&
      llvm::any_of(op->getOperands(), isVariant))
    fail(op) << "comes before tile.block.wait, so it may only read invariant "
                "arguments";
  return !hasFailed;
}

void BlockLowering::lowerOp(Operation *op) {
  if (!checkOp(op))
    return;
  b.setLoc(op->getLoc());
  TypeSwitch<Operation *>(op)
      .Case<AssumeOp, scf::IfOp, scf::ForOp, BlockZerosOp, BlockPackOp,
            BlockMapOp, BlockReduceOp, BlockSummarizeOp, BlockExtractOp,
            BlockPermuteOp, BlockWindowOp, BlockTransposeOp, BlockSyncOp,
            BlockConvertOp, BlockLoadOp, BlockReadOp, BlockStoreOp, BlockCopyOp,
            BlockPrefetchOp, BlockBulkStoreOp, BlockMmaOp, SpecializeOp,
            ProduceOp, ConsumeOp, TakeOp, BlockClusterReduceOp>(
          [&](auto known) { lower(known); })
      .Case([&](BlockWaitOp) {
        hasWaited = true;
        b.waitForInputs();
      })
      // A tensor costs nothing until some of its elements are asked for.
      .Case<tile::ViewOp, CompactOp, DescriptorOp>([](auto) {})
      // `lowerDeclarations` has seen to these.
      .Case<PipelineOp, BlockAllocOp>([](auto) {})
      .Default([&](Operation *) {
        if (!isPointwise(op) && !raiseToIndex(op))
          lowerScalar(op);
      });
}

//===----------------------------------------------------------------------===//
// Indices and scalars
//===----------------------------------------------------------------------===//

/// Keeps the result of `op` as an expression, if it is affine in known indices.
bool BlockLowering::raiseToIndex(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger(32))
    return false;
  AffineExpr expr;
  if (isa<BlockIdOp>(op))
    expr = b.getBlockId();
  if (auto constant = dyn_cast<arith::ConstantIntOp>(op))
    expr = b.index(constant.value());
  if (op->getNumOperands() == 2) {
    AffineExpr lhs = indices.lookup(op->getOperand(0));
    AffineExpr rhs = indices.lookup(op->getOperand(1));
    if (!lhs || !rhs)
      return false;
    auto constant = dyn_cast<AffineConstantExpr>(rhs);
    bool divides = constant && constant.getValue() > 0 &&
                   b.getSpace().getRange(lhs).min >= 0;
    if (isa<arith::AddIOp>(op))
      expr = lhs + rhs;
    else if (isa<arith::SubIOp>(op))
      expr = lhs - rhs;
    else if (isa<arith::MulIOp>(op) &&
             (constant || isa<AffineConstantExpr>(lhs)))
      expr = lhs * rhs;
    else if (isa<arith::DivUIOp>(op) && divides)
      expr = lhs.floorDiv(rhs);
    else if (isa<arith::RemUIOp>(op) && divides)
      expr = lhs % rhs;
  }
  // What may wrap around is data, and no index.
  if (!expr || !fitsWord(b.getSpace().getRange(expr)))
    return false;
  indices[op->getResult(0)] = b.getSpace().simplify(expr);
  return true;
}

void BlockLowering::lowerScalar(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrFloat(); };
  if (op->getNumRegions() > 0 ||
      !llvm::all_of(op->getOperandTypes(), isScalar) ||
      !llvm::all_of(op->getResultTypes(), isScalar)) {
    fail(op) << "cannot be used at block level";
    return;
  }
  // A mask often turns out to be true for all of a register's elements.
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && compare.getPredicate() == arith::CmpIPredicate::ult)
    if (std::optional<int64_t> limit = getConstantIntValue(compare.getRhs());
        AffineExpr index = limit ? indices.lookup(compare.getLhs()) : nullptr)
      if (b.getSpace().getRange(index).isWithin(*limit)) {
        scalars[compare] = Scalar::constant(b, b.getI1Type(), 1).getValue();
        return;
      }
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, getScalar(operand).getValue());
  for (auto [result, copy] : llvm::zip_equal(
           op->getResults(), b.clone(*op, operands)->getResults())) {
    // A map's body is lowered once for each register.
    indices.erase(result);
    scalars[result] = copy;
  }
}

void BlockLowering::lower(AssumeOp op) {
  auto limit = static_cast<int64_t>(op.getLimit());
  AffineExpr known = indices.lookup(op.getValue());
  indices[op] = known && b.getSpace().getRange(known).isWithin(limit)
                    ? known
                    : b.bind(getScalar(op.getValue()).getValue(), limit);
}

AffineExpr BlockLowering::getIndex(Value value) {
  if (AffineExpr index = indices.lookup(value))
    return index;
  if (!std::exchange(hasFailed, true))
    emitError(value.getLoc(), "this is used as an index, but has no known "
                              "range; give it one with tile.assume");
  return b.index(0);
}

Index BlockLowering::getIndex(ValueRange values) {
  return llvm::map_to_vector<6>(values,
                                [&](Value value) { return getIndex(value); });
}

Scalar BlockLowering::getScalar(Value value) {
  AffineExpr index = indices.lookup(value);
  return {b, index ? b.materialize(index) : scalars.at(value)};
}

AffineExpr BlockLowering::bound(AffineExpr position, int64_t extent,
                                Conditions &inside) {
  Bounded bounded = b.bound(position, extent);
  if (bounded.inside)
    inside.push_back(bounded.inside.getValue());
  return bounded.index;
}

Scalar BlockLowering::join(const Conditions &conditions) {
  Scalar all;
  for (Value condition : conditions)
    all = both(all, {b, condition});
  return all;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void BlockLowering::syncTeam() {
  if (!team.barrier)
    b.barrier();
  else if (team.threads > 1)
    GroupBarrierOp::create(b, b.materialize(team.barrier), team.threads);
}

void BlockLowering::inOneThread(function_ref<void()> body) {
  if (team.threads == 1)
    return body();
  b.when(b.isBelow(team.warp, 1), [&] { b.inOneLane(body); });
}

/// Whether `side` neither starts a product nor has to wait for all of them.
static bool onlyComputes(Block &side) {
  return llvm::all_of(side, [](Operation &op) {
    return isa<BlockMapOp, BlockLoadOp>(op) ||
           (isPure(&op) && op.getNumRegions() == 0);
  });
}

/// Gives the registers of all the tiles that `side` yields.
Scalars BlockLowering::lowerSide(Block &side) {
  lowerBody(side);
  if (!onlyComputes(side))
    settle();
  Scalars values;
  for (Value tile : side.back().getOperands())
    if (!hasFailed)
      values.append(read(tile));
  return values;
}

void BlockLowering::lower(scf::IfOp op) {
  size_t registers = 0;
  for (Type type : op.getResultTypes()) {
    auto tile = dyn_cast<RegistersType>(type);
    if (!tile || !tile.getElement().isF32()) {
      fail(op) << "can give only tiles of f32 at block level";
      return;
    }
    registers += tile.getRegisterCount();
  }
  // Both sides must leave the same products under way.
  for (Region &side : op->getRegions())
    if (!side.empty() && !onlyComputes(side.front()))
      settle();
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (Value buffer = registerTiles.lookup(use->get()).buffer)
      await(buffer);
  });

  Scalar condition = getScalar(op.getCondition());
  auto onTrue = [&] { return lowerSide(*op.thenBlock()); };
  auto onFalse = [&] { return lowerSide(*op.elseBlock()); };
  if (registers == 0)
    return b.when(condition, onTrue,
                  op.elseBlock() ? onFalse : function_ref<void()>());
  Scalars values =
      b.branch(condition, b.getF32Type(), registers, onTrue, onFalse);
  ArrayRef<Scalar> rest = values;
  for (Value tile : op.getResults()) {
    int64_t count = cast<RegistersType>(tile.getType()).getRegisterCount();
    registerTiles[tile] = {Scalars(rest.take_front(count))};
    rest = rest.drop_front(count);
  }
}

Scalars BlockLowering::repeat(AffineExpr count, Scalars carried,
                              KernelBuilder::LoopBody body) {
  // An earlier iteration may have written what this one reads.
  readers.clear();
  return b.loop(count, std::move(carried), body);
}

static SmallVector<Value> listScalars(ValueRange values) {
  return llvm::filter_to_vector(
      values, [](Value value) { return value.getType().isIntOrFloat(); });
}

void BlockLowering::lower(scf::ForOp op) {
  std::optional<int64_t> step = getConstantIntValue(op.getStep());
  if (!step || *step < 1 ||
      !llvm::all_of(
          op.getResultTypes(),
          [](Type type) {
            return type.isIntOrFloat() || isa<RegistersType>(type);
          })) {
    fail(op) << "needs a constant step at block level, and may carry only "
                "tiles and scalars";
    return;
  }
  auto getAll = [&](ValueRange values) {
    return llvm::map_to_vector(listScalars(values),
                               [&](Value value) { return getScalar(value); });
  };
  auto setAll = [&](ValueRange values, const Scalars &own) {
    for (auto [value, scalar] : llvm::zip_equal(listScalars(values), own))
      scalars[value] = scalar.getValue();
  };
  AffineExpr first = getIndex(op.getLowerBound());
  AffineExpr count = (getIndex(op.getUpperBound()) - first).ceilDiv(*step);
  settle();
  startCarrying(op.getInitArgsMutable(), op.getRegionIterArgs(),
                op.getResults());
  setAll(op.getResults(),
         repeat(count, getAll(op.getInitArgs()),
                [&](AffineExpr iteration, const Scalars &carried) {
                  indices[op.getInductionVar()] = first + iteration * *step;
                  setAll(op.getRegionIterArgs(), carried);
                  lowerBody(*op.getBody());
                  settle();
                  if (hasFailed)
                    return carried;
                  carry(op.getYieldedValues(), op.getRegionIterArgs());
                  return getAll(op.getYieldedValues());
                }));
}
