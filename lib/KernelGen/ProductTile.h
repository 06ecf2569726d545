//===- ProductTile.h - The sums of a contraction that one thread holds ----===//

#ifndef FERRULE_LIB_KERNELGEN_PRODUCTTILE_H
#define FERRULE_LIB_KERNELGEN_PRODUCTTILE_H

#include "ElementEmitter.h"

namespace ferrule {

/// `channels` by `positions` sums, channel by channel, built up one depth at a
/// time. Loading and multiplying are separate steps, so that a generator can
/// put a wait or other work between them.
class ProductTile {
public:
  /// The tile is number `channelTile` along the channels and `positionTile`
  /// along the positions. It takes `positions` in each of `lines` lines.
  ProductTile(KernelBuilder &builder, ElementEmitter &emitter,
              const Contraction &shape, int64_t channels, int64_t positions,
              AffineExpr channelTile, AffineExpr positionTile,
              int64_t lines = 1);

  Scalars getZeros() {
    return Scalars(
        channels * positions,
        Scalar::constant(builder, net::elementOf(shape.op->getResult(0)), 0));
  }
  size_t getWeightCount() const { return channels * shape.taps.getSize(); }
  size_t getActivationCount() const { return groups * terms.size(); }

  /// Starts to bring weights into shared memory, for `loadWeights` to find.
  void stashWeights(AffineExpr depth);
  Scalars loadWeights(AffineExpr depth);
  Scalars loadActivations(AffineExpr depth);
  /// Adds the products of one depth to `sums`.
  Scalars accumulate(Scalars sums, llvm::ArrayRef<Scalar> weights,
                     llvm::ArrayRef<Scalar> activations) const;

  /// The index in the contraction's result of sum `number`.
  net::Index getResultIndex(int64_t number) const;

private:
  struct Term {
    int64_t tap, position;
  };

  net::Index getIndex(AffineExpr channel, Term term, AffineExpr depth);
  llvm::SmallVector<net::Index> listWeights(AffineExpr depth);
  AffineExpr getPosition(int64_t number) const;

  KernelBuilder &builder;
  ElementEmitter &emitter;
  const Contraction &shape;
  int64_t channels, positions, width;
  /// How many groups the channels span. Each has its own activations.
  int64_t groups;
  AffineExpr firstChannel, firstPosition;
  /// The pairs that are not known to fall on padding.
  llvm::SmallVector<Term> terms;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_PRODUCTTILE_H
