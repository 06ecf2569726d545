//===- Multiplier.cpp - From the stages into sums -------------------------===//

#include "GemmParts.h"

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
  isAsynchronous() ? addOnTensorCores(lhs, rhs) : addWithFmas(lhs, rhs);
}

void Multiplier::finish() {
  if (isAsynchronous())
    WgmmaWaitOp::create(b, sums, 0);
}

void Multiplier::addOnTensorCores(Value lhs, Value rhs) {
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
