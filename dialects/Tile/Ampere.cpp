//===- Ampere.cpp - Verifiers for the copies and products of warps --------===//

#include "dialects/Tile/Tile.h"

using namespace mlir;
using namespace ferrule::tile;

static bool isIn(MemRefType buffer, MemorySpace space) {
  return buffer ==
         getBufferType(buffer.getNumElements(), buffer.getElementType(), space);
}

LogicalResult CopyAsyncOp::verify() {
  MemRefType source = getSource().getType();
  MemRefType target = getTarget().getType();
  if (!isIn(source, Global) || !isIn(target, Shared) ||
      source.getElementType() != target.getElementType())
    return emitOpError("copies one type from global to shared memory, got ")
           << source << " and " << target;
  return success();
}

LogicalResult LoadMatricesOp::verify() {
  MemRefType buffer = getBuffer().getType();
  if (!isIn(buffer, Shared))
    return emitOpError("reads only shared memory, got ") << buffer;
  if (getTransposed() && !buffer.getElementType().isFloat(16))
    return emitOpError("can transpose only 16-bit floats, got ") << buffer;
  return success();
}

LogicalResult MmaOp::verify() {
  if (getAccumulators().getType().getNumElements() != 4 ||
      getWords().size() != 6)
    return emitOpError("needs 4 accumulators and 6 words");
  return getFactors().verify(*this,
                             getAccumulators().getType().getElementType());
}
