//===- NetElementwise.td - Activations and arithmetic ---------------------===//

#ifndef FERRULE_NET_ELEMENTWISE_TD
#define FERRULE_NET_ELEMENTWISE_TD

include "dialects/Net/NetBase.td"

class Net_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : Net_Op<mnemonic, !listconcat(
          [DeclareOpInterfaceMethods<Net_Elementwise>], traits)>;

class Net_UnaryOp<string mnemonic, string formula, string options = "",
                  string example = "">
    : Net_ElementwiseOp<mnemonic, [SameOperandsAndResultType]> {
  let summary = "Computes " # formula;
  let description = "```mlir\n%y = net." # mnemonic # " %x" # example #
                    " : tensor<8xf32>\n```";
  let arguments = (ins Net_Floats:$input);
  let results = (outs Net_Floats:$result);
  let assemblyFormat = "$input " # options # " attr-dict `:` type($result)";
}

def Net_ReluOp : Net_UnaryOp<"relu", "`max(x, 0)`">;
def Net_SigmoidOp : Net_UnaryOp<"sigmoid", "`1 / (1 + exp(-x))`">;
def Net_TanhOp : Net_UnaryOp<"tanh", "the hyperbolic tangent">;
def Net_SoftplusOp : Net_UnaryOp<"softplus", "`log(1 + exp(x))`">;
def Net_MishOp : Net_UnaryOp<"mish", "`x * tanh(softplus(x))`">;
def Net_SiluOp : Net_UnaryOp<"silu", "`x * sigmoid(x)`">;
def Net_GeluOp : Net_UnaryOp<"gelu", "`x / 2 * (1 + erf(x / sqrt(2)))`">;
def Net_GeluTanhOp : Net_UnaryOp<"gelu_tanh",
    "`x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`">;
def Net_GeluSlopeOp : Net_UnaryOp<"gelu_slope", "the derivative of `net.gelu`">;
def Net_GeluTanhSlopeOp
    : Net_UnaryOp<"gelu_tanh_slope", "the derivative of `net.gelu_tanh`">;
def Net_HardsigmoidOp : Net_UnaryOp<"hardsigmoid", "`clamp(x + 3, 0, 6) / 6`">;
def Net_HardswishOp : Net_UnaryOp<"hardswish", "`x * hardsigmoid(x)`">;

def Net_LeakyReluOp : Net_UnaryOp<"leaky_relu",
    "`x > 0 ? x : slope * x`; the slope defaults to 0.01",
    "(`slope` $slope^)?", " slope 0.2"> {
  let arguments = (ins Net_Floats:$input,
                       DefaultValuedAttr<F64Attr, "0.01">:$slope);
}

def Net_EluOp : Net_UnaryOp<"elu",
    "`x > 0 ? x : alpha * (exp(x) - 1)`; alpha defaults to 1",
    "(`alpha` $alpha^)?", " alpha 0.5"> {
  let arguments = (ins Net_Floats:$input,
                       DefaultValuedAttr<F64Attr, "1.0">:$alpha);
}

def Net_ClampOp : Net_UnaryOp<"clamp",
    "`min(max(x, min), max)`; either bound may be left out",
    "oilist(`min` $min | `max` $max)", " min 0.0 max 6.0"> {
  let arguments = (ins Net_Floats:$input, OptionalAttr<F64Attr>:$min,
                       OptionalAttr<F64Attr>:$max);
}

let arguments = (ins Net_Numbers:$input),
    results = (outs Net_Numbers:$result) in {
def Net_NegOp : Net_UnaryOp<"neg", "`-x`">;
def Net_AbsOp : Net_UnaryOp<"abs", "the magnitude">;
}
def Net_SignOp : Net_UnaryOp<"sign", "-1, 0 or 1 by the sign">;
def Net_FloorOp : Net_UnaryOp<"floor", "the next integer down">;
def Net_CeilOp : Net_UnaryOp<"ceil", "the next integer up">;
def Net_RoundOp : Net_UnaryOp<"round", "the nearest integer, ties to even">;
def Net_ReciprocalOp : Net_UnaryOp<"reciprocal", "`1 / x`">;
def Net_SqrtOp : Net_UnaryOp<"sqrt", "the square root">;
def Net_RsqrtOp : Net_UnaryOp<"rsqrt", "`1 / sqrt(x)`">;
def Net_ExpOp : Net_UnaryOp<"exp", "`e^x`">;
def Net_Expm1Op : Net_UnaryOp<"expm1", "`e^x - 1`, accurately near 0">;
def Net_LogOp : Net_UnaryOp<"log", "the natural logarithm">;
def Net_Log1pOp : Net_UnaryOp<"log1p", "`log(1 + x)`, accurately near 0">;
def Net_SinOp : Net_UnaryOp<"sin", "the sine">;
def Net_CosOp : Net_UnaryOp<"cos", "the cosine">;
def Net_TanOp : Net_UnaryOp<"tan", "the tangent">;
def Net_ErfOp : Net_UnaryOp<"erf", "the error function">;

// `infer` is the function in Shapes.h that gives the result type.
class Net_BroadcastingOp<string mnemonic, string formula, string infer>
    : Net_ElementwiseOp<mnemonic, [InferTypeOpAdaptor]> {
  let summary = "Computes " # formula # ", with NumPy broadcasting";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> loc, Adaptor op,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return }] # infer # [{(loc, op.getOperands(), types);
    }
  }];
}

class Net_BinaryOp<string mnemonic, string formula, Type type = Net_Numbers,
                   string element = "f32">
    : Net_BroadcastingOp<mnemonic, formula, "inferArithmetic"> {
  let description = !subst("ELEMENT", element,
      "```mlir\n%y = net." # mnemonic # " %a, %b : " #
      "(tensor<2x8xELEMENT>, tensor<8xELEMENT>) -> tensor<2x8xELEMENT>\n```");
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let syntax = "$lhs `,` $rhs";
}

let hasFolder = 1 in {
def Net_AddOp : Net_BinaryOp<"add", "`a + b`">;
def Net_SubOp : Net_BinaryOp<"sub", "`a - b`">;
def Net_MulOp : Net_BinaryOp<"mul", "`a * b`">;
def Net_DivOp : Net_BinaryOp<"div",
    "`a / b` (integers round towards zero, and give 0 for `b = 0`)">;
}
def Net_PowOp : Net_BinaryOp<"pow", "`a^b`", Net_Floats>;
def Net_CopysignOp : Net_BinaryOp<"copysign",
    "`a` with the sign bit of `b`, which zeros and NaNs have too", Net_Floats>;
def Net_MaxOp : Net_BinaryOp<"max", "the larger of `a` and `b`">;
def Net_MinOp : Net_BinaryOp<"min", "the smaller of `a` and `b`">;
def Net_RemOp : Net_BinaryOp<"rem",
    "the exact remainder of `a / b`, with the sign of `a` (integers give 0 for `b = 0`)">;
def Net_AndOp : Net_BinaryOp<"and", "`a and b`, bit by bit", Net_Bits, "i1">;
def Net_OrOp : Net_BinaryOp<"or", "`a or b`, bit by bit", Net_Bits, "i1">;
def Net_XorOp : Net_BinaryOp<"xor", "`a != b`, bit by bit", Net_Bits, "i1">;
def Net_ShlOp : Net_BinaryOp<"shl",
    "`a << b` (a negative count is a large one)", Net_Integers, "i32">;
def Net_ShrOp : Net_BinaryOp<"shr",
    "`a >> b`, keeping the sign (a negative count is a large one)",
    Net_Integers, "i32">;

def Net_OrdinalOp : Net_ElementwiseOp<"ordinal", [SameOperandsAndResultShape]> {
  let summary = "Gives integers that are in the same order as some floats";
  let description = [{
    The result counts the `f32` numbers from zero to `x`. Both zeros give 0, and
    every NaN gives the largest integer.

    ```mlir
    %y = net.ordinal %x : (tensor<8xf32>) -> tensor<8xi32>
    ```
  }];
  let arguments = (ins Net_Floats:$input);
  let results = (outs Net_TensorOf<[I32], "i32">:$result);
  let syntax = "$input";
}

def Net_TF32PartOp : Net_ElementwiseOp<"tf32_part", [InferTypeOpAdaptor]> {
  let summary = "A part of an `f32` number that TF32 holds exactly";
  let description = [{
    Part 1 is `x` rounded to TF32, but never up to infinity. Part 0 is what that
    leaves over, cut to TF32. Part 2 is part 1 again. If `x` is not finite, parts
    0 and 1 are zero, so that only part 2 passes it on. `part` broadcasts.

    ```mlir
    %y = net.tf32_part %x, %part : (tensor<8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>
    ```
  }];
  let arguments = (ins Net_TensorOf<[F32], "f32">:$input,
                       Net_TensorOf<[I32], "i32">:$part);
  let results = (outs Net_Floats:$result);
  let syntax = "$input `,` $part";
}

def Net_CompareOp
    : Net_BroadcastingOp<"compare", "a comparison", "inferComparison"> {
  let description = [{
    One of `eq`, `ne`, `lt`, `le`, `gt` and `ge`. With a NaN operand, only `ne`
    holds.

    ```mlir
    %y = net.compare lt %a, %b : (tensor<8xf32>, tensor<f32>) -> tensor<8xi1>
    ```
  }];
  let arguments = (ins Net_Comparison:$comparison, Net_Numbers:$lhs,
                       Net_Numbers:$rhs);
  let results = (outs Net_Bools:$result);
  let syntax = "$comparison $lhs `,` $rhs";
}

def Net_SelectOp
    : Net_BroadcastingOp<"select", "`c ? a : b`", "inferSelection"> {
  let description = [{
    ```mlir
    %y = net.select %c, %a, %b : (tensor<8xi1>, tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Net_Bools:$condition, Net_Tensor:$on_true,
                       Net_Tensor:$on_false);
  let results = (outs Net_Tensor:$result);
  let syntax = "$condition `,` $on_true `,` $on_false";
}

def Net_CastOp : Net_ElementwiseOp<"cast", [SameOperandsAndResultShape]> {
  let summary = "Changes the element type";
  let description = [{
    Floats round to nearest, ties to even, and overflow to infinity or, in
    `f8E4M3FN`, to NaN. A float becomes an integer by
    rounding towards zero, up to the type's limits, and NaN becomes 0. An
    integer keeps its low bits. A condition becomes 0 or 1, and a number is true unless it is zero. A `relaxed` cast is like any other op: a
    fused reader may get its result before the rounding.

    ```mlir
    %y = net.cast %x : (tensor<8xf32>) -> tensor<8xf16>
    ```
  }];
  let arguments = (ins Net_Tensor:$input, UnitAttr:$relaxed);
  let results = (outs Net_Tensor:$result);
  let syntax = "$input (`relaxed` $relaxed^)?";
  let hasFolder = 1;
}

def Net_QuantizeOp : Net_ElementwiseOp<"quantize", [SameOperandsAndResultShape]> {
  let summary = "Rounds floats to bytes, and saturates";
  let description = [{
    The result is the nearest finite number of its type, with ties to even. NaN
    stays NaN in an 8-bit float, and becomes 0 in an integer.

    ```mlir
    %y = net.quantize %x : (tensor<8xf32>) -> tensor<8xf8E4M3FN>
    ```
  }];
  let arguments = (ins Net_Floats:$input);
  let results = (outs Net_Bytes:$result);
  let syntax = "$input";
  let hasFolder = 1;
}

def Net_UnpackOp : Net_ElementwiseOp<"unpack",
    [AllShapesMatch<["words", "place", "zero", "result"]>]> {
  let summary = "A field of a word, less a zero point";
  let description = [{
    Each word holds unsigned fields of 4 or 8 `bits`, the first in its low bits.
    `place` must name one of them, and `zero` must be a whole number below 1,024 in
    size. Kernels that read the result compute it, and it is never prepared.

    ```mlir
    %y = net.unpack %words, %place, %zero bits 4 : (tensor<8xi32>, tensor<8xi32>, tensor<8xf16>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Net_TensorOf<[I32], "i32">:$words,
                       Net_TensorOf<[I32], "i32">:$place, Net_Floats:$zero,
                       ConfinedAttr<I64Attr, [AttrConstraint<CPred<
                           "::llvm::is_contained({4, 8}, ::llvm::cast<::mlir::IntegerAttr>($_self).getInt())">,
                           "that is 4 or 8">]>:$bits);
  let results = (outs Net_TensorOf<[F32], "f32">:$result);
  let syntax = "$words `,` $place `,` $zero `bits` $bits";
}

#endif // FERRULE_NET_ELEMENTWISE_TD
