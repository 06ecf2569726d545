//===- NetAttention.td - Attention that never stores its scores -----------===//

#ifndef FERRULE_NET_ATTENTION_TD
#define FERRULE_NET_ATTENTION_TD

include "dialects/Net/NetBase.td"

class Net_AttendingOp<string mnemonic> : Net_Op<mnemonic,
    [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock, Net_Attending]> {
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  code commonDeclaration = [{
    ::llvm::SmallVector<::mlir::Value> decompose(::mlir::ImplicitLocOpBuilder &builder,
                                                 ::mlir::ValueRange operands);
  }];
}

def Net_AttentionOp : Net_AttendingOp<"attention"> {
  let summary = "A product, a softmax over the keys, and a second product";
  let description = [{
    `y = softmax(f(q kᵀ)) v`, for `q` of `[batch..., queries, depth]`, `k` of
    `[batch..., keys, depth]` and `v` of `[batch..., keys, width]`. A batch
    extent of `k` or `v` may be a divisor of that of `q`. Neighbouring queries'
    heads then share one head. The result has the element type of `v`.

    The region is `f`. It takes the `f32` scores and the `captures`, holds
    pointwise ops, and yields the new scores, which only elementwise ops may make
    of the old. With `dropout`, it next yields the draws with which the softmax
    passes through a `net.dropout` of that rate. Last, it may yield a *mask*, which
    is true where a query sees a key. Neither may depend on the scores. Whether a
    NaN or an infinity in a hidden key or value reaches the result is unspecified.

    If it is `safe`, a query that sees no key gives zeros, as in `net.softmax`.
    With `clears_nan`, so does any query whose softmax is NaN. A second result,
    of `[batch..., queries, 1]`, is the logarithm of each sum of exponentials.
    One of `[batch..., queries, 2]` has that in two terms, which lose no digits to
    each other: the largest score but no less than the lowest f32, and the rest but
    no less than 0.

    The compiler adds three clauses. With `part`, each so many keys are attended to
    on their own, and the results have a first dimension for the parts. `spans`,
    of `[batch..., queries / 64, 4]` or broadcast to that, holds two ranges of
    keys for each 64 queries: none of them sees a key outside the first range,
    and all see all keys of the second. With `present_keys`, an extent, the keys
    and values beyond it do not count, whatever they hold.

    ```mlir
    %y = net.attention %q, %k, %v safe : (tensor<4x8x16xf16>, tensor<2x8x16xf16>, tensor<2x8x32xf16>) -> tensor<4x8x32xf16> {
    ^bb0(%scores: tensor<4x8x8xf32>):
      %scale = net.constant dense<0.25> : tensor<f32>
      %scaled = net.mul %scores, %scale : (tensor<4x8x8xf32>, tensor<f32>) -> tensor<4x8x8xf32>
      %query = net.iota axis 0 : tensor<8x1xi32>
      %key = net.iota axis 0 : tensor<8xi32>
      %causal = net.compare le %key, %query : (tensor<8xi32>, tensor<8x1xi32>) -> tensor<8x8xi1>
      net.yield %scaled, %causal : tensor<4x8x8xf32>, tensor<8x8xi1>
    }
    ```
  }];
  let arguments = (ins Net_Floats:$query, Net_Floats:$key, Net_Floats:$value,
                       Variadic<Net_Tensor>:$captures,
                       Optional<Net_TensorOf<[I32], "i32">>:$spans,
                       UnitAttr:$safe, UnitAttr:$clears_nan,
                       OptionalAttr<F64Attr>:$dropout,
                       OptionalAttr<Net_Count>:$part,
                       OptionalAttr<Net_Precision>:$precision,
                       OptionalAttr<StrAttr>:$present_keys);
  let results = (outs Net_Floats:$result, Optional<Net_Floats>:$log_sum_exp);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`,` $captures^)?
    oilist(`safe` $safe | `clears_nan` $clears_nan | `dropout` $dropout |
           `precision` $precision | `part` $part | `spans` $spans |
           `present_keys` $present_keys)
    attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = commonDeclaration # [{
    ::mlir::Value getNewScores() { return getYields().front(); }
    /// It is null without dropout.
    ::mlir::Value getDraws() { return getDropout() ? getYields()[1] : ::mlir::Value(); }
    /// The new scores, as earlier ones times a number above zero.
    std::pair<::mlir::Value, double> splitScale();
    /// Whether it gives the two terms that its gradient needs.
    bool keepsPeaks() { return getLogSumExp() && shapeOf(getLogSumExp()).back() == 2; }
  }];
}

def Net_AttentionGradientOp : Net_AttendingOp<"attention_gradient"> {
  let summary = "Sums of keys and of values, whose weights follow from two products";
  let description = [{
    `q` and `p` are of `[batch..., queries, depth]`, and `k` and `v` of
    `[batch..., keys, depth]`. The region takes `q kᵀ` and `p vᵀ` in `f32`, and the
    `captures`. It yields weights `w`, and the result is `scale w k`. If it also
    yields weights `u`, the result has a first dimension of 2, and `u v` comes
    second. Weights are rounded to the operands' type. They are zero where a mask,
    which is yielded last, is false. The rest is as in `net.attention`.

    `--net-differentiate` makes two of these of an attention. The gradient of its
    queries has the result's gradient for `p`. For that of its keys and values, `q`
    trades places with `k`, and `p` with `v`.

    ```mlir
    %y = net.attention_gradient %q, %k, %v, %p scale 0.25 : (tensor<8x16xf16>, tensor<4x16xf16>, tensor<4x16xf16>, tensor<8x16xf16>) -> tensor<8x16xf16> {
    ^bb0(%scores: tensor<8x4xf32>, %slopes: tensor<8x4xf32>):
      %shares = net.exp %scores : tensor<8x4xf32>
      %weights = net.mul %shares, %slopes : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
      net.yield %weights : tensor<8x4xf32>
    }
    ```
  }];
  let arguments = (ins Net_Floats:$query, Net_Floats:$key, Net_Floats:$value,
                       Net_Floats:$probe, Variadic<Net_Tensor>:$captures,
                       Optional<Net_TensorOf<[I32], "i32">>:$spans, F64Attr:$scale);
  let results = (outs Net_Floats:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value `,` $probe (`,` $captures^)? `scale` $scale
    (`spans` $spans^)? attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = commonDeclaration # [{
    /// The region's arguments that are products.
    ::mlir::ValueRange getProducts() { return getBody()->getArguments().take_front(2); }
  }];
}

#endif // FERRULE_NET_ATTENTION_TD
