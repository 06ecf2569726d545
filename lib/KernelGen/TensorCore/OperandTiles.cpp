//===- OperandTiles.cpp - An operand on its way into a pipeline -----------===//

#include "OperandTiles.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

OperandTiles::OperandTiles(BlockBuilder &builder, const StagedOperand &operand,
                           bool strict, int64_t blocks)
    : b(builder), operand(operand), blocks(blocks) {
  const SharedMatrix &matrix = operand.matrix;
  Shape shape{matrix.height, matrix.width};
  if (operand.isTransposed)
    shape = {matrix.panels * matrix.width, matrix.height};
  else if (matrix.panels > 1)
    shape.insert(shape.begin(), matrix.panels);
  const MatrixOperand &own = operand.source;
  Type element = elementOf(own.value);
  // `cp.async` cannot round, so then the product does.
  bool rounds = element.isF32() && !strict && !operand.isAsync;
  type = SharedType::get(shape, rounds ? b.getTF32Type() : element,
                         SwizzledAttr::get(b.getContext(),
                                           matrix.getSwizzleBytes(),
                                           operand.isTransposed));

  auto toDomain = [](IndexRef at) { return Index{at[0], at[2], at[1], at[3]}; };
  if (operand.isBulk) {
    source = b.descriptor(b.getTensor(own.bulk->tensor), *own.bulk,
                          toDomain(identityIndex(b.getContext(), 4)), 4);
    return;
  }
  ShapeRef domain = own.domain;
  source = b.view(b.getTensor(own.value),
                  {domain[0], domain[2], domain[1], domain[3]}, Outside::Zero,
                  [&](IndexSpace &space, IndexRef at) {
                    return space.apply(own.map, toDomain(at));
                  });
  source = b.compact(source, 2, own.lines);
}

OperandTiles::Request OperandTiles::request(IndexRef corner) {
  if (operand.isBulk || operand.isAsync) {
    Index first(corner);
    // From its first pixel on, an im2col copy leaves the holes out by itself.
    if (const MatrixOperand &own = operand.source;
        !own.lines.isPrefix() && own.bulk && !own.bulk->steps.empty())
      first[2] = b.findIndex(own.lines, first[2]).index;
    return {first};
  }
  // A thread takes 16 bytes of shared memory at a time. Beyond K both operands
  // must be zero, but beyond M or N anything will do.
  int64_t axis = operand.isTransposed ? 0 : 1;
  SpreadAttr layout = spreadInRuns(
      b.getContext(), type.getShape(), warpgroupSize,
      {operand.matrix.getChunk(), axis, operand.goesAlong() ? axis : 1 - axis});
  return {Index(corner),
          b.load(source, corner,
                 RegistersType::get(type.getShape(),
                                    getComputeType(type.getStorage()), layout),
                 /*padded=*/true)};
}

void OperandTiles::fill(Value target, const Request &request) {
  if (request.gathered)
    return b.store(request.gathered, target);
  BlockCopyOp::create(b, source, b.materialize(request.corner), target,
                      operand.isAsync, blocks);
}
