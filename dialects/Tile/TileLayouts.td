//===- TileLayouts.td - Tiles, and where their elements lie ---------------===//

#ifndef FERRULE_TILE_LAYOUTS_TD
#define FERRULE_TILE_LAYOUTS_TD

include "dialects/Tile/TileSchedules.td"

class Tile_Layout<string name, string word> : AttrDef<Tile_Dialect, name> {
  let mnemonic = word;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_MmaLayout : Tile_Layout<"MmaLayout", "mma_layout"> {
  let summary = "The register layout of the tensor cores' accumulators";
  let description = [{
    The warps take 16 rows each, in turn. A *slab* is the rows of one such
    round, and a tile has whole slabs and a multiple of 8 columns. In each slab,
    register `i` of lane `l` holds row `l / 4 + 8 (i / 2 % 2)` of its warp's
    rows, and column `8 (i / 4) + 2 (l % 4) + i % 2`.

    A tile of one column, or of one row, is held by every thread that would
    hold a part of that row or column. So it broadcasts with no data movement.
  }];
  let parameters = (ins "int64_t":$warpgroups);
}

def Tile_Spread : Tile_Layout<"Spread", "spread"> {
  let summary = "Any register layout";
  let description = [{
    `map` takes a thread and one of its `registers` to a row and a column. A
    register that it takes beyond the tile holds nothing.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$registers,
                        "::mlir::AffineMapAttr":$map);
}

def Tile_Swizzled : Tile_Layout<"Swizzled", "swizzled"> {
  let summary = "The shared-memory layout that TMA and the tensor cores know";
  let description = [{
    Rows are cut into lines of 32, 64 or 128 `bytes`. The first lines of all
    rows make up the first *panel*, and so on. If the tile is `transposed`, it
    is the columns that are cut so. The 16-byte chunks of a line trade places by
    XOR with bits 7 to 9 of their address, which spreads a column over all banks.
  }];
  let parameters = (ins "int64_t":$bytes,
                        DefaultValuedParameter<"bool", "false">:$transposed);
}

def Tile_Linear : Tile_Layout<"Linear", "linear"> {
  let summary = "Any shared-memory layout with no swizzle";
  let description = "`map` takes an element's index to its offset.";
  let parameters = (ins "::mlir::AffineMapAttr":$map);
}

class Tile_TileType<string name, string word> : TypeDef<Tile_Dialect, name> {
  let mnemonic = word;
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$element, "::mlir::Attribute":$layout);
  let assemblyFormat = "`<` custom<TileShape>($shape, $element) `,` $layout `>`";
  let genVerifyDecl = 1;
  let builders = [TypeBuilderWithInferredContext<(ins
      "::llvm::ArrayRef<int64_t>":$shape, "::mlir::Type":$element,
      "::mlir::Attribute":$layout), [{
    return $_get(element.getContext(), shape, element, layout);
  }]>];
  code commonDeclaration = [{
    int64_t getRows() const { return getShape().end()[-2]; }
    int64_t getColumns() const { return getShape().back(); }
  }];
}

def Tile_Registers : Tile_TileType<"Registers", "registers"> {
  let summary = "a tile in the registers of a team of threads";
  let description = [{
    It is a value, with two dimensions. Its elements are `f32`, `i32`, `i64` or
    `i1`: narrower floats are widened by a load, and rounded by a store. Only
    `tile.block.pack` gives a tile of `f16` or `bf16`, with two in a register.
  }];
  let extraClassDeclaration = commonDeclaration # [{
    int64_t getThreadCount() const;
    int64_t getRegisterCount() const;
    bool isPacked() const { return getElement().isFloat(16); }
    /// From a thread and one of its registers to a row and a column.
    ::mlir::AffineMap getDistribution() const;
    RegistersType withElement(::mlir::Type element) const {
      return get(getShape(), element, getLayout());
    }
  }];
}

def Tile_SharedTile : Tile_TileType<"Shared", "shared"> {
  let summary = "a tile in shared memory";
  let description = [{
    It is a reference to one matrix or, with leading dimensions, to several.
    Elements of `tf32` take four bytes, and are rounded as they are written.
  }];
  let extraClassDeclaration = commonDeclaration # [{
    /// The type of its buffer's elements.
    ::mlir::Type getStorage() const;
    /// How many elements take up `bytes`.
    int64_t countElements(int64_t bytes) const;
    /// From an index to an offset, before any swizzle.
    ::mlir::AffineMap getPlacement() const;
    /// The elements of its buffer, with padding.
    int64_t getSize() const;
    int64_t getBytes() const;
    int64_t getAlignment() const;
    SwizzledAttr getSwizzle() const {
      return ::llvm::dyn_cast<SwizzledAttr>(getLayout());
    }
    /// The same swizzled memory, with the last two dimensions swapped.
    SharedType transpose() const;
    /// The lines in one panel of a swizzled tile.
    int64_t getPanelLines() const {
      return getSwizzle().getTransposed() ? getColumns() : getRows();
    }
  }];
}

def Tile_Pipeline : TypeDef<Tile_Dialect, "Pipeline"> {
  let mnemonic = "pipeline";
  let summary = "stages of shared tiles, with their barriers";
  let parameters = (ins "int64_t":$stages, ArrayRefParameter<"::mlir::Type">:$tiles);
  let assemblyFormat = "`<` $stages `of` $tiles `>`";
  let genVerifyDecl = 1;
}

def Tile_Descriptor : TypeDef<Tile_Dialect, "Descriptor"> {
  let mnemonic = "descriptor";
  let summary = "a tensor as TMA addresses it";
}

#endif // FERRULE_TILE_LAYOUTS_TD
