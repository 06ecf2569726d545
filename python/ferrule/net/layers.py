"""Convolutions, pools and matrix products."""

from collections.abc import Sequence

from ferrule.net import shapes
from ferrule.net.attributes import IndexMap, Keyword
from ferrule.net.extent import Size, equal
from ferrule.net.function import Function
from ferrule.net.shapes import require
from ferrule.net.value import Value


class LayerOps(Function):
    def conv(
        self,
        x: Value,
        weight: Value,
        bias: Value | None = None,
        *,
        stride: Sequence[int] | None = None,
        padding: Sequence[int] | None = None,
        padding_end: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        channels_last: bool = False,
        groups: int = 1,
        transposed: bool = False,
        output_padding: Sequence[int] | None = None,
    ) -> Value:
        shapes.factors("conv", x)
        shapes.same_elements("conv", x, weight, bias)
        taps = [*map(int, weight.shape[2:])]
        windows = shapes.windows(x, taps, stride, padding, padding_end, dilation, channels_last)
        first, second = map(int, weight.shape[:2])
        require(groups > 0 and first % groups == 0, f"{groups} groups do not divide {first} channels")
        taken, made = (first, second * groups) if transposed else (second * groups, first)
        given = x.shape[-1 if channels_last else 1]
        self._require(
            equal(given, taken), f"the weight takes {taken} input channels, but the input has {given!s}"
        )
        self._parameters((made,), bias=bias)
        extra = [0] * len(windows) if output_padding is None else list(output_padding)
        require(transposed or not any(extra), "'output_padding' needs 'transposed'")
        if transposed:
            require(len(extra) == len(windows), f"'output_padding' needs {len(windows)} entries, got {extra}")
            space = [window.spread() + more for window, more in zip(windows, extra, strict=True)]
        else:
            space = [window.count() for window in windows]
        return self._op(
            "conv",
            [x, weight, bias],
            shapes.image(x.shape[0], made, space, channels_last),
            stride=stride,
            padding=padding,
            padding_end=padding_end,
            dilation=dilation,
            channels_last=bool(channels_last),
            groups=groups if groups > 1 else None,
            transposed=bool(transposed),
            output_padding=extra if any(extra) else None,
        )

    def max_pool(
        self,
        x: Value,
        window: Sequence[int],
        stride: Sequence[int],
        *,
        padding: Sequence[int] | None = None,
        padding_end: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        channels_last: bool = False,
        ceil_mode: bool = False,
    ) -> Value:
        return self._pool(
            "max_pool", x, window, stride, padding, padding_end, dilation, channels_last, ceil_mode, False
        )

    def avg_pool(
        self,
        x: Value,
        window: Sequence[int],
        stride: Sequence[int],
        *,
        padding: Sequence[int] | None = None,
        padding_end: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        channels_last: bool = False,
        ceil_mode: bool = False,
        count_padding: bool = False,
    ) -> Value:
        return self._pool(
            "avg_pool",
            x,
            window,
            stride,
            padding,
            padding_end,
            dilation,
            channels_last,
            ceil_mode,
            count_padding,
        )

    def _pool(
        self,
        op: str,
        x: Value,
        window: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int] | None,
        padding_end: Sequence[int] | None,
        dilation: Sequence[int] | None,
        channels_last: bool,
        ceil_mode: bool,
        count_padding: bool,
    ) -> Value:
        shapes.floats(op, x)
        windows = shapes.windows(x, window, stride, padding, padding_end, dilation, channels_last)
        require(
            all(max(w.before, w.after) < w.reach for w in windows), "padding must be less than the window"
        )
        space = [w.count(ceil_mode) for w in windows]
        return self._op(
            op,
            [x],
            shapes.image(x.shape[0], x.shape[-1 if channels_last else 1], space, channels_last),
            window=window,
            stride=stride,
            padding=padding,
            padding_end=padding_end,
            dilation=dilation,
            channels_last=bool(channels_last),
            ceil_mode=bool(ceil_mode),
            count_padding=bool(count_padding),
        )

    def matmul(
        self,
        a: Value,
        b: Value,
        *,
        transpose_lhs: bool = False,
        transpose_rhs: bool = False,
        precision: str | None = None,
    ) -> Value:
        """A `precision` of "tf32" or "strict" goes before the compile's "auto"."""
        shapes.factors("matmul", a)
        shapes.same_elements("matmul", a, b)
        require(min(a.rank, b.rank) >= 2, f"matmul needs ranks of 2 or more, got {a.rank} and {b.rank}")
        rows, left = a.shape[:-3:-1] if transpose_lhs else a.shape[-2:]
        right, columns = b.shape[:-3:-1] if transpose_rhs else b.shape[-2:]
        self._require(
            equal(left, right),
            f"the summed dimension has size {left!s} on the left and {right!s} on the right",
        )
        shape = (*self._broadcast(a.shape[:-2], b.shape[:-2]), rows, columns)
        return self._op(
            "matmul",
            [a, b],
            shape,
            transpose_lhs=bool(transpose_lhs),
            transpose_rhs=bool(transpose_rhs),
            precision=None if precision is None else Keyword(precision),
        )

    def linear(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        shapes.floats("linear", x)
        shapes.same_elements("linear", x, weight, bias)
        require(
            weight.rank == 2 and self._agree(weight.shape[1:], x.shape[-1:]),
            f"linear needs shapes [..., in] and [out, in], got {list(x.shape)} and {list(weight.shape)}",
        )
        self._parameters(weight.shape[:1], bias=bias)
        return self._op("linear", [x, weight, bias], (*x.shape[:-1], weight.shape[0]))

    def contract(
        self, a: Value, a_by: str, b: Value, b_by: str, over: Sequence[int], shape: Sequence[Size]
    ) -> Value:
        """The maps are written as for `remap`, from the result's indices and then the summed ones."""
        shapes.floats("contract", a)
        shapes.same_elements("contract", a, b)
        return self._op("contract", [a, b], shape, lhs_map=IndexMap(a_by), rhs_map=IndexMap(b_by), over=over)
