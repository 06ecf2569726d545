//===- NetDims.td - Dimensions whose size is known only at run time -------===//

#ifndef FERRULE_NET_DIMS_TD
#define FERRULE_NET_DIMS_TD

include "dialects/Net/NetBase.td"

def Net_SizeOp : Net_Op<"size"> {
  let summary = "The present value of an extent";
  let description = [{
    The extent is an expression of the model's named dimensions.

    ```mlir
    %n = net.size "(n + 1) // 2" : tensor<i64>
    ```
  }];
  let arguments = (ins StrAttr:$extent);
  let results = (outs 0DTensorOf<[I32, I64]>:$result);
  let assemblyFormat = "$extent attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Net_PresentOp : Net_Op<"present"> {
  let summary = "Whether each index lies within the present extents";
  let description = [{
    An axis with an empty string is whole. `--net-resize` makes this, as the
    condition of a *mask*: a `net.select` between a tensor and one number.
  }];
  let arguments = (ins StrArrayAttr:$extents);
  let results = (outs Net_Bools:$result);
  let assemblyFormat = "$extents attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif // FERRULE_NET_DIMS_TD
