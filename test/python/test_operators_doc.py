"""docs/operators.md lists what the importers support. Run this file as a script to write it afresh."""

import itertools
from pathlib import Path

from ferrule import from_onnx, from_torch
from ferrule.from_torch.forms.quantization_scales import CHOOSERS

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

TEXT = """\
<!-- Written by test/python/test_operators_doc.py. Do not edit. -->

# Supported operators

Elements are f32, f16, bf16, i8, u8, i32, i64, bool or [float8](#quantised-models). Shapes are static, or have
[named dimensions](dynamic-shapes.md#what-may-vary).
A model with other ops, or with a variant that is not implemented, gets one error that lists them all.

## PyTorch

These {torch_count} ops are translated. PyTorch decomposes many others into them. `flex_attention` is
supported too, with any `score_mod` and `mask_mod` that are made of them.

{torch_table}

These {expanded_count} are computed with several of the ops above, and cannot be trained.

{expanded_table}

An op whose operands are all constants is evaluated at import, whichever it is and in any element type. The
constants are what `forward` makes from numbers, and the module's tensors outside its `state_dict`.

- **Special functions** are within a few roundings of f32. Near a zero of `digamma`, `lgamma`, a Bessel
  function or a polynomial, only the absolute error is that small. The error of a Chebyshev polynomial grows
  with its degree.
- **Matrix factors**, inverses, solutions and singular values take up to 32 columns, and several launches for
  each. Where PyTorch raises an error, they give infinities or NaN. Singular vectors may differ in sign.
- **Fourier transforms** and `stft` are f32 matrix products. A length has no prime factor above 2048.
  In these and in matrix factors, a NaN or an infinity may spread further than in PyTorch.
- **`roi_align`** without a `sampling_ratio` reads the whole image for each row of bins, up to 2³³ elements.
- **Grouped products**, as in a mixture of experts, gather each block's weights, and do at most twice the
  arithmetic.
- **Products of integers** are exact, and wrap around. Those of i64 are sums of elementwise products.

Three more kinds of tensor may pass between ops, except in training. None is an input, and only a selection
is a result.

- **complex64** is held as two f32. It takes views, arithmetic, products, sums, `exp`, `abs`, `angle` and
  Fourier transforms.
- **float64** is held as two f32, and so has about 46 bits. A value that may leave the range of f32 and
  come back gets an exponent too. It takes views, `+`, `-`, `*`, `/`, outer products and casts to floats. Its
  `sin`, `cos` and `exp` have the accuracy of f32, so they may be scaled, but not added to. The same holds for
  a float64 weight, which becomes one of f32. One that is scaled is refused if it has a value beyond the range
  of f32, other than 0 or an infinity. The error of `sin` and `cos` grows from angles of 2²⁴ on, to 1e-5 at
  2³². Beyond that they give NaN, unless the angle is exactly an f32 of at most 2¹²⁷.
- **A selection**, such as `x[mask]`, `torch.where(mask)` or the result of `nms`, has one axis whose
  [size depends on the data](state.md#sizes-that-depend-on-the-data). It takes ops that treat each selected
  element alone, such as a linear layer. Along that axis it takes slices, indices, `cat`, `flip`, `sort`,
  `topk`, `cumsum`, softmax, and reductions other than variances. Its size is a number from the data, but
  `len` cannot be traced. Where PyTorch would find that two sizes differ, or that a maximum has no elements,
  [the run fails](state.md#runs-that-fail).

## ONNX

These {onnx_count} ops are supported. In an old opset, each has the meaning that it had there, and so do
`Scatter` and `Upsample`. The first versions of `Pad`, `Scan`, `Tile` and `Upsample` are refused.

{onnx_table}

- Local functions are expanded, and so is any other op that the standard defines by a function.
- `Attention` follows the specification of onnx 1.24, whichever release is installed. Its scores and softmax
  are f32, and a query that sees no key gives zero.
- Shape arithmetic and other plain ops are evaluated at import if all their inputs are constants or shapes.
  Float initializers become weights of the same name, apart from the scalars of a decomposed norm or
  activation.
- An operand that decides a shape or an axis must be such a constant, or an initializer. But
  a `Slice` may start anywhere if its end is its start plus a constant. Where ONNX's clamping would shorten
  it, [the run fails](state.md#runs-that-fail), and every output that depends on it is all NaN. An integer or
  boolean output cannot show that, and is refused, unless loop counters keep the slice within its axis.
- An `If` or a `Loop` may follow the data. Branches give the same shapes, and carried values keep theirs. Scan
  outputs need a constant trip count, which bounds them.
- A tensor whose size depends on the data takes elementwise ops, `Concat`, `Gather`, `GatherND`, `NonZero`,
  `NonMaxSuppression`, `Reshape`, `Slice`, `Split`, `Squeeze`, `Transpose` and `Unsqueeze`, but not `Shape`.
- A sequence's length and positions must be known at import. It cannot be an input, an output or carried.
- Exporters fold some parameters, such as a batch norm after a convolution, so a file's weights may differ
  from the module's in name and in value.
- [onnx_refusals.txt](../test/python/onnx_refusals.txt) lists the refused variants in ONNX's node tests.

## Quantised models

A model that is already quantised is imported with its codes and scales, and its weights stay 8 or 4 bits
wide. [Quantisation](quantization.md) says how such layers run, and how to quantise a float model.

The float8 types are `float8_e4m3fn` and `float8_e5m2`. Their tensors can be inputs, results, weights and
state, and can be moved, compared and converted, but have no arithmetic. In NumPy they have the types of
`ml_dtypes`. The `fnuz` types, `e8m0`, float4 and codes of 16 bits are refused.

| From PyTorch | Notes |
|---|---|
| `quantized_decomposed` ops, by tensor, channel, token or group | A float64 scale is rounded to f32. A code less its zero point never wraps, as it can in PyTorch if both are bytes |
| Its `choose_qparams` ops | {chooser_list} |
| Fake quantisation, and `torch.ao`'s `FakeQuantize` modules | Observers must be off. A module's two switches are read at import, as `training` is. In training, the gradient passes straight through; learnable and fused quantisers are refused there |
| `.to(float8)` | It saturates where the installed PyTorch does. It is refused in training |
| `_scaled_mm` | Scales are by tensor, row, column or block of 128. A float8 result takes no `scale_result` |
| `torch.nn.functional.scaled_mm` | Scales are by tensor or by row |
| `_int_mm`, `_weight_int8pack_mm` | |
| Modules that `convert()` or `quantize_dynamic()` quantised in eager mode | Refused: their packed tensors cannot be exported |

From ONNX, the standard's quantised ops above are supported, and so are these of ONNX Runtime's domain
`com.microsoft`: {contributed_list}.

- `int4` and `uint4` initializers are stored two to a byte. An input or a result of such a type is `int8` or
  `uint8`, with one number in each element.
- `MatMulNBits` takes 2, 4 or 8 bits, and no `g_idx`. Packed zero points must be constants. Its
  `accuracy_level` has no effect.
- `DynamicQuantizeLinear` gives a tensor of zeros the scale 1, as ONNX Runtime does.

Some tensors are compiled in as constants. `set_weights` accepts the values that they have, and refuses
others by name.

| Model | Compiled in | `weights=` with other values |
|---|---|---|
| ONNX | Initializers that do not become weights, such as codes and zero points | Takes effect |
| PyTorch | Whole zero points of `quantized_decomposed` ops, if the model has no other use for them. Those in `int8` or `uint8` stay weights unless they are all 0 | Is refused; load them into the model first |
"""  # noqa: E501


def table(ops):
    def initial(op):
        return op.split(".", 1)[-1].lstrip("_")[0].upper()

    groups = itertools.groupby(sorted(ops, key=lambda op: (initial(op), op.lower())), initial)
    rows = [f"| {letter} | {', '.join(f'`{op}`' for op in group)} |" for letter, group in groups]
    return "\n".join(["| | Ops |", "|---|---|", *rows])


def listed(ops):
    return ", ".join(f"`{op}`" for op in ops)


def page():
    torch_ops, onnx_ops = from_torch.supported_ops(), from_onnx.supported_ops()
    return TEXT.format(
        torch_count=len(torch_ops),
        torch_table=table(torch_ops),
        expanded_count=len(from_torch.expanded_ops()),
        expanded_table=table(from_torch.expanded_ops()),
        onnx_count=len(onnx_ops),
        onnx_table=table(onnx_ops),
        chooser_list=listed(op.split(".")[1] for op in CHOOSERS),
        contributed_list=listed(op.split(".")[-1] for op in from_onnx.contributed_ops()),
    )


def test_the_page_is_current():
    assert PAGE.read_text() == page(), f"run {Path(__file__).name} as a script"


if __name__ == "__main__":
    PAGE.write_text(page())
