//===- NetTraining.td - State, randomness and gradients -------------------===//

#ifndef FERRULE_NET_TRAINING_TD
#define FERRULE_NET_TRAINING_TD

include "dialects/Net/NetElementwise.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Net_StateOp : Net_Op<"state"> {
  let summary = "A named tensor that may change from run to run";
  let description = [{
    This is its value when the run starts. A result of the model that is marked
    `{net.updates = "name"}` is no output, but its value for the next run. Such
    results come last. The first value is in the weights file, unless the op
    says what it `starts` as.

    ```mlir
    %rate = net.state "rate" starts dense<0.1> : tensor<f32>
    %w = net.state "fc.weight" : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<ElementsAttr>:$start);
  let results = (outs Net_Tensor:$result);
  let hasCustomAssemblyFormat = 1;
  let assemblyFormat = ?;
  let hasVerifier = 1;
}

def Net_RandomOp : Net_Op<"random"> {
  let summary = "Numbers from 0 to below 1, which follow from a seed and a step";
  let description = [{
    The operand is `[seed, step]`. Element `i`, in row-major order, is the top 24
    bits of word `i % 4` of Philox4x32-10, times 2^-24. Its key is the seed, and
    its counter is `[i / 4, stream, step]`, low words first. A model keeps the
    operand in a `net.state` and adds 1 to the step, so that each run draws anew.

    ```mlir
    %u = net.random %generator stream 0 : (tensor<2xi64>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Net_Integers:$generator,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$stream);
  let results = (outs Net_Floats:$result);
  let syntax = "$generator `stream` $stream";
  let hasVerifier = 1;
}

def Net_DropoutOp : Net_ElementwiseOp<"dropout",
    [AllTypesMatch<["input", "result"]>]> {
  let summary = "Computes `x * (u >= rate ? 1 / (1 - rate) : 0)`";
  let description = [{
    `u` is f32, and is broadcast to `x`. The rate is rounded to f32 for the
    comparison.

    ```mlir
    %y = net.dropout %x, %u rate 0.2 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$input, Net_Floats:$draws, F64Attr:$rate);
  let results = (outs Net_Floats:$result);
  let syntax = "$input `,` $draws `rate` $rate";
  let hasVerifier = 1;
}

def Net_DetachOp : Net_UnaryOp<"detach", "`x`, but passes no gradient back">;

def Net_GradientOp : Net_Op<"gradient"> {
  let summary = "The derivatives of the sum of a tensor's elements";
  let description = [{
    Each of `sources` is an input, a weight or a state, and has a result of its
    type. The op cannot be in a loop. `--net-differentiate` replaces it.

    Ops with a location such as `loc(fused<{net.checkpoint = 0}>["layer"])` are
    computed again for it, with all others of that number, and so are not kept.

    ```mlir
    %w = net.weight "w" : tensor<8xf32>
    %loss = net.mul %w, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %slope = net.gradient %loss wrt %w : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Net_Floats:$loss, Variadic<Net_Floats>:$sources);
  let results = (outs Variadic<Net_Floats>:$results);
  let syntax = "$loss `wrt` $sources";
  let hasVerifier = 1;
}

#endif // FERRULE_NET_TRAINING_TD
