//===- Generate.cpp - From a kernel to the program of its threads ---------===//

#include "Generators.h"
#include "ferrule/KernelGen/Generators.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

template <typename Schedule>
static LogicalResult define(FuncOp func, KernelOp kernel, Schedule schedule) {
  KernelBuilder builder(func);
  ValueRange buffers = func.getBody()->getArguments();
  ElementEmitter emitter(builder, kernel, buffers);
  // What a generator builds, it builds for its anchor.
  if (net::ContractOp contraction = emitter.getAnchors().contraction)
    builder.setLoc(contraction.getLoc());
  KernelContext context{
      builder, emitter,
      buffers.drop_front(kernel.getBody()->getNumArguments() +
                         emitter.getAnchors().results.size())};
  generate(context, schedule);
  if (builder.hasOverflowed())
    return emitError(kernel.getLoc(),
                     "an index here can reach 2^31, and kernels use 32 bits");

  IRRewriter rewriter(func.getContext());
  (void)runRegionDCE(rewriter, func.getRegion());
  return success();
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                PointwiseAttr schedule) {
  return define(func, kernel, schedule);
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                TransposingAttr schedule) {
  return define(func, kernel, schedule);
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                RowsAttr schedule) {
  return define(func, kernel, schedule);
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                DirectAttr schedule) {
  return define(func, kernel, schedule);
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                StreamAttr schedule) {
  return define(func, kernel, schedule);
}

LogicalResult ferrule::generate(FuncOp func, KernelOp kernel,
                                GemmAttr schedule) {
  return define(func, kernel, schedule);
}
