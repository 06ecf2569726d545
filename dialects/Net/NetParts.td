//===- NetParts.td - Ops that share one op's work among kernels -----------===//

#ifndef FERRULE_NET_PARTS_TD
#define FERRULE_NET_PARTS_TD

include "dialects/Net/NetBase.td"

class Net_DecomposableOp<string mnemonic, list<Trait> traits = []>
    : Net_Op<mnemonic, traits # [InferTypeOpAdaptor]> {
  code decomposition = [{
    /// Builds the results from `operands` with reductions.
    ::llvm::SmallVector<::mlir::Value> decompose(::mlir::ImplicitLocOpBuilder &builder,
                                                 ::mlir::ValueRange operands);
  }];
  let extraClassDeclaration = decomposition;
}

def Net_MomentsOp : Net_DecomposableOp<"moments"> {
  let summary = "What a norm needs to know of each part of a row";
  let description = [{
    The last axis falls into parts of `length` elements. Each gives its mean and
    its variance if `centered`, and else its mean square. They are those of the
    elements as their type holds them. The op ends a contraction's epilogue, as a
    further result of the fusion.

    ```mlir
    %m = net.moments %x length 32 centered : (tensor<4x96xf16>) -> tensor<4x3x2xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Count:$length, UnitAttr:$centered);
  let results = (outs Net_Floats:$result);
  let syntax = "$input `length` $length (`centered` $centered^)?";
}

def Net_MergeMomentsOp : Net_DecomposableOp<"merge_moments"> {
  let summary = "A norm's statistics, from the moments of each row's parts";
  let description = [{
    The row's `net.normalize` is `(x - mean) * scale`. The scale is 0 if the row
    deviates by less than 2^-20 of its mean: a 16-bit row is then constant, and
    only rounding errors would be scaled. Only elementwise ops in a
    contraction's epilogue may read the two, at the contraction's own shape.

    ```mlir
    %scale, %mean = net.merge_moments %m epsilon 1.0e-5 : (tensor<4x3x2xf32>) -> (tensor<4x1xf32>, tensor<4x1xf32>)
    ```
  }];
  let arguments = (ins Net_Floats:$moments, F64Attr:$epsilon);
  let results = (outs Net_Floats:$scale, Net_Floats:$mean);
  let syntax = "$moments `epsilon` $epsilon";
  let extraClassDeclaration = decomposition # [{
    /// A row is constant if its variance is at most this times its mean squared.
    static constexpr double flatness = 0x1p-40;
  }];
}

def Net_TileMomentsOp : Net_DecomposableOp<"tile_moments"> {
  let summary = "What a norm over images needs to know of each tile of a product";
  let description = [{
    The input is `[image, position..., channel]`. With its positions padded to
    `grid`, the images are counted through as one run of rows, which falls into
    tiles of so many `rows` and `columns`. The result is `[column of tiles, row of
    tiles, side, 3]`. Side 0 has the count, the mean and the variance of a tile's
    elements in its first image, and side 1, if any tile reaches into two, of those
    in the next. All three are 0 where there are none. The op ends a contraction's
    epilogue, as a further result of the fusion.

    ```mlir
    %m = net.tile_moments %x grid [9, 9] rows 64 columns 4 : (tensor<2x8x8x16xf16>) -> tensor<4x3x2x3xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Ints:$grid, Net_Count:$rows,
                       Net_Count:$columns);
  let results = (outs Net_Floats:$result);
  let syntax = "$input `grid` $grid `rows` $rows `columns` $columns";
  let extraClassDeclaration = decomposition # [{
    /// The rows of one image, with its padding.
    int64_t getImageRows() { return ::llvm::product_of(getGrid()); }
    int64_t getTileRows() { return static_cast<int64_t>(getRows()); }
    int64_t getTileColumns() { return static_cast<int64_t>(getColumns()); }
    int64_t getSideCount();
  }];
}

def Net_MergeTileMomentsOp : Net_DecomposableOp<"merge_tile_moments", [Net_RowOp]> {
  let summary = "A norm's statistics, from the moments of tiles";
  let description = [{
    The last axis holds the count, the mean and the variance of a tile. The result
    has the three `net.norm_statistics` of all tiles along `axes`, which stay with
    size 1.

    ```mlir
    %s = net.merge_tile_moments %m axes [1] : (tensor<4x6x3xf32>) -> tensor<4x1x3xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$moments, Net_Ints:$axes);
  let results = (outs Net_Floats:$result);
  let syntax = "$moments `axes` $axes";
}

def Net_PrenormalizeOp : Net_DecomposableOp<"prenormalize"> {
  let summary = "A norm in the prologue of a product of few rows";
  let description = [{
    It means what `net.normalize` along the last axis does, but is no anchor. It
    stands in a fusion, and leads only to the first operand of a contraction. Each
    block of the kernel works out the statistics of all rows for itself.

    ```mlir
    %y = net.prenormalize %x epsilon 1.0e-5 centered : (tensor<1x512xf32>) -> tensor<1x512xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, F64Attr:$epsilon, UnitAttr:$centered);
  let results = (outs Net_Floats:$result);
  let syntax = "$input `epsilon` $epsilon (`centered` $centered^)?";
}

def Net_PlaceOp : Net_Op<"place", [SameOperandsAndResultElementType]> {
  let summary = "A fusion's result as a part of a larger tensor";
  let description = [{
    Element `i` goes to `at + i · strides`. The kernel writes nothing else, so
    the other elements are undefined.

    ```mlir
    %y = net.place %x at 3 strides [8, 1] : (tensor<2x5xf32>) -> tensor<16xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, ConfinedAttr<I32Attr, [IntNonNegative]>:$at,
                       Net_Ints:$strides);
  let results = (outs Net_Tensor:$result);
  let syntax = "$input `at` $at `strides` $strides";
  let extraClassDeclaration = [{
    /// Where the input's element `index` goes.
    ::mlir::AffineExpr locate(IndexRef index);
  }];
  let hasVerifier = 1;
}

def Net_OverlayOp : Net_Op<"overlay", [SameOperandsAndResultElementType]> {
  let summary = "The tensor of which several fusions each write a part";
  let description = [{
    Each operand is a fusion's `net.place`, and has no other use. With the result
    seen as a matrix, each writes the columns that follow those of the one before.
    The op costs nothing, since all share one buffer.
  }];
  let arguments = (ins Variadic<Net_Tensor>:$parts);
  let results = (outs Net_Tensor:$result);
  let syntax = "$parts";
  let extraClassDeclaration = [{
    /// `verifyModel` calls this, once the fusions are known to be valid.
    ::llvm::LogicalResult verifyParts();
  }];
}

#endif // FERRULE_NET_PARTS_TD
