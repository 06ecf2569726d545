//===- NetAttention.td - Attention that never stores its scores -----------===//

#ifndef FERRULE_NET_ATTENTION_TD
#define FERRULE_NET_ATTENTION_TD

include "dialects/Net/NetBase.td"

def Net_AttentionOp : Net_Op<"attention",
    [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock]> {
  let summary = "A product, a softmax over the keys, and a second product";
  let description = [{
    `y = softmax(f(q kᵀ)) v`, for `q` of `[batch..., queries, depth]`, `k` of
    `[batch..., keys, depth]` and `v` of `[batch..., keys, width]`. A batch
    extent of `k` or `v` may be a divisor of that of `q`. Neighbouring queries'
    heads then share one head. The result has the element type of `v`.

    The region is `f`. It takes the `f32` scores and the `captures`, holds
    pointwise ops, and yields the new scores, which only elementwise ops may make
    of the old. It may also yield a *mask* that does not depend on the scores,
    and is true where a query sees a key. Whether a NaN or an infinity in a hidden
    key or value reaches the result is unspecified.

    If it is `safe`, a query that sees no key gives zeros, as in `net.softmax`.
    With `clears_nan`, so does any query whose softmax is NaN. A second result,
    of `[batch..., queries, 1]`, is the logarithm of each sum of exponentials.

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
                       OptionalAttr<Net_Count>:$part,
                       OptionalAttr<Net_Precision>:$precision,
                       OptionalAttr<StrAttr>:$present_keys);
  let results = (outs Net_Floats:$result, Optional<Net_Floats>:$log_sum_exp);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`,` $captures^)?
    oilist(`safe` $safe | `clears_nan` $clears_nan | `precision` $precision |
           `part` $part | `spans` $spans | `present_keys` $present_keys)
    attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    /// The queries that share an entry of `spans`.
    static constexpr int64_t spanQueries = 64;

    /// The region's first argument, and what it yields. The mask may be null.
    ::mlir::Value getScores() { return getBody()->getArgument(0); }
    ::mlir::Value getNewScores();
    ::mlir::Value getMask();

    int64_t countKeys() { return shapeOf(getKey()).end()[-2]; }
    /// How many `part`s the keys come to.
    int64_t countParts();
    /// The index in `operand`, the keys or the values, of the head that the
    /// queries of `batch` use.
    Index findHead(::mlir::Value operand, IndexRef batch);

    /// Builds the results from `operands` with products and a softmax.
    ::llvm::SmallVector<::mlir::Value> decompose(::mlir::ImplicitLocOpBuilder &builder,
                                                 ::mlir::ValueRange operands);
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

#endif // FERRULE_NET_ATTENTION_TD
