"""The function under construction: its inputs, weights, constants and statements."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from ferrule.errors import ModelError
from ferrule.net import shapes
from ferrule.net.attributes import Attribute, Elements, OperandAt, Setting, is_splat, to_attribute
from ferrule.net.dtype import Array, DType
from ferrule.net.network import Network, Port
from ferrule.net.shapes import require
from ferrule.net.statement import Region, Signature, Statement, live_statements
from ferrule.net.value import Value

if TYPE_CHECKING:
    from ferrule.net.builder import Builder

# The least and the largest size of each dynamic dimension.
Ranges = Mapping[str, tuple[int, int]]
Clause: TypeAlias = Value | Setting

CONSTANT_PREFIX = "$constant."
_LARGEST_INLINE = 16
_MAX_RANK = 16


class Function:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._location = ""
        self._inputs: dict[str, Value] = {}
        self._constants: dict[tuple[DType, tuple[int, ...], bytes], Value] = {}
        self._weights: dict[str, tuple[Value, Array]] = {}
        self._states: dict[Value, str] = {}
        self._started: set[str] = set()
        # The function's statements, and then those of each region that is being built.
        self._blocks: list[list[Statement]] = [[]]
        self._out_of_scope: set[Value] = set()

    def input(self, name: str, shape: Sequence[int], dtype: DType) -> Value:
        require(name not in self._inputs, f"two inputs are named '{name}'")
        self._inputs[name] = self._value(f"input '{name}'", shape, dtype)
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
        first = Elements.of(value.dtype.encode(array), value.dtype) if starts else None
        return self._declare("state", value, name=name, starts=first)

    def constant(self, array: ArrayLike, dtype: DType | None = None) -> Value:
        """Splats and small arrays are written out, and integers that count up become an iota.

        Others become weights named `$constant.N`, one for all that are equal.
        """
        data = np.asarray(array)
        dtype = dtype or DType.from_numpy(data.dtype)
        value = self._value("a constant", data.shape, dtype)
        stored = dtype.encode(data)
        if stored.size > _LARGEST_INLINE and not is_splat(stored):
            if dtype.is_integer and not dtype.is_byte and (axis := _counting_axis(stored)) is not None:
                return self._declare("iota", value, stored, axis=axis, **{"from": int(stored.flat[0])})
            content = dtype, data.shape, hashlib.blake2b(stored.tobytes()).digest()
            if content not in self._constants:
                name = f"{CONSTANT_PREFIX}{len(self._weights)}"
                value = self._enter_weight(name, data, dtype)
                self._constants[content] = self._declare("weight", value, stored, name=name)
            return self._constants[content]
        return self._declare("constant", value, stored, value=Elements.of(stored, dtype))

    def iota(self, shape: Sequence[int], axis: int, dtype: DType = DType.i32, *, start: int = 0) -> Value:
        """Each element's index along `axis`, plus `start`."""
        require(dtype in (DType.i32, DType.i64), f"iota counts in i32 or i64, not in {dtype.name}")
        return self._op("iota", [], shape, dtype, axis=shapes.axis(axis, len(shape)), **{"from": start})

    @contextlib.contextmanager
    def located(self, name: str) -> Iterator[None]:
        """Names the ops built inside, for diagnostics and profiles."""
        outer, self._location = self._location, name
        try:
            yield
        finally:
            self._location = outer

    def finish(
        self,
        outputs: Mapping[str, Value],
        updates: Mapping[Value, Value] | None = None,
        *,
        ranges: Ranges | None = None,
    ) -> Network:
        """Leaves out the ops and weights that no result needs. Every input stays.

        `updates` gives, for any of the states, the value that it has after a run.
        """
        require(bool(outputs), "a model needs at least one output")
        updates = updates or {}
        for state, value in updates.items():
            require(state in self._states, "only a state can be updated")
            require(value.type == state.type, f"'{self._states[state]}' is {state.type}, got {value.type}")
        returned = [*outputs.values(), *updates.values()]
        live = {*returned, *updates}
        self._check_scope(returned)
        statements = live_statements(self._blocks[0], live)
        updated = [self._states[state] for state in updates]
        weights = {name: pair for name, pair in self._weights.items() if pair[0] in live}
        return Network(
            inputs=_ports(self._inputs),
            outputs=_ports(outputs),
            weight_ports=_ports({name: value for name, (value, _) in weights.items()}),
            weights={name: data for name, (_, data) in weights.items()},
            optional_weights=frozenset(
                n for n in weights if n in self._started or n.startswith(CONSTANT_PREFIX)
            ),
            signature=Signature(list(self._inputs), list(outputs), updated, dict(ranges or {})),
            body=Region(list(self._inputs.values()), statements, returned),
        )

    def _enter_weight(self, name: str, array: ArrayLike, dtype: DType | None) -> Value:
        data = np.asarray(array)
        value = self._value(f"weight '{name}'", data.shape, dtype or DType.from_numpy(data.dtype))
        self._weights[name] = (value, data)
        return value

    def _value(self, what: str, shape: Sequence[int], dtype: DType) -> Value:
        sizes = tuple(int(size) for size in shape)
        if min(sizes, default=1) < 1:
            raise ModelError(f"{what} has shape {list(sizes)}, but empty tensors are not supported")
        require(len(sizes) <= _MAX_RANK, f"{what} has {len(sizes)} dimensions; the most is {_MAX_RANK}")
        return Value(cast("Builder", self), f"%{next(self._numbers)}", sizes, dtype)

    def _check_scope(self, values: Sequence[Value]) -> None:
        require(self._out_of_scope.isdisjoint(values), "a value from the body of a loop is used after it")

    def _declare(self, op: str, result: Value, data: Array | None = None, **clauses: Setting) -> Value:
        """Defines a value outside every region, so that all can use it."""
        self._blocks[0].append(replace(self._statement(op, [], [result], **clauses), data=data))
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
        return Statement(op, used, attributes, list(results), self._location)

    def _append(self, statement: Statement) -> Value:
        """Adds it to the innermost region, and returns its first result."""
        self._blocks[-1].append(statement)
        return statement.results[0]

    def _op(
        self,
        op: str,
        operands: Sequence[Value | None],
        shape: Sequence[int],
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


def _ports(values: Mapping[str, Value]) -> tuple[Port, ...]:
    return tuple(Port(name, value.shape, value.dtype) for name, value in values.items())


def _counting_axis(integers: Array) -> int | None:
    """The one long axis of an array that counts up in steps of 1, well within 32 bits."""
    flat = integers.reshape(-1)
    counts = abs(int(flat[0])) + flat.size < 1 << 30 and np.array_equal(flat, flat[0] + np.arange(flat.size))
    return integers.shape.index(flat.size) if counts and flat.size in integers.shape else None
