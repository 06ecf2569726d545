//===- TileOps.td - Kernels and hardware ops ------------------------------===//

#ifndef FERRULE_TILE_OPS_TD
#define FERRULE_TILE_OPS_TD

include "dialects/Tile/TileBlockOps.td"
include "mlir/IR/SymbolInterfaces.td"

def Tile_KernelOp : Tile_Op<"kernel", [IsolatedFromAbove, SingleBlock, Symbol]> {
  let summary = "A fusion with its schedule";
  let description = [{
    A launch passes one buffer for each argument, one for each result, and then
    the scratch buffers that the schedule needs. `invariant` lists the arguments
    that no launch of the same sequence writes, and that the kernel may
    therefore read before its predecessors have finished.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Tile_AnySchedule:$schedule,
                       DenseI64ArrayAttr:$invariant);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name `schedule` `(` $schedule `)` `invariant` $invariant
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_FuncOp : Tile_Op<"func",
    [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "A kernel's program, and the grid that it runs on";
  let description = [{
    If its arguments are tensors, it is a block's program, in block-level ops.
    It then lists the `invariant` ones, as `tile.kernel` does. If they are
    buffers, it is one thread's program.

    The compiler keeps to as few registers as let `resident` blocks share a
    multiprocessor. Bulk copies name the `maps` by their position. For
    profiles, `flops` counts its contraction's arithmetic, on `factors`.

    The kernel takes the present `sizes` of so many named dimensions. `grid` is an
    extent of those: how many of the `blocks` run.

    The blocks of a `persistent` kernel share out its tiles by `tile.grid_size`.
    On a GPU that cannot hold them all, fewer run: a multiple of the first
    number, and at least the second.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$family,
                       ConfinedAttr<I32Attr, [IntPositive]>:$blocks,
                       ConfinedAttr<I32Attr, [IntPositive]>:$threads,
                       ConfinedAttr<I32Attr, [IntPositive]>:$cluster,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$shared_bytes,
                       DefaultValuedAttr<Tile_Count, "1">:$resident,
                       OptionalAttr<Tile_TensorMaps>:$maps,
                       DefaultValuedAttr<I64Attr, "0">:$flops,
                       OptionalAttr<TypeAttr>:$factors,
                       OptionalAttr<StrAttr>:$grid,
                       DefaultValuedAttr<I32Attr, "0">:$sizes,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>,
                           DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>>:$persistent,
                       OptionalAttr<DenseI64ArrayAttr>:$invariant);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name $family `blocks` $blocks `threads` $threads `cluster` $cluster
    `shared` $shared_bytes attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<TensorMapAttr> getTensorMaps();
    bool isBlockLevel();
  }];
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::llvm::StringRef":$family), [{
    build($_builder, $_state, name, family, /*blocks=*/1, /*threads=*/32, /*cluster=*/1,
          /*shared_bytes=*/0, /*resident=*/1, {}, /*flops=*/0, {}, {}, /*sizes=*/0, {}, {});
  }]>];
  let hasVerifier = 1;
}

#endif // FERRULE_TILE_OPS_TD
