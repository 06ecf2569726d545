//===- TileBlockOps.td - Ops on whole tiles -------------------------------===//

#ifndef FERRULE_TILE_BLOCK_OPS_TD
#define FERRULE_TILE_BLOCK_OPS_TD

include "dialects/Tile/TileAmpereOps.td"
include "dialects/Tile/TileLayouts.td"

class Tile_BlockOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<"block." # mnemonic, traits> {
  let hasVerifier = 1;
}

def Tile_Tensor : Type<And<[AnyRankedTensor.predicate, HasStaticShapePred]>,
                       "statically shaped tensor", "::mlir::RankedTensorType">;
def Tile_DescriptorValue : Type<Tile_Descriptor.predicate, "TMA descriptor">,
                           BuildableType<"$_builder.getType<DescriptorType>()">;

//===----------------------------------------------------------------------===//
// Indices and tensors
//===----------------------------------------------------------------------===//

def Tile_AssumeOp : Tile_Op<"assume", [Pure]> {
  let summary = "The same number, with the promise that it is below `limit`";
  let description = [{
    Indices of block-level ops need a known range. Constants, the block's id and
    the counters of loops have one. So have their sums, and their products,
    unsigned quotients and remainders with constants. Any other needs this op.
  }];
  let arguments = (ins I32:$value, ConfinedAttr<I64Attr, [IntPositive]>:$limit);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `below` $limit attr-dict";
}

def Tile_Outside : I32EnumAttr<"Outside", "what lies beyond a view's source", [
    I32EnumAttrCase<"Never", 0, "never">,
    I32EnumAttrCase<"Masked", 1, "masked">,
    I32EnumAttrCase<"Zero", 2, "zero">]> {
  let cppNamespace = "::ferrule::tile";
}

def Tile_ViewOp : Tile_Op<"view", [Pure, SameOperandsAndResultElementType]> {
  let summary = "A tensor under other indices, to load or to store";
  let description = [{
    Element `i` of the result is element `map(i)` of the source. By default that
    is never outside the source. If it is `masked` there, a load gives an
    undefined value and a store does nothing. If it is `zero`, a load gives that.
  }];
  let arguments = (ins Tile_Tensor:$source, AffineMapAttr:$map,
                       DefaultValuedAttr<Tile_Outside, "Outside::Never">:$outside);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = [{
    $source `by` $map (`outside` $outside^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_CompactOp : Tile_Op<"compact", [Pure, SameOperandsAndResultType]> {
  let summary = "A tensor without the holes along one axis, to load or to store";
  let description = [{
    The `box` has a string for each digit of the axis's index, as in
    `["b of 64", "n of 512"]`. Element `i` along the axis is the source's at the
    box's `i`-th index. Beyond the last, it is like a `masked` view.
  }];
  let arguments = (ins Tile_Tensor:$source, I64Attr:$axis, StrArrayAttr:$box);
  let results = (outs Tile_Tensor:$result);
  let assemblyFormat = "$source `axis` $axis `to` $box attr-dict `:` type($result)";
  let hasVerifier = 1;
}

class Tile_OptionalInts : DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">;

def Tile_DescriptorOp : Tile_Op<"descriptor", [Pure]> {
  let summary = "An argument of the kernel, as TMA is to see it";
  let description = [{
    The attributes are those of `#tile.map`, whose box follows from the tile of
    each copy. `coordinates` takes the index of a tile's corner to the copy's
    coordinates, followed by its im2col offsets.
  }];
  let arguments = (ins Tile_Tensor:$tensor, AffineMapAttr:$coordinates,
                       DenseI64ArrayAttr:$extents, DenseI64ArrayAttr:$strides,
                       DefaultValuedAttr<I64Attr, "0">:$offset,
                       Tile_OptionalInts<>:$first, Tile_OptionalInts<>:$last,
                       Tile_OptionalInts<>:$steps, OptionalAttr<StrArrayAttr>:$formulas);
  let results = (outs Tile_DescriptorValue:$result);
  let assemblyFormat = [{
    $tensor `by` $coordinates `extents` $extents `strides` $strides attr-dict
    `:` type($tensor)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def Tile_BlockAllocOp : Tile_BlockOp<"alloc", [HasParent<"FuncOp">]> {
  let summary = "A new tile in shared memory, with undefined contents";
  let results = (outs Res<Tile_SharedTile, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_BlockWindowOp : Tile_BlockOp<"window", [Pure]> {
  let summary = "The part of a shared tile from `corner` on";
  let description = "It may leave out leading dimensions, and so choose a matrix.";
  let arguments = (ins Tile_SharedTile:$source, Variadic<I32>:$corner);
  let results = (outs Tile_SharedTile:$result);
  let assemblyFormat = [{
    $source `[` $corner `]` attr-dict
    `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Tile_BlockTransposeOp : Tile_BlockOp<"transpose", [Pure]> {
  let summary = "A swizzled tile, with its rows seen as columns";
  let description = "No element moves, so the result's swizzle runs the other way.";
  let arguments = (ins Tile_SharedTile:$source);
  let results = (outs Tile_SharedTile:$result);
  let assemblyFormat =
      "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
}

def Tile_BlockLoadOp : Tile_BlockOp<"load"> {
  let summary = "Reads a tile into registers";
  let description = [{
    From a tensor, it reads along the last two dimensions, from `corner` on. The
    tensor may be computed by pointwise `net` ops, which then run for just these
    elements. Beyond the tensor the values are undefined or, if the load is
    `padded`, zero beyond its last dimension.

    A shared tile is read whole, and broadcast if it has one row or column.
  }];
  let arguments = (ins Arg<AnyTypeOf<[Tile_Tensor, Tile_SharedTile]>, "", [MemRead]>:$source,
                       Variadic<I32>:$corner, UnitAttr:$padded);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    (`padded` $padded^)? $source (`[` $corner^ `]`)? attr-dict
    `:` type($source) `->` qualified(type($result))
  }];
}

def Tile_BlockReadOp : Tile_BlockOp<"read"> {
  let summary = "Gives every thread one element of a tensor, which must exist";
  let arguments = (ins Arg<Tile_Tensor, "", [MemRead]>:$source, Variadic<I32>:$index);
  let results = (outs AnyTypeOf<[F32, I1, I32, I64]>:$result);
  let assemblyFormat =
      "$source `[` $index `]` attr-dict `:` type($source) `->` type($result)";
}

def Tile_BlockStoreOp : Tile_BlockOp<"store"> {
  let summary = "Writes a tile from registers";
  let description = [{
    The target is a whole shared tile, or a result of the kernel from `corner`
    on. What falls beyond a result is left out.
  }];
  let arguments = (ins Tile_Registers:$value,
                       AnyTypeOf<[Tile_Tensor, Tile_SharedTile]>:$target,
                       Variadic<I32>:$corner);
  let assemblyFormat = [{
    $value `to` $target (`[` $corner^ `]`)? attr-dict
    `:` qualified(type($value)) `->` type($target)
  }];
}

def Tile_BlockBulkStoreOp : Tile_BlockOp<"bulk_store"> {
  let summary = "Writes one slab of accumulators through shared memory, by TMA";
  let description = [{
    `staging` holds a few swizzled matrices of one panel. `use` counts the stores
    through it, from 0, and each takes the next matrix once that is free. No warp
    waits for another.
  }];
  let arguments = (ins Tile_Registers:$value, Tile_DescriptorValue:$target,
                       Variadic<I32>:$corner, Tile_SharedTile:$staging, I32:$use);
  let assemblyFormat = [{
    $value `to` $target `[` $corner `]` `via` $staging `[` $use `]` attr-dict
    `:` qualified(type($value)) `,` qualified(type($staging))
  }];
}

def Tile_BlockCopyOp : Tile_BlockOp<"copy"> {
  let summary = "Brings a tile from global memory into a pipeline's stage";
  let description = [{
    The tile lies along the source's last dimensions, and is zero beyond the
    very last. From a descriptor, TMA copies it. With `blocks` above 1, so many
    blocks of the cluster each copy a share, and multicast it to all.

    From a tensor, the team's threads gather it. If the copy is `async` they use
    `cp.async`, and each 16 bytes of the tile must be adjacent and aligned in an
    argument, and inside or outside it as a whole.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tensor, Tile_Descriptor]>:$source,
                       Variadic<I32>:$corner, Tile_SharedTile:$target, UnitAttr:$async,
                       DefaultValuedAttr<Tile_Count, "1">:$blocks);
  let assemblyFormat = [{
    (`async` $async^)? $source `[` $corner `]` `to` $target attr-dict
    `:` type($source) `->` qualified(type($target))
  }];
  let extraClassDeclaration = [{
    bool isBulk() { return ::llvm::isa<DescriptorType>(getSource().getType()); }
  }];
}

def Tile_BlockPrefetchOp : Tile_BlockOp<"prefetch"> {
  let summary = "Starts to bring a tile of a tensor into the L2 cache";
  let description = "Its elements are adjacent in memory along `axis`.";
  let arguments = (ins Tile_Tensor:$source, Variadic<I32>:$corner,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>,
                           DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>:$shape,
                       ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>:$axis);
  let assemblyFormat = [{
    $source `[` $corner `]` `shape` $shape `along` $axis attr-dict `:` type($source)
  }];
}

def Tile_BlockSyncOp : Tile_SyncOp<"block.sync",
    "Waits for the team, whose stores to shared tiles can then be read">;

def Tile_BlockWaitOp : Tile_Op<"block.wait", [HasParent<"FuncOp">]> {
  let summary = "Waits for the launches before this one";
  let description = [{
    Until then, a kernel may only read its invariant arguments. A kernel without
    this op waits at its start.
  }];
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Tile_BlockZerosOp : Tile_Op<"block.zeros", [Pure]> {
  let summary = "A tile of zeros";
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_BlockMmaOp : Tile_BlockOp<"mma", [AllTypesMatch<["addend", "result"]>]> {
  let summary = "Adds the product of an M by K tile and an N by K tile";
  let description = [{
    It uses `wgmma` where the target has that, and otherwise `mma.sync`. If it is
    `strict`, it multiplies f32 with FMAs. Beside a 16-bit `rhs`, `lhs` may be a
    packed tile in registers. The types are as for `net.contract`, with accumulators
    of `f32` or `i32`.

    With several `groups`, `lhs` has K columns for each. The rows of `rhs` are
    shared out among the groups, and meet only their own group's columns.
  }];
  let arguments = (ins Arg<AnyTypeOf<[Tile_SharedTile, Tile_Registers]>, "", [MemRead]>:$lhs,
                       Arg<Tile_SharedTile, "", [MemRead]>:$rhs, Tile_Registers:$addend,
                       UnitAttr:$strict, DefaultValuedAttr<Tile_Count, "1">:$groups);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    (`strict` $strict^)? $lhs `,` $rhs `,` $addend attr-dict
    `:` type($lhs) `,` qualified(type($rhs)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = "Factors getFactors();";
}

def Tile_BlockPackOp : Tile_BlockOp<"pack", [Pure]> {
  let summary = "Rounds accumulators to 16 bits, as the left operand of a product";
  let description = "No element changes its thread, and the tile takes half the registers.";
  let arguments = (ins Tile_Registers:$input);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat =
      "$input attr-dict `:` qualified(type($input)) `->` qualified(type($result))";
}

def Tile_BlockMapOp : Tile_BlockOp<"map", [Pure, SingleBlock]> {
  let summary = "Applies scalar arithmetic to each element";
  let description = [{
    The region takes the element's row and column in the tile, and then the
    element of each input. Inputs of one row or one column are broadcast.
  }];
  let arguments = (ins Variadic<Tile_Registers>:$inputs);
  let results = (outs Variadic<Tile_Registers>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $inputs attr-dict `:` functional-type($inputs, $results) $region
  }];
}

def Tile_Combiner : I32EnumAttr<"Combiner", "what a reduction computes", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::ferrule::tile";
}

def Tile_BlockReduceOp : Tile_BlockOp<"reduce", [Pure]> {
  let summary = "Combines the elements of accumulators along an axis";
  let description = [{
    The result keeps that axis, with size 1. The order is fixed, and all threads
    that hold an element of the result get the same bits.
  }];
  let arguments = (ins Tile_Combiner:$combiner, Tile_Registers:$input,
                       ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>:$axis);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $combiner $input `along` $axis attr-dict
    `:` qualified(type($input)) `->` qualified(type($result))
  }];
}

def Tile_BlockSummarizeOp : Tile_BlockOp<"summarize", [SameVariadicOperandSize]> {
  let summary = "Stores the moments of the columns that each warp holds";
  let description = [{
    The `tiles` are rows of the same columns. Each has a mask that says which of
    its rows count, and so is the same along a row. The target is `[3, share, run]`:
    the count, the mean and the sum of squared deviations, for each warp that has a
    share of a column, and for each run of adjacent columns. No barrier is needed.
  }];
  let arguments = (ins Variadic<Tile_Registers>:$tiles, Variadic<Tile_Registers>:$masks,
                       Arg<Tile_SharedTile, "", [MemWrite]>:$target);
  let assemblyFormat = [{
    `[` $tiles `]` `where` `[` $masks `]` `into` $target attr-dict
    `:` `[` type($tiles) `]` `,` `[` type($masks) `]` `,` qualified(type($target))
  }];
}

def Tile_BlockExtractOp : Tile_BlockOp<"extract", [Pure]> {
  let summary = "The part of a register tile from `corner` on";
  let description = "Each thread must hold its elements of the result already.";
  let arguments = (ins Tile_Registers:$source,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>,
                           DenseArrayNonNegative<DenseI64ArrayAttr>]>:$corner);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $source $corner attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Tile_BlockPermuteOp : Tile_BlockOp<"permute", [Pure]> {
  let summary = "A register tile with its columns in another order";
  let description = [{
    Column `c` of the result is column `map(c)` of the source. Each thread must
    hold its elements of the result already.
  }];
  let arguments = (ins Tile_Registers:$source, AffineMapAttr:$map);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $source `by` $map attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_BlockConvertOp : Tile_BlockOp<"convert"> {
  let summary = "The same tile in another layout, by way of shared memory";
  let description = [{
    `staging` holds one or more matrices of f32. `use` counts the conversions
    through it, from 0, and each takes the next matrix. With two, a conversion
    needs one barrier, and that only among a warpgroup if no element leaves it.
  }];
  let arguments = (ins Tile_Registers:$input, Tile_SharedTile:$staging, I32:$use);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $input `via` $staging `[` $use `]` attr-dict `:` qualified(type($input)) `,`
    qualified(type($staging)) `->` qualified(type($result))
  }];
}

//===----------------------------------------------------------------------===//
// Pipelines
//===----------------------------------------------------------------------===//

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator,
    ParentOneOf<["BlockMapOp", "ConsumeOp", "TakeOp"]>]> {
  let summary = "Gives the results of a map, or of an iteration";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Tile_PipelineOp : Tile_Op<"pipeline", [HasParent<"FuncOp">]> {
  let summary = "Stages that producers fill and consumers read, in turn";
  let description = [{
    Both sides count their *iterations* from 0, and each iteration takes the next
    stage. The pipeline owns a full and an empty barrier for each stage. Their
    counts, the bytes to expect and all fences follow from the ops that use it.
    If each stage is used only `once`, there are no empty barriers.
  }];
  let arguments = (ins UnitAttr:$once);
  let results = (outs Res<Tile_Pipeline, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`once` $once^)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_SpecializeOp : Tile_Op<"specialize",
    [HasParent<"FuncOp">, NoTerminator, SingleBlock]> {
  let summary = "Gives the block's warps two roles";
  let description = [{
    The first `consumers` warpgroups run the first region, as one team. The next
    `producers` warpgroups run the second, each as a team of its own, whose
    number is the region's argument. With no `producers` a single thread runs
    it, which is enough for TMA.

    `registers` is how many a consumer's thread and a producer's then have.
  }];
  let arguments = (ins Tile_Count:$consumers,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$producers,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr,
                                                 [DenseArrayCount<2>]>>:$registers);
  let regions = (region SizedRegion<1>:$consumerRole, SizedRegion<1>:$producerRole);
  let assemblyFormat = [{
    (`registers` $registers^)? `consumers` $consumers $consumerRole
    `producers` $producers $producerRole attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_ProduceOp : Tile_Op<"produce", [NoTerminator, SingleBlock]> {
  let summary = "Fills the stage of one iteration";
  let description = [{
    It waits until the stage is free, runs its region on the stage's tiles, and
    hands the stage to the consumers once all copies have landed.

    An `early` one only starts bulk copies into a stage that has not been used
    yet. They count towards the later `tile.produce` of the same iteration, which
    the same team must run.
  }];
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$iteration, UnitAttr:$early);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`early` $early^)? $pipeline `[` $iteration `]` attr-dict
    `:` qualified(type($pipeline)) $region
  }];
  let hasVerifier = 1;
}

def Tile_ConsumeOp : Tile_Op<"consume", [SingleBlock]> {
  let summary = "A loop over the stages of `count` iterations from `first` on";
  let description = [{
    `count` is at least 1. The region takes the number of the step, the tiles of
    a full stage, and the `carried` tiles, whose next values it yields. Each
    stage is released once it has been read. Asynchronous products of one step
    may overlap the next step.
  }];
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$first, I32:$count,
                       Variadic<Tile_Registers>:$carried);
  let results = (outs Variadic<Tile_Registers>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $pipeline `[` $first `]` `count` $count (`carrying` $carried^)? attr-dict
    `:` qualified(type($pipeline)) (`,` type($carried)^)? (`->` type($results)^)? $region
  }];
  let hasVerifier = 1;
}

def Tile_TakeOp : Tile_Op<"take", [SingleBlock]> {
  let summary = "Reads the stage of one iteration";
  let description = [{
    The region takes the tiles of the full stage, and yields the op's results.
    Asynchronous products run on beyond it until their result is read, and only
    then is the stage released. So products of several stages can be under way
    while threads work on the first one's result.
  }];
  let arguments = (ins Tile_Pipeline:$pipeline, I32:$iteration);
  let results = (outs Variadic<Tile_Registers>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $pipeline `[` $iteration `]` attr-dict
    `:` qualified(type($pipeline)) (`->` type($results)^)? $region
  }];
  let hasVerifier = 1;
}

def Tile_BlockClusterReduceOp : Tile_BlockOp<"cluster_reduce", [HasParent<"SpecializeOp">]> {
  let summary = "Adds up the accumulators of the cluster's blocks, for split-K";
  let description = [{
    Each block gets its share of the columns, added in the order of the ranks.
    The partial sums take the place of `pipeline`'s stages, which must be done.
  }];
  let arguments = (ins Tile_Registers:$input, Tile_Pipeline:$pipeline);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $input `in` $pipeline attr-dict `:` qualified(type($input)) `,`
    qualified(type($pipeline)) `->` qualified(type($result))
  }];
}

#endif // FERRULE_TILE_BLOCK_OPS_TD
