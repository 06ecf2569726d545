//===- NetLayers.td - Layers, as frameworks describe them -----------------===//

#ifndef FERRULE_NET_LAYERS_TD
#define FERRULE_NET_LAYERS_TD

include "dialects/Net/NetBase.td"

class Net_LayerOp<string mnemonic, list<Trait> traits = [], Type type = Net_Floats>
    : Net_Op<mnemonic, !listconcat([InferTypeOpAdaptor], traits)> {
  let results = (outs type:$result);
}

// Empty if left out. An `oilist` cannot parse an OptionalAttr of this kind.
defvar Net_List = DefaultValuedAttr<Net_Ints, "{}">;

defvar Net_WindowArguments = (ins
    Net_List:$stride, Net_List:$padding,
    Net_List:$padding_end, Net_List:$dilation,
    UnitAttr:$channels_last);
defvar Net_WindowOptions = [{
    `stride` $stride | `padding` $padding | `padding_end` $padding_end |
    `dilation` $dilation | `channels_last` $channels_last }];

def Net_ConvOp : Net_LayerOp<"conv", [], Net_Sums> {
  let summary = "Convolution in one to three dimensions, plain or transposed";
  let description = [{
    `y[n, o, p] = bias[o] + sum over c, t of
    x[n, c, p * stride + t * dilation - padding] * w[o, c, t]`, summed in `f32` or `i32`,
    with `c` in the group of `o`.

    The input is `[batch, channels, space...]`, or `[batch, space..., channels]`
    with `channels_last`, and the result has the same layout. In both, the
    weight is `[out, in / groups, window...]`. Each list has one entry per
    spatial dimension. `stride` and `dilation` default to 1, `padding` to 0, and
    `padding_end`, the padding behind the input, to `padding`. Padding is zero;
    whether an infinite or NaN weight times padding gives NaN is unspecified.

    With `transposed`, each input element adds `x[n, c, p] * w[c, o, t]` to
    `y[n, o, p * stride + t * dilation - padding]`. The weight is
    `[in, out / groups, window...]`, padding trims the result, and
    `output_padding` extends it at the end.

    ```mlir
    %y = net.conv %x, %w, %b stride [2] padding [1] groups 2 : (tensor<1x4x8xf32>, tensor<6x2x3xf32>, tensor<6xf32>) -> tensor<1x6x4xf32>
    ```
  }];
  let arguments = !con(
      (ins Net_Sums:$input, Net_Sums:$weight, Optional<Net_Sums>:$bias),
      Net_WindowArguments,
      (ins DefaultValuedAttr<Net_Count, "1">:$groups, UnitAttr:$transposed,
           Net_List:$output_padding, OptionalAttr<Net_Precision>:$precision));
  let syntax = !strconcat("$input `,` $weight (`,` $bias^)? oilist(",
      Net_WindowOptions, [{ | `groups` $groups | `transposed` $transposed |
      `output_padding` $output_padding | `precision` $precision) }]);
}

def Net_MatmulOp : Net_LayerOp<"matmul", [], Net_Sums> {
  let summary = "Matrix product over the last two dimensions";
  let description = [{
    `y[..., m, n] = sum over k of a[..., m, k] * b[..., k, n]`, summed in `f32` or `i32`.
    The leading dimensions broadcast. `transpose_lhs` and `transpose_rhs` swap
    an operand's last two dimensions first.

    ```mlir
    %y = net.matmul %a, %b transpose_rhs : (tensor<5x2x3xf16>, tensor<4x3xf16>) -> tensor<5x2x4xf16>
    ```
  }];
  let arguments = (ins Net_Sums:$lhs, Net_Sums:$rhs,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs,
                       OptionalAttr<Net_Precision>:$precision);
  let syntax = [{
    $lhs `,` $rhs
    oilist(`transpose_lhs` $transpose_lhs | `transpose_rhs` $transpose_rhs |
           `precision` $precision)
  }];
}

def Net_LinearOp : Net_LayerOp<"linear"> {
  let summary = "Fully connected layer";
  let description = [{
    `y[..., n] = bias[n] + sum over k of x[..., k] * w[n, k]`, summed in `f32`.

    ```mlir
    %y = net.linear %x, %w, %b : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Floats:$weight,
                       Optional<Net_Floats>:$bias,
                       OptionalAttr<Net_Precision>:$precision);
  let syntax = "$input `,` $weight (`,` $bias^)? (`precision` $precision^)?";
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

class Net_NormOp<string mnemonic, string formula, string example, dag options,
                 string optionFormat, dag operands = (ins),
                 string operandFormat = "">
    : Net_LayerOp<mnemonic, [AttrSizedOperandSegments]> {
  let description = formula # "\n\n" #
      "The result is then multiplied by `scale` and moved by `shift`, both " #
      "optional and of any float type. `epsilon` defaults to 1.0e-5. " #
      "Statistics are `f32`.\n\n```mlir\n%y = net." # mnemonic # " " # example #
      "\n```";
  let arguments = !con((ins Net_Floats:$input), operands,
      (ins Optional<Net_Floats>:$scale, Optional<Net_Floats>:$shift,
           DefaultValuedAttr<F64Attr, "1e-5">:$epsilon), options);
  let syntax = "$input " # operandFormat #
      " oilist(`scale` $scale | `shift` $shift | `epsilon` $epsilon | " #
      optionFormat # ")";
}

def Net_BatchNormOp : Net_NormOp<"batch_norm",
    "`(x - mean) / sqrt(variance + epsilon)`. Every parameter has one value " #
    "per channel: dimension 1, or the last with `channels_last`.",
    "%x mean %m variance %v : " #
    "(tensor<2x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4x8xf32>",
    (ins UnitAttr:$channels_last), "`channels_last` $channels_last",
    (ins Net_Floats:$mean, Net_Floats:$variance),
    "`mean` $mean `variance` $variance"> {
  let summary = "Batch normalisation with given statistics";
}

def Net_GroupNormOp : Net_NormOp<"group_norm",
    "`(x - mean) / sqrt(variance + epsilon)`, with the statistics of each " #
    "sample's group of channels. Parameters have one value per channel: " #
    "dimension 1, or the last with `channels_last`.",
    "%x groups 2 scale %g shift %b : " #
    "(tensor<2x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4x8xf32>",
    (ins Net_Count:$groups, UnitAttr:$channels_last),
    "`channels_last` $channels_last", (ins), "`groups` $groups"> {
  let summary = "Group normalisation";
}

def Net_InstanceNormOp : Net_NormOp<"instance_norm",
    "A group norm with one channel in each group.",
    "%x channels_last : (tensor<2x8x4xf32>) -> tensor<2x8x4xf32>",
    (ins UnitAttr:$channels_last), "`channels_last` $channels_last"> {
  let summary = "Instance normalisation";
}

def Net_LayerNormOp : Net_NormOp<"layer_norm",
    "`(x - mean) / sqrt(variance + epsilon)` over the dimensions from `axis` " #
    "(default -1) to the last. Parameters have the shape of those dimensions.",
    "%x scale %g : (tensor<2x8xf32>, tensor<8xf32>) -> tensor<2x8xf32>",
    (ins DefaultValuedAttr<I64Attr, "-1">:$axis), "`axis` $axis"> {
  let summary = "Layer normalisation";
}

def Net_RmsNormOp : Net_NormOp<"rms_norm",
    "`x / sqrt(mean(x^2) + epsilon)` over the dimensions from `axis` " #
    "(default -1) to the last. Parameters have the shape of those dimensions.",
    "%x epsilon 1.0e-6 : (tensor<2x8xf32>) -> tensor<2x8xf32>",
    (ins DefaultValuedAttr<I64Attr, "-1">:$axis), "`axis` $axis"> {
  let summary = "Root-mean-square normalisation";
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

class Net_PoolOp<string mnemonic, string text, dag options = (ins),
                 string optionFormat = "">
    : Net_LayerOp<mnemonic> {
  let description = text # "\n\n" #
      "Layout, `stride`, `padding` and `dilation` are as in `net.conv`, but " #
      "the stride must be given, and padding is less than the window. " #
      "`ceil_mode` adds a last, partial window, unless it would start behind " #
      "the input.\n\n```mlir\n%y = net." # mnemonic # " %x window [3] " #
      "stride [2] padding [1] : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>\n```";
  let arguments = !con((ins Net_Floats:$input, Net_Ints:$window),
                       Net_WindowArguments, (ins UnitAttr:$ceil_mode), options);
  let syntax = !strconcat("$input `window` $window oilist(", Net_WindowOptions,
                          "| `ceil_mode` $ceil_mode", optionFormat, ")");
}

def Net_MaxPoolOp : Net_PoolOp<"max_pool",
    "Padding never wins: it counts as minus infinity."> {
  let summary = "The largest element of each window";
}

def Net_AvgPoolOp : Net_PoolOp<"avg_pool",
    "Sums in `f32`, and divides by the number of input elements in the " #
    "window. With `count_padding`, declared padding counts too.",
    (ins UnitAttr:$count_padding), "| `count_padding` $count_padding"> {
  let summary = "The mean of each window";
}

#endif // FERRULE_NET_LAYERS_TD
