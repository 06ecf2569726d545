//===- AttentionPattern.h - An attention that is spelt out ----------------===//

#ifndef FERRULE_LIB_SCHEDULE_ATTENTIONPATTERN_H
#define FERRULE_LIB_SCHEDULE_ATTENTIONPATTERN_H

#include "dialects/Net/Box.h"

namespace ferrule {

/// A product, ops on its scores, a softmax, and a second product. Between them,
/// no view changes the order of the elements.
struct AttentionPattern {
  /// The pattern around `softmax`. If there is none, `obstacle` says why not,
  /// unless the softmax does not even lie between two products.
  static std::optional<AttentionPattern> find(net::SoftmaxOp softmax,
                                              llvm::StringRef &obstacle);

  /// A tensor, and the element of it that each index of an operand of
  /// `net.attention` stands for.
  struct Operand {
    mlir::Value source;
    net::Shape shape;
    mlir::AffineMap map;
  };

  net::ContractOp first, second;
  net::SoftmaxOp softmax;
  /// The ops from the first product to the softmax, in program order.
  llvm::SmallVector<mlir::Operation *> scoreOps = {};
  /// Whether probabilities that are NaN become zero.
  bool clearsNan = false;
  /// What the probabilities pass through, if anything.
  net::DropoutOp dropout = {};
  /// The keys that are present, if the last of the ops on the scores is a mask
  /// for only those.
  std::optional<net::Box> presentKeys = {};
  Operand query = {}, key = {}, value = {};
};

/// What `mask` keeps along `axis`, if it has `filler` and keeps all else.
std::optional<net::Box> findKept(mlir::Value mask, int64_t axis, double filler);

} // namespace ferrule

#endif // FERRULE_LIB_SCHEDULE_ATTENTIONPATTERN_H
