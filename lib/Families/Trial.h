//===- Trial.h - Ops as a fusion of their own, to be priced ---------------===//

#ifndef FERRULE_LIB_FAMILIES_TRIAL_H
#define FERRULE_LIB_FAMILIES_TRIAL_H

#include "ferrule/Families/Family.h"

#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// A key that is equal for fusions with the same prices.
std::string getPriceKey(net::FusionOp fusion);

/// Each fusion's cheapest schedule, or an infinite time if it has none. A
/// network repeats its shapes, and pricing one means enumerating schedules.
class FusionPrices {
public:
  Candidate choose(net::FusionOp fusion, bool strict);
  double get(net::FusionOp fusion, bool strict) {
    return choose(fusion, strict).time;
  }

private:
  /// Without and with `strict`.
  std::array<llvm::StringMap<Candidate>, 2> known;
};

/// A fusion of copies of some ops, in a model of its own. Families see only
/// fusions, so this is how they are asked about ops that are not fused yet.
class Trial {
public:
  /// `ops` are an anchor and its epilogue, in program order. If `hasWeights`,
  /// the anchor is a contraction whose second operand is constant.
  Trial(llvm::ArrayRef<mlir::Operation *> ops, bool hasWeights);
  /// A batch of plain matrix products with the M, N and K of `op`, and with K
  /// contiguous. It stands for `op` with the layouts that tiles ask for.
  static Trial asMatrices(net::ContractOp op, bool hasWeights);

  net::FusionOp getFusion() const { return fusion; }
  Anchors getAnchors() const;
  std::string getKey() const { return getPriceKey(fusion); }

private:
  explicit Trial(mlir::Operation *original);
  mlir::Value addOperand(mlir::Value original, mlir::Type type, bool isWeight);
  void fuse(llvm::ArrayRef<mlir::Operation *> copies);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::ImplicitLocOpBuilder b;
  net::FusionOp fusion;
};

} // namespace ferrule

#endif // FERRULE_LIB_FAMILIES_TRIAL_H
