//===- Choice.h - The family that a contraction will run in ---------------===//

#ifndef FERRULE_ANALYSIS_CHOICE_H
#define FERRULE_ANALYSIS_CHOICE_H

#include "dialects/Net/Net.h"
#include "mlir/IR/DialectInterface.h"

namespace ferrule {

/// Marks a contraction whose batches are parts of one sum, and so may see one
/// another's infinities.
inline constexpr llvm::StringLiteral partsAttribute = "tile.parts_of_sum";

/// How a family's kernels read the operands of a contraction. That is what the
/// passes before scheduling must prepare for.
enum class Reading : uint8_t {
  /// Each thread loads what its own results need, in the order of the result.
  Direct,
  /// Each block reads all the activations, and its share of the weights once.
  Streamed,
  /// Tiles of both operands pass through shared memory, best with K contiguous.
  Tiled,
  /// Each block reads all the activations, and some lines of the matrix that
  /// `Tiled` would have of the weights.
  Lines,
};

inline constexpr llvm::StringLiteral choiceAttribute = "tile.choice";

/// What `--tile-choose-families` decided for a contraction.
struct Choice {
  /// The choice that is recorded on `op`. If there is none, as when a pass runs
  /// alone, the families are asked now.
  static Choice of(net::ContractOp op);
  /// The recorded choice, if there is a well-formed one.
  static std::optional<Choice> find(net::ContractOp op);
  void record(net::ContractOp op) const;

  /// Whether the weights become a matrix, and the epilogue may have a swap.
  bool readsMatrices() const {
    return reading == Reading::Tiled || reading == Reading::Lines;
  }

  llvm::StringRef family;
  Reading reading = Reading::Direct;
  /// Whether the kernel also takes the row op in the contraction's epilogue.
  bool fusesRowOp = false;
  /// Whether streaming or gemv is among the candidates, which means that each
  /// weight is used only a few times.
  bool mayStream = false;
};

/// Lets passes ask the families, which are built on top of them. It is attached
/// to the `net` dialect by `registerFamilies`.
class FamilyChooser : public mlir::DialectInterface::Base<FamilyChooser> {
public:
  explicit FamilyChooser(mlir::Dialect *dialect) : Base(dialect) {}
  virtual Choice choose(net::ContractOp op) const = 0;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_CHOICE_H
