//===- Ranking.h - Argmax and argsort, on integer keys --------------------===//

#ifndef FERRULE_LIB_TRANSFORMS_RANKING_H
#define FERRULE_LIB_TRANSFORMS_RANKING_H

#include "ferrule/Transforms/TensorBuilder.h"

namespace ferrule {

/// So many integers of the element type of `other`, which count up.
mlir::Value countLike(TensorBuilder &b, mlir::Value other, int64_t count,
                      int32_t from = 0);

/// A *key* holds a rank in its high bits, and an index along an axis in its low
/// ones. So no two are equal, and of equal ranks the earlier has the smaller
/// key.
class Keys {
public:
  Keys(TensorBuilder &builder, int64_t length)
      : b(builder), length(length), bits(llvm::Log2_64_Ceil(length)) {}

  /// The keys have the type of `ranks`, which must have room for them.
  mlir::Value pack(mlir::Value ranks, int64_t axis) const;
  /// The least key of each rank.
  mlir::Value startOf(mlir::Value ranks) const {
    return b.apply<net::MulOp>(ranks, int64_t{1} << bits);
  }
  mlir::Value rankIn(mlir::Value keys) const {
    return b.apply<net::ShrOp>(keys, bits);
  }
  mlir::Value indexIn(mlir::Value keys) const {
    return b.apply<net::AndOp>(keys, (int64_t{1} << bits) - 1);
  }
  /// The narrowest type for the keys of ranks from 0 to `most`.
  mlir::Type getType(int64_t most) const {
    return b.getIntegerType(llvm::isInt<32>((most + 1) << bits) ? 32 : 64);
  }

private:
  TensorBuilder &b;
  int64_t length, bits;
};

mlir::Value rankByKeys(TensorBuilder &b, net::ArgmaxOp op);
mlir::Value rankByKeys(TensorBuilder &b, net::ArgsortOp op);

} // namespace ferrule

#endif // FERRULE_LIB_TRANSFORMS_RANKING_H
