"""The function under construction: its inputs, weights, constants and statements."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes
from ferrule.errors import ModelError
from ferrule.net import shapes
from ferrule.net.attributes import Attribute, Elements, OperandAt, Setting, is_splat, to_attribute
from ferrule.net.deferred import Deferred, encoded
from ferrule.net.domain import Domain, axis_of
from ferrule.net.dtype import Array, DType
from ferrule.net.extent import Extent, Size, at, condition, equal, is_static
from ferrule.net.network import Network, Port
from ferrule.net.shapes import require
from ferrule.net.spans import Span, span_of
from ferrule.net.statement import Branch, Region, Signature, Statement, live_statements, values_of
from ferrule.net.value import Shape, Value

if TYPE_CHECKING:
    from ferrule.net.builder import Builder

Clause: TypeAlias = Value | Setting
# What equal constants have in common.
Content: TypeAlias = tuple[DType, tuple[int, ...], bytes]

CONSTANT_PREFIX = "$constant."
_LARGEST_INLINE = 16
_MAX_RANK = 16
_COUNTERS = (DType.i32, DType.i64)


class Function:
    def __init__(self, dimensions: Iterable[Dimension] = ()) -> None:
        """`dimensions` are for the inputs whose shapes have an `Axis`. An `Extent` brings its own."""
        self._domain = Domain(dimensions)
        self._numbers = itertools.count()
        self._location = ""
        self._checkpoint: int | None = None
        self._inputs: dict[str, Value] = {}
        self._patterns: dict[str, Pattern] = {}
        self._constants: dict[Content, Value] = {}
        self._sizes: dict[tuple[Extent, DType], Value] = {}
        self._spans: dict[Value, Span] = {}
        self._repeated: dict[Value, Value] = {}
        self._weights: dict[str, tuple[Value, Array | Deferred]] = {}
        self._states: dict[Value, str] = {}
        self._started: set[str] = set()
        # The function's statements, and then those of each region that is being built.
        self._blocks: list[list[Statement]] = [[]]
        self._out_of_scope: set[Value] = set()
        # Whether a region is being built that can use nothing from outside, and so no weight.
        self._is_closed = False

    def input(self, name: str, shape: Sequence[Size | Axis], dtype: DType) -> Value:
        """An `Axis` names its dimension even in a branch that holds it at one size."""
        require(name not in self._inputs, f"two inputs are named '{name}'")
        self._inputs[name] = self._value(f"input '{name}'", [*map(self._domain.size_of, shape)], dtype)
        self._patterns[name] = tuple(map(axis_of, shape))
        return self._inputs[name]

    def weight(self, name: str, array: ArrayLike, dtype: DType | None = None) -> Value:
        """Declares a weight, or finds the weight or state of that name. The array is not copied."""
        if name in self._weights:
            return self._weights[name][0]
        value = self._enter_weight(name, array, dtype)
        return self._declare("weight", value, name=name)

    def state(
        self, name: str, array: ArrayLike, dtype: DType | None = None, *, starts: bool = False
    ) -> Value:
        """Declares a weight that a run may change, or finds the one of that name.

        With `starts`, its first value is also written into the text, so a weights file need not have it.
        """
        if name in self._weights:
            require(
                self._weights[name][0] in self._states, f"'{name}' is a weight, and cannot also be a state"
            )
            return self._weights[name][0]
        value = self._enter_weight(name, array, dtype)
        self._states[value] = name
        if starts:
            self._started.add(name)
        first = Elements.of(encoded(array, value.dtype), value.dtype) if starts else None
        return self._declare("state", value, name=name, starts=first)

    def constant(self, array: ArrayLike, dtype: DType | None = None) -> Value:
        """Splats and small arrays are written out, and integers that count up become an iota.

        Others become weights named `$constant.N`, one for all that are equal.
        """
        data = np.asarray(array)
        dtype = dtype or DType.from_numpy(data.dtype)
        value = self._value("a constant", data.shape, dtype)
        stored = dtype.encode(data)
        if stored.size > _LARGEST_INLINE and not is_splat(stored) and not self._is_closed:
            if dtype.is_integer and not dtype.is_byte and (axis := _counting_axis(stored)) is not None:
                return self._declare("iota", value, axis=axis, **{"from": int(stored.flat[0])})
            content = content_of(stored, dtype)
            if content not in self._constants:
                name = f"{CONSTANT_PREFIX}{len(self._weights)}"
                value = self._enter_weight(name, data, dtype)
                self._constants[content] = self._declare("weight", value, name=name)
            return self._constants[content]
        return self._declare("constant", value, value=Elements.of(stored, dtype))

    def iota(self, shape: Sequence[Size], axis: int, dtype: DType = DType.i32, *, start: Size = 0) -> Value:
        """Each element's index along `axis`, plus `start`."""
        require(dtype in _COUNTERS, f"iota counts in i32 or i64, not in {dtype.name}")
        axis = shapes.axis(axis, len(shape))
        if isinstance(start, Extent):
            return self.iota(shape, axis, dtype) + start
        if is_static(shape):
            return self._op("iota", [], shape, dtype, axis=axis, **{"from": start})
        return self._declare("iota", self._value("an iota", shape, dtype), axis=axis, **{"from": start})

    def size(self, extent: Size, dtype: DType = DType.i64) -> Value:
        """A scalar with the value that the extent has in a run."""
        if not isinstance(extent, Extent):
            return self.constant(extent, dtype)
        if dtype not in _COUNTERS:
            return self._op("cast", [self.size(extent)], (), dtype)
        if (extent, dtype) not in self._sizes:
            self._domain.declare(extent)
            value = self._sizes[extent, dtype] = self._value("a size", (), dtype)
            self._blocks[0].append(
                self._noted(Statement("size", [], {"extent": extent}, [value], self._location))
            )
        return self._sizes[extent, dtype]

    def assume(self, holds: Size) -> None:
        """Restricts the function to the sizes at which a condition holds."""
        self._require(holds, f"there are no sizes at which {holds!s} holds")

    def knows(self, holds: Size) -> bool:
        """Whether a condition holds at all sizes that the function is restricted to so far."""
        return self._domain.implies(holds)

    def is_within(self, indices: Value, size: Size) -> bool:
        """Whether the way that they were computed shows all to be at least 0 and below `size`."""
        if (span := self._spans.get(indices)) is None:
            return False
        return self.knows(condition(">=", span.least, 0)) and self.knows(condition("<", span.most, size))

    def counts_up(self, indices: Value) -> bool:
        """Whether the way that they were computed shows them to be 0, 1, 2 and so on, in row-major order."""
        span = self._spans.get(indices)
        return span is not None and span.counts and span.least == 0

    def unbroadcast(self, x: Value) -> Value:
        """The tensor that `x` is a broadcast of, or else itself."""
        return self._repeated.get(x, x)

    @contextlib.contextmanager
    def located(self, name: str) -> Iterator[None]:
        """Names the ops built inside, for diagnostics and profiles."""
        outer, self._location = self._location, name
        try:
            yield
        finally:
            self._location = outer

    @contextlib.contextmanager
    def checkpointed(self, number: int | None) -> Iterator[None]:
        """A gradient computes the ops built inside again, with all others of that number."""
        outer, self._checkpoint = self._checkpoint, number
        try:
            yield
        finally:
            self._checkpoint = outer

    @contextlib.contextmanager
    def _closed(self) -> Iterator[list[Statement]]:
        """Gives the list that takes what would be declared outside every region."""
        outer = self._blocks, self._is_closed
        self._blocks, self._is_closed = [[]], True
        try:
            yield self._blocks[0]
        finally:
            self._blocks, self._is_closed = outer

    def finish(self, outputs: Mapping[str, Value], updates: Mapping[Value, Value] | None = None) -> Network:
        """Leaves out the ops and weights that no result needs. Every input stays.

        `updates` gives, for any of the states, the value that it has after a run.
        """
        require(bool(outputs), "a model needs at least one output")
        updates = updates or {}
        for state, value in updates.items():
            require(state in self._states, "only a state can be updated")
            for extent in value.shape:
                if isinstance(extent, Extent):
                    raise extent.cannot_vary(f"the state '{self._states[state]}' would have it")
            require(value.type == state.type, f"'{self._states[state]}' is {state.type}, got {value.type}")
        returned = [*outputs.values(), *updates.values()]
        live = {*returned, *updates}
        self._check_scope(returned)
        body = Region(list(self._inputs.values()), live_statements(self._blocks[0], live), returned)
        signature = self._signature(body, list(outputs), [self._states[state] for state in updates])
        weights = {name: pair for name, pair in self._weights.items() if pair[0] in live}
        return Network(
            inputs=_ports(self._inputs, signature.written),
            outputs=_ports(outputs, signature.written),
            weight_ports=_ports({name: value for name, (value, _) in weights.items()}, {}),
            weights={name: data for name, (_, data) in weights.items()},
            optional_weights=frozenset(
                n for n in weights if n in self._started or n.startswith(CONSTANT_PREFIX)
            ),
            branches=(Branch(signature, body),),
        )

    def _signature(self, body: Region, outputs: Sequence[str], updates: Sequence[str]) -> Signature:
        domain = self._domain
        sizes = (size for value in values_of(body) for size in value.shape) if domain.dimensions else ()
        written = domain.written_sizes(dict.fromkeys(size for size in sizes if isinstance(size, Extent)))
        dimensions, conditions = dict(domain.dimensions), list(domain.conditions)
        return Signature(dict(self._patterns), outputs, updates, dimensions, conditions, written)

    def _require(self, holds: Size, message: str) -> None:
        """Restricts the function to the sizes at which it holds. It is an error if there are none."""
        require(self._domain.restrict(holds), message)

    def _agree(self, a: Sequence[Size], b: Sequence[Size]) -> bool:
        """Restricts the function to the sizes at which two shapes are equal, if there are any."""
        return a == b or (len(a) == len(b) and all(map(self._domain.restrict, map(equal, a, b))))

    def _broadcast(self, *operands: Shape) -> Shape:
        """The shape that they broadcast to."""
        result = shapes.broadcast(*operands)
        for shape in operands if self._domain.dimensions else ():
            for own, size in zip(reversed(shape), reversed(result), strict=False):
                if own != 1 and not self._agree([own], [size]):
                    raise shapes.broadcast_error(*operands)
        return result

    def _broadcasts_to(self, shape: Shape, target: Shape) -> bool:
        self._broadcast(shape, target)
        pairs = zip(reversed(shape), reversed(target), strict=False)
        return len(shape) <= len(target) and all(own == 1 or size != 1 for own, size in pairs)

    def _parameters(self, shape: Shape, **values: Value | None) -> None:
        for name, value in values.items():
            if value is not None and not self._agree(value.shape, shape):
                raise ModelError(f"the {name} must have shape {list(shape)}, got {list(value.shape)}")

    def _enter_weight(self, name: str, array: ArrayLike, dtype: DType | None) -> Value:
        require(not self._is_closed, "it needs a weight, a state or random numbers")
        data = array if isinstance(array, Deferred) else np.asarray(array)
        dtype = dtype or (data.dtype if isinstance(data, Deferred) else DType.from_numpy(data.dtype))
        value = self._value(f"weight '{name}'", data.shape, dtype)
        self._weights[name] = (value, data)
        return value

    def _value(self, what: str, shape: Sequence[Size], dtype: DType) -> Value:
        sizes = tuple(size if isinstance(size, Extent) else int(size) for size in shape)
        for size in sizes:
            if not (self._domain.admit(size) if isinstance(size, Extent) else size > 0):
                raise ModelError(f"{what} has shape {list(sizes)}, but empty tensors are not supported")
        require(len(sizes) <= _MAX_RANK, f"{what} has {len(sizes)} dimensions; the most is {_MAX_RANK}")
        return Value(cast("Builder", self), f"%{next(self._numbers)}", sizes, dtype)

    def _check_scope(self, values: Sequence[Value]) -> None:
        require(self._out_of_scope.isdisjoint(values), "a value from the body of a loop is used after it")

    def _declare(self, op: str, result: Value, **clauses: Setting) -> Value:
        """Defines a value outside every region, so that all can use it."""
        self._blocks[0].append(self._statement(op, [], [result], **clauses))
        return result

    def _statement(
        self, op: str, operands: Sequence[Value], results: Sequence[Value], /, **clauses: Clause
    ) -> Statement:
        """A clause may hold a further operand. One that is None or False is left out."""
        used, attributes = list(operands), dict[str, Attribute]()
        for keyword, item in clauses.items():
            if isinstance(item, Value):
                attributes[keyword] = OperandAt(len(used))
                used.append(item)
            elif item is not None and (attribute := to_attribute(item)) is not False:
                attributes[keyword] = attribute
        self._check_scope(used)
        return self._noted(
            Statement(op, used, attributes, list(results), self._location, checkpoint=self._checkpoint)
        )

    def _noted(self, statement: Statement) -> Statement:
        """Without dimensions, an importer knows such integers one by one, and needs no span."""
        if self._domain.dimensions and (span := span_of(statement, self._spans)):
            self._spans[statement.results[0]] = span
        if statement.op == "broadcast":
            self._repeated[statement.results[0]] = self.unbroadcast(statement.operands[0])
        return statement

    def _append(self, statement: Statement) -> Value:
        """Adds it to the innermost region, and returns its first result."""
        self._blocks[-1].append(statement)
        return statement.results[0]

    def _op(
        self,
        op: str,
        operands: Sequence[Value | None],
        shape: Sequence[Size],
        dtype: DType | None = None,
        **clauses: Clause,
    ) -> Value:
        """Builds an op with one result, which by default has the element type of the first operand."""
        listed = [operand for operand in operands if operand is not None]
        result = self._value(f"the result of {op}", shape, dtype or listed[0].dtype)
        return self._append(self._statement(op, listed, [result], **clauses))

    def _unary(self, op: str, x: Value, **clauses: Setting) -> Value:
        statement = self._statement(op, [x], [self._value(op, x.shape, x.dtype)], **clauses)
        return self._append(replace(statement, is_unary=True))


def _ports(values: Mapping[str, Value], sizes: Sizes) -> tuple[Port, ...]:
    return tuple(
        Port(name, tuple(at(size, sizes) for size in x.shape), x.dtype) for name, x in values.items()
    )


def content_of(stored: Array, dtype: DType) -> Content:
    return dtype, stored.shape, hashlib.blake2b(stored.tobytes()).digest()


def _counting_axis(integers: Array) -> int | None:
    """The one long axis of an array that counts up in steps of 1, well within 32 bits."""
    flat = integers.reshape(-1)
    counts = abs(int(flat[0])) + flat.size < 1 << 30 and np.array_equal(flat, flat[0] + np.arange(flat.size))
    return integers.shape.index(flat.size) if counts and flat.size in integers.shape else None
