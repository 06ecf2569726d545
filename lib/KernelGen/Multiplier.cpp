//===- Multiplier.cpp - From the stages into sums -------------------------===//

#include "GemmParts.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

Multiplier::Multiplier(KernelBuilder &builder, const GemmLayout &layout,
                       GemmThread thread)
    : b(builder), layout(layout), thread(thread),
      sums(AccumulatorOp::create(b, getBufferType(layout.slabs * layout.sums,
                                                  b.getF32Type(), Registers))) {
}

void Multiplier::clear() {
  for (int64_t number : llvm::seq(layout.slabs * layout.sums))
    store(b, sums, Write{b.index(number), b.number(0)});
}

void Multiplier::add(Value lhs, Value rhs) {
  if (layout.schedule.getStrict())
    addWithFmas(lhs, rhs);
  else if (layout.multipliesAsync())
    addInWarpgroups(lhs, rhs);
  else
    addInWarps(lhs, rhs);
}

void Multiplier::finish() {
  if (layout.multipliesAsync())
    WgmmaWaitOp::create(b, sums, 0);
}

void Multiplier::addInWarpgroups(Value lhs, Value rhs) {
  auto locateCorner = [&](const StagedOperand &operand, Value buffer,
                          AffineExpr first, int64_t line, int64_t depth) {
    const SharedMatrix &matrix = operand.matrix;
    int64_t pitch = operand.isTransposed ? matrix.height : matrix.width;
    int64_t distance =
        line * pitch + depth * (operand.isTransposed ? matrix.width : 1);
    return b.slice(b.slice(buffer, first * pitch, distance + 1),
                   b.index(distance), 1);
  };
  auto getPanelBytes = [](const StagedOperand &operand) {
    return operand.isTransposed
               ? operand.matrix.height * operand.matrix.getLineBytes()
               : 0;
  };

  WgmmaFenceOp::create(b, sums);
  int64_t bundle = layout.problem.bundle;
  int64_t slice = wgmmaDepthBytes / layout.lhs.matrix.elementBytes;
  const std::optional<Patches> &patches = layout.problem.patches;
  for (auto [tap, shift] :
       llvm::enumerate(patches ? patches->shifts : Shape{0}))
    for (int64_t depth = 0; depth < layout.schedule.getDepth(); depth += slice)
      for (int64_t part : llvm::seq(layout.slabs * bundle)) {
        int64_t group = part % bundle;
        Value own = b.slice(sums, b.index(part * layout.sums / bundle),
                            layout.sums / bundle);
        Value rows = locateCorner(layout.lhs, lhs, getFirstRow(0),
                                  part / bundle * wgmmaRows + shift,
                                  group * layout.schedule.getDepth() + depth);
        Value columns =
            locateCorner(layout.rhs, rhs, b.index(0),
                         (static_cast<int64_t>(tap) * bundle + group) * 2 *
                             layout.sums / bundle,
                         depth);
        WgmmaOp::create(b, own, rows, columns, layout.lhs.matrix.getLineBytes(),
                        getPanelBytes(layout.lhs),
                        layout.rhs.matrix.getLineBytes(),
                        getPanelBytes(layout.rhs));
      }
  WgmmaCommitOp::create(b);
  WgmmaWaitOp::create(b, sums, 1);
}

/// Each lane names the corner of one of four matrices, which have 8 lines by 16
/// bytes of depth.
SmallVector<Value, 4> Multiplier::loadFragments(const StagedOperand &operand,
                                                Value buffer, AffineExpr line,
                                                AffineExpr depth) {
  const SharedMatrix &matrix = operand.matrix;
  AffineExpr row = thread.lane % 8;
  AffineExpr offset =
      operand.isTransposed
          ? line.floorDiv(matrix.width) * (matrix.height * matrix.width) +
                locate(b, matrix, depth + row, line % matrix.width)
          : locate(b, matrix, line + row, depth);
  Value loaded =
      LoadMatricesOp::create(b, VectorType::get(4, b.getI32Type()), buffer,
                             b.materialize(offset), operand.isTransposed);
  return llvm::map_to_vector<4>(llvm::seq<int64_t>(4), [&](int64_t number) {
    Value word = vector::ExtractOp::create(b, loaded, number);
    if (!operand.isAsync || !layout.problem.element.isF32())
      return word;
    word = RoundToTF32Op::create(
        b, arith::BitcastOp::create(b, b.getF32Type(), word));
    return Value(arith::BitcastOp::create(b, b.getI32Type(), word));
  });
}

/// A warp has the same sums as its part of a warpgroup would.
void Multiplier::addInWarps(Value lhs, Value rhs) {
  int64_t chunk = layout.lhs.matrix.getChunk();
  int64_t columns = layout.schedule.getColumns();
  AffineExpr odd = thread.lane.floorDiv(8) % 2;
  AffineExpr late = thread.lane.floorDiv(16);
  for (int64_t depth = 0; depth < layout.schedule.getDepth();
       depth += 2 * chunk) {
    auto rows = llvm::map_to_vector(llvm::seq(layout.slabs), [&](int64_t slab) {
      return loadFragments(layout.lhs, lhs,
                           getFirstRow(slab) + thread.warp % 4 * 16 + odd * 8,
                           late * chunk + depth);
    });
    SmallVector<Value, 4> pair;
    for (int64_t column = 0; column < columns; column += 8) {
      if (column % 16 == 0)
        pair = loadFragments(layout.rhs, rhs,
                             late * (column + 8 < columns ? 8 : 0) + column,
                             odd * chunk + depth);
      for (int64_t slab : llvm::seq(layout.slabs)) {
        SmallVector<Value, 4> words = rows[slab];
        llvm::append_range(words, ArrayRef(pair).slice(column % 16 / 4, 2));
        MmaOp::create(
            b, b.slice(sums, b.index(slab * layout.sums + column / 2), 4),
            words, layout.problem.element);
      }
    }
  }
}

/// A thread has the same sums as on the tensor cores, and so shares their
/// drains. Lanes that need the same line get it in one broadcast.
void Multiplier::addWithFmas(Value lhs, Value rhs) {
  int64_t chunk = layout.lhs.matrix.getChunk();
  b.loop(layout.schedule.getDepth() / chunk, 1, [&](AffineExpr pass) {
    Reader rows(b, lhs, false);
    Reader columns(b, rhs, false);
    for (int64_t number : llvm::seq(layout.sums))
      for (int64_t slab : llvm::seq(layout.slabs)) {
        int64_t group = number * layout.problem.bundle / layout.sums;
        AffineExpr row = locate(
            b, layout.lhs.matrix, getFirstRow(slab) + thread.getRow(number),
            pass * chunk + group * layout.schedule.getDepth());
        AffineExpr column = locate(b, layout.rhs.matrix,
                                   thread.getColumn(number), pass * chunk);
        Scalar sum = get(slab, number);
        for (int64_t term : llvm::seq(chunk)) {
          Scalar activation = rows.read(row + term);
          sum = fma(activation, columns.read(column + term), sum);
        }
        set(slab, number, sum);
      }
  });
}
