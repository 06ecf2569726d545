"""Builds a model as MLIR text and, op by op, its float64 result in PyTorch.

    p = Program()
    y = p.conv(p.input(1, 4, 8), p.weight(6, 4, 3), padding=[1])
    p.output(y=p.mish(y) + 1)

Every op in twins.py is a method, and its clauses are keyword arguments.
"""

import functools
import inspect
import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from harness.dtypes import F32, I1, I32, I64, DType
from harness.syntax import literal, tensor_type
from harness.twins import TWINS, UNARY, share_heads


@dataclass(frozen=True, eq=False)
class Value:
    program: "Program"
    ssa_name: str
    dtype: DType
    twin: torch.Tensor
    coarsest: DType  # the least precise type that it was computed from

    @property
    def shape(self):
        return tuple(self.twin.shape)

    @property
    def type(self):
        return tensor_type(self.shape, self.dtype)

    def __str__(self):
        return self.ssa_name

    def _arithmetic(self, op, other):
        if not isinstance(other, Value):
            other = self.program.constant(other, dtype=self.dtype)
        return self.program.apply(op, self, other)

    __add__ = functools.partialmethod(_arithmetic, "add")
    __sub__ = functools.partialmethod(_arithmetic, "sub")
    __mul__ = functools.partialmethod(_arithmetic, "mul")
    __truediv__ = functools.partialmethod(_arithmetic, "div")


class Program:
    def __init__(self, dtype=F32, seed=0):
        self.dtype = dtype  # of the tensors that are declared from now on
        self.integers = False  # whether they are drawn from -3..3, not from a normal distribution
        self.inputs, self.weights, self.outputs = {}, {}, {}
        self.vocabulary = set()  # (op, word) for each op, clause and enum case that is written
        self._random = np.random.default_rng(seed)
        self._lines = []

    def input(self, *shape, of=None, within=None, dtype=None, name=None):
        """Declares an input that holds the values `of`, or random ones, uniform if `within` a range."""
        dtype = dtype or self.dtype
        twin = self._fill(shape, of, within, dtype, deviation=1)
        value = Value(self, f"%arg{len(self.inputs)}", dtype, twin, dtype)
        self.inputs[name or f"x{len(self.inputs)}"] = value
        return value

    def weight(self, *shape, of=None, within=None, dtype=None, name=None):
        """As `input`, but random values are scaled so that a layer keeps its input's size."""
        dtype, name = dtype or self.dtype, name or f"w{len(self.weights)}"
        twin = self._fill(shape, of, within, dtype, deviation=math.prod(shape[1:]) ** -0.5)
        self.weights[name] = self._emit("weight", f'"{name}" : {tensor_type(twin.shape, dtype)}', twin, dtype)
        return self.weights[name]

    def state(self, values, *, dtype=None):
        """A state that starts from `values`, and that nothing updates."""
        dtype = dtype or self.dtype
        twin = dtype.round(values)
        text = (
            f'"s{len(self._lines)}" starts dense<{literal(twin.tolist())}> : {tensor_type(twin.shape, dtype)}'
        )
        self.vocabulary.add(("state", "starts"))
        return self._emit("state", text, twin, dtype)

    def constant(self, values, *, splat=None, dtype=None):
        dtype = dtype or self.dtype
        elements = dtype.round(torch.as_tensor(values, dtype=torch.float64))
        twin = elements.expand(splat) if splat else elements
        text = f"dense<{literal(elements.tolist())}> : {tensor_type(twin.shape, dtype)}"
        return self._emit("constant", text, twin, dtype)

    def fusion(self, schedule, body, *inputs):
        """One kernel with a given schedule. `body(*inputs)` may use general forms only."""
        first = len(self._lines)
        self._lines.append("")
        arguments = _renamed(inputs, f"%in{first}_")
        return self._enclose(first, "fusion", inputs, f"schedule({schedule})", arguments, body(*arguments))

    def loop(self, count, body, *starts):
        """`body(step, *carried)` is called for each pass, so it must declare no input or weight.

        What it returns beyond the carried values is stacked.
        """
        first = len(self._lines)
        self._lines.append("")
        yielded, rows = starts, []
        for number in range(count):
            del self._lines[first + 1 :]
            step = Value(self, f"%step{first}", I64, I64.round(number), I64)
            arguments = (step, *_renamed(yielded[: len(starts)], f"%in{first}_"))
            yielded = _as_tuple(body(*arguments))
            rows.append(yielded[len(starts) :])
        stacks = [
            replace(each[-1], twin=torch.stack([row.twin for row in each]))
            for each in zip(*rows, strict=True)
        ]
        results = [*yielded[: len(starts)], *stacks]
        return self._enclose(first, "loop", starts, f"count {count}", arguments, yielded, results)

    def while_(self, condition, body, *starts):
        """`body(step, *carried)` returns the next condition first. It is called as in `loop`."""
        first, carried, holds, number = len(self._lines), starts, bool(condition.twin), 0
        self._lines.append("")
        while True:
            del self._lines[first + 1 :]
            step = Value(self, f"%step{first}", I64, I64.round(number), I64)
            arguments = (step, *_renamed(carried, f"%in{first}_"))
            yielded = body(*arguments)
            if not holds:
                return self._enclose(first, "while", (condition, *starts), "", arguments, yielded, carried)
            carried, holds, number = yielded[1:], bool(yielded[0].twin), number + 1

    def if_(self, condition, then, otherwise):
        first = len(self._lines)
        self._lines.append("")
        taken = _as_tuple(then())
        self._lines.append(f"  net.yield {', '.join(map(str, taken))} : {_types(taken)}\n  }} else {{")
        other = _as_tuple(otherwise())
        self.vocabulary.add(("if", "else"))
        return self._enclose(first, "if", [condition], "", (), other, taken if condition.twin else other)

    def attention(self, q, k, v, modify=lambda scores: scores, *captures, **clauses):
        """`modify(scores, *captures)` gives the new scores, or those and a mask."""
        first = len(self._lines)
        self._lines.append("")
        keys, values = (share_heads(x.twin, q.shape) for x in (k, v))
        arguments = _renamed([Value(self, "", F32, q.twin @ keys.mT, q.coarsest), *captures], f"%in{first}_")
        own, self.dtype = self.dtype, F32
        yielded = _as_tuple(modify(*arguments))
        self.dtype = own
        scores = yielded[0].twin.where(yielded[1].twin, -math.inf) if yielded[1:] else yielded[0].twin
        shares = TWINS["softmax"](scores, axes=[-1], safe=clauses.get("safe", False))
        twin = (shares.nan_to_num(0) if clauses.get("clears_nan") else shares) @ values
        result = Value(self, "", v.dtype, twin, v.coarsest)
        return self._enclose(
            first, "attention", (q, k, v, *captures), _spell([], clauses), arguments, yielded, [result]
        )

    def iota(self, *shape, axis, start=0, dtype=I32):
        counts = torch.arange(start, start + shape[axis]).reshape(-1, *[1] * (len(shape) - 1))
        twin = dtype.round(counts.movedim(0, axis).expand(shape))
        self.vocabulary |= {("iota", "axis"), ("iota", "from")}
        return self._emit("iota", f"axis {axis} from {start} : {tensor_type(shape, dtype)}", twin, dtype)

    def gradient(self, y, x):
        """Of the sum of `y`. It is None if PyTorch sees no path between the two."""
        if not (y.twin.requires_grad and x.twin.requires_grad):
            return None
        [twin] = torch.autograd.grad(y.twin.sum(), x.twin, retain_graph=True, allow_unused=True)
        if twin is None:
            return None
        self.vocabulary.add(("gradient", "wrt"))
        return self._emit(
            "gradient", f"{y} wrt {x} : ({y.type}, {x.type}) -> {x.type}", twin, x.dtype, [y, x]
        )

    def output(self, **values):
        self.outputs |= values
        return self

    def __getattr__(self, name):
        if (op := name.rstrip("_")) not in TWINS:
            raise AttributeError(name)
        return functools.partial(self.apply, op)

    def apply(self, op, *arguments, **clauses):
        """Adds an op. Shapes and dtypes among the arguments show only in the result's type."""
        clauses = {key: value for key, value in clauses.items() if value is not None and value is not False}
        if clauses:
            order = list(inspect.signature(TWINS[op]).parameters)
            clauses = {key: clauses[key] for key in sorted(clauses, key=order.index)}
        twin = TWINS[op](
            *map(_twin_of, arguments), **{key: _twin_of(value) for key, value in clauses.items()}
        )

        operands = [value for value in (*arguments, *clauses.values()) if isinstance(value, Value)]
        dtype = _result_dtype(op, arguments, operands)
        signature = tensor_type(twin.shape, dtype)
        if op not in UNARY:
            signature = f"({', '.join(operand.type for operand in operands)}) -> {signature}"
        self.vocabulary |= {
            (op, word) for word in (*arguments, *clauses, *clauses.values()) if isinstance(word, str)
        }
        return self._emit(op, f"{_spell(arguments, clauses)} : {signature}", twin, dtype, operands)

    @property
    def text(self):
        inputs = [f'{value}: {value.type} {{net.name = "{name}"}}' for name, value in self.inputs.items()]
        outputs = [f'{value.type} {{net.name = "{name}"}}' for name, value in self.outputs.items()]
        results = self.outputs.values()
        lines = [
            f"func.func @main({', '.join(inputs)}) -> ({', '.join(outputs)}) {{",
            *self._lines,
            f"  return {', '.join(map(str, results))} : {', '.join(value.type for value in results)}",
            "}\n",
        ]
        return "\n".join(lines)

    def _emit(self, op, text, twin, dtype, operands=()):
        coarsest = max([dtype, *(operand.coarsest for operand in operands)], key=lambda kind: kind.op_bound)
        value = Value(self, f"%{len(self._lines)}", dtype, twin, coarsest)
        self._lines.append(f"  {value} = net.{op} {text}")
        self.vocabulary.add((op, op))
        return value

    def _enclose(self, first, op, operands, clause, arguments, yielded, results=None):
        """Makes the lines after `first` the region of an op. Returns its one result, or a tuple."""
        yielded = _as_tuple(yielded)
        results = _renamed(results or yielded, f"%{first}#")
        self._lines[first] = (
            f"  %{first}:{len(results)} = net.{op} {', '.join(map(str, operands))} {clause}"
            f" : ({_types(operands)}) -> ({_types(results)}) {{"
        )
        if arguments:
            self._lines[first] += f"\n  ^bb0({', '.join(f'{value}: {value.type}' for value in arguments)}):"
        self._lines.append(f"  net.yield {', '.join(map(str, yielded))} : {_types(yielded)}\n  }}")
        self.vocabulary |= {(op, word) for word in (op, *clause.split())}
        return results if len(results) > 1 else results[0]

    def _fill(self, shape, values, within, dtype, deviation):
        if values is not None:
            values = torch.as_tensor(values, dtype=torch.float64).clone()
        elif within:
            values = self._random.uniform(*within, shape)
        elif dtype is I1:
            values = self._random.integers(0, 2, shape)
        elif self.integers:
            values = self._random.integers(-3, 4, shape)
        else:
            values = self._random.normal(0, deviation, shape)
        return dtype.round(values)


def _as_tuple(values):
    return values if isinstance(values, tuple) else (values,)


def _types(values):
    return ", ".join(value.type for value in values)


def _renamed(values, prefix):
    return tuple(replace(value, ssa_name=f"{prefix}{index}") for index, value in enumerate(values))


def _twin_of(argument):
    return argument.twin if isinstance(argument, Value) else argument


def _result_dtype(op, arguments, operands):
    match op:
        case "cast" | "quantize":
            return arguments[-1]
        case "compare":
            return I1
        case "argmax" | "argsort":
            return I64
        case "ordinal" | "search":
            return I32
        case "random" | "norm_statistics":
            return F32
        case "select":
            return operands[-1].dtype
    return operands[0].dtype


def _spell(arguments, clauses):
    """An op's text between its name and its types."""
    enums = [argument for argument in arguments if isinstance(argument, str)]
    operands = []
    for argument in arguments:
        if isinstance(argument, Value):
            operands.append(str(argument))
        elif callable(argument):
            operands[-1] += f" by {literal(argument)}"
    words = [key if value is True else f"{key} {literal(value)}" for key, value in clauses.items()]
    return " ".join([*enums, ", ".join(operands), *words])
