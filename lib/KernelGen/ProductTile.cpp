//===- ProductTile.cpp - The sums of a contraction that one thread holds --===//

#include "ProductTile.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

ProductTile::ProductTile(KernelBuilder &builder, ElementEmitter &emitter,
                         const Contraction &shape, int64_t channels,
                         int64_t positions, AffineExpr channelTile,
                         AffineExpr positionTile, int64_t lines)
    : builder(builder), emitter(emitter), shape(shape), channels(channels),
      positions(positions * lines), width(positions),
      groups(llvm::divideCeilSigned(channels, shape.siblings)),
      firstChannel(channelTile * channels),
      firstPosition(positionTile * positions) {
  if (int64_t length = shape.getLineLength(); lines > 1)
    firstPosition = positionTile.floorDiv(length / width) * (lines * length) +
                    positionTile % (length / width) * width;
  IndexSpace &space = builder.getSpace();
  ContractOp op = shape.op;
  AffineExpr anyChannel = space.addDim(shape.channels.getSize());
  AffineExpr anyDepth = space.addDim(shape.depth.getSize());
  for (int64_t tap : llvm::seq(shape.taps.getSize()))
    for (int64_t position : llvm::seq(this->positions))
      if (!space.isOutside(
              space.apply(op.getLhsMap(),
                          getIndex(groups > 1 ? anyChannel : firstChannel,
                                   {tap, position}, anyDepth)),
              shapeOf(op.getLhs())))
        terms.push_back({tap, position});
}

AffineExpr ProductTile::getPosition(int64_t number) const {
  return firstPosition + number / width * shape.getLineLength() +
         number % width;
}

Index ProductTile::getIndex(AffineExpr channel, Term term, AffineExpr depth) {
  return builder.getSpace().simplify(shape.getIndex(
      channel, getPosition(term.position), depth, builder.index(term.tap)));
}

Index ProductTile::getResultIndex(int64_t number) const {
  return shape.getResultIndex(firstChannel + number / positions,
                              getPosition(number % positions));
}

SmallVector<Index> ProductTile::listWeights(AffineExpr depth) {
  SmallVector<Index> indices;
  for (int64_t channel : llvm::seq(channels))
    for (int64_t tap : llvm::seq(shape.taps.getSize()))
      indices.push_back(getIndex(firstChannel + channel, {tap, 0}, depth));
  return indices;
}

void ProductTile::stashWeights(AffineExpr depth) {
  ContractOp op = shape.op;
  emitter.stash(op.getRhs(), op.getRhsMap(), listWeights(depth));
}

Scalars ProductTile::loadWeights(AffineExpr depth) {
  ContractOp op = shape.op;
  Scalars weights;
  for (const Index &index : listWeights(depth))
    weights.push_back(
        emitter.emitMapped(op.getRhs(), op.getRhsMap(), index, 0));
  return weights;
}

Scalars ProductTile::loadActivations(AffineExpr depth) {
  ContractOp op = shape.op;
  Scalars activations;
  for (int64_t group : llvm::seq(groups))
    for (Term term : terms)
      activations.push_back(emitter.emitMapped(
          op.getLhs(), op.getLhsMap(),
          getIndex(firstChannel + group * shape.siblings, term, depth), 0));
  return activations;
}

Scalars ProductTile::accumulate(Scalars sums, ArrayRef<Scalar> weights,
                                ArrayRef<Scalar> activations) const {
  for (int64_t channel : llvm::seq(channels))
    for (auto [term, activation] :
         llvm::zip(terms, activations.drop_front(channel / shape.siblings *
                                                 terms.size()))) {
      Scalar &sum = sums[channel * positions + term.position];
      sum = fma(weights[channel * shape.taps.getSize() + term.tap], activation,
                sum);
    }
  return sums;
}
