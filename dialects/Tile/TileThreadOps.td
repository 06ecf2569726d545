//===- TileThreadOps.td - Ids, memory and synchronisation -----------------===//

#ifndef FERRULE_TILE_THREAD_OPS_TD
#define FERRULE_TILE_THREAD_OPS_TD

include "dialects/Tile/TileSchedules.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_BufferOf<list<Type> elements, string summary> : Type<
    And<[MemRefRankOf<elements, [1]>.predicate, HasStaticShapePred]>,
    summary, "::mlir::MemRefType">;

def Tile_Buffer
    : Tile_BufferOf<[F32, F16, BF16, F8E4M3FN, F8E5M2, I8, I32, I64], "statically sized 1-D buffer">;
def Tile_Counters : Tile_BufferOf<[I32], "buffer of i32">;
def Tile_Floats : Tile_BufferOf<[F32], "buffer of f32">;
def Tile_Mbarrier : Tile_BufferOf<[I64], "buffer of i64">;
def Tile_Count : ConfinedAttr<I32Attr, [IntPositive]>;

class Tile_Multiple<int unit, int least, int most> : ConfinedAttr<I32Attr, [
    IntMinValue<least>, IntMaxValue<most>, AttrConstraint<
        CPred<"::llvm::cast<::mlir::IntegerAttr>($_self).getInt() % " # unit # " == 0">,
        "that is a multiple of " # unit>]>;

class Tile_IdOp<string mnemonic, string text> : Tile_Op<mnemonic, [Pure]> {
  let summary = text;
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ThreadIdOp : Tile_IdOp<"thread_id", "The thread's index in its block">;
def Tile_BlockIdOp : Tile_IdOp<"block_id", "The block's index in the grid">;
def Tile_GridSizeOp : Tile_IdOp<"grid_size", "The number of blocks that run">;

def Tile_SizeOp : Tile_Op<"size", [Pure]> {
  let summary = "The present size of a named dimension";
  let arguments = (ins I32Attr:$dim);
  let results = (outs I32:$result);
  let assemblyFormat = "$dim attr-dict";
  let hasVerifier = 1;
}

def Tile_WarpIdOp : Tile_Op<"warp_id"> {
  let summary = "The warp's index in its block; the whole warp takes part";
  let description = [{
    Unlike a quotient of the thread's index, the assembler knows that this is
    the same in all lanes, and keeps what follows from it in uniform registers.
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ElectOp : Tile_Op<"elect"> {
  let summary = "True in one lane, always the same; the whole warp takes part";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_SharedOp : Tile_Op<"shared", [Pure]> {
  let summary = "The part of the block's shared memory at a byte offset";
  let arguments = (ins I32Attr:$offset);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "`at` $offset attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "The part of a buffer from an index on";
  let arguments = (ins Tile_Buffer:$buffer, I32:$index);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat =
      "$buffer `[` $index `]` attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_FarSliceOp : Tile_Op<"far_slice", [Pure]> {
  let summary = "The part of a buffer from an index of 64 bits on";
  let arguments = (ins Tile_Buffer:$buffer, I64:$index);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat =
      "$buffer `[` $index `]` attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_ClusterMapOp : Tile_Op<"cluster_map", [Pure]> {
  let summary = "The same shared buffer in the cluster's block of a given rank";
  let arguments = (ins Tile_Buffer:$buffer, I32:$rank);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat =
      "$buffer `to` $rank attr-dict `:` type($buffer) `->` type($result)";
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads an element, or a vector aligned to its size";
  let description = [{
    An `invariant` load may use the read-only cache, and may move above any
    barrier or wait.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$buffer, I32:$index,
                       UnitAttr:$invariant);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    (`invariant` $invariant^)? $buffer `[` $index `]` attr-dict
    `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_LoadIfOp : Tile_Op<"load_if"> {
  let summary = "Reads global memory if a condition holds, and else gives zero";
  let description = "The index may be anything where the condition fails.";
  let arguments = (ins I1:$condition, Arg<Tile_Buffer, "", [MemRead]>:$buffer,
                       I32:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $condition `,` $buffer `[` $index `]` attr-dict
    `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "Starts to bring an element's line of global memory into L2";
  let arguments = (ins Tile_Buffer:$buffer, I32:$index);
  let assemblyFormat = "$buffer `[` $index `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes an element, or a vector aligned to its size";
  let arguments = (ins AnyType:$value, Arg<Tile_Buffer, "", [MemWrite]>:$buffer,
                       I32:$index);
  let assemblyFormat = [{
    $value `,` $buffer `[` $index `]` attr-dict
    `:` type($value) `->` type($buffer)
  }];
  let hasVerifier = 1;
}

def Tile_TicketOp : Tile_Op<"ticket"> {
  let summary = "Atomically draws the next of `count` tickets from a counter";
  let description = [{
    The last ticket returns the counter to zero, ready for the next launch. The
    op both releases and acquires, across the whole GPU.
  }];
  let arguments = (ins Tile_Counters:$buffer, I32:$index, Tile_Count:$count);
  let results = (outs I32:$result);
  let assemblyFormat =
      "$buffer `[` $index `]` `of` $count attr-dict `:` type($buffer)";
}

def Tile_ShuffleOp : Tile_Op<"shuffle"> {
  let summary = "The value in lane `lane xor mask`; the whole warp takes part";
  let arguments = (ins F32:$value, ConfinedAttr<I32Attr,
                       [IntNonNegative, IntMaxValue<31>]>:$mask);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `xor` $mask attr-dict";
}

class Tile_SyncOp<string mnemonic, string text> : Tile_Op<mnemonic> {
  let summary = text;
  let assemblyFormat = "attr-dict";
}

def Tile_BarrierOp : Tile_SyncOp<"barrier", "Waits for the whole block">;
def Tile_WarpBarrierOp : Tile_SyncOp<"warp_barrier", "Waits for the whole warp">;
def Tile_ClusterArriveOp : Tile_SyncOp<"cluster_arrive",
    "Arrives at the cluster's barrier, without releasing earlier writes">;
def Tile_ClusterWaitOp : Tile_SyncOp<"cluster_wait",
    "Waits until the whole cluster has arrived">;
def Tile_PinOp : Tile_SyncOp<"pin",
    "Keeps the assembler from putting off the loads above until they are used">;
def Tile_GridWaitOp : Tile_SyncOp<"grid_wait",
    "Waits until the launches before this one have finished">;
def Tile_GridTriggerOp : Tile_SyncOp<"grid_trigger",
    "Lets the launches after this one start, up to their own wait">;

def Tile_GroupBarrierOp : Tile_Op<"group_barrier"> {
  let summary = "Waits for `threads` threads at barrier `id`, from 1 to 15";
  let arguments = (ins I32:$id, Tile_Multiple<32, 32, 1024>:$threads);
  let assemblyFormat = "$id `threads` $threads attr-dict";
}

def Tile_MbarrierInitOp : Tile_Op<"mbarrier_init"> {
  let summary = "Sets up a transaction barrier for `count` arrivals a phase";
  let description = [{
    A phase ends when all arrivals, and all the bytes that they announced, are
    in. Other blocks may use the barrier after the cluster's next barrier.
  }];
  let arguments = (ins Tile_Mbarrier:$barrier, Tile_Count:$count);
  let assemblyFormat = "$barrier `count` $count attr-dict `:` type($barrier)";
}

def Tile_MbarrierArriveOp : Tile_Op<"mbarrier_arrive"> {
  let summary = "Arrives at a transaction barrier of any block in the cluster";
  let arguments = (ins Tile_Mbarrier:$barrier);
  let assemblyFormat = "$barrier attr-dict `:` type($barrier)";
}

def Tile_MbarrierExpectOp : Tile_Op<"mbarrier_expect"> {
  let summary = "Arrives at a transaction barrier, and announces bytes to come";
  let arguments = (ins Tile_Mbarrier:$barrier, I32Attr:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict `:` type($barrier)";
}

def Tile_MbarrierAnnounceOp : Tile_Op<"mbarrier_announce"> {
  let summary = "Announces bytes to come at a transaction barrier, and does not arrive";
  let arguments = (ins Tile_Mbarrier:$barrier, I32Attr:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict `:` type($barrier)";
}

def Tile_MbarrierWaitOp : Tile_Op<"mbarrier_wait"> {
  let summary = "Waits for the end of the barrier's even or odd phase";
  let description = [{
    It acquires what this block and TMA wrote. With `cluster`, it
    also acquires what other blocks sent, which costs the L1 cache's contents.
  }];
  let arguments = (ins Tile_Mbarrier:$barrier, I32:$parity, UnitAttr:$cluster);
  let assemblyFormat = [{
    (`cluster` $cluster^)? $barrier `parity` $parity attr-dict `:` type($barrier)
  }];
}

def Tile_StoreAsyncOp : Tile_Op<"store_async"> {
  let summary = "Sends an element to a block of the cluster";
  let description = [{
    When it has landed, its bytes count towards a transaction barrier of that
    same block.
  }];
  let arguments = (ins F32:$value, Tile_Floats:$buffer, I32:$index,
                       Tile_Mbarrier:$barrier);
  let assemblyFormat = [{
    $value `,` $buffer `[` $index `]` `signals` $barrier attr-dict
    `:` type($buffer) `,` type($barrier)
  }];
}

#endif // FERRULE_TILE_THREAD_OPS_TD
