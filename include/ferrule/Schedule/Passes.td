//===- Passes.td - Passes that lay tensors out ----------------------------===//

include "mlir/Pass/PassBase.td"

class SchedulePass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}

def NetFormAttention : SchedulePass<"net-form-attention"> {
  let summary = "Makes a `net.attention` of a product, a softmax and a product";
  let description = [{
    Nothing else may read the scores or the probabilities, and the heads must fit
    a kernel. The ops between the first product and the softmax become the region,
    with those that hide keys as its mask. The cheap ops that make a mask or a
    bias move in too, so that neither is stored. Over many keys, a mask gets its
    `spans`, by reductions that run at load unless the mask depends on an input.

    Before `--net-differentiate`, `for-gradient` forms the attentions whose
    gradients have kernels too. Those need 16-bit operands, fixed sizes, heads of
    one size up to 128, and no gradient for a bias.
  }];
  let options = [
    Option<"forGradient", "for-gradient", "bool", "false",
           "Form only the attentions that can be differentiated as one op">,
    Option<"narrows", "narrows", "bool", "false",
           "Operands of f32 are yet to be narrowed to 16 bits">
  ];
}

def NetOrderPixelSums : SchedulePass<"net-order-pixel-sums"> {
  let summary = "Arranges a convolution's weight gradient as TMA can fetch it";
  let description = [{
    It sums over the pixels of two 16-bit images. The one that windows slide over
    becomes the first operand, and the result has its taps before its channels.
  }];
}

def NetAssignLayouts : SchedulePass<"net-assign-layouts"> {
  let summary = "Stores the operands of large contractions as they are best read";
  let description = [{
    TMA wants K contiguous, in rows of whole 16 bytes.
    Weights are repacked so in the prepare plan. A computed activation is stored
    channels last by the kernel that makes it, for all its readers. An input is
    repacked by a launch of its own, but only if it is read often enough to pay
    for that, and threads cannot gather it in patches. Inputs and outputs keep
    their layouts.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Whether f32 avoids the tensor cores">
  ];
}

def NetFollowReaders : SchedulePass<"net-follow-readers"> {
  let summary = "Stores what fusions pass on in the order in which it is read";
  let description = [{
    If the threads of all its readers go along one axis of a fusion's result, that
    axis is moved last: the fusion ends in a transpose, and each reader starts
    with the inverse. A tensor stays as it is if a tensor-core or streaming kernel
    multiplies it, if a row op other than a pool or a large reduction reads it, or
    if anything but an unscheduled fusion does.
  }];
}
