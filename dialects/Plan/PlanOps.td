//===- PlanOps.td - Buffers, launches and the edges between them ----------===//

#ifndef FERRULE_PLAN_OPS_TD
#define FERRULE_PLAN_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::ferrule::plan";
  let summary = "What the runtime does: launches over placed buffers";
  let description = [{
    A program has two sequences. `prepare` folds and packs weights; the runtime
    replays it at load and when weights change. `run` becomes the CUDA graph.

    ```mlir
    plan.program {
      %x = plan.buffer input "x" : memref<32xf32>
      %y = plan.buffer output "y" : memref<32xf32>
      plan.sequence run {
        %t = plan.buffer temporary at 0 : memref<32xf32>
        %0 = plan.launch @exp reads(%x : memref<32xf32>) writes(%t : memref<32xf32>)
        %1 = plan.launch @exp reads(%t : memref<32xf32>) writes(%y : memref<32xf32>) early(%0)
      }
    }
    ```

    The dialect has no allocation and no host code. Everything is decided here,
    so that the runtime only has to add base addresses to offsets.
  }];
  let useDefaultTypePrinterParser = 1;
}

class Plan_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases),
          I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::ferrule::plan";
}

def Plan_Storage : Plan_Enum<"Storage", "where a buffer lives",
    ["Input", "Output", "Weight", "Constant", "Prepared", "Temporary", "State"]>;
def Plan_Phase : Plan_Enum<"Phase", "when a sequence runs", ["Prepare", "Run"]>;

def Plan_Event : TypeDef<Plan_Dialect, "Event"> {
  let mnemonic = "event";
  let summary = "The end of a launch";
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

def Plan_ProgramOp : Plan_Op<"program",
    [IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The sequences, and the buffers that outlive them";
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
}

def Plan_ExternalOp : Plan_Op<"external", [IsolatedFromAbove, NoTerminator,
                                           SingleBlock, Symbol]> {
  let summary = "A kernel that comes with the model, for launches to name";
  let description = [{
    The body is one `net.custom_kernel` of the body's arguments. A launch passes a
    buffer for each of those, and then one for each result.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let extraClassDeclaration = "::ferrule::net::CustomKernelOp getKernel();";
  let hasRegionVerifier = 1;
}

def Plan_SequenceOp : Plan_Op<"sequence",
    [HasParent<"ProgramOp">, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "Launches in a valid order, and their temporary buffers";
  let arguments = (ins Plan_Phase:$phase);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$phase attr-dict-with-keyword $region";
}

def Plan_BufferOp : Plan_Op<"buffer",
    [ParentOneOf<["ProgramOp", "SequenceOp"]>]> {
  let summary = "Device memory for one tensor";
  let description = [{
    | Storage | Written by | Offset is into |
    |---|---|---|
    | `input`, `output` | the user, and `run` | none: each is bound alone |
    | `weight`, `constant` | the runtime, at load | the artifact's weights |
    | `prepared` | `prepare` | the model's prepared memory |
    | `temporary` | its own sequence | that sequence's workspace |
    | `state` | starts as zeros and outlives a launch | the sequence's state |

    A `changing` weight is a `net.state`. `run` may write it, and `prepare` may
    not read it. An input or an output with `extents` is dense at those, and its
    type is for the largest.
  }];
  let arguments = (ins Plan_Storage:$storage, OptionalAttr<StrAttr>:$name,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$offset,
                       OptionalAttr<ElementsAttr>:$value, UnitAttr:$changing,
                       OptionalAttr<StrArrayAttr>:$extents);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = [{
    $storage ($name^)? (`changing` $changing^)? (`at` $offset^)? (`holds` `(` $value^ `)`)? attr-dict
    `:` type($result)
  }];
  let extraClassDeclaration = "int64_t getBytes();";
  let hasVerifier = 1;
}

def Plan_SlotOp : Plan_Op<"slot", [ParentOneOf<["SequenceOp", "LoopOp"]>]> {
  let summary = "The start of one row of a buffer, which may differ by iteration";
  let description = [{
    The row is `iteration + shift`, modulo the number of rows. A table has a row for
    each iteration, and a carried value takes turns between two.
  }];
  let arguments = (ins AnyStaticShapeMemRef:$source, Optional<Index>:$iteration,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$shift);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = [{
    $source (`at` $iteration^)? `shift` $shift attr-dict
    `:` type($source) `->` type($result)
  }];
  let extraClassDeclaration = [{
    int64_t getRows() { return getSource().getType().getDimSize(0); }
    int64_t getRowBytes();
  }];
  let hasVerifier = 1;
}

def Plan_PartOp : Plan_Op<"part", [ParentOneOf<["SequenceOp", "LoopOp"]>]> {
  let summary = "A buffer, of which a launch writes only some elements";
  let description = [{
    The parts of one buffer share no element, so their launches may run side by
    side.
  }];
  let arguments = (ins AnyStaticShapeMemRef:$source);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Plan_LoopOp : Plan_Op<"loop", [AttrSizedOperandSegments, NoTerminator,
    ParentOneOf<["SequenceOp", "LoopOp"]>, SingleBlock]> {
  let summary = "Runs its launches `count` times, iteration after iteration";
  let description = [{
    The body's argument is the number of the iteration. To the launches around it, the
    loop is like one launch. `overlapped` makes the edges between iterations early.
    With a `condition`, which the body writes, the count is 1 and the loop runs for as
    long as that is true, perhaps never.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$count,
                       Optional<MemRefRankOf<[I1], [0]>>:$condition,
                       UnitAttr:$overlapped, Variadic<Plan_Event>:$after,
                       Variadic<Plan_Event>:$early);
  let results = (outs Plan_Event:$done);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $count (`while` $condition^ `:` type($condition))?
    (`overlapped` $overlapped^)? (`after` `(` $after^ `)`)?
    (`early` `(` $early^ `)`)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments,
    ParentOneOf<["SequenceOp", "LoopOp"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on the buffers that it reads, then writes";
  let description = [{
    The launch starts when those in `after` have finished. It may start while
    those in `early` still run, and then waits for them in `tile.grid_wait`.
    `phase` tells profiles which part of a training step it is. A `serial`
    launch's kernel has no such wait, so none of its edges may be early.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel,
                       Variadic<AnyStaticShapeMemRef>:$reads,
                       Variadic<AnyStaticShapeMemRef>:$writes,
                       Variadic<Plan_Event>:$after, Variadic<Plan_Event>:$early,
                       OptionalAttr<StrAttr>:$phase, UnitAttr:$serial);
  let results = (outs Plan_Event:$done);
  let assemblyFormat = [{
    $kernel (`reads` `(` $reads^ `:` type($reads) `)`)?
    `writes` `(` $writes `:` type($writes) `)`
    (`after` `(` $after^ `)`)? (`early` `(` $early^ `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The kernel's arguments, in order.
    ::mlir::ValueRange getArguments() {
      return getOperands().take_front(getReads().size() + getWrites().size());
    }
  }];
  let hasVerifier = 1;
}

#endif // FERRULE_PLAN_OPS_TD
