"""docs/operators.md lists what the importers support. Run this file as a script to write it afresh."""

import itertools
from pathlib import Path

from ferrule import from_onnx, from_torch

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

TEXT = """\
<!-- Written by test/python/test_operators_doc.py. Do not edit. -->

# Supported operators

Shapes are static and not empty, and elements are f32, f16, bf16, i32, i64 or bool. A model with other ops, or
with a variant that is not implemented, gets one error that lists them all.

## PyTorch

These {torch_count} ops are translated. PyTorch decomposes many others into them. `flex_attention` is
supported too, with any `score_mod` and `mask_mod` that are made of them.

{torch_table}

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
- An operand that decides a shape, an axis or a branch must be such a constant, or an initializer.
- A `Loop` needs a constant trip count, and a condition that stays true whatever the data. Its carried values
  keep their shapes. It becomes one loop of the graph, as does a `Scan`. Each iteration rewrites the whole of
  a scan output.
- Exporters fold some parameters, such as a batch norm after a convolution, so a file's weights may differ
  from the module's in name and in value.
- [onnx_refusals.txt](../test/python/onnx_refusals.txt) lists the refused variants in ONNX's node tests.
"""


def table(ops):
    def initial(op):
        return op.removeprefix("aten.").lstrip("_")[0].upper()

    groups = itertools.groupby(sorted(ops, key=lambda op: (initial(op), op.lower())), initial)
    rows = [f"| {letter} | {', '.join(f'`{op}`' for op in group)} |" for letter, group in groups]
    return "\n".join(["| | Ops |", "|---|---|", *rows])


def page():
    torch_ops, onnx_ops = from_torch.supported_ops(), from_onnx.supported_ops()
    return TEXT.format(
        torch_count=len(torch_ops),
        torch_table=table(torch_ops),
        onnx_count=len(onnx_ops),
        onnx_table=table(onnx_ops),
    )


def test_the_page_is_current():
    assert PAGE.read_text() == page(), f"run {Path(__file__).name} as a script"


if __name__ == "__main__":
    PAGE.write_text(page())
