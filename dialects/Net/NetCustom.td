//===- NetCustom.td - Kernels and gradients that come with a model --------===//

#ifndef FERRULE_NET_CUSTOM_TD
#define FERRULE_NET_CUSTOM_TD

include "dialects/Net/NetBase.td"

def Net_CustomKernelOp : Net_Op<"custom_kernel", [IsolatedFromAbove]> {
  let summary = "Launches a kernel that is written in CUDA C++ or in PTX";
  let description = [{
    The source is the `file`, a `.cu` or a `.ptx`, unless its `text` is given. A
    relative path starts at the model's folder. The kernel `entry` runs on a `grid`
    of blocks, each with `block` threads and `shared` bytes of dynamic shared
    memory. Its results must follow from its operands alone.

    `arguments` lists what it takes: `"in0"` for the first operand, `"out0"` for the
    first result, or a number, which gets the type of its parameter. By default it
    takes the operands and then the results. Tensors are dense, row-major, aligned
    to 16 bytes, and of fixed sizes. The kernel must write no operand, and all of
    each result, unless `starts` has the number of an operand for it in place of
    -1. The result then starts as a copy of that.

    A kernel `waits` if each of its threads calls `cudaGridDependencySynchronize`
    before it touches a tensor. It then gets programmatic edges (PDL).

    The body says what the kernel means. The reference and the simulator run it in
    the kernel's place, and refuse an op with none. `undefined` may tell them why.

    ```mlir
    %y = net.custom_kernel %x entry "neg" file "neg.cu" grid [1] block [8] : (tensor<8xf32>) -> tensor<8xf32> {
    ^bb0(%in: tensor<8xf32>):
      %0 = net.neg %in : tensor<8xf32>
      net.yield %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$inputs, StrAttr:$entry, StrAttr:$file,
                       OptionalAttr<StrAttr>:$text, Net_Ints:$grid, Net_Ints:$block,
                       DefaultValuedAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$shared,
                       OptionalAttr<ArrayAttr>:$arguments, OptionalAttr<Net_Ints>:$starts,
                       UnitAttr:$waits, OptionalAttr<StrAttr>:$undefined);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region MaxSizedRegion<1>:$definition);
  let assemblyFormat = [{
    $inputs `entry` $entry `file` $file `grid` $grid `block` $block
    oilist(`shared` $shared | `arguments` $arguments | `waits` $waits)
    (`starts` $starts^)? (`undefined` $undefined^)? (`text` $text^)?
    attr-dict `:` functional-type(operands, results) ($definition^)?
  }];
  let extraClassDeclaration = [{
    /// A tensor, by its number among the operands and then the results, or else
    /// a number.
    struct Argument {
      std::optional<unsigned> tensor;
      ::mlir::Attribute number = {};
    };
    ::llvm::SmallVector<Argument> listArguments();
    /// The operand that a result starts as, or null.
    ::mlir::OpOperand *findStart(unsigned result);
    bool isPTX() { return getFile().ends_with(".ptx"); }
    /// Why `device` cannot run the op, which has no body.
    std::string explainUndefined(::llvm::StringRef device);
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Net_CustomGradientOp : Net_Op<"custom_gradient", [
    AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock]> {
  let summary = "Gives `values` unchanged, and says what their gradients come to";
  let description = [{
    The values are computed from the `sources`. A `net.gradient` does not look at
    how, but runs the body. That gets the sources, the values, and a gradient for
    each value of floats. It yields a gradient for each source of floats.

    ```mlir
    %e = net.exp %x : tensor<8xf32>
    %y = net.custom_gradient %e of %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> {
    ^bb0(%source: tensor<8xf32>, %value: tensor<8xf32>, %gradient: tensor<8xf32>):
      %0 = net.mul %gradient, %value : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      net.yield %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Net_Tensor>:$values, Variadic<Net_Tensor>:$sources);
  let results = (outs Variadic<Net_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$values `of` $sources attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

#endif // FERRULE_NET_CUSTOM_TD
