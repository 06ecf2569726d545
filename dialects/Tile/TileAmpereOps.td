//===- TileAmpereOps.td - Copies and products of single warps -------------===//

#ifndef FERRULE_TILE_AMPERE_OPS_TD
#define FERRULE_TILE_AMPERE_OPS_TD

include "dialects/Tile/TileHopperOps.td"

def Tile_CopyAsyncOp : Tile_Op<"copy_async"> {
  let summary = "Starts to copy 16 bytes from global into shared memory";
  let description = [{
    Where the condition fails, it writes zeros, and `from` may be anything.
  }];
  let arguments = (ins I1:$condition, Tile_Buffer:$source, I32:$from,
                       Tile_Buffer:$target, I32:$to);
  let assemblyFormat = [{
    $condition `,` $source `[` $from `]` `to` $target `[` $to `]` attr-dict
    `:` type($source) `,` type($target)
  }];
  let hasVerifier = 1;
}

def Tile_CopyArriveOp : Tile_Op<"copy_arrive"> {
  let summary = "Arrives at a barrier once the thread's copies have landed";
  let arguments = (ins Tile_Mbarrier:$barrier);
  let assemblyFormat = "$barrier attr-dict `:` type($barrier)";
}

def Tile_CopyWaitOp : Tile_SyncOp<"copy_wait",
    "Waits until the thread's copies have landed">;

def Tile_LoadMatricesOp : Tile_Op<"load_matrices"> {
  let summary = "Loads four matrices of 8 rows of 16 bytes; the whole warp takes part";
  let description = [{
    Lane `l` gives the index of row `l % 8` of matrix `l / 8`. Of each matrix, it
    gets word `l % 4` of row `l / 4`. If `transposed`, the matrices are of 16-bit
    elements, and are transposed first.
  }];
  let arguments = (ins Tile_Buffer:$buffer, I32:$index, UnitAttr:$transposed);
  let results = (outs FixedVectorOfLengthAndType<[4], [I32]>:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $buffer `[` $index `]` attr-dict
    `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma"> {
  let summary = "Adds a product of 16 rows by 8 columns to accumulators, in one warp";
  let description = [{
    The depth is 32 bytes of `element`, in two halves. `words` are as
    `tile.load_matrices` gives them: four of the rows (the first eight and the
    last, in the first half and then the second), and two of the columns. The
    four accumulators lie as the first four of a `tile.wgmma` do. Columns of bytes
    may be `by` another type than the rows.
  }];
  let arguments = (ins Tile_Accumulators:$accumulators, Variadic<I32>:$words, TypeAttr:$element,
                       OptionalAttr<TypeAttr>:$column_element);
  let assemblyFormat = [{
    $accumulators `,` $words `of` $element (`by` $column_element^)? attr-dict `:` type($accumulators)
  }];
  let extraClassDeclaration = [{
    Factors getFactors() { return {getElement(), getColumnElement().value_or(getElement())}; }
  }];
  let hasVerifier = 1;
}

#endif // FERRULE_TILE_AMPERE_OPS_TD
