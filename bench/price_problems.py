"""The fusions that the cost models' prices are fitted to.

Each adds the result of the launch before to its own, so that a chain of them depends link by link.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import nn

from random_layers import Draft, draw_draft
from workload import Shape

# The layers of the sweep with seed 0 whose products are problems.
SWEPT_LAYERS = 450


@dataclass(frozen=True)
class Problem:
    name: str
    element: str
    result: Shape
    # A contraction's operands, and what follows their types in `net.contract`.
    lhs: Shape = ()
    rhs: Shape = ()
    contraction: str = ""
    has_weights: bool = True  # or else the second operand is an input too
    # The [N, K] weights of a second product, which takes the first's result through a ReLU.
    second: Shape = ()
    # The shape that a norm sees, whose first axis alone is not normalised.
    norm: Shape = ()
    # The problems that do the same work in two launches.
    apart: tuple[str, ...] = ()

    def write(self, clauses: list[str], function: str = "main") -> str:
        """A model of a link for each of `clauses`, which follow the operands of its fusion."""
        result, lhs, rhs = map(self._type, (self.result, self.lhs, self.rhs))
        arguments, lines = [f"%y0: {result}"], []
        if self.contraction:
            arguments.append(f"%x: {lhs}")
            if self.has_weights:
                lines.append(f'%w = net.weight "w" : {rhs}')
            else:
                arguments.append(f"%w: {rhs}")
        operands, types = ("%x, %w, ", f"{lhs}, {rhs}, ") if self.contraction else ("", "")
        if self.second:
            lines.append(f'%v = net.weight "v" : {self._type(self.second)}')
            operands, types = f"{operands}%v, ", f"{types}{self._type(self.second)}, "
        for link, clause in enumerate(clauses):
            lines.append(
                f"%y{link + 1} = net.fusion {operands}%y{link} {clause} : ({types}{result}) -> {result} "
                f"{{\n{self._body()}\n}}"
            )
        lines.append(f"return %y{len(clauses)} : {result}")
        return f"func.func @{function}({', '.join(arguments)}) -> {result} {{\n" + "\n".join(lines) + "\n}\n"

    def _type(self, shape: Shape) -> str:
        return f"tensor<{'x'.join([*map(str, shape), self.element])}>"

    def _body(self) -> str:
        result, lhs, rhs, rows = map(self._type, (self.result, self.lhs, self.rhs, self.norm))
        if self.second:
            second, middle = map(self._type, (self.second, (self.result[0], self.second[1])))
            back = self.contraction.replace("%a", "%middle").replace("%b", "%c")
            back = back.replace(f"over [{self.rhs[1]}]", f"over [{self.second[1]}]")
            lines = [
                f"^bb0(%a: {lhs}, %b: {rhs}, %c: {second}, %before: {result}):",
                f"%first = net.contract {self.contraction} : ({lhs}, {rhs}) -> {middle}",
                f"%middle = net.relu %first : {middle}",
                f"%product = net.contract {back} : ({middle}, {second}) -> {result}",
                f"%sum = net.add %product, %before : ({result}, {result}) -> {result}",
            ]
        elif self.contraction:
            lines = [
                f"^bb0(%a: {lhs}, %b: {rhs}, %before: {result}):",
                f"%product = net.contract {self.contraction} : ({lhs}, {rhs}) -> {result}",
                f"%sum = net.add %product, %before : ({result}, {result}) -> {result}",
            ]
        else:
            lines = [f"^bb0(%before: {result}):", f"%sum = net.neg %before : {result}"]
        if self.norm:
            lines += [
                f"%rows = net.reshape %sum : ({result}) -> {rows}",
                f"%normal = net.normalize %rows axes [1] epsilon 1.0e-05 centered : ({rows}) -> {rows}",
                f"%back = net.reshape %normal : ({rows}) -> {result}",
            ]
        return "\n".join([*lines, f"net.yield {'%back' if self.norm else '%sum'} : {result}"])


@dataclass(frozen=True)
class Biased(Problem):
    """A product whose bias is the first row of the result before."""

    def _body(self) -> str:
        result, lhs, rhs = map(self._type, (self.result, self.lhs, self.rhs))
        row = self._type((*[1] * (len(self.result) - 1), self.result[-1]))
        return "\n".join(
            [
                f"^bb0(%a: {lhs}, %b: {rhs}, %before: {result}):",
                f"%bias = net.slice %before start {[0] * len(self.result)} : ({result}) -> {row}",
                f"%product = net.contract {self.contraction} : ({lhs}, {rhs}) -> {result}",
                f"%sum = net.add %product, %bias : ({result}, {row}) -> {result}",
                f"net.yield %sum : {result}",
            ]
        )


@dataclass(frozen=True)
class Attention(Problem):
    """Its queries are the result of the launch before, and `lhs` and `rhs` are its keys and values."""

    is_causal: bool = False

    def _body(self) -> str:
        result, keys = map(self._type, (self.result, self.lhs))
        *_, queries, depth = self.result
        count = self.lhs[-2]
        scores = f"tensor<{'x'.join(map(str, (*self.result[:-1], count)))}xf32>"
        operands, types, yielded = "%before, %a, %b", f"{result}, {keys}, {keys}", f"%scaled : {scores}"
        lines, region = [f"^bb0(%a: {keys}, %b: {keys}, %before: {result}):"], []
        if self.is_causal:
            # A fusion has no memory of its own, so the spans are worked out where they are read.
            spans, column = (f"tensor<{math.ceil(queries / 64)}x{width}xi32>" for width in (4, 1))
            lines += [
                f"%tile = net.iota axis 0 : {column}",
                f"%rows = net.constant dense<64> : {column}",
                f"%zero = net.constant dense<0> : {column}",
                f"%first = net.mul %tile, %rows : ({column}, {column}) -> {column}",
                f"%end = net.add %first, %rows : ({column}, {column}) -> {column}",
                "%spans = net.concat %zero, %end, %zero, %first axis 1",
                f"  : ({', '.join([column] * 4)}) -> {spans}",
            ]
            key, query, mask = (
                f"tensor<{each}>" for each in (f"{count}xi32", f"{queries}x1xi32", f"{queries}x{count}xi1")
            )
            region = [
                f"%key = net.iota axis 0 : {key}",
                f"%query = net.iota axis 0 : {query}",
                f"%seen = net.compare le %key, %query : ({key}, {query}) -> {mask}",
            ]
            operands, types = f"{operands} spans %spans", f"{types}, {spans}"
            yielded = f"%scaled, %seen : {scores}, {mask}"
        lines += [
            f"%y = net.attention {operands} : ({types}) -> {result} {{",
            f"^bb0(%scores: {scores}):",
            f"%scale = net.constant dense<{depth**-0.5:e}> : tensor<f32>",
            f"%scaled = net.mul %scores, %scale : ({scores}, tensor<f32>) -> {scores}",
            *region,
            f"net.yield {yielded}\n}}",
            f"net.yield %y : {result}",
        ]
        return "\n".join(lines)


def attention(heads: int, queries: int, keys: int, size: int, is_causal: bool = False) -> Problem:
    name = f"attention/{heads}x{queries}x{keys}x{size}{'/causal' * is_causal}"
    shared = (heads, keys, size)
    return Attention(
        name, "f16", (heads, queries, size), shared, shared, "attention", False, is_causal=is_causal
    )


def _contract(kind: str, dims: str, lhs: str, rhs: str, over: Shape) -> tuple[str, str]:
    """The element type and the contraction for `kind`, which is f16, or f32 as tf32 or strict."""
    text = f"%a by affine_map<({dims}) -> ({lhs})>, %b by affine_map<({dims}) -> ({rhs})> over {list(over)}"
    return ("f16", text) if kind == "f16" else ("f32", f"{text} precision {kind}")


def linear(kind: str, m: int, n: int, k: int) -> Problem:
    element, text = _contract(kind, "m, n, k", "m, k", "n, k", (k,))
    return Problem(f"linear/{kind}/{m}x{n}x{k}", element, (m, n), (m, k), (n, k), text)


def mlp(kind: str, m: int, k: int, middle: int, n: int) -> list[Problem]:
    """Two products in one kernel, and each in a kernel of its own."""
    first, second = parts = [linear(kind, m, middle, k), linear(kind, m, n, middle)]
    name, apart = f"mlp/{kind}/{m}x{k}x{middle}x{n}", (first.name, second.name)
    return [replace(first, name=name, result=second.result, second=second.rhs, apart=apart), *parts]


def matmul(batch: int, m: int, n: int, k: int, transposed: bool) -> Problem:
    element, text = _contract("f16", "b, m, n, k", "b, m, k", "b, n, k" if transposed else "b, k, n", (k,))
    name = f"matmul/{'nk' if transposed else 'kn'}/{batch}x{m}x{n}x{k}"
    rhs = (batch, n, k) if transposed else (batch, k, n)
    return Problem(name, element, (batch, m, n), (batch, m, k), rhs, text, has_weights=False)


def conv1d(kind: str, length: int, channels: int) -> Problem:
    """Channels first and five taps, as a streaming kernel finds it."""
    element, text = _contract(kind, "b, f, x, c, t", "b, c, x + t - 2", "f, c, t", (channels, 5))
    shape = (1, channels, length)
    return Problem(f"conv1d/{kind}/{length}x{channels}", element, shape, shape, (channels, channels, 5), text)


def conv2d(kind: str, batch: int, height: int, width: int, channels: int, window: Shape) -> Problem:
    """Channels last, as the tensor cores ask for it."""
    lhs = f"b, y + r - {window[0] // 2}, x + s - {window[1] // 2}, c"
    element, text = _contract(kind, "b, y, x, f, r, s, c", lhs, "f, r, s, c", (*window, channels))
    shape = (batch, height, width, channels)
    name = f"conv2d/{kind}/{'x'.join(map(str, shape))}/{window[0]}x{window[1]}"
    return Problem(name, element, shape, shape, (channels, *window, channels), text)


def depthwise(batch: int, side: int, channels: int) -> Problem:
    lhs = "b, y + r - 1, x + s - 1, c"
    element, text = _contract("f16", "b, y, x, c, d, r, s", lhs, "c, d, r, s", (1, 3, 3))
    shape = (batch, side, side, channels)
    return Problem(f"depthwise/{batch}x{side}x{channels}", element, shape, shape, (channels, 1, 3, 3), text)


def norm(element: str, rows: int, columns: int) -> Problem:
    return Problem(f"norm/{element}/{rows}x{columns}", element, (rows, columns), norm=(rows, columns))


def pointwise(size: int) -> Problem:
    return Problem(f"pointwise/{size}", "f32", (size,))


def with_norm(product: Problem, rows: int, columns: int, alone: Problem | None = None) -> list[Problem]:
    """The product with a norm in its kernel, and each of the two in a kernel of its own."""
    parts = [alone or product, norm(product.element, rows, columns)]
    names = tuple(part.name for part in parts)
    return [replace(product, name=f"{product.name}/norm", norm=(rows, columns), apart=names), *parts]


def _product_of(draft: Draft, kind: str) -> Problem | None:
    """A random layer's first step, if that is a product or a dense convolution, with its channels last."""
    step, (batch, *rest) = draft.steps[0], draft.shapes[0]
    if step.func is nn.Linear:
        return linear(kind, batch, step.args[1], step.args[0])
    if step.func is torch.matmul:
        return matmul(batch, rest[0], draft.shapes[1][-1], rest[1], transposed=False)
    if step.func not in (nn.Conv1d, nn.Conv2d, nn.Conv3d) or "groups" in step.keywords:
        return None
    (channels, filters, window), sides = step.args, rest[1:]
    stride, dilation, padding = (step.keywords.get(key, 1) for key in ("stride", "dilation", "padding"))
    positions, taps = (", ".join(f"{name}{axis}" for axis in range(len(sides))) for name in "pt")
    read = ", ".join(f"p{axis} * {stride} + t{axis} * {dilation} - {padding}" for axis in range(len(sides)))
    over = (*[window] * len(sides), channels)
    element, text = _contract(kind, f"b, {positions}, f, {taps}, c", f"b, {read}, c", f"f, {taps}, c", over)
    shape, result = (batch, *sides, channels), (batch, *((side - 1) // stride + 1 for side in sides), filters)
    name = f"conv/{kind}/{'x'.join(map(str, shape))}-{filters}/{window}s{stride}d{dilation}"
    return Problem(name, element, result, shape, (filters, *over), text)


def _list_swept_problems() -> list[Problem]:
    """Those that are large enough for the tensor cores."""
    problems: list[Problem] = []
    for number in range(SWEPT_LAYERS):
        draft, type_name, _ = draw_draft(0, number)
        product = _product_of(draft, "tf32" if type_name == "f32" else "f16")
        if product and math.prod(product.result[:-1]) > 64 and min(product.result[-1], product.lhs[-1]) >= 8:
            problems.append(replace(Biased(**vars(product)), name=f"sweep/{product.name}"))
    return problems


def _list_problems() -> list[Problem]:
    problems = [pointwise(1 << power) for power in (0, 12, 16, 20, 22, 24)]
    problems += [norm("f16", *shape) for shape in [(197, 768), (1024, 1024), (6144, 768), (16384, 128)]]
    for n, k in [(384, 384), (1024, 1024), (3072, 768), (768, 3072), (4096, 2048)]:
        problems += [linear("f16", m, n, k) for m in (1, 4, 8, 16, 32, 64, 128)]
    for kind in ("tf32", "strict"):
        for n, k in [(128, 128), (1024, 1024), (512, 2048)]:
            problems += [linear(kind, m, n, k) for m in (1, 4, 16, 32, 64)]
    for kind, n, k in [("f16", 384, 384), ("f16", 1024, 1024), ("f16", 768, 3072), ("tf32", 128, 128)]:
        for m in (1, 4, 16, 32, 64):
            problems += with_norm(linear(kind, m, n, k), m, n)
    for kind, length, channels in [
        *(("tf32", *shape) for shape in [(4, 1024), (8, 512), (16, 256), (32, 512), (64, 256)]),
        *(("f16", *shape) for shape in [(4, 1024), (8, 512), (16, 256), (32, 512)]),
    ]:
        alone = conv2d(kind, 1, 1, length, channels, (1, 5))
        problems += with_norm(conv1d(kind, length, channels), 8, channels * length // 8, alone)
    for shape in [(12, 1, 512, 64), (12, 1, 64, 512), (12, 8, 64, 128), (16, 32, 32, 128), (24, 49, 49, 32)]:
        problems += [matmul(*shape, transposed) for transposed in (False, True)]
    problems += [linear("f16", *shape) for shape in [(49, 160, 960), (49, 2048, 512), (1024, 3072, 768)]]
    problems += [linear("f16", 49, n, k) for n, k in [(32, 1152), (128, 512), (960, 160)]]
    problems += [linear(kind, m, 10240, 1280) for kind in ("f16", "tf32") for m in (1, 4)]
    problems += [linear("tf32", 640, 1024, 2048), linear("strict", 512, 512, 512)]
    for batch, side, channels in [(1, 7, 512), (1, 28, 128), (32, 14, 256)]:
        problems.append(conv2d("f16", batch, side, side, channels, (3, 3)))
    problems += [depthwise(*shape) for shape in [(1, 7, 960), (1, 28, 192), (8, 56, 144), (32, 28, 192)]]
    return problems


def _list_joined_problems() -> list[Problem]:
    """Tensor-core kernels with two anchors, from where they win to where they lose."""
    problems = []
    for kind, m, n, k in [
        *(("f16", m, n, k) for m in (512, 4096, 32768) for n, k in [(64, 64), (256, 256), (192, 2048)]),
        ("tf32", 8192, 128, 128),
    ]:
        problems += with_norm(linear(kind, m, n, k), m, n)
    for sizes in [(32, 64, 32), (64, 256, 64), (96, 384, 96), (256, 1024, 256)]:
        for m in (384, 8192, 65536):
            problems += mlp("f16", m, *sizes)
    return problems + mlp("tf32", 8192, 64, 256, 64) + mlp("strict", 2048, 32, 64, 32)


def _list_attention_problems() -> list[Problem]:
    unmasked = [
        (6, 32, 32, 32),
        (16, 100, 128, 64),
        (16, 257, 257, 64),
        (8, 640, 640, 64),
        (256, 200, 200, 64),
        (128, 512, 512, 64),
        (12, 1300, 1300, 64),
        (40, 3000, 3000, 64),
        (2048, 49, 49, 32),
        (20, 2048, 2048, 40),
        (20, 4096, 80, 40),
        (40, 256, 256, 80),
        (16, 1024, 1024, 160),
        (48, 2048, 2048, 128),
        (128, 4, 512, 128),
        (96, 64, 64, 256),
        (8, 768, 768, 256),
    ]
    causal = [(16, 768, 64), (64, 1280, 64), (24, 3072, 64), (24, 3072, 128)]
    return [attention(*shape) for shape in unmasked] + [
        attention(heads, length, length, size, is_causal=True) for heads, length, size in causal
    ]


SINGLE = {problem.name: problem for problem in _list_problems()}
JOINED = {problem.name: problem for problem in _list_joined_problems()}
ATTENTION = {problem.name: problem for problem in _list_attention_problems()}
SWEPT = {problem.name: problem for problem in _list_swept_problems()}
PROBLEMS = SINGLE | JOINED | ATTENTION | SWEPT
