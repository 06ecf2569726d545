//===- Generators.h - One generator for each kind of schedule -------------===//

#ifndef FERRULE_LIB_KERNELGEN_GENERATORS_H
#define FERRULE_LIB_KERNELGEN_GENERATORS_H

#include "ElementEmitter.h"

namespace ferrule {

/// What a generator works with.
struct KernelContext {
  KernelBuilder &builder;
  ElementEmitter &emitter;
  /// The buffers that `getScratch` asked for.
  mlir::ValueRange scratch;
};

void generate(KernelContext kernel, tile::PointwiseAttr schedule);
void generate(KernelContext kernel, tile::TransposingAttr schedule);
void generate(KernelContext kernel, tile::RowsAttr schedule);
void generate(KernelContext kernel, tile::DirectAttr schedule);
void generate(KernelContext kernel, tile::StreamAttr schedule);
void generate(KernelContext kernel, tile::GemmAttr schedule);

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_GENERATORS_H
