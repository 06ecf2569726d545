"""Writes a model in the custom syntax of the `net` dialect. Nothing else writes ops as text."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from ferrule.dimensions import Axis, Pattern
from ferrule.net.attributes import OperandAt
from ferrule.net.extent import Extent, Size, at, is_static
from ferrule.net.extent.polynomial import Polynomial
from ferrule.net.statement import Branch, Region, Signature, Statement
from ferrule.net.syntax import literal, string
from ferrule.net.value import Value, tensor_type

# The attribute that directly follows the op's name, with no keyword.
_LEADING = {
    "compare": "comparison",
    "constant": "value",
    "reduce": "kind",
    "reduce_bags": "kind",
    "scan": "kind",
    "state": "name",
    "weight": "name",
}
# The ops that may have any number of results, and so list their types in brackets.
_VARIADIC = ("custom_gradient", "custom_kernel", "gradient", "if", "loop", "while")
# The ops whose extents the compiler cannot infer from those of their operands.
_SHAPING = ("broadcast", "contract", "iota", "remap", "reshape", "slice")


def print_module(branches: Sequence[Branch]) -> str:
    functions = (
        _Printer(branch.signature).function(f"main_{number}" if number else "main", branch.body)
        for number, branch in enumerate(branches)
    )
    return "\n".join(functions)


class _Printer:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._written = functools.cache(lambda size: at(size, signature.written))

    def function(self, symbol: str, body: Region) -> str:
        signature = self._signature
        arguments = ", ".join(
            self._argument(value, name, pattern)
            for (name, pattern), value in zip(signature.inputs.items(), body.arguments, strict=True)
        )
        roles = [f"net.name = {string(name)}" for name in signature.outputs]
        roles += [f"net.updates = {string(name)}" for name in signature.updates]
        results = ", ".join(
            f"{self._type(y)} {{{role}}}" for y, role in zip(body.yielded, roles, strict=True)
        )
        head = [f"func.func @{symbol}({arguments})", f"    -> ({results}){self._domain()} {{"]
        return "\n".join([*head, *self._block(body, "return", "  "), "}", ""])

    def _argument(self, value: Value, name: str, pattern: Pattern) -> str:
        attributes = [f"net.name = {string(name)}"]
        if any(isinstance(axis, Axis) for axis in pattern):
            attributes.append(_dims(self._axis(axis) if isinstance(axis, Axis) else "" for axis in pattern))
        return f"{value.name}: {self._type(value)} {{{', '.join(attributes)}}}"

    def _domain(self) -> str:
        dimensions, conditions = self._signature.dimensions, self._signature.conditions
        ranges = ", ".join(f"{string(name)} = {[each.least, each.most]}" for name, each in dimensions.items())
        when = f", net.when = [{', '.join(string(self._extent(each)) for each in conditions)}]"
        return f" attributes {{net.ranges = {{{ranges}}}{when if conditions else ''}}}" if dimensions else ""

    def _block(self, region: Region, terminator: str, indent: str) -> Iterator[str]:
        for statement in region.statements:
            head = f"{indent}{_names(statement.results)} = {self._op(statement)} : {self._op_type(statement)}"
            location = _location(statement)
            for inner in statement.regions:
                yield f"{head} {{"
                if inner.arguments:
                    yield f"{indent}^bb0({', '.join(f'{x.name}: {self._type(x)}' for x in inner.arguments)}):"
                yield from self._block(inner, "net.yield", indent + "  ")
                head = f"{indent}}} else"
            yield (f"{indent}}}" if statement.regions else head) + location
        yield f"{indent}{terminator} {_names(region.yielded)} : {self._types(region.yielded)}"

    def _op(self, statement: Statement) -> str:
        """The op's name, operands and attributes."""
        if isinstance(extent := statement.attributes.get("extent"), Extent):
            return f"net.{statement.op} {string(self._extent(extent))}"
        words = [f"net.{statement.op}", *_operands_and_clauses(statement)]
        values = (*statement.results, *statement.operands)
        if statement.op in _SHAPING and not all(is_static(value.shape) for value in values):
            words.append(f"{{{_dims(map(self._extent, values[0].shape))}}}")
        return " ".join(words)

    def _op_type(self, statement: Statement) -> str:
        results = self._types(statement.results)
        if statement.op in _VARIADIC:
            results = f"({results})"
        elif statement.is_unary or not statement.operands:
            return results
        return f"({self._types(statement.operands)}) -> {results}"

    def _types(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self._type, values))

    def _type(self, value: Value) -> str:
        return tensor_type([*map(self._written, value.shape)], value.dtype)

    def _axis(self, axis: Axis) -> str:
        dimension = Extent(Polynomial.of(self._signature.dimensions[axis.name]))
        return self._extent(axis.factor * dimension + axis.offset)

    def _extent(self, size: Size) -> str:
        """An expression that happens to spell a dimension's name is told from it by brackets."""
        if not isinstance(size, Extent):
            return ""
        is_ambiguous = size.text in self._signature.dimensions.keys() - {
            each.name for each in size.dimensions
        }
        return f"({size.text})" if is_ambiguous else size.text


def _operands_and_clauses(statement: Statement) -> Iterator[str]:
    operands, clauses = statement.operands, dict(statement.attributes)
    if statement.op in _LEADING:
        yield literal(clauses.pop(_LEADING[statement.op]))
    with_roles = {item.index for item in clauses.values() if isinstance(item, OperandAt)}
    if statement.op == "contract":
        maps = clauses.pop("lhs_map"), clauses.pop("rhs_map")
        yield ", ".join(f"{value.name} by {literal(by)}" for value, by in zip(operands, maps, strict=True))
    elif statement.op == "gradient":
        yield f"{operands[0].name} wrt {_names(operands[1:])}"
    elif statement.op == "custom_gradient":
        count = len(statement.results)
        yield f"{_names(operands[:count])} of {_names(operands[count:])}"
    elif operands:
        yield _names([value for index, value in enumerate(operands) if index not in with_roles])
    for keyword, item in clauses.items():
        yield keyword
        if item is not True:
            yield operands[item.index].name if isinstance(item, OperandAt) else literal(item)


def _location(statement: Statement) -> str:
    if statement.checkpoint is not None:
        return f" loc(fused<{{net.checkpoint = {statement.checkpoint}}}>[{string(statement.location)}])"
    return f" loc({string(statement.location)})" if statement.location else ""


def _names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def _dims(extents: Iterable[str]) -> str:
    return f"net.dims = [{', '.join(map(string, extents))}]"
