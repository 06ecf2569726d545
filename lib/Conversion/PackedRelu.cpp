//===- PackedRelu.cpp - A clamp at zero that costs no instruction ---------===//
//
// The instruction that rounds two floats to 16 bits can also clamp them at
// zero, and keeps NaN. Neither LLVM nor ptxas uses that, though a maximum for
// each float takes twice as long as the rounding.
//
//===----------------------------------------------------------------------===//

#include "PackedRelu.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

/// The `x` of an `element` that is `max(x, 0)`, rounded to 16 bits. Or null.
static Value findUnclamped(Value element) {
  auto rounding = element.getDefiningOp<arith::TruncFOp>();
  auto maximum =
      rounding ? rounding.getIn().getDefiningOp<arith::MaximumFOp>() : nullptr;
  return maximum && maximum.getType().isF32() &&
                 matchPattern(maximum.getRhs(), m_PosZeroFloat())
             ? maximum.getLhs()
             : nullptr;
}

template <typename Convert>
static Value roundPair(ImplicitLocOpBuilder &b, Type element, Value first,
                       Value second) {
  return Convert::create(b, VectorType::get(2, element), second, first,
                         /*random_bits=*/Value(), NVVM::FPRoundingMode::RN,
                         NVVM::SaturationMode::NONE, /*relu=*/true);
}

void ferrule::foldReluIntoRounding(Operation *root) {
  root->walk([](vector::FromElementsOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Type element = op.getType().getElementType();
    for (unsigned lane = 0; lane + 1 < op->getNumOperands(); lane += 2) {
      Value first = findUnclamped(op->getOperand(lane));
      Value second = findUnclamped(op->getOperand(lane + 1));
      if (!first || !second)
        continue;
      Value pair =
          (element.isF16()
               ? roundPair<NVVM::ConvertF32x2ToF16x2Op>
               : roundPair<NVVM::ConvertF32x2ToBF16x2Op>)(b, element, first,
                                                          second);
      for (unsigned half : {0, 1})
        op->setOperand(lane + half, vector::ExtractOp::create(b, pair, half));
    }
  });
}
