"""Random programs with symbolic extents.

A draft draws every decision at random and records it. The record then writes the program with symbolic
extents or with plain numbers, so the static programs that judge it owe nothing to symbolic shapes.
"""

import contextlib
import math
import random

import numpy as np

from ferrule import ModelError
from ferrule.net import Builder, DType, Extent
from ferrule.net.domain import axis_of
from ferrule.net.extent import Dimension, at, bounds, condition, symbol
from harness.dynamic_steps import DIFFERENTIABLE, STEPS, UnsuitableError, is_small

MOST_SIZES = {"b": (2, 3, 5, 9), "t": (7, 24, 40, 72, 130, 200), "s": (5, 16, 35, 80)}


class RandomProgram:
    def __init__(self, seed):
        self._seed, self._dice, self._numbers = seed, random.Random(seed), np.random.default_rng(seed)
        self._dimensions = [
            self._dimension(name, self._dice.choice(most)) for name, most in MOST_SIZES.items()
        ]
        symbols = {each.name: symbol(each) for each in self._dimensions}
        self._record = Draft(seed, symbols).record
        self._symbolic = Replay(seed, symbols, self._record)
        self.network = self._symbolic.finish()
        self.has_gradient, self.states = self._symbolic.has_gradient, self._symbolic.first_states

    def _dimension(self, name, most):
        pick = self._dice.choice
        return Dimension(name, pick([0, 1, 1, 2]) % most, most, pick([1, 2, most, most // 2 + 1]))

    def static(self, sizes):
        """The network for just these sizes, or None if it would have an empty tensor."""
        if any(at(value.size, sizes) == 0 for value in self._symbolic.every_value):
            return None
        return Replay(self._seed, dict.fromkeys(MOST_SIZES, 1) | sizes, self._record).finish()

    def draw_sizes(self):
        """Of those that it serves: the largest, the smallest, and two others."""
        signature, pick = self.network.branches[0].signature, self._dice.choice
        drawn = [
            {
                name: pick([each.least, 1, each.most, *(self._dice.randint(0, each.most) for _ in range(4))])
                for name, each in signature.dimensions.items()
            }
            for _ in range(200)
        ]
        served = [*filter(signature.serves, drawn), signature.written]
        by_size = sorted(served, key=lambda sizes: math.prod(size + 1 for size in sizes.values()))
        return [by_size[-1], by_size[0], *served[:2]]

    def draw_inputs(self, sizes):
        """Floats are exact in f16, so that they are in the same order at any precision."""

        def draw(value):
            shape = [at(extent, sizes) for extent in value.shape]
            if value.dtype is DType.i64:
                return self._numbers.integers(0, 1000, shape)
            return self._numbers.standard_normal(shape).astype(np.float16).astype(np.float32)

        return {name: draw(value) for name, value in self._symbolic.inputs.items()}


class Replay:
    """Writes the program that a record describes. Steps make all their decisions through `decide`."""

    def __init__(self, seed, sizes, record):
        self.b, self.sizes, self.record = Builder(), sizes, record
        self.inputs, self.values, self.every_value, self.first_states, self.updates = {}, [], [], {}, {}
        self._seed, self._place, self._weights, self._is_in_loop = seed, 0, [], False
        self.has_gradient = self.chance(0.2)
        self.values.append(self.input(self._first_shape()))
        self.grow(self.pick(*range(2, 9)))
        outputs = [self.values[-1], *[self.pick(*self.values)] * self.pick(0, 1)]
        if self.has_gradient:
            sources = [x for x in (*self.inputs.values(), *self._weights) if x.dtype.is_float]
            outputs += self.b.gradient(self.b.sin(outputs[0]), sources)
        self.outputs = {f"y{index}": y for index, y in enumerate(outputs)}

    def finish(self):
        return self.b.finish(self.outputs, self.updates)

    def decide(self, _options):
        """One of the plain values that `options()` gave in the draft, where extents were symbolic."""
        self._place += 1
        return self.record[self._place - 1]

    def pick(self, *choices):
        return choices[self.decide(lambda: range(len(choices)))]

    def chance(self, probability):
        return self.decide(lambda: [True] * round(20 * probability) + [False] * round(20 - 20 * probability))

    def need(self, is_suitable):
        """Ends a step of the draft unless `is_suitable()`."""
        self.decide(lambda: [None] if is_suitable() else [])

    def axis(self, x):
        """Mostly one that varies."""
        return self.decide(
            lambda: [a for a, size in enumerate(x.shape) for _ in range(1 + 3 * _varies(size))]
        )

    def static_axis(self, x):
        return self.decide(lambda: [axis for axis, size in enumerate(x.shape) if not _varies(size)])

    def like(self, x):
        return self.values[self.decide(lambda: [i for i, y in enumerate(self.values) if y.shape == x.shape])]

    def extent(self):
        """A dimension's size, or one that an input may derive from it."""
        size = self.sizes[self.pick("t", "s", "s")]
        return size * self.pick(1, 1, 1, 2, 8) + self.pick(0, 0, 0, 1, 3)

    def nonempty(self, *extents):
        for extent in extents:
            self.b.assume(condition(">", extent, 0))

    def input(self, shape, dtype=DType.f32):
        """It is cut from a longer one where an input cannot have the extent."""
        name, declared = f"x{len(self.inputs)}", []
        for size in shape:
            longest = self.decide(lambda size=size: [None if _suits_input(size) else bounds(size)[1]])
            declared.append(longest or size)
        self.need(lambda: is_small(declared))
        self.inputs[name] = self.note(self.b.input(name, declared, dtype))
        return self.b.slice(self.inputs[name], [0] * len(shape), shape)

    def weight(self, *shape):
        numbers = np.random.default_rng([self._seed, len(self._weights)])
        array = numbers.standard_normal(shape, np.float32) / np.float32(math.sqrt(math.prod(shape[1:])))
        self._weights.append(self.b.weight(f"w{len(self._weights)}", array))
        return self._weights[-1]

    def state(self, size):
        self.need(lambda: not self._is_in_loop)
        name = f"state{len(self.first_states)}"
        self.first_states[name] = np.linspace(-1, 1, size, dtype=np.float32)
        return self.b.state(name, self.first_states[name])

    def note(self, value):
        """For every value that may be empty where the step's operand and result are not."""
        self.every_value.append(value)
        return value

    def grow(self, count):
        for _ in range(count):
            self._step()

    @contextlib.contextmanager
    def loop_body(self, carried):
        self.need(lambda: not self._is_in_loop)
        outside, self.values, self._is_in_loop = self.values, [*self.values, carried], True
        try:
            yield
        finally:
            self.values, self._is_in_loop = outside, False

    def _step(self):
        x = self.values[-1] if self.chance(0.85) else self.pick(*self.values)
        y = self.note(self.pick(*DIFFERENTIABLE if self.has_gradient else STEPS)(self, x))
        self.need(lambda: _varies(y.size) and is_small(y.shape) and y.rank <= 5)
        self.values.append(y)

    def _first_shape(self):
        b, t, s, width = self.sizes["b"], self.extent(), self.sizes["s"], self.pick(1, 3, 8, 20, 32, 64)
        images = [b, width, t, s], [1, t, s, width], [2, s, 9, width], [b, 9, 9, width], [1, width, s, s]
        shapes = [[b, t, width], [b, width, t], [t, width], [t, s], [b, t], *images, [1, 2, b, s, 5]]
        return shapes[self.decide(lambda: [i for i, each in enumerate(shapes) if is_small(each)])]


class Draft(Replay):
    """Makes the record, from which it strikes the steps that turn out not to suit their operand."""

    def __init__(self, seed, symbols):
        self._dice = random.Random(seed)
        super().__init__(seed, symbols, [])

    def decide(self, options):
        if not (choices := options()):
            raise UnsuitableError
        self.record.append(self._dice.choice(choices))
        return self.record[-1]

    def note(self, value):
        """A program needs some sizes at which nothing is empty."""
        self.nonempty(*value.shape)
        return value

    def _step(self):
        mark = len(self.record)
        while True:
            with contextlib.suppress(UnsuitableError, ModelError):
                return super()._step()
            del self.record[mark:]


def _varies(size):
    return isinstance(size, Extent)


def _suits_input(size):
    try:
        axis_of(size)
    except ModelError:
        return False
    return True
