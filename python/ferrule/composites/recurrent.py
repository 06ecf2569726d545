"""Recurrent layers as loops.

The product of the input is made for all steps at once, before the loop. A step then costs mostly its
launches, so layers share those. The two directions of a layer are one batched product. So are the layers of a
stack, which run as a wavefront: each is one step behind the one that it reads.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ferrule.composites.axes import flip, narrow, take
from ferrule.composites.cells import GRU, LSTM, Cell, State, Step, stack
from ferrule.composites.deferred_cells import DeferredGRU, DeferredLSTM
from ferrule.net import DType, Value

# A wavefront reads the input weights in every step too. That pays while they all stay in the L2 cache.
_MOST_WAVEFRONT_BYTES = 24 << 20


@dataclass(frozen=True)
class Layer:
    """One direction of one layer. Weights are `[out, in]`."""

    input_weight: Value
    weight: Value
    input_bias: Value | None
    bias: Value | None
    # The hidden state and, in an LSTM, the cell state, each `[batch, size]`. None stands for zeros.
    initial: Sequence[Value | None]
    is_backward: bool = False
    projection: Value | None = None
    # Laid out as a bias is.
    peepholes: Value | None = None


def run_directions(
    cell: Cell, x: Value, directions: Sequence[Layer], lengths: Value | None = None
) -> tuple[list[Value], list[Value]]:
    """Runs each on `x`, which is `[step, batch, feature]`, and gives its outputs. Then come the last states.

    Those have the directions as their first axis. Beyond its length, a sequence's outputs are zero.
    """
    return _Recurrence(cell, x, directions, lengths, is_wavefront=False).run()


def run_stack(cell: Cell, x: Value, layers: Sequence[Sequence[Layer]]) -> tuple[Value, list[Value]]:
    """Each layer runs forwards, and perhaps also backwards. The next one reads its joined outputs."""
    b, ends = x.builder, []
    depth = 1 if x.shape[0] == 1 or len(layers[0]) > 1 else max(_count_cached(cell, layers[0][0]), 1)
    for first in range(0, len(layers), depth):
        group = layers[first : first + depth]
        outputs, end = _Recurrence(cell, x, [*itertools.chain(*group)], None, len(group) > 1).run()
        x = b.concat(outputs, 2)
        ends.append(end)
    return x, [b.concat(states, 0) for states in zip(*ends, strict=True)]


def _count_cached(cell: Cell, layer: Layer) -> int:
    """How many such layers a wavefront may have. A deferred GRU has five columns for its three gates."""
    weight_bytes = int(layer.weight.size) * layer.weight.dtype.storage.itemsize
    return int(_MOST_WAVEFRONT_BYTES / (2 * weight_bytes * (5 / 3 if isinstance(cell, GRU) else 1)))


def _with_fewest_launches(cell: Cell, layer: Layer) -> Cell:
    if isinstance(cell, LSTM) and not (layer.projection or layer.peepholes):
        return DeferredLSTM(cell)
    if isinstance(cell, GRU) and not cell.resets_first and _count_cached(cell, layer):
        return DeferredGRU(cell)
    return cell


class _Recurrence:
    """One loop, over layers that all read `x` or, in a wavefront, each read the one before."""

    def __init__(
        self, cell: Cell, x: Value, layers: Sequence[Layer], lengths: Value | None, is_wavefront: bool
    ) -> None:
        self._b = b = x.builder
        self._layers, self._lengths = layers, lengths
        self._dtype, self._steps, self._batch = x.dtype, int(x.shape[0]), x.shape[1]
        # How many steps the last layer is behind the first.
        self._lag = len(layers) - 1 if is_wavefront else 0
        self._cell = cell if lengths or self._steps == 1 else _with_fewest_launches(cell, layers[0])
        padded = b.pad(x, [0, 0, 0], [self._lag, 0, 0])
        self._given = [b.linear(padded, layer.input_weight) for layer in layers[: len(layers) - self._lag]]
        self._initial = [self._initial_part(index) for index in range(len(layers[0].initial))]

    def run(self) -> tuple[list[Value], list[Value]]:
        b, count, start = self._b, self._steps + self._lag, self._cell.pack(self._initial)
        if count > 1:
            *state, rows = b.loop(count, self._iteration, *start)
        else:
            *state, row = self._iteration(b.constant(0, DType.i64), *start)
            rows = stack([row])
        hidden = b.cast(self._cell.unpack([narrow(rows, 0, self._lag, self._steps)])[0], self._dtype)
        outputs = [self._output(take(hidden, 1, i), each) for i, each in enumerate(self._layers[self._lag :])]
        return outputs, [b.cast(part, self._dtype) for part in self._cell.unpack(state)]

    def _initial_part(self, index: int) -> Value:
        b, (gates, hidden_size) = self._b, self._layers[0].weight.shape
        zeros = b.broadcast(b.constant(0, self._dtype), (self._batch, gates // 4 if index else hidden_size))
        return stack([layer.initial[index] or zeros for layer in self._layers])

    def _iteration(self, counter: Value, *state: Value) -> list[Value]:
        """Gives the next state, and then the part of it that the outputs follow from."""
        b, count = self._b, len(self._layers)
        done = counter - b.iota((count, 1, 1), 0, DType.i64) if self._lag else counter
        times = [self._steps - 1 - counter if layer.is_backward else counter for layer in self._layers]
        hidden = self._cell.unpack(state)[0]
        if isinstance(self._cell, DeferredLSTM) and any(layer.initial[0] for layer in self._layers):
            hidden = b.select(b.compare("gt", done, 0), hidden, b.cast(self._initial[0], hidden.dtype))
        given = stack([b.gather(table, time) for table, time in zip(self._given, times, strict=False)])
        step = self._step(b.cast(hidden, self._dtype), b.pad(given, [0, 0, 0], [self._lag, 0, 0]))
        new = self._cell.advance(step, state)
        if self._lag:
            new = _where(b.compare("ge", done, 0) & b.compare("lt", done, self._steps), new, state)
        elif self._lengths:
            new = _where(self._is_within(b.reshape(stack(times), (count, 1, 1))), new, state)
        return [*new, narrow(new[0], 0, self._lag, count - self._lag)]

    def _step(self, hidden: Value, given: Value) -> Step:
        b, layers = self._b, self._layers

        def rows(vectors: Sequence[Value | None]) -> Value | None:
            present = [b.reshape(vector, (1, -1)) for vector in vectors if vector]
            return stack(present) if present else None

        input_weight = None
        if self._lag:
            input_weight = b.pad(stack([layer.input_weight for layer in layers[1:]]), [1, 0, 0], [0, 0, 0])
        projections = [layer.projection for layer in layers if layer.projection]
        return Step(
            hidden,
            given,
            stack([layer.weight for layer in layers]),
            input_weight,
            rows([layer.input_bias for layer in layers]),
            rows([layer.bias for layer in layers]),
            stack(projections) if projections else None,
            rows([layer.peepholes for layer in layers]),
        )

    def _is_within(self, times: Value) -> Value:
        assert self._lengths is not None
        lengths = self._b.reshape(self._b.cast(self._lengths, DType.i64), (self._batch, 1))
        return self._b.compare("lt", times, lengths)

    def _output(self, rows: Value, layer: Layer) -> Value:
        b, steps = self._b, self._steps
        rows = flip(rows, 0) if layer.is_backward else rows
        if self._lengths:
            return b.select(self._is_within(b.iota((steps, 1, 1), 0, DType.i64)), rows, 0)
        return rows


def _where(running: Value, new: State, old: State) -> State:
    b = running.builder
    return [
        b.select(b.reshape(running, (*running.shape, *[1] * (now.rank - running.rank))), now, before)
        for now, before in zip(new, old, strict=True)
    ]
