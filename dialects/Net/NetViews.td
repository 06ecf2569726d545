//===- NetViews.td - Ops that move elements and compute nothing -----------===//

#ifndef FERRULE_NET_VIEWS_TD
#define FERRULE_NET_VIEWS_TD

include "dialects/Net/NetBase.td"

class Net_ViewOp<string mnemonic, list<Trait> traits = [],
                 list<string> overrides = []>
    : Net_Op<mnemonic, !listconcat(
          [DeclareOpInterfaceMethods<Net_View, overrides>,
           SameOperandsAndResultElementType], traits)> {
  let results = (outs Net_Tensor:$result);
}

def Net_ReshapeOp : Net_ViewOp<"reshape"> {
  let summary = "Gives the elements, in row-major order, another shape";
  let description = [{
    ```mlir
    %y = net.reshape %x : (tensor<2x6xf32>) -> tensor<4x3xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input);
  let syntax = "$input";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Net_TransposeOp : Net_ViewOp<"transpose", [InferTypeOpAdaptor]> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of the input.

    ```mlir
    %y = net.transpose %x order [2, 0, 1] : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, Net_Ints:$order);
  let syntax = "$input `order` $order";
  let hasFolder = 1;
}

def Net_BroadcastOp : Net_ViewOp<"broadcast"> {
  let summary = "Repeats a tensor to fill a shape, by NumPy's rule";
  let description = [{
    ```mlir
    %y = net.broadcast %x : (tensor<3x1xf32>) -> tensor<2x3x4xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input);
  let syntax = "$input";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Net_SliceOp : Net_ViewOp<"slice"> {
  let summary = "Takes evenly spaced elements along each dimension";
  let description = [{
    `y[i] = x[start + i * step]`. The result type gives the sizes. Steps default
    to 1, and a negative step walks backwards.

    ```mlir
    %y = net.slice %x start [0, 1] step [1, 2] : (tensor<2x8xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, Net_Ints:$start,
                       OptionalAttr<Net_Ints>:$step);
  let syntax = "$input `start` $start (`step` $step^)?";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Net_PadOp : Net_ViewOp<"pad", [InferTypeOpAdaptor], ["getOutsideValue"]> {
  let summary = "Surrounds a tensor with a constant";
  let description = [{
    Adds `low` elements before and `high` after, in each dimension; a negative
    count removes elements. The value defaults to 0.

    ```mlir
    %y = net.pad %x low [0, 1] high [0, 2] value -1.0 : (tensor<2x8xf32>) -> tensor<2x11xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, Net_Ints:$low, Net_Ints:$high,
                       DefaultValuedAttr<F64Attr, "0.0">:$value);
  let syntax =
      "$input `low` $low `high` $high (`value` $value^)?";
  let hasFolder = 1;
}

def Net_RemapOp : Net_ViewOp<"remap", [], ["getOutsideValue"]> {
  let summary = "The general view: reads the input through an index map";
  let description = [{
    `y[i] = x[map(i)]`, or `outside` (default 0) where `map(i)` is not an index
    of `x`. A pool's windows and a packed weight are remaps.

    ```mlir
    %y = net.remap %x by affine_map<(i, t) -> (2 * i + t - 1)> : (tensor<8xf32>) -> tensor<4x3xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, AffineMapAttr:$map,
                       DefaultValuedAttr<F64Attr, "0.0">:$outside);
  let syntax = "$input `by` $map (`outside` $outside^)?";
  let hasVerifier = 1;
}

def Net_SwapOp : Net_ViewOp<"swap", [SameOperandsAndResultType]> {
  let summary = "Has adjacent runs of the last axis trade places";
  let description = [{
    `y[..., n] = x[..., n xor distance]`, where `distance` is 1 or 8. A thread of
    a tensor-core kernel holds both elements, so this lets two channels meet in
    an epilogue.

    ```mlir
    %y = net.swap %x distance 8 : tensor<2x32xf32>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, Net_Count:$distance);
  let assemblyFormat = "$input `distance` $distance attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Net_ConcatOp : Net_Op<"concat", [InferTypeOpAdaptor]> {
  let summary = "Joins tensors along one axis";
  let description = [{
    ```mlir
    %y = net.concat %a, %b axis 1 : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs, I64Attr:$axis);
  let results = (outs Net_Tensor:$result);
  let syntax = "$inputs `axis` $axis";
  let hasFolder = 1;
}

#endif // FERRULE_NET_VIEWS_TD
