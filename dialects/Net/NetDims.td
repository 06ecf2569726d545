//===- NetDims.td - Dimensions whose size is known only at run time -------===//

#ifndef FERRULE_NET_DIMS_TD
#define FERRULE_NET_DIMS_TD

include "dialects/Net/NetViews.td"

class Net_PortOp<string mnemonic>
    : Net_ViewOp<mnemonic, [SameOperandsAndResultType]> {
  let hasVerifier = 1;
}

def Net_ExpandOp : Net_PortOp<"expand"> {
  let summary = "An input at its largest size, with zeros beyond its present one";
  let description = [{
    `--net-resize` makes this. `dims` has, for each axis, the number of its
    dimension in the module's `net.sizes`, or -1. In memory, the input is dense
    at its present size.
  }];
  let arguments = (ins Net_Tensor:$input, Net_Ints:$dims);
  let assemblyFormat = "$input `dims` $dims attr-dict `:` type($result)";
}

def Net_CropOp : Net_PortOp<"crop"> {
  let summary = "The reverse of `net.expand`, for one `output`";
  let arguments = (ins Net_Tensor:$input, Net_Ints:$dims, I32Attr:$output);
  let assemblyFormat =
      "$input `dims` $dims `output` $output attr-dict `:` type($result)";
}

def Net_SizeOp : Net_Op<"size"> {
  let summary = "The present size of a dimension in the module's `net.sizes`";
  let arguments = (ins I32Attr:$dim);
  let results = (outs 0DTensorOf<[I32]>:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif // FERRULE_NET_DIMS_TD
