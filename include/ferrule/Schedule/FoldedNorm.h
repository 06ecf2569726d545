//===- FoldedNorm.h - A norm that the products around it compute ----------===//

#ifndef FERRULE_SCHEDULE_FOLDEDNORM_H
#define FERRULE_SCHEDULE_FOLDEDNORM_H

#include "dialects/Net/Net.h"

#include <map>

namespace ferrule {

/// A fusion that only takes a layer or RMS norm of each row of a product's
/// result, and whose readers are all tensor-core products. Each multiplies the
/// norm by constant weights, or reads it in its epilogue as a residual.
///
/// A row's statistics commute with such a product, so the readers can take the
/// norm's input instead, and its moments.
class FoldedNorm {
public:
  /// What becomes of some weights with a gain and a shift, so that layers which
  /// share the three share that too.
  using Folds = std::map<llvm::SmallVector<const void *>,
                         llvm::SmallVector<mlir::Value, 4>>;

  static std::optional<FoldedNorm> find(net::FusionOp fusion);

  net::FusionOp getMaker() const {
    return llvm::cast<net::FusionOp>(input.getOwner());
  }
  llvm::ArrayRef<net::FusionOp> getReaders() const { return readers; }
  int64_t getLength() const { return length; }
  /// The moments that a row has if its parts are of `part` elements.
  int64_t countMoments(int64_t part) {
    return length / part * (op.getCentered() ? 2 : 1);
  }

  /// Builds a copy of the maker whose last result has the moments of each
  /// `part` elements.
  net::FusionOp buildMaker(int64_t part);
  /// Builds a copy of `reader` that reads the results of that `maker`, and the
  /// ops that fold its weights.
  net::FusionOp buildReader(net::FusionOp reader, net::FusionOp maker,
                            Folds &folds);

private:
  bool findChain();
  bool canTake(net::FusionOp reader);
  llvm::SmallVector<mlir::OpOperand *> listReads(net::FusionOp reader);
  llvm::ArrayRef<mlir::Value> foldWeights(net::FusionOp reader, Folds &folds);

  net::FusionOp fusion;
  net::NormalizeOp op;
  int64_t length = 0;
  /// These are outside the fusion. The gain and the shift may be null.
  mlir::OpResult input;
  mlir::Value gain, shift;
  llvm::SmallVector<net::FusionOp> readers;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_FOLDEDNORM_H
