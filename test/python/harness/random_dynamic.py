"""Random programs with named dimensions.

A program is drawn with a large prime for each dimension. Putting sizes in place of those gives its text at
any sizes, so the static programs that judge it owe nothing to the compiler's own resizing.
"""

import contextlib
import math
import random
import re

import numpy as np

from ferrule import ModelError
from ferrule.net import Builder, DType

PRIMES = {"b": 10007, "t": 10009, "s": 10037}
B, T, S = PRIMES.values()
MOST_ELEMENTS = 400_000


def resize(extent, sizes):
    for name, prime in PRIMES.items():
        while extent % prime == 0:
            extent = extent // prime * sizes[name]
    return extent


def names_in(extent):
    return "*".join(name for name, prime in PRIMES.items() if extent % prime == 0)


class RandomProgram:
    def __init__(self, seed):
        self.dice, self.numbers, self.b = random.Random(seed), np.random.default_rng(seed), Builder()
        self.most = {
            "b": self.pick(2, 3, 5, 9),
            "t": self.pick(7, 24, 40, 72, 130),
            "s": self.pick(5, 16, 80),
        }
        self.written = {name: self.pick(2, most, max(2, most // 2)) for name, most in self.most.items()}
        self.inputs, self.weight_count = {}, 0
        width = self.pick(1, 3, 8, 20, 32, 64)
        shapes = [B, T, width], [B, width, T], [T, width], [B, width, 6, 10], [B, 9, 9, width], [T, S], [B, T]
        self.values = [self.input(self.pick(*shapes))]
        self.grow(self.dice.randint(2, 9), nested=False)
        outputs = [self.values[-1], *self.dice.sample(self.values, self.dice.randint(0, 1))]
        self.network = self.b.finish({f"y{i}": y for i, y in enumerate(outputs)})
        self.most = {name: most for name, most in self.most.items() if name in self.dims_of_inputs()}

    def dims_of_inputs(self):
        return {names_in(extent) for value in self.inputs.values() for extent in value.shape}

    def text(self, sizes):
        return re.sub(
            r"\b\d{5,}(?=x)|(?<=x)\d{5,}(?=x)", lambda m: str(resize(int(m[0]), sizes)), self.network.text
        )

    def dynamic_text(self):
        def name_axes(match):
            names = ", ".join(f'"{names_in(extent)}"' for extent in self.inputs[match[1]].shape)
            return f"{match[0]}, net.dims = [{names}]"

        ranges = ", ".join(f"{name} = [1, {most}]" for name, most in self.most.items())
        text = re.sub(r'net\.name = "(x\d+)"', name_axes, self.text(self.written))
        return text.replace(") {\n", f") attributes {{net.ranges = {{{ranges}}}}} {{\n", 1)

    def draw_sizes(self):
        """Those that an artifact might take only multiples of 8 for keep to these."""
        step = {name: 8 if most % 8 == self.written[name] % 8 == 0 else 1 for name, most in self.most.items()}
        return {
            name: step[name] * self.dice.randint(1, most // step[name]) for name, most in self.most.items()
        }

    def draw_inputs(self, sizes):
        def draw(value):
            shape = [resize(extent, sizes) for extent in value.shape]
            if value.dtype is DType.i64:
                return self.numbers.integers(0, 5, shape)
            return self.numbers.standard_normal(shape, np.float32)

        return {name: draw(value) for name, value in self.inputs.items()}

    def pick(self, *choices):
        return self.dice.choice(choices)

    def input(self, shape, dtype=DType.f32):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.b.input(name, shape, dtype)
        return self.inputs[name]

    def weight(self, *shape):
        self.weight_count += 1
        array = self.numbers.standard_normal(shape, np.float32) / np.float32(math.sqrt(math.prod(shape[1:])))
        return self.b.weight(f"w{self.weight_count}", array)

    def static_axis(self, x):
        return self.pick(*(axis for axis, extent in enumerate(x.shape) if not names_in(extent)))

    def grow(self, count, *, nested):
        steps = [self.unary, self.binary, self.binary, self.transpose, self.linear, self.linear, self.gram]
        steps += [self.product, self.reduce, self.softmax, self.norm, self.edit, self.window, self.window]
        steps += [self.embed, self.merged, self.heads] + ([] if nested else [self.loop])
        while count > 0:
            x = self.values[-1] if self.dice.random() < 0.8 else self.pick(*self.values)
            with contextlib.suppress(ModelError, IndexError):  # The step does not suit the value.
                y = self.pick(*steps)(x)
                if resize(y.size, self.most) <= MOST_ELEMENTS and names_in(y.size):
                    self.values.append(y)
                    count -= 1

    def unary(self, x):
        """Some of these turn the zeros beyond an input's size into other numbers, and the last into NaN."""
        return self.pick(self.b.relu, self.b.tanh, self.b.sigmoid, self.b.cos, lambda x: x + 1, self.sinc)(x)

    def sinc(self, x):
        return self.b.sin(x) / x if x in self.inputs.values() else self.b.softplus(x)

    def binary(self, x):
        alike = [value for value in self.values if value.shape == x.shape]
        shape = [extent if self.dice.random() < 0.6 else 1 for extent in x.shape]
        other = self.pick(*alike) if self.dice.random() < 0.5 else self.input(shape)
        return self.pick(self.b.add, self.b.mul, self.b.max)(x, other)

    def transpose(self, x):
        return self.b.transpose(x, self.dice.sample(range(x.rank), x.rank))

    def move_last(self, x, axis):
        return self.b.transpose(x, [*(other for other in range(x.rank) if other != axis), axis])

    def linear(self, x):
        x, features = self.move_last(x, self.static_axis(x)), self.pick(2, 8, 24, 72)
        return self.b.linear(x, self.weight(features, x.shape[-1]), self.weight(features))

    def gram(self, x):
        other = self.pick(*(value for value in self.values if value.shape == x.shape))
        return self.b.matmul(x, other, **{self.pick("transpose_lhs", "transpose_rhs"): True}) * 0.125

    def product(self, x):
        batch = x.shape[:-2] if self.dice.random() < 0.5 else ()
        return x @ self.input([*batch, x.shape[-1], self.pick(S, 4, 40)]) * 0.125

    def reduce(self, x):
        axes = self.dice.sample(range(x.rank), self.pick(1, 1, min(2, x.rank)))
        y = self.b.reduce(self.pick("sum", "mean", "max", "min"), x, sorted(axes), keep_dims=True)
        return y if names_in(y.size) and self.dice.random() < 0.5 else x + y * 0.125

    def softmax(self, x):
        return self.b.softmax(x, [self.dice.randrange(x.rank)], log=self.dice.random() < 0.3)

    def norm(self, x):
        return self.b.normalize(x, [self.static_axis(x)], 0.1, centered=self.dice.random() < 0.5) + x

    def edit(self, x):
        axis = self.static_axis(x)
        along = [int(other == axis) for other in range(x.rank)]
        shorter = [extent - one for extent, one in zip(x.shape, along, strict=True)]
        return self.pick(
            lambda: self.b.pad(x, along, along, self.pick(None, 1.0)),
            lambda: self.b.concat([x, self.b.tanh(x)], axis),
            lambda: self.b.slice(x, along, shorter),
        )()

    def window(self, x):
        if x.rank < 3 or any(map(names_in, x.shape[1:])):
            raise IndexError
        last, space, size = self.dice.random() < 0.5, x.rank - 2, self.pick(1, 3)
        channels, stride = x.shape[-1 if last else 1], [self.pick(1, 1, 2)] * space
        options = {"padding": [size // 2] * space, "channels_last": last}
        if self.dice.random() < 0.25:
            return self.pick(self.b.max_pool, self.b.avg_pool)(x, [size] * space, stride, **options)
        groups = self.pick(1, 1, channels)
        weight = self.weight(
            groups if groups > 1 else self.pick(4, 16, 40), channels // groups, *[size] * space
        )
        return self.b.conv(x, weight, stride=stride, groups=groups, **options)

    def embed(self, x):
        if names_in(x.shape[-1]):
            raise IndexError
        return x + self.b.gather(self.weight(5, x.shape[-1]), self.input(x.shape[:-1], DType.i64))

    def merged(self, x):
        """Works on the first two axes as one."""
        flat = self.b.reshape(x, [x.shape[0] * x.shape[1], *x.shape[2:]])
        if self.dice.random() < 0.3:
            return self.b.reshape(self.softmax(flat), x.shape)
        if x.rank < 3 or names_in(x.shape[-1]):
            raise IndexError
        y = self.b.linear(flat, self.weight(self.pick(8, 24), x.shape[-1]))
        return self.b.reshape(y, [*x.shape[:-1], y.shape[-1]])

    def heads(self, x):
        axis = self.static_axis(x)
        return self.b.reshape(x, [*x.shape[:axis], 2, x.shape[axis] // 2, *x.shape[axis + 1 :]])

    def loop(self, x):
        outside = list(self.values)

        def body(_, carried):
            self.values.append(carried)
            self.grow(2, nested=True)
            return self.b.tanh([value for value in self.values if value.shape == x.shape][-1]) + carried

        try:
            return self.b.loop(self.pick(1, 2, 3), body, x)[0]
        finally:
            self.values = outside
