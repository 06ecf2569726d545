//===- InlinePTX.h - Instructions that NVVM lacks -------------------------===//

#ifndef FERRULE_LIB_CONVERSION_INLINEPTX_H
#define FERRULE_LIB_CONVERSION_INLINEPTX_H

#include "ThreadLowering.h"

namespace ferrule {

/// "{$3, $4}": `count` operands from `first` on.
inline std::string listOperands(size_t first, size_t count) {
  auto names =
      llvm::map_to_vector(llvm::seq(first, first + count), [](size_t number) {
        return "$" + std::to_string(number);
      });
  return "{" + llvm::join(names, ", ") + "}";
}

inline std::string repeat(llvm::StringRef constraint, size_t count) {
  return llvm::join(llvm::SmallVector<llvm::StringRef>(count, constraint), "");
}

/// Builds one instruction. No access to memory may move across it.
inline mlir::Operation *inlinePTX(mlir::ImplicitLocOpBuilder &b,
                                  mlir::Type result, const llvm::Twine &text,
                                  const llvm::Twine &constraints,
                                  mlir::ValueRange operands) {
  return mlir::LLVM::InlineAsmOp::create(
      b, result, operands, text.str(),
      (constraints + (constraints.isTriviallyEmpty() ? "" : ",") + "~{memory}")
          .str(),
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      mlir::LLVM::TailCallKind::None, nullptr, nullptr);
}

inline mlir::Operation *inlinePTX(mlir::ImplicitLocOpBuilder &b,
                                  const llvm::Twine &text) {
  return inlinePTX(b, nullptr, text, "", {});
}

/// Builds an instruction that updates `accumulators` of `type` in place. They
/// are its first operands, twice over unless it only `overwrites` them, and the
/// integers in `others` follow.
mlir::Operation *
updateAccumulators(mlir::ImplicitLocOpBuilder &b, mlir::Value accumulators,
                   mlir::MemRefType type, const llvm::Twine &text,
                   mlir::ValueRange others = {}, bool overwrites = false);
/// The several results of an instruction, as one vector.
mlir::Value toVector(mlir::ImplicitLocOpBuilder &b, mlir::Value words);

/// An instruction from `operands` to one `result`, with no other effect.
inline mlir::Value applyInstruction(mlir::ImplicitLocOpBuilder &b,
                                    mlir::Type result, const llvm::Twine &text,
                                    llvm::StringRef constraints,
                                    mlir::ValueRange operands) {
  return mlir::LLVM::InlineAsmOp::create(
             b, result, operands, text.str(), constraints,
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             mlir::LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

/// How PTX names what the tensor cores make of `element`.
const char *nameFactor(mlir::Type element);
/// And how it names their accumulators.
inline const char *nameSum(tile::Factors factors) {
  return factors.lhs.isInteger() ? "s32" : "f32";
}
/// Has the kernel around `op` ask for PTX 8.4, which older toolkits lack.
void requirePTX84(mlir::Operation *op);

// Each of these adds the lowerings of a group of ops. `checkInstructions` has
// refused those that the target lacks.
/// `cp.async`.
void lowerThreadCopies(ThreadLowering &lowering);
/// `ldmatrix` and `mma.sync`.
void lowerWarpMma(ThreadLowering &lowering, const Gpu &gpu);
/// `cp.async.bulk`, with and without TMA's tensor maps.
void lowerBulkCopies(ThreadLowering &lowering);
/// `wgmma` and `setmaxnreg`.
void lowerWarpgroupOps(ThreadLowering &lowering);

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_INLINEPTX_H
