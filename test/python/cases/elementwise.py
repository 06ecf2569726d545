"""Activations, arithmetic, conditions, casts and constants."""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import BF16, F16, F32, FLOATS, I1

table = Table("elementwise")

UNARY_GROUPS = {
    "piecewise": ["relu", "leaky_relu", "elu", "hardsigmoid", "hardswish"],
    "smooth": ["sigmoid", "tanh", "softplus", "mish", "silu", "gelu", "gelu_tanh"],
    "rounding": ["neg", "abs", "sign", "floor", "ceil", "round"],
    "powers": ["reciprocal", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p"],
    "periodic_and_erf": ["sin", "cos", "tan", "erf"],
}
ARITHMETIC = ["add", "sub", "mul", "div", "pow", "max", "min"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def special_values(p):
    tiny, huge = (1e-4, 6e4) if p.dtype is F16 else (1e-30, 1e30)
    magnitudes = [0.0, tiny, 0.5, 1.0, 1.5, 2.5, 3.0, 20.0, 100.0, huge, inf]
    return [nan, *magnitudes, *(-magnitude for magnitude in magnitudes)]


def special_pairs(p):
    values = special_values(p)
    return p.input(of=[[value] for value in values]), p.input(of=values)


def each(p, ops, *operands):
    return {op: p.apply(op, *operands) for op in ops}


def unary_on_random(ops, p):
    return each(p, ops, p.input(3, 67) * 2)


def unary_on_special(ops, p):
    return each(p, ops, p.input(of=special_values(p)))


for group, ops in UNARY_GROUPS.items():
    table.add(group, partial(unary_on_random, ops))
    table.add(f"{group}.special", partial(unary_on_special, ops), accuracy=Accuracy.ELEMENT)

table.add("arithmetic", lambda p: each(p, ARITHMETIC, p.input(5, 13, within=(0.1, 3)), p.input(5, 13)))
table.add("arithmetic.special", lambda p: each(p, ARITHMETIC, *special_pairs(p)), accuracy=Accuracy.ELEMENT)
table.add("rank_0", lambda p: p.tanh(p.input() * p.weight()))
table.add("many_blocks", lambda p: {f"of_{n}": p.input(n) + p.input(n) for n in (65536, 100003)})


@table.case(accuracy=Accuracy.EXACT)
def copysign(p):
    """No NaN gives its sign, which PyTorch's conversion to bf16 changes."""
    values = special_values(p)
    return p.copysign(p.input(of=[[value] for value in values]), p.input(of=values[1:]))


@table.case(accuracy=Accuracy.ELEMENT)
def relu_in_pairs(p):
    """In 16 bits, one instruction clamps and rounds two neighbours. Each value is in both places."""
    return p.relu(p.input(of=special_values(p) * 184))


@table.case(accuracy=Accuracy.ELEMENT)
def attributes(p):
    x = p.input(of=special_values(p))
    return {
        "slope": p.leaky_relu(x, slope=0.2),
        "steep_slope": p.leaky_relu(x, slope=-3.0),
        "alpha": p.elu(x, alpha=0.5),
        "min": p.clamp(x, min=-1.0),
        "max": p.clamp(x, max=2.0),
        "min_and_max": p.clamp(x, min=0.0, max=6.0),
        "crossed_bounds": p.clamp(x, min=2.0, max=1.0),
        "no_bounds": p.clamp(x),
    }


@table.case()
def broadcasting(p):
    return {
        "scalar": p.input() - p.input(4, 8),
        "row": p.input(5, 8) - p.input(8),
        "column": p.input(5, 8) - p.input(5, 1),
        "both_sides": p.input(2, 1, 5, 1) - p.input(3, 1, 7),
        "rank_7": p.input(2, 1, 3, 1, 2, 1, 3) - p.weight(2, 3, 2, 1, 2, 1),
    }


@table.case()
def compare(p):
    a, b = special_pairs(p)
    return {comparison: p.compare(comparison, a, b) for comparison in COMPARISONS}


table.add(
    "logic",
    lambda p: each(p, ["and", "or", "xor"], p.input(7, 9, dtype=I1), p.weight(9, dtype=I1)),
    dtypes=[F32],
)


@table.case(accuracy=Accuracy.EXACT)
def select(p):
    a, b = special_pairs(p)
    condition = p.input(*b.shape, dtype=I1)
    return {
        "broadcast": p.select(condition, a, b),
        "computed": p.select(p.compare("lt", a, b), a, p.constant(7)),
        "of_conditions": p.select(condition, p.input(3, 1, dtype=I1), p.compare("eq", b, b)),
    }


@table.case(dtypes=[*FLOATS, I1], accuracy=Accuracy.EXACT)
def cast(p):
    ties = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65519, 65520, 2**-25, 3 * 2**-25]
    x = p.input(of=[*special_values(p), *ties, *torch.linspace(-3, 3, 50).tolist()])
    return {dtype.name: p.cast(x, dtype) for dtype in (*FLOATS, I1)}


@table.case(dtypes=[F16, BF16])
def relaxed_cast(p):
    return p.relu(p.cast(p.input(129, dtype=F32), p.dtype, relaxed=True))


@table.case(dtypes=[F32], accuracy=Accuracy.EXACT)
def cast_always_rounds(p):
    x = p.input(129)
    return {dtype.name: x - p.cast(p.cast(x, dtype), F32) for dtype in (F16, BF16)}


@table.case()
def constants(p):
    x, dense = p.input(2, 3), p.constant([[1, -2, 3], [0.5, 0, -6]])
    return {
        "dense": x * dense,
        "splat": x + p.constant(2.5, splat=(4, 2, 3)),
        "folded": x + p.exp(p.transpose(p.reshape(dense, (3, 2)), order=[1, 0]) / 4),
        "folded_splat": x * p.sqrt(p.constant(4, splat=(2, 3)) + 5),
        "beyond_f16": x + p.constant(256) * 256 / 256,
        "mask": p.select(p.constant([True, False, True], dtype=I1), x, dense),
    }


@table.case(accuracy=Accuracy.EXACT)
def tempting_simplifications(p):
    x = p.input(of=special_values(p))
    return {
        "times_zero": x * 0,
        "minus_itself": x - x,
        "over_itself": x / x,
        "times_one": x * 1,
        "sign_of_zero": p.sign(p.reciprocal(x + 0)),
    }
