//===- TileSchedules.td - The tile dialect and its schedules --------------===//

#ifndef FERRULE_TILE_SCHEDULES_TD
#define FERRULE_TILE_SCHEDULES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::ferrule::tile";
  let summary = "GPU kernels, as a block sees them and as a thread does";
  let description = [{
    A `tile.kernel` is a fusion with a *schedule*, an attribute that holds every
    decision about how the work is spread over the GPU. `--tile-generate` turns
    it into a `tile.func`, at one of two levels.

    At *block level*, a team of threads works on whole tiles, whose types say
    where each element lies: `tile.block.*`, with `tile.pipeline` and its ops.
    Ordinary `arith` and `scf` give indices and control flow, and pointwise `net`
    ops give tensors that are computed where they are loaded.
    `--tile-lower-blocks` turns that into one thread's program, in `arith`,
    `math`, `scf` and the hardware ops of this dialect.

    Each hardware op has two lowerings, to NVVM and to a call into the
    simulator, and there is no other way to reach the hardware. Buffers are
    one-dimensional: by this level all layout is arithmetic. Indices are 32 bits
    wide, and `tile.far_slice` reaches beyond that.
  }];
  let dependentDialects = ["::ferrule::net::NetDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Schedule<string name> : AttrDef<Tile_Dialect, name> {
  let mnemonic = !tolower(name);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tile_Pointwise : Tile_Schedule<"Pointwise"> {
  let summary = "Generic schedule for a fusion with no anchor";
  let description = [{
    Each thread computes `vector` adjacent elements, in each of several `lines`
    along the last axis. It then loads only once what all lines have in common.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$vector,
                        DefaultValuedParameter<"int64_t", "1">:$lines);
}

def Tile_Transposing : Tile_Schedule<"Transposing"> {
  let summary = "Generic schedule for a fusion with no anchor that transposes";
  let description = [{
    The main input is contiguous along dimension `dim` of the result. A block is
    a square of 16 by 16 threads over that dimension and the last, and a thread
    takes `vector` elements along the last, by as many along `dim` as divide
    both. Loads and stores are then both wide and adjacent.
  }];
  let parameters = (ins "int64_t":$dim, "int64_t":$vector);
}

def Tile_Rows : Tile_Schedule<"Rows"> {
  let summary = "Generic schedule for a row op";
  let description = [{
    `lanes` threads share a row, and each takes `vector` adjacent elements at a
    time. Adjacent threads share a row or, if `across`, take adjacent rows: that
    keeps loads together where a row is not contiguous. In a reduction, a thread
    may take several adjacent `rows` at once, which makes those loads wide. A
    reduction may also `split` its rows among several blocks, of which the last
    to finish joins the parts. A sort's lanes hold a whole row between them.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$lanes, "int64_t":$vector,
                        DefaultValuedParameter<"bool", "false">:$across,
                        DefaultValuedParameter<"int64_t", "1">:$rows,
                        DefaultValuedParameter<"int64_t", "1">:$split);
}

def Tile_Direct : Tile_Schedule<"Direct"> {
  let summary = "Generic schedule for a contraction";
  let description = [{
    Each thread does the whole sum for `channels` by `positions` results. The
    channels may span groups, as those of a depthwise convolution do. The
    positions may lie in several `lines` of an image, whose windows overlap.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$channels,
                        "int64_t":$positions,
                        DefaultValuedParameter<"int64_t", "1">:$lines);
}

def Tile_Exchange : I32EnumAttr<"Exchange", "how blocks pool a row", [
    I32EnumAttrCase<"None", 0, "none">,
    I32EnumAttrCase<"Cluster", 1, "cluster">,
    I32EnumAttrCase<"Global", 2, "global">]> {
  let cppNamespace = "::ferrule::tile";
}

def Tile_Stream : Tile_Schedule<"Stream"> {
  let summary = "Weight-streaming schedule for a contraction";
  let description = [{
    A block takes `groups * channels` output channels at all positions, so that
    each weight is read once. A thread holds `channels` by `positions` partial
    sums, and `lanes` threads share the depth of each sum. A thread loads the
    weights of `unroll` steps at once, one such chunk ahead of its arithmetic.

    The first chunk of stored weights is loaded while the launch before still
    runs. So are the weights of `stashed` more steps, which wait in shared memory.

    If a row op follows, the blocks that share rows pool their results, and one
    of them finishes. `exchange` says where: in the shared memory of a `cluster`,
    or in `global` memory, where the last block to arrive takes over.
  }];
  let parameters = (ins "int64_t":$channels, "int64_t":$positions,
                        "int64_t":$lanes, "int64_t":$groups, "int64_t":$unroll,
                        EnumParameter<Tile_Exchange>:$exchange,
                        DefaultValuedParameter<"int64_t", "0">:$stashed);
}

def Tile_Gemv : Tile_Schedule<"Gemv"> {
  let summary = "Schedule for a contraction of a few rows with long lines of weights";
  let description = [{
    A block takes `groups * channels` output channels. The `lanes` threads of a
    group share the depth of its channels, in vectors of 16 bytes. A thread requests
    all its weights before the wait for earlier launches, and holds them in registers.
  }];
  let parameters = (ins "int64_t":$channels, "int64_t":$lanes, "int64_t":$groups);
}

def Tile_Drain : I32EnumAttr<"Drain", "how the epilogue stores results", [
    I32EnumAttrCase<"Direct", 0, "direct">,
    I32EnumAttrCase<"Staged", 1, "staged">,
    I32EnumAttrCase<"Bulk", 2, "bulk">]> {
  let cppNamespace = "::ferrule::tile";
}

def Tile_Gemm : Tile_Schedule<"Gemm"> {
  let summary = "Tensor-core schedule for a contraction";
  let description = [{
    A block computes tiles of `rows` (M) by `columns` (N), one after
    another. Operands pass through a pipeline of `stages` in shared memory,
    `depth` terms (K) of each sum at a time. `consumers` warpgroups share a tile's
    rows, and multiply on the tensor cores or, if `strict`, with f32 FMAs.

    With no `producers`, one thread has TMA fill the stages. Otherwise
    that many warpgroups take turns: they gather an operand that TMA
    cannot address or, if `gather`, both.

    The grid has up to `resident` blocks for each multiprocessor, and up to
    `limit` clusters if that is given. The blocks of a cluster either
    `multicast` the weights that their tiles share, or `split` the K of one
    tile; then each tile has a cluster of its own.

    On a target with no TMA, producers fetch both operands, and each tile has a
    block of its own. A softmax or a norm may follow if one tile has all columns.

    With `slide`, a stage holds a patch of a convolution's input, and the weights
    of all taps. Each tap's product starts a few lines further into the patch.

    `drain` is how results leave: `direct` from the registers that hold them,
    `staged` through shared memory into the result's own order, or by `bulk`
    copies.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$depth,
                        "int64_t":$stages, "int64_t":$consumers,
                        EnumParameter<Tile_Drain>:$drain,
                        DefaultValuedParameter<"int64_t", "0">:$producers,
                        DefaultValuedParameter<"int64_t", "1">:$resident,
                        DefaultValuedParameter<"int64_t", "1">:$multicast,
                        DefaultValuedParameter<"int64_t", "1">:$split,
                        DefaultValuedParameter<"bool", "false">:$gather,
                        DefaultValuedParameter<"bool", "false">:$strict,
                        DefaultValuedParameter<"int64_t", "0">:$limit,
                        DefaultValuedParameter<"bool", "false">:$slide);
}

def Tile_Chain : Tile_Schedule<"Chain"> {
  let summary = "Tensor-core schedule for two contractions, one after the other";
  let description = [{
    A block computes one tile of `rows` by `columns` results of the second, with
    a warpgroup for each 64 rows. It computes `middle` columns of the first at a
    time, `depth` terms a step, and multiplies them on at once. So the first
    result never leaves the multiprocessor. The operands of the first product
    pass through a pipeline of `stages`, and the weights of the second through
    another. `producers` and `strict` are as in `#tile.gemm`.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$middle, "int64_t":$columns,
                        "int64_t":$depth, "int64_t":$stages,
                        DefaultValuedParameter<"int64_t", "0">:$producers,
                        DefaultValuedParameter<"bool", "false">:$strict);
}

def Tile_Attention : Tile_Schedule<"Attention"> {
  let summary = "Tensor-core schedule for an attention";
  let description = [{
    A block takes tiles of `rows` queries one after another, with a warpgroup for
    each 64. It goes through their keys and values, `keys` at a time, which pass
    through two pipelines of `stages`. `drain`, which is `direct` or `bulk`,
    `producers`, `resident`, `strict` and `limit` are as in `#tile.gemm`. A
    `net.attention_gradient` has one pipeline for both.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$keys, "int64_t":$stages,
                        EnumParameter<Tile_Drain>:$drain,
                        DefaultValuedParameter<"int64_t", "0">:$producers,
                        DefaultValuedParameter<"int64_t", "1">:$resident,
                        DefaultValuedParameter<"bool", "false">:$strict,
                        DefaultValuedParameter<"int64_t", "0">:$limit);
}

def Tile_Handwritten : AttrDef<Tile_Dialect, "Handwritten"> {
  let mnemonic = "handwritten";
  let summary = "Runs a fusion with a block-level `tile.func` of the same module";
  let description = [{
    The function takes the fusion's operands and then its results. The fusion's
    body says what it must compute, which is what `--check` compares it with.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$kernel);
  let assemblyFormat = "`<` $kernel `>`";
}

def Tile_AnySchedule
    : AnyAttrOf<[Tile_Pointwise, Tile_Transposing, Tile_Rows, Tile_Direct,
                 Tile_Stream, Tile_Gemv, Tile_Gemm, Tile_Chain,
                 Tile_Attention, Tile_Handwritten]>;

#endif // FERRULE_TILE_SCHEDULES_TD
