"""Random numbers of the usual distributions, all from one Philox generator in the model's state."""

import itertools
import math
import secrets
import sys
from collections.abc import Callable, Sequence

import numpy as np

from ferrule.net import Array, Builder, DType, Extent, Operand, Size, Value
from ferrule.net.extent import bounds, condition, is_static, product
from ferrule.net.shapes import require

# The name of the state, which holds the seed and the number of runs since it was set.
GENERATOR = "$random"
SEED_LIMIT = 1 << 53

# What one number of `net.random` holds.
_BITS_PER_DRAW = 24
_WIDEST_INTEGER = 63
_SIGNIFICANT_BITS = {DType.f32: 24, DType.f16: 11, DType.bf16: 8}
# It is odd, so multiplying by it permutes the keys, and it takes neighbouring ones far apart.
_KEY_SPREAD = 0x5851F42D4C957F2D


def draw_seed() -> int:
    """From PyTorch's generator if the program uses PyTorch, so that it follows `torch.manual_seed`."""
    if torch := sys.modules.get("torch"):
        return int(torch.randint(SEED_LIMIT, (), device="cpu"))
    return secrets.randbelow(SEED_LIMIT)


def first_state(seed: int) -> Array:
    return np.array([seed, 0], np.int64)


def keyed_uniform(key: Value, shape: Sequence[Size], stream: int) -> Value:
    """From 0 to below 1. A shape gets the same numbers, whether or not its sizes may vary.

    `net.random` has a static shape. Kernels compute only the start of it that a run reads.
    """
    net, largest = key.builder, [bounds(size)[1] for size in shape]
    if is_static(shape[1:]):
        return net.slice(net.random(key, largest, stream=stream), [0] * len(shape), shape)
    drawn = net.random(key, [math.prod(largest)], stream=stream)
    return net.reshape(net.slice(drawn, [0], [product(shape)]), shape)


class Generator:
    """Each draw has a stream of its own, each run a step, and each iteration of a loop a key.

    Give `updates()` to `Builder.finish`. Shapes may have extents that vary.
    """

    def __init__(
        self, net: Builder, first_seed: Callable[[], int] = draw_seed, rank: int = 0, rank_count: int = 1
    ) -> None:
        """`first_seed` is asked only if something is drawn. All branches of a model need the same.

        No two of `rank_count` ranks share a stream, so their numbers differ even with one seed.
        """
        self._net, self._first_seed = net, first_seed
        self._streams = itertools.count(rank, rank_count)
        self._state: Value | None = None

    def updates(self) -> dict[Value, Value]:
        if self._state is None:
            return {}
        return {self._state: self._state + self._pair(0, 1)}

    def uniform(self, shape: Sequence[Size], dtype: DType = DType.f32) -> Value:
        """From 0 to below 1. A 16-bit type gets only the bits that it holds, as rounding could give 1."""
        require(dtype.is_float, f"uniform numbers are floats, not {dtype.long_name}")
        if dtype is DType.f32:
            return self._draw(shape)
        levels = 1 << _SIGNIFICANT_BITS[dtype]
        return self._net.cast(self._net.floor(self._draw(shape) * levels) / levels, dtype)

    def between(self, shape: Sequence[Size], low: Operand, high: Operand, dtype: DType = DType.f32) -> Value:
        """From `low` to below `high`, which are numbers or f32. What would round to `high` becomes `low`."""
        net = self._net
        low, high = (x if isinstance(x, Value) else self._number(x, DType.f32) for x in (low, high))
        drawn = net.cast(low + self._draw(shape) * (high - low), dtype)
        return net.select(net.compare("eq", drawn, net.cast(high, dtype)), net.cast(low, dtype), drawn)

    def open_uniform(self, shape: Sequence[Size]) -> Value:
        """In f32, and neither 0 nor 1."""
        return self._net.max(self._draw(shape), 2.0 ** -(_BITS_PER_DRAW + 1))

    def exponential(self, shape: Sequence[Size]) -> Value:
        """In f32, with mean 1. It is never 0, so it can be divided by."""
        return -self._net.log(self.open_uniform(shape))

    def gumbel(self, shape: Sequence[Size]) -> Value:
        """In f32, and finite."""
        return -self._net.log(self.exponential(shape))

    def normal(self, shape: Sequence[Size]) -> Value:
        """In f32, with mean 0 and variance 1, by the Box-Muller transform."""
        radius = self._net.sqrt(2 * self.exponential(shape))
        return radius * self._net.cos((self._draw(shape) - 0.5) * math.tau)

    def bernoulli(self, shape: Sequence[Size], probability: Value | float) -> Value:
        """True with a probability that is a number, or floats that broadcast to `shape`."""
        if isinstance(probability, Value):
            probability = self._net.cast(probability, DType.f32)
        return self._net.compare("ge", self._draw(shape), 1 - probability)

    def integers(self, shape: Sequence[Size], low: Size, high: Size) -> Value:
        """In i64, from `low` to below `high`."""
        count = high - low
        is_filled = condition(">", count, 0)
        require(is_filled != 0, f"there is no integer from {low!s} to below {high!s}")
        self._net.assume(is_filled)
        most = bounds(count)[1]
        require(most <= 1 << _WIDEST_INTEGER, f"it draws from more than 2^{_WIDEST_INTEGER} integers")
        if not isinstance(count, Extent) and count.bit_count() == 1:
            return self._bits(shape, count.bit_length() - 1) + low
        # The remainder favours small numbers, by too little to measure if there are this many spare bits.
        width = min(most.bit_length() + _BITS_PER_DRAW, _WIDEST_INTEGER)
        return self._net.rem(self._bits(shape, width), count) + low

    def permutation(self, count: Size) -> Value:
        """In i64. The keys are so wide that ties, which a sort leaves in order, are too rare to matter."""
        return self._net.argsort(self._bits([count], 2 * _BITS_PER_DRAW), 0)

    def categorical(self, logits: Value) -> Value:
        """One index along the last axis, which stays, with the softmax as its odds. -inf is never drawn."""
        return self._net.argmax(self._perturbed(logits), -1)

    def multinomial(self, weights: Value, count: Size, *, replacement: bool) -> Value:
        """`count` indices along the last axis, in proportion to the weights, which need not sum to 1.

        A weight of 0 is drawn only without replacement, and only once all others have been.
        """
        net = self._net
        weights = net.cast(weights, DType.f32)
        if count == 1:
            return self.categorical(net.log(weights))
        if replacement:
            return self._by_inversion(weights, count)
        return net.argsort(self._perturbed(net.log(weights)), -1, descending=True, count=int(count))

    def _perturbed(self, logits: Value) -> Value:
        """In falling order, these are a sample without replacement: the Gumbel-max trick."""
        return self._net.cast(logits, DType.f32) + self.gumbel(logits.shape)

    def _by_inversion(self, weights: Value, count: Size) -> Value:
        """Finds uniform numbers among the running sums. One search serves all rows, as each has its range."""
        net, (*rows, length) = self._net, weights.shape
        # A parallel scan rounds each sum in its own way, and could leave a step at a weight of 0.
        sums = net.select(net.compare("gt", weights, 0), net.scan("sum", weights, -1), 0)
        sums = net.scan("max", sums, -1)
        targets = self._draw([*rows, count]) * net.reduce("max", sums, [-1], keep_dims=True)
        row = net.reshape(net.iota([product(rows)], 0, DType.i64), [*rows, 1])
        steps, wanted = (net.shl(row, 32) + net.cast(net.ordinal(x), DType.i64) for x in (sums, targets))
        passed = net.cast(net.search(net.reshape(steps, [-1]), wanted + 1), DType.i64)
        return net.min(passed - row * length, length - 1)

    def _bits(self, shape: Sequence[Size], width: int) -> Value:
        """Integers below `2 ** width`, in i64."""
        net, first = self._net, min(width, _BITS_PER_DRAW)
        low = net.cast(self._draw(shape) * (1 << first), DType.i64)
        return low if width == first else net.shl(self._bits(shape, width - first), first) + low

    def _draw(self, shape: Sequence[Size]) -> Value:
        return keyed_uniform(self._key_and_step(), shape, next(self._streams))

    def _key_and_step(self) -> Value:
        if self._state is None:
            self._state = self._net.state(GENERATOR, first_state(self._first_seed()), starts=True)
        state = self._state
        for counter in self._net.counters:
            state = state * self._pair(_KEY_SPREAD, 1) + counter * self._pair(1, 0)
        return state

    def _pair(self, key: int, step: int) -> Value:
        return self._net.constant(np.array([key, step], np.int64))

    def _number(self, number: Extent | float, dtype: DType) -> Value:
        return (
            self._net.size(number, dtype) if isinstance(number, Extent) else self._net.constant(number, dtype)
        )
