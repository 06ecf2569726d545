"""Convolutions and matrix products."""

from typing import Any

from ferrule.composites.reductions import reduce
from ferrule.from_torch.ops.arithmetic import combine, scaled
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require


def per_axis(entries: list[int] | int, count: int) -> list[int]:
    """One entry stands for every spatial dimension."""
    listed = [entries] if isinstance(entries, int) else list(entries)
    return listed * count if len(listed) == 1 else listed


@translates("convolution")
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    count = weight.rank - 2
    lists = {"stride": stride, "dilation": dilation, "output_padding": output_padding if transposed else [0]}
    clauses: dict[str, Any] = {name: per_axis(entries, count) for name, entries in lists.items()}
    if padding == "same":
        totals = [(taps - 1) * step for taps, step in zip(weight.shape[2:], clauses["dilation"], strict=True)]
        clauses |= {"padding": [t // 2 for t in totals], "padding_end": [t - t // 2 for t in totals]}
    elif isinstance(padding, str):
        require(padding == "valid", f"the padding '{padding}' is unknown")
    else:
        clauses["padding"] = per_axis(padding, count)
    batch = x if x.rank == weight.rank else call.net.reshape(x, (1, *x.shape))
    y = call.net.conv(batch, weight, bias, groups=groups, transposed=transposed, **clauses)
    return y if batch is x else call.net.reshape(y, y.shape[1:])


@translates(*(f"conv{count}d{overload}" for count in (1, 2, 3) for overload in ("", ".padding")))
def _conv(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Value:
    return _convolution(call, x, weight, bias, stride, padding, dilation, False, [0], groups)


@translates("linear")
def _linear(call: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    if x.dtype.is_integer:
        y = _matmul(call, x, call.net.transpose(weight, range(weight.rank)[::-1]))
        return y if bias is None else y + bias
    if weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return call.net.linear(x, weight, bias)
    y = call.net.reshape(call.net.linear(x, call.net.reshape(weight, (-1, x.shape[-1]))), call.shape)
    return y if bias is None else y + bias


@translates("matmul", "mm", "bmm", "mv", "dot", "_int_mm")
def _matmul(call: Call, a: Value, b: Value) -> Value:
    rows = a if a.rank > 1 else call.net.reshape(a, (1, -1))
    columns = b if b.rank > 1 else call.net.reshape(b, (-1, 1))
    if a.dtype is DType.i64:
        return call.net.reshape(_product_in_i64(rows, columns), call.shape)
    if a.dtype.is_byte:
        rows, columns = call.net.promoted(rows), call.net.promoted(columns)
    return call.net.reshape(call.promote(rows @ columns), call.shape)


def _product_in_i64(a: Value, b: Value) -> Value:
    net = a.builder
    terms = net.reshape(a, (*a.shape, 1)) * net.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return reduce("sum", terms, [terms.rank - 2])


@translates("addmm", "addmv", "baddbmm")
def _addmm(call: Call, addend: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    product = call.promote(scaled(call, _matmul(call, a, b), alpha))
    return combine(call, "add", product, scaled(call, addend, beta)) if beta != 0 else product
