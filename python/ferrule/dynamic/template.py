"""A network whose extents are known in terms of its dimensions, and so can be written at other sizes."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ferrule.dimensions import Sizes
from ferrule.net import Array, Network, Shape, Value
from ferrule.net.attributes import Elements, is_splat
from ferrule.net.function import Ranges
from ferrule.net.statement import Region, Statement
from ferrule.net.views import ViewOps

_HIGHEST_POWER = 3


def _statements(region: Region) -> Iterator[Statement]:
    for statement in region.statements:
        yield statement
        if statement.region:
            yield from _statements(statement.region)


def _values(body: Region) -> list[Value]:
    values = list(body.arguments)
    for statement in _statements(body):
        values += [*statement.results, *(statement.region.arguments if statement.region else ())]
    return values


def _corner(table: Array, shape: Shape) -> Array:
    return table[tuple(map(slice, shape))]


class Template:
    """What it writes is a guess, until it has been compared with a translation at the same sizes."""

    def __init__(self, network: Network, sizes: Sizes) -> None:
        self.network, self._sizes = network, sizes
        # The dimensions that each axis of each value is in proportion to.
        self._names: dict[Value, list[list[str]]] = {
            value: [[] for _ in value.shape] for value in _values(network.body)
        }
        # Constants at the largest sizes. Positions and causal masks at any others are a corner of those.
        self.tables: dict[Value, Array] = {}

    def learn(self, name: str, size: int, other: Network) -> bool:
        """Finds where a dimension goes, from a network in which only it has another size."""
        values, own = _values(other.body), self._sizes[name]
        if [value.rank for value in values] != [value.rank for value in self._names]:
            return False
        for (value, axes), moved in zip(self._names.items(), values, strict=True):
            for names, before, after in zip(axes, value.shape, moved.shape, strict=True):
                powers = [p for p in range(_HIGHEST_POWER + 1) if before * size**p == after * own**p]
                if not powers:
                    return False
                names.extend([name] * powers[0])
        return True

    def growing_constants(self) -> dict[Value, Array]:
        return {
            each.results[0]: each.data
            for each in _statements(self.network.body)
            if each.data is not None and any(self._names[each.results[0]]) and not is_splat(each.data)
        }

    def learn_tables(self, sizes: Sizes, largest: Network) -> set[str]:
        """Finds the tables, and returns the dimensions of the constants that have none."""
        found = [(s.results[0], s.data) for s in _statements(largest.body) if s.data is not None]
        lacking: set[str] = set()
        for value, data in self.growing_constants().items():
            kind = self.shape(value, sizes), value.dtype
            for other, table in found:
                if (other.shape, other.dtype) == kind and _corner(
                    table, value.shape
                ).tobytes() == data.tobytes():
                    self.tables[value] = table
                    break
            else:
                lacking.update(*self._names[value])
        return lacking

    def shape(self, value: Value, sizes: Sizes) -> Shape:
        return tuple(
            extent
            * math.prod(sizes[name] for name in names)
            // math.prod(self._sizes[name] for name in names)
            for extent, names in zip(value.shape, self._names[value], strict=True)
        )

    def dims(self, value: Value) -> tuple[str, ...]:
        return tuple(map("*".join, self._names[value])) if any(self._names[value]) else ()

    def write(self, sizes: Sizes, ranges: Ranges | None = None) -> Network:
        """With `ranges`, the network is dynamic."""
        return _Writer(self, sizes, is_dynamic=bool(ranges)).write(ranges)


class _Writer(ViewOps):
    def __init__(self, template: Template, sizes: Sizes, is_dynamic: bool) -> None:
        super().__init__()
        self._template, self._sizes, self._is_dynamic = template, sizes, is_dynamic
        self._copies: dict[Value, Value] = {}

    def write(self, ranges: Ranges | None) -> Network:
        network = self._template.network
        for port, value in zip(network.inputs, network.body.arguments, strict=True):
            self._inputs[port.name] = self._resized(value)
        self._copy(network.body)
        outputs = zip(network.outputs, network.body.yielded, strict=True)
        return self.finish({port.name: self._copies[value] for port, value in outputs}, ranges=ranges)

    def _resized(self, value: Value) -> Value:
        copy = self._value("a tensor", self._template.shape(value, self._sizes), value.dtype)
        self._copies[value] = replace(copy, dims=self._template.dims(value)) if self._is_dynamic else copy
        return self._copies[value]

    def _copy(self, region: Region) -> None:
        for statement in region.statements:
            value = statement.results[0]
            with self.located(statement.location):
                if statement.data is not None:
                    self._copy_constant(value, statement.data)
                elif statement.op == "weight":
                    name = str(statement.attributes["name"])
                    self._copies[value] = self.weight(name, self._template.network.weights[name], value.dtype)
                else:
                    self._copy_op(statement)

    def _copy_constant(self, value: Value, data: Array) -> None:
        copy, table = self._resized(value), self._template.tables.get(value)
        if not self._template.dims(value):
            self._copies[value] = self.constant(value.dtype.decode(data), value.dtype)
        elif table is None:
            element = data.reshape(-1)[:1]
            self._declare("constant", copy, element.copy(), value=Elements.of(element, value.dtype))
        elif self._is_dynamic:
            whole = self.constant(value.dtype.decode(table), value.dtype)
            self._append(self._statement("slice", [whole], [copy], start=[0] * copy.rank))
        else:
            self._copies[value] = self.constant(value.dtype.decode(_corner(table, copy.shape)), value.dtype)

    def _copy_op(self, statement: Statement) -> None:
        region = None
        if statement.region:
            arguments = [self._resized(value) for value in statement.region.arguments]
            self._blocks.append([])
            self._copy(statement.region)
            region = Region(
                arguments, self._blocks.pop(), [self._copies[v] for v in statement.region.yielded]
            )
        operands = [self._copies[value] for value in statement.operands]
        results = [self._resized(value) for value in statement.results]
        self._append(replace(statement, operands=operands, results=results, region=region))
