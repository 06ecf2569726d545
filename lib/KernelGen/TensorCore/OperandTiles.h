//===- OperandTiles.h - An operand on its way into a pipeline -------------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_OPERANDTILES_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_OPERANDTILES_H

#include "BlockBuilder.h"
#include "ferrule/Schedule/StagedOperand.h"

namespace ferrule {

/// The tiles of one operand of a product. A tile's *corner* is its first
/// [batch, outer, line, inner].
class OperandTiles {
public:
  /// `blocks` blocks of the cluster each copy a share of a tile for all.
  OperandTiles(BlockBuilder &builder, const StagedOperand &operand, bool strict,
               int64_t blocks = 1);

  tile::SharedType getType() const { return type; }
  /// Whether TMA may copy it before the wait for earlier launches.
  bool canStartEarly() const {
    return operand.isBulk && b.isInvariant(operand.source.value);
  }

  /// A tile that is about to be stored. If threads gather it, their loads are
  /// already under way, and need not wait for a free stage.
  struct Request {
    net::Index corner;
    mlir::Value gathered = {};
  };
  Request request(net::IndexRef corner);
  /// Puts the tile into its part of a stage.
  void fill(mlir::Value target, const Request &request);

private:
  BlockBuilder &b;
  const StagedOperand &operand;
  int64_t blocks;
  tile::SharedType type;
  mlir::Value source;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_OPERANDTILES_H
