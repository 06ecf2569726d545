//===- TileHopperOps.td - TMA and the tensor cores ------------------------===//

#ifndef FERRULE_TILE_HOPPER_OPS_TD
#define FERRULE_TILE_HOPPER_OPS_TD

include "dialects/Tile/TileThreadOps.td"

def Tile_AsyncFenceOp : Tile_SyncOp<"async_fence",
    "Ends the thread's shared loads and stores before TMA or the "
    "tensor cores go there">;

def Tile_SetRegistersOp : Tile_Op<"set_registers"> {
  let summary = "Shrinks or grows a warpgroup's share of the block's registers";
  let arguments = (ins Tile_Multiple<8, 24, 256>:$count, UnitAttr:$grow);
  let assemblyFormat = "(`grow` $grow^)? `to` $count attr-dict";
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

class Tile_Ints<bit optional = 0>
    : ArrayRefParameter<"int64_t"> {
  let parser = "parseInts($_parser)";
  let printer = [{ $_printer << '[' << $_self << ']' }];
  let comparator = "$_lhs.equals($_rhs)";
  let defaultValue = !if(optional, "::llvm::SmallVector<int64_t>()", ?);
}

def Tile_TensorMap : AttrDef<Tile_Dialect, "TensorMap"> {
  let mnemonic = "map";
  let summary = "How TMA sees a kernel's argument";
  let description = [{
    The tensor starts `offset` elements into buffer `argument`. Lists go from
    the contiguous dimension outwards, and `strides` count elements. A copy
    moves a `box` of elements, which reads as zero and is not written outside
    the `extents`. In shared memory, its rows are 32, 64 or 128 bytes long and
    swizzled in that span. With `tf32`, a load rounds to that format.

    With `steps`, the map is an *im2col* map of [channels, window dimensions,
    images], and its box is [channels, pixels]. A copy walks on from its first
    pixel, in each window dimension by `steps` from `first` to `last`, and then
    into the next image.

    If the tensor's size varies, `formulas` are the present `extents`, then
    `strides`, then `last`, as extents of the dimensions in `net.sizes`.
  }];
  let parameters = (ins "int64_t":$argument, "int64_t":$offset,
                        Tile_Ints<>:$extents, Tile_Ints<>:$strides,
                        Tile_Ints<>:$box, Tile_Ints<1>:$first, Tile_Ints<1>:$last,
                        Tile_Ints<1>:$steps,
                        DefaultValuedParameter<"bool", "false">:$tf32,
                        OptionalParameter<"::mlir::ArrayAttr">:$formulas);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tile_TensorMaps : TypedArrayAttrBase<Tile_TensorMap, "tensor maps">;

def Tile_PrefetchMapOp : Tile_Op<"prefetch_map"> {
  let summary = "Starts to fetch a tensor map, ahead of its first copy";
  let arguments = (ins I32Attr:$map);
  let assemblyFormat = "$map attr-dict";
  let hasVerifier = 1;
}

def Tile_BulkLoadOp : Tile_Op<"bulk_load", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy a box into shared memory";
  let description = [{
    `at` is the box's first element. An im2col map also takes `offsets`, one for
    each window dimension, and adds them to every pixel. The bytes count
    towards `barrier` as they land. With `blocks` above 1, they land at the same
    place in that many blocks of the cluster, and count at each one's barrier.
  }];
  let arguments = (ins Tile_Buffer:$buffer, Tile_Mbarrier:$barrier,
                       Variadic<I32>:$at, Variadic<I32>:$offsets, I32Attr:$map,
                       ConfinedAttr<Tile_Count, [IntMaxValue<16>]>:$blocks);
  let assemblyFormat = [{
    `map` $map `[` $at `]` (`offsets` `[` $offsets^ `]`)? `to` $buffer
    `blocks` $blocks `signals` $barrier attr-dict `:` type($buffer) `,` type($barrier)
  }];
  let hasVerifier = 1;
}

def Tile_BulkStoreOp : Tile_Op<"bulk_store"> {
  let summary = "Starts to copy a box out of shared memory";
  let arguments = (ins Tile_Buffer:$buffer, Variadic<I32>:$at, I32Attr:$map);
  let assemblyFormat =
      "$buffer `to` `map` $map `[` $at `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Tile_BulkSendOp : Tile_Op<"bulk_send"> {
  let summary = "Starts to copy shared memory to a block of the cluster";
  let description = [{
    The bytes count towards that block's `barrier` as they land. Until then,
    neither block may exit.
  }];
  let arguments = (ins Tile_Floats:$source, Tile_Floats:$target,
                       Tile_Mbarrier:$barrier);
  let assemblyFormat = [{
    $source `to` $target `signals` $barrier attr-dict
    `:` type($source) `,` type($target) `,` type($barrier)
  }];
  let extraClassDeclaration = [{
    int64_t getBytes() { return getSource().getType().getNumElements() * 4; }
  }];
  let hasVerifier = 1;
}

def Tile_BulkWaitOp : Tile_Op<"bulk_wait"> {
  let summary =
      "Waits until all but the thread's last `pending` stores have been read";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Tile_Accumulators : Type<And<[Tile_BufferOf<[F32, I32], "">.predicate,
    CPred<"!::llvm::cast<::mlir::MemRefType>($_self).getMemorySpace()">]>,
    "buffer of f32 or i32 in registers", "::mlir::MemRefType">;

def Tile_RoundToTF32Op : Tile_Op<"round_to_tf32", [Pure]> {
  let summary = "The nearest number with ten bits after the point";
  let arguments = (ins F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$value attr-dict";
}

def Tile_AccumulatorOp : Tile_Op<"accumulator"> {
  let summary = "Registers for accumulators, as a buffer that only constants may index";
  let results = (outs Res<Tile_Accumulators, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_WgmmaOp : Tile_Op<"wgmma"> {
  let summary = "Starts to add a product of two shared matrices to accumulators";
  let description = [{
    A warpgroup multiplies 64 rows of `lhs` by `2 n` columns of `rhs`, where `n`
    is the size of `accumulators`, over a depth of 32 bytes. f32 is cut to TF32. Lane
    `l` of warp `w` holds, as accumulator `i`, row `16 w + l / 4 + 8 (i / 2 % 2)` of
    column `8 (i / 4) + 2 (l % 4) + i % 2`.

    Each operand starts where its buffer does, in lines of `swizzle` bytes. The
    swizzle follows the address, so a matrix may start at any line. If
    its `panel` is 0, a line runs along the depth. Otherwise a line runs across
    rows or columns, the next line is the next depth, and further rows or
    columns lie `panel` bytes on. Only 16-bit types allow that.

    Integer bytes have accumulators of `i32`, and are signed unless marked. Two
    8-bit floats may differ in their types.

    If it `overwrites`, the accumulators start from zero, whatever they held.
  }];
  let arguments = (ins Tile_Accumulators:$accumulators, Tile_Buffer:$lhs, Tile_Buffer:$rhs,
                       I32Attr:$lhs_swizzle, I32Attr:$lhs_panel,
                       I32Attr:$rhs_swizzle, I32Attr:$rhs_panel, UnitAttr:$overwrites,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let assemblyFormat = [{
    (`overwrites` $overwrites^)? $accumulators `,` $lhs `swizzle` $lhs_swizzle `panel` $lhs_panel `,`
    $rhs `swizzle` $rhs_swizzle `panel` $rhs_panel attr-dict
    `:` type($accumulators) `,` type($lhs) `,` type($rhs)
  }];
  let extraClassDeclaration = "Factors getFactors();";
  let hasVerifier = 1;
}

def Tile_WgmmaRegistersOp : Tile_Op<"wgmma_registers"> {
  let summary = "A `tile.wgmma` whose left operand is in registers";
  let description = "Each warp gives its 16 rows as the first four `words` of a `tile.mma`.";
  let arguments = (ins Tile_Accumulators:$accumulators, Variadic<I32>:$words, Tile_Buffer:$rhs,
                       I32Attr:$rhs_swizzle, I32Attr:$rhs_panel, UnitAttr:$overwrites);
  let assemblyFormat = [{
    (`overwrites` $overwrites^)? $accumulators `,` `[` $words `]` `,`
    $rhs `swizzle` $rhs_swizzle `panel` $rhs_panel attr-dict `:` type($accumulators) `,` type($rhs)
  }];
  let extraClassDeclaration = "Factors getFactors();";
  let hasVerifier = 1;
}

def Tile_WgmmaFenceOp : Tile_Op<"wgmma_fence"> {
  let summary = "Hands accumulators over to the products that follow";
  let description = "Those that a product overwrites need not be named.";
  let arguments = (ins Optional<Tile_Accumulators>:$accumulators);
  let assemblyFormat = "attr-dict ($accumulators^ `:` type($accumulators))?";
}

def Tile_WgmmaCommitOp : Tile_SyncOp<"wgmma_commit",
    "Makes a group of the products since the last commit">;

def Tile_WgmmaWaitOp : Tile_Op<"wgmma_wait"> {
  let summary = "Waits for all but the warp's last `pending` groups of products";
  let description = [{
    The thread may then touch `accumulators` again, to which no pending group
    may add.
  }];
  let arguments = (ins Optional<Tile_Accumulators>:$accumulators,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat =
      "($accumulators^)? `pending` $pending attr-dict (`:` type($accumulators)^)?";
}

#endif // FERRULE_TILE_HOPPER_OPS_TD
