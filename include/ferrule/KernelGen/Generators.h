//===- Generators.h - One generator for each kind of schedule -------------===//

#ifndef FERRULE_KERNELGEN_GENERATORS_H
#define FERRULE_KERNELGEN_GENERATORS_H

#include "dialects/Tile/Tile.h"

namespace ferrule {

// Each fills in `func`, which has an argument for each of `kernel`'s operands,
// results and scratch buffers.

// These write one thread's program.
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::PointwiseAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::TransposingAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::RowsAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::DirectAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::StreamAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::GemvAttr schedule);

// These write block-level ops.
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::GemmAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::ChainAttr schedule);
mlir::LogicalResult generate(tile::FuncOp func, tile::KernelOp kernel,
                             tile::AttentionAttr schedule);
mlir::LogicalResult generateGradient(tile::FuncOp func, tile::KernelOp kernel,
                                     tile::AttentionAttr schedule);

} // namespace ferrule

#endif // FERRULE_KERNELGEN_GENERATORS_H
