//===- NetOps.td - Sources, contractions and fusions ----------------------===//

#ifndef FERRULE_NET_OPS_TD
#define FERRULE_NET_OPS_TD

include "dialects/Net/NetAttention.td"
include "dialects/Net/NetCustom.td"
include "dialects/Net/NetDims.td"
include "dialects/Net/NetElementwise.td"
include "dialects/Net/NetIndexing.td"
include "dialects/Net/NetLayers.td"
include "dialects/Net/NetLoops.td"
include "dialects/Net/NetParts.td"
include "dialects/Net/NetRows.td"
include "dialects/Net/NetTarget.td"
include "dialects/Net/NetTraining.td"
include "dialects/Net/NetViews.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Net_WeightOp : Net_Op<"weight"> {
  let summary = "A named tensor that stays the same from run to run";
  let description = [{
    Its value comes from the weights file, and may be replaced later without a
    recompile.

    ```mlir
    %w = net.weight "conv.weight" : tensor<6x2x3xf32>
    ```
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs Net_Tensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Net_ConstantOp : Net_Op<"constant",
    [ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor written out in the program";
  let description = [{
    ```mlir
    %c = net.constant dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Net_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let extraClassDeclaration = [{
    ::mlir::DenseElementsAttr getElements() {
      return ::llvm::cast<::mlir::DenseElementsAttr>(getValue());
    }
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Net_IotaOp : Net_Op<"iota"> {
  let summary = "Each element's index along one axis";
  let description = [{
    It counts `from` that number on, by default from 0. Kernels compute it, so it
    takes no memory.

    ```mlir
    %y = net.iota axis 1 from 5 : tensor<2x8xi32>
    ```
  }];
  let arguments = (ins I64Attr:$axis, DefaultValuedAttr<SI32Attr, "0">:$from);
  let results = (outs Net_Integers:$result);
  let assemblyFormat = "`axis` $axis (`from` $from^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Net_PreparedOp : Net_Op<"prepared", [SameOperandsAndResultType]> {
  let summary = "Marks a value that is computed once, when weights are loaded";
  let description = [{
    The result equals the operand, which must not depend on an input.
    Everything that leads to it goes into the prepare plan.

    ```mlir
    %w = net.weight "w" : tensor<8xf32>
    %e = net.exp %w : tensor<8xf32>
    %y = net.prepared %e : tensor<8xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input);
  let results = (outs Net_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Net_StoredOp : Net_Op<"stored", [SameOperandsAndResultType]> {
  let summary = "Marks a value that must lie in memory, in its own order";
  let description = [{
    The result equals the operand. No fusion reaches across the op, so a reader
    finds a row-major buffer, whatever views led to it.

    ```mlir
    %t = net.transpose %x order [1, 0] : (tensor<2x8xf32>) -> tensor<8x2xf32>
    %y = net.stored %t : tensor<8x2xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input);
  let results = (outs Net_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Net_ContractOp : Net_Op<"contract"> {
  let summary = "The general form of convolutions and matrix products";
  let description = [{
    `y[i] = sum over k of a[lhs_map(i, k)] * b[rhs_map(i, k)]`, summed in `f32`,
    where `k` runs over the extents in `over`. An index outside an operand reads
    zero. By convention `a` holds the activations and `b` the weights, and the
    window's taps come last in `over`.

    Operands and result have one type, unless the operands are bytes. Any two
    integer bytes give `i32`, which is exact and wraps around. Any two 8-bit
    floats give `f32`, within about 5e-4 of the sum of the terms' sizes.

    ```mlir
    %y = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)> over [3] : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$lhs, Net_Tensor:$rhs, AffineMapAttr:$lhs_map,
                       AffineMapAttr:$rhs_map, Net_Ints:$over,
                       OptionalAttr<Net_Precision>:$precision);
  let results = (outs Net_Sums:$result);
  let syntax =
      "$lhs `by` $lhs_map `,` $rhs `by` $rhs_map `over` $over " #
      "(`precision` $precision^)?";
  let hasVerifier = 1;
}

def Net_FusionOp : Op<Net_Dialect, "fusion", [
    IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Ops that become one kernel";
  let description = [{
    The body holds general forms only. Its *anchors* are a row op, an attention, a
    contraction, or a contraction and then a row op or a second contraction, which
    reads the first's result as its first operand. Elementwise ops, views and concats
    may lead to an anchor's operands. From an anchor to the results there may be only
    elementwise ops, reshapes, transposes and slices that keep each element apart
    from the others, so that a thread can finish the element that it holds. If
    there are several results, all come from the last anchor. A lone contraction's
    epilogue may also hold one each of `net.swap`, `net.moments`,
    `net.merge_moments` and `net.tile_moments`, and any result may be a `net.place`.

    ```mlir
    %y = net.fusion %x : (tensor<8xf32>) -> tensor<8xf32> {
    ^bb0(%in: tensor<8xf32>):
      %0 = net.exp %in : tensor<8xf32>
      net.yield %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs,
                       OptionalAttr<AnyAttr>:$schedule);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$inputs (`schedule` `(` $schedule^ `)`)? attr-dict `:` " #
      "functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

def Net_YieldOp : Net_Op<"yield", [Terminator]> {
  let summary = "Gives the results of a region";
  let arguments = (ins Variadic<Net_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // FERRULE_NET_OPS_TD
