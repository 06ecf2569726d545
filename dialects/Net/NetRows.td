//===- NetRows.td - Ops that work on each row alone -----------------------===//

#ifndef FERRULE_NET_ROWS_TD
#define FERRULE_NET_ROWS_TD

include "dialects/Net/NetBase.td"

class Net_RowOpBase<string mnemonic>
    : Net_Op<mnemonic, [Net_RowOp, InferTypeOpAdaptor]> {
  let results = (outs Net_Floats:$result);
}

def Net_ReduceOp : Net_RowOpBase<"reduce"> {
  let summary = "The sum, mean, product, maximum or minimum along axes";
  let description = [{
    One of `sum`, `mean`, `prod`, `max` and `min`, accumulated in `f32`. Integers
    are exact, and have no mean. The axes disappear, or stay with size 1 given `keep_dims`. Equal extremes share
    a gradient, unless it goes to the `first`.

    ```mlir
    %y = net.reduce mean %x axes [1, 2] keep_dims : (tensor<2x3x4xf32>) -> tensor<2x1x1xf32>
    ```
  }];
  let arguments = (ins Net_ReduceKind:$kind, Net_Numbers:$input, Net_Ints:$axes,
                       UnitAttr:$keep_dims, UnitAttr:$first);
  let results = (outs Net_Numbers:$result);
  let syntax =
      "$kind $input `axes` $axes (`keep_dims` $keep_dims^)? (`first` $first^)?";
}

def Net_SoftmaxOp : Net_RowOpBase<"softmax"> {
  let summary = "Softmax along axes, or its logarithm";
  let description = [{
    `exp(x - max(x)) / sum(exp(x - max(x)))`, in `f32`. A row that is minus
    infinity throughout gives NaN or, if the op is `safe`, zeros.

    ```mlir
    %y = net.softmax %x axes [-1] log : (tensor<2x8xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Ints:$axes, UnitAttr:$log,
                       UnitAttr:$safe);
  let syntax = "$input `axes` $axes (`log` $log^)? (`safe` $safe^)?";
}

def Net_NormalizeOp : Net_RowOpBase<"normalize"> {
  let summary = "The general form of group, instance, layer and RMS norms";
  let description = [{
    `d / sqrt(mean(d^2) + epsilon)` along the axes, in `f32`, where `d` is
    `x - mean(x)` if `centered` and else `x`.

    ```mlir
    %y = net.normalize %x axes [1] epsilon 1.0e-5 centered : (tensor<2x8xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Ints:$axes, F64Attr:$epsilon,
                       UnitAttr:$centered);
  let syntax = [{
    $input `axes` $axes `epsilon` $epsilon (`centered` $centered^)?
  }];
}

def Net_ScanOp : Net_RowOpBase<"scan"> {
  let summary = "The running sum, product, maximum or minimum along an axis";
  let description = [{
    Each result takes in its own element and those before it or, if `reverse`,
    those after it. There is one axis. Floats are accumulated in `f32`.

    ```mlir
    %y = net.scan sum %x axes [1] reverse : (tensor<2x8xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Net_ReduceKind:$kind, Net_Numbers:$input, Net_Ints:$axes,
                       UnitAttr:$reverse);
  let results = (outs Net_Numbers:$result);
  let syntax = "$kind $input `axes` $axes (`reverse` $reverse^)?";
}

def Net_SortOp : Net_RowOpBase<"sort"> {
  let summary = "The general form of sorts: integers in rising order";
  let description = [{
    There is one axis. The op is quicker if it is told that each row is `bitonic`:
    it rises and then falls, or is a rotation of such a row. Its length is then a
    power of two.

    ```mlir
    %y = net.sort %x axes [1] : (tensor<2x8xi64>) -> tensor<2x8xi64>
    ```
  }];
  let arguments = (ins Net_Integers:$input, Net_Ints:$axes, UnitAttr:$bitonic);
  let results = (outs Net_Integers:$result);
  let syntax = "$input `axes` $axes (`bitonic` $bitonic^)?";
  let extraClassDeclaration = [{
    /// The longest row that one block sorts.
    static constexpr int64_t maxLength = 4096;
  }];
}

def Net_NormStatisticsOp : Net_RowOpBase<"norm_statistics"> {
  let summary = "The mean and the variance along axes, in one pass";
  let description = [{
    A new last axis holds `mean`, `rest` and `variance`, in `f32`. The rest is what
    rounding took from the mean, so `x - mean - rest` is accurate beside the row's
    spread however large the mean is. The variance has no correction.

    ```mlir
    %s = net.norm_statistics %x axes [1] : (tensor<2x8xf16>) -> tensor<2x1x3xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Ints:$axes);
  let syntax = "$input `axes` $axes";
}

def Net_SoftmaxStatisticsOp : Net_RowOpBase<"softmax_statistics"> {
  let summary = "What a `net.softmax` needs to know of each row";
  let description = [{
    A new last axis holds `peak` and the sum of `exp(x - peak)`, in `f32`. The
    peak is the row's maximum, but at least the lowest finite number.

    ```mlir
    %s = net.softmax_statistics %x axes [1] : (tensor<2x8xf16>) -> tensor<2x1x2xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Ints:$axes);
  let syntax = "$input `axes` $axes";
}

#endif // FERRULE_NET_ROWS_TD
