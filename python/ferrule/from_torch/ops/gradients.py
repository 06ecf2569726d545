"""The gradients of convolutions and pools, which PyTorch's backward pass has as ops of their own."""

import functools
import itertools
import operator
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import along, counting, remap_axis
from ferrule.from_torch.ops.contractions import per_axis
from ferrule.from_torch.ops.table import UNUSED, Call, Unavailable, translates
from ferrule.net import Array, DType, Value


@translates("convolution_backward")
def _convolution_backward(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value,
    _bias_shape: list[int] | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> list[Value | Unavailable]:
    net = call.net
    stride, padding, dilation, output_padding = (
        per_axis(entries, weight.rank - 2) for entries in (stride, padding, dilation, output_padding)
    )
    conv = functools.partial(net.conv, stride=stride, padding=padding, dilation=dilation, groups=groups)

    def of_input() -> Value:
        if transposed:
            return net.slice(conv(gradient, weight), [0] * x.rank, x.shape)
        # The last elements of an axis may lie behind its last window.
        columns = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        rest = [int((size + 2 * pad - (taps - 1) * gap - 1) % step) for size, taps, step, pad, gap in columns]
        return conv(gradient, weight, transposed=True, output_padding=rest)

    def of_weight() -> Value:
        # The compiler differentiates only with respect to weights and inputs, and `weight` may be computed.
        # A convolution is linear, so zeros have the same gradient, and no kernel reads them.
        shape = [*map(int, weight.shape)]
        name = f"$filters.{weight.dtype.value}.{'x'.join(map(str, shape))}"
        zeros = net.weight(name, np.zeros(shape, np.float32), weight.dtype)
        y = conv(x, zeros, transposed=transposed, output_padding=output_padding if transposed else None)
        return net.gradient(y * gradient, [zeros])[0]

    def of_bias() -> Value:
        return net.reduce("sum", gradient, [0, *range(2, gradient.rank)])

    parts = zip((of_input, of_weight, of_bias), wanted, strict=True)
    return [part() if is_wanted else UNUSED for part, is_wanted in parts]


@dataclass(frozen=True)
class _Windows:
    """A pool's windows along one axis, seen from its input, so that a gradient is read and not scattered.

    No window before number `(factor * i + shift) // divisor` holds element `i`.
    """

    size: int
    # Of each window. They may reach into the padding.
    starts: Array
    ends: Array
    factor: int
    shift: int
    divisor: int

    @classmethod
    def sliding(cls, size: int, count: int, reach: int, stride: int, padding: int) -> "_Windows":
        starts = np.arange(count) * stride - padding
        ends = np.minimum(starts + reach, size + padding)
        return cls(size, starts, ends, 1, padding - reach + stride, stride)

    @classmethod
    def adaptive(cls, size: int, count: int) -> "_Windows":
        bounds = np.arange(count + 1) * size
        return cls(size, bounds[:-1] // count, -(-bounds[1:] // count), count, 0, size)

    def holders(self) -> list[Array]:
        """For each turn, whether each element's next window holds it. Every window that does has a turn."""
        places = np.arange(self.size)
        first = (self.factor * places + self.shift) // self.divisor
        turns = int((np.searchsorted(self.starts, places, "right") - first).max())
        result = []
        for turn in range(max(turns, 1)):
            numbers = (first + turn).clip(0, len(self.starts) - 1)
            is_inside = (self.starts[numbers] <= places) & (places < self.ends[numbers])
            result.append(is_inside & (numbers == first + turn))
        return result

    def read(self, y: Value, axis: int, turn: int) -> Value:
        """For each element, what its window of that turn has in `y`, or 0 if there is no such window."""
        index = f"(i * {self.factor} + {self.shift}) floordiv {self.divisor} + {turn}"
        return remap_axis(y, axis, index, self.size)


def _pooled_sizes(call: Call, gradient: Value) -> list[tuple[int, int]]:
    count = int(call.name.partition("pool")[2][0])
    return [*zip(map(int, call.shape[-count:]), map(int, gradient.shape[-count:]), strict=True)]


def _sliding_windows(
    call: Call, gradient: Value, taps: list[int], stride: list[int], padding: list[int], dilation: list[int]
) -> list[_Windows]:
    sizes = _pooled_sizes(call, gradient)
    settings = (per_axis(entries, len(sizes)) for entries in (taps, stride or taps, padding, dilation))
    return [
        _Windows.sliding(size, count, (length - 1) * gap + 1, step, pad)
        for (size, count), length, step, pad, gap in zip(sizes, *settings, strict=True)
    ]


def _shared_out(gradient: Value, axes: list[_Windows], divisors: list[Array]) -> Value:
    """Each element gets a share from every window that holds it, one axis after the other."""
    net = gradient.builder
    for axis, windows, lengths in zip(range(-len(axes), 0), axes, divisors, strict=True):
        shares = gradient / along(gradient, axis, lengths, gradient.dtype)
        terms = [
            net.select(along(shares, axis, holds, DType.i1), windows.read(shares, axis, turn), 0)
            for turn, holds in enumerate(windows.holders())
        ]
        gradient = functools.reduce(operator.add, terms)
    return gradient


def _to_maxima(gradient: Value, indices: Value, axes: list[_Windows]) -> Value:
    """Each element gets the gradient of every window whose index names it."""
    net, terms = gradient.builder, []
    for turns in itertools.product(*(range(len(windows.holders())) for windows in axes)):
        given, named, own = gradient, indices, net.constant(0, indices.dtype)
        for axis, windows, turn in zip(
            range(indices.rank - len(axes), indices.rank), axes, turns, strict=True
        ):
            given, named = windows.read(given, axis, turn), windows.read(named, axis, turn)
            own = own * windows.size + counting(named, axis, indices.dtype)
        terms.append(net.select(net.compare("eq", named, own), given, 0))
    return functools.reduce(operator.add, terms)


@translates("avg_pool2d_backward", "avg_pool3d_backward")
def _avg_pool_backward(
    call: Call,
    gradient: Value,
    _x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    _ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Value:
    axes = _sliding_windows(call, gradient, window, stride, padding, [1])
    if divisor is not None:
        lengths = [np.ones(1)] * len(axes)
    elif count_padding:
        lengths = [each.ends - each.starts for each in axes]
    else:
        lengths = [each.ends.clip(max=each.size) - each.starts.clip(min=0) for each in axes]
    return call.promote(_shared_out(call.widen(gradient) / (divisor or 1), axes, lengths))


@translates("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def _adaptive_avg_pool_backward(call: Call, gradient: Value, _x: Value) -> Value:
    axes = [*itertools.starmap(_Windows.adaptive, _pooled_sizes(call, gradient))]
    return call.promote(_shared_out(call.widen(gradient), axes, [each.ends - each.starts for each in axes]))


@translates("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def _max_pool_backward(
    call: Call,
    gradient: Value,
    _x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    _ceil_mode: bool,
    indices: Value,
) -> Value:
    axes = _sliding_windows(call, gradient, window, stride, padding, dilation)
    return call.promote(_to_maxima(call.widen(gradient), indices, axes))


@translates("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward")
def _adaptive_max_pool_backward(call: Call, gradient: Value, _x: Value, indices: Value) -> Value:
    axes = [*itertools.starmap(_Windows.adaptive, _pooled_sizes(call, gradient))]
    return call.promote(_to_maxima(call.widen(gradient), indices, axes))
