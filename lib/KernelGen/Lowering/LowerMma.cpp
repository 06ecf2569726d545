//===- LowerMma.cpp - Products of tiles -----------------------------------===//
//
// `wgmma`, `mma.sync` and FMAs all leave a thread the same accumulators, so
// nothing else depends on which of them made a tile.
//
//===----------------------------------------------------------------------===//

#include "BlockLowering.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace {
struct MmaExtents {
  explicit MmaExtents(BlockMmaOp op)
      : slabRows(op.getType().getThreadCount() / warpSize * mmaRows),
        slabs(op.getType().getRows() / slabRows), n(op.getType().getColumns()),
        k(op.getRhs().getType().getColumns()), groupColumns(n / op.getGroups()),
        slice(op.getRhs().getType().countElements(wgmmaDepthBytes)) {}

  /// A thread's first accumulator from a `column` that is a multiple of 8 on.
  int64_t locate(int64_t slab, int64_t column) const {
    return (slab * n + column) / 2;
  }

  int64_t slabRows, slabs, n, k, groupColumns;
  /// The terms that one instruction adds.
  int64_t slice;
};
} // namespace

bool BlockLowering::isAsync(BlockMmaOp op) const {
  return gpu.has(Feature::WarpgroupMma) && !op.getStrict();
}

/// Whether threads hand the left operand over word by word. No instruction
/// transposes f32 on its way out of shared memory.
static bool takesWords(BlockMmaOp op) {
  auto shared = dyn_cast<SharedType>(op.getLhs().getType());
  return !shared ||
         (shared.getStorage().isF32() && shared.getSwizzle().getTransposed());
}

/// The four words of a left operand: two adjacent groups of 8 columns of a
/// packed tile, or two rows by two columns of an f32 one.
SmallVector<Value, 4> BlockLowering::readFragment(BlockMmaOp op, int64_t slab,
                                                  int64_t k) {
  MmaExtents shape(op);
  auto readWord = [&](int64_t word) -> Value {
    if (isa<RegistersType>(op.getLhs().getType()))
      return read(op.getLhs(), (slab * shape.k + k) / 4 + word).getValue();
    const SharedTile &tile = sharedTiles.at(op.getLhs());
    AffineExpr lane = team.thread % warpSize;
    AffineExpr row = team.warp * mmaRows + lane.floorDiv(4) + word % 2 * 8 +
                     slab * shape.slabRows;
    Value element =
        load(b, tile.buffer, locate(tile, {row, lane % 4 + word / 2 * 4 + k}))
            .getValue();
    return tile.whole.getElement().isF32() ? RoundToTF32Op::create(b, element)
                                           : element;
  };
  return llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t word) {
    return Value(arith::BitcastOp::create(b, b.getI32Type(), readWord(word)));
  });
}

void BlockLowering::multiplyInWarpgroups(BlockMmaOp op, Value accumulators,
                                         bool overwrites) {
  struct Operand {
    Value start;
    int64_t swizzle, panel;
  };
  auto describe = [&](Value operand, AffineExpr row, int64_t k) {
    const SharedTile &tile = sharedTiles.at(operand);
    SwizzledAttr swizzle = tile.whole.getSwizzle();
    // Descriptors that are a constant apart share the rest of their arithmetic.
    IndexSpace::Sum start =
        b.getSpace().decompose(place(tile, {row, b.index(k)}));
    int64_t distance = std::exchange(start.constant, 0);
    Value base =
        b.slice(tile.buffer, b.getSpace().compose(start), distance + 1);
    return Operand{b.slice(base, b.index(distance), 1), swizzle.getBytes(),
                   swizzle.getTransposed()
                       ? tile.whole.getPanelLines() * swizzle.getBytes()
                       : 0};
  };

  MmaExtents shape(op);
  Factors factors = op.getFactors();
  bool isHeld = takesWords(op);
  SmallVector<SmallVector<Value, 4>> fragments;
  for (int64_t k = 0; k < shape.k && isHeld; k += shape.slice)
    for (int64_t slab : llvm::seq(shape.slabs))
      fragments.push_back(readFragment(op, slab, k));
  // Products that follow each other into the same accumulators need no fence.
  if (uncommitted.insert(accumulators) || isHeld)
    WgmmaFenceOp::create(b, overwrites ? Value() : accumulators);

  for (int64_t k = 0; k < shape.k; k += shape.slice)
    for (int64_t slab : llvm::seq(shape.slabs))
      for (int64_t group : llvm::seq<int64_t>(op.getGroups())) {
        int64_t column = group * shape.groupColumns;
        Value own = b.slice(accumulators, b.index(shape.locate(slab, column)),
                            shape.groupColumns / 2);
        Operand rhs = describe(op.getRhs(), b.index(column), k);
        if (isHeld) {
          WgmmaRegistersOp::create(
              b, own, fragments[k / shape.slice * shape.slabs + slab],
              rhs.start, rhs.swizzle, rhs.panel, overwrites && k == 0);
          continue;
        }
        Operand lhs =
            describe(op.getLhs(),
                     team.warp.floorDiv(4) * wgmmaRows + slab * shape.slabRows,
                     group * shape.k + k);
        WgmmaOp::create(b, own, lhs.start, rhs.start, lhs.swizzle, lhs.panel,
                        rhs.swizzle, rhs.panel, overwrites && k == 0,
                        factors.lhs.isUnsignedInteger(),
                        factors.rhs.isUnsignedInteger());
      }
  // The next iteration loads its words into the same registers. A warp's wait
  // also ends all its loads, so one lane can still release the stage.
  if (isHeld && isa<SharedType>(op.getLhs().getType())) {
    AsyncFenceOp::create(b);
    await(accumulators);
  }
}

/// Each lane names the corner of one of four matrices, which have 8 rows by 16
/// bytes along K.
SmallVector<Value, 4>
BlockLowering::loadFragments(Value operand, AffineExpr row, AffineExpr k) {
  const SharedTile &tile = sharedTiles.at(operand);
  bool isTransposed = tile.whole.getSwizzle().getTransposed();
  Index line{row, k};
  line[isTransposed ? 1 : 0] = line[isTransposed ? 1 : 0] + team.thread % 8;
  Value loaded =
      LoadMatricesOp::create(b, VectorType::get(4, b.getI32Type()), tile.buffer,
                             b.materialize(locate(tile, line)), isTransposed);
  return llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t number) {
    Value word = vector::ExtractOp::create(b, loaded, number);
    if (!tile.whole.getElement().isF32())
      return word;
    word = RoundToTF32Op::create(
        b, arith::BitcastOp::create(b, b.getF32Type(), word));
    return Value(arith::BitcastOp::create(b, b.getI32Type(), word));
  });
}

void BlockLowering::multiplyInWarps(BlockMmaOp op, Value accumulators) {
  MmaExtents shape(op);
  Factors factors = op.getFactors();
  AffineExpr odd = team.thread.floorDiv(8) % 2;
  AffineExpr late = team.thread.floorDiv(16) % 2;
  auto getRows = [&](int64_t slab, int64_t k) {
    if (takesWords(op))
      return readFragment(op, slab, k);
    return loadFragments(op.getLhs(),
                         team.warp * mmaRows + odd * 8 + slab * shape.slabRows,
                         late * (shape.slice / 2) + k);
  };
  for (int64_t k = 0; k < shape.k; k += shape.slice) {
    SmallVector<SmallVector<Value, 4>> rows;
    SmallVector<Value, 4> pair;
    for (int64_t column = 0; column < shape.n; column += 8) {
      if (column % shape.groupColumns == 0)
        rows = llvm::map_to_vector(llvm::seq(shape.slabs), [&](int64_t slab) {
          return getRows(slab, column / shape.groupColumns * shape.k + k);
        });
      if (column % 16 == 0)
        pair = loadFragments(op.getRhs(),
                             late * (column + 8 < shape.n ? 8 : 0) + column,
                             odd * (shape.slice / 2) + k);
      for (int64_t slab : llvm::seq(shape.slabs)) {
        SmallVector<Value, 4> words = rows[slab];
        llvm::append_range(words, ArrayRef(pair).slice(column % 16 / 4, 2));
        MmaOp::create(
            b, b.slice(accumulators, b.index(shape.locate(slab, column)), 4),
            words, factors.lhs,
            factors.rhs == factors.lhs ? nullptr : TypeAttr::get(factors.rhs));
      }
    }
  }
}

/// Lanes that need the same line get it in one broadcast.
void BlockLowering::multiplyWithFmas(BlockMmaOp op, Value accumulators) {
  MmaExtents shape(op);
  const SharedTile &lhs = sharedTiles.at(op.getLhs());
  const SharedTile &rhs = sharedTiles.at(op.getRhs());
  ArrayRef<SafeIndex> own = listElements(op.getType());
  int64_t chunk = rhs.whole.countElements(vectorBytes);
  b.loop(shape.k / chunk, 1, [&](AffineExpr iteration) {
    Reader rows(b, lhs.buffer, false);
    Reader columns(b, rhs.buffer, false);
    for (int64_t inSlab : llvm::seq(shape.n / 2))
      for (int64_t slab : llvm::seq(shape.slabs)) {
        int64_t number = shape.locate(slab, 0) + inSlab;
        int64_t group = 2 * inSlab / shape.groupColumns;
        AffineExpr k = iteration * chunk;
        AffineExpr column = locate(rhs, {own[number].index[1], k});
        Scalar sum = load(b, accumulators, b.index(number));
        for (int64_t term : llvm::seq(chunk)) {
          Scalar activation = rows.read(
              locate(lhs, {own[number].index[0], k + group * shape.k + term}));
          sum = fma(activation, columns.read(column + term), sum);
        }
        store(b, accumulators, Write{b.index(number), sum});
      }
  });
}

static bool isZeros(Value tile) {
  while (auto stage = tile.getDefiningOp<TakeOp>())
    tile = stage.getBody()->back().getOperand(
        cast<OpResult>(tile).getResultNumber());
  return tile.getDefiningOp<BlockZerosOp>() != nullptr;
}

void BlockLowering::lower(BlockMmaOp op) {
  auto isUnrounded = [](Value operand) {
    auto type = dyn_cast<SharedType>(operand.getType());
    return type && type.getElement().isF32();
  };
  if (isAsync(op) && (isUnrounded(op.getLhs()) || isUnrounded(op.getRhs()))) {
    fail(op)
        << "needs tiles of tf32, since wgmma would cut f32 off, not round it";
    return;
  }
  // `wgmma` can start from zero, which saves clearing its registers.
  bool overwrites = isAsync(op) && isZeros(op.getAddend());
  Value accumulators =
      overwrites ? AccumulatorOp::create(
                       b, getBufferType(op.getType().getRegisterCount(),
                                        op.getType().getElement(), Registers))
                 : takeBuffer(op.getAddendMutable());
  if (!isAsync(op))
    await(accumulators);
  if (op.getStrict())
    multiplyWithFmas(op, accumulators);
  else if (isAsync(op))
    multiplyInWarpgroups(op, accumulators, overwrites);
  else
    multiplyInWarps(op, accumulators);
  registerTiles[op] = {{}, accumulators};
}
