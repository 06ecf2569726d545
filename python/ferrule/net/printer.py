"""Writes a function in the custom syntax of the `net` dialect. Nothing else writes ops as text."""

from collections.abc import Iterator, Sequence

from ferrule.net.attributes import OperandAt
from ferrule.net.statement import Region, Signature, Statement
from ferrule.net.syntax import literal, string
from ferrule.net.value import Value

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
_VARIADIC = ("gradient", "loop")


def print_function(signature: Signature, body: Region) -> str:
    arguments = ", ".join(
        f"{value.name}: {value.type} {{net.name = {string(name)}{f', {_dims(value)}' if value.dims else ''}}}"
        for name, value in zip(signature.inputs, body.arguments, strict=True)
    )
    roles = [f"net.name = {string(name)}" for name in signature.outputs]
    roles += [f"net.updates = {string(name)}" for name in signature.updates]
    results = ", ".join(f"{value.type} {{{role}}}" for value, role in zip(body.yielded, roles, strict=True))
    ranges = ", ".join(f"{string(name)} = {list(ends)}" for name, ends in signature.ranges.items())
    attributes = f" attributes {{net.ranges = {{{ranges}}}}}" if ranges else ""
    head = [f"func.func @main({arguments})", f"    -> ({results}){attributes} {{"]
    return "\n".join([*head, *_block(body, "return", "  "), "}", ""])


def _block(region: Region, terminator: str, indent: str) -> Iterator[str]:
    for statement in region.statements:
        head = f"{indent}{_names(statement.results)} = {_op(statement)} : {_op_type(statement)}"
        location = f" loc({string(statement.location)})" if statement.location else ""
        if (inner := statement.region) is None:
            yield head + location
            continue
        yield f"{head} {{"
        yield f"{indent}^bb0({', '.join(f'{value.name}: {value.type}' for value in inner.arguments)}):"
        yield from _block(inner, "net.yield", indent + "  ")
        yield f"{indent}}}{location}"
    yield f"{indent}{terminator} {_names(region.yielded)} : {_types(region.yielded)}"


def _op(statement: Statement) -> str:
    """The op's name, operands and attributes."""
    words = [f"net.{statement.op}", *_operands_and_clauses(statement)]
    # A loop's results have the dimensions of its operands.
    if statement.results[0].dims and not statement.region:
        words.insert(1 if statement.op == "constant" else len(words), f"{{{_dims(statement.results[0])}}}")
    return " ".join(words)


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
    elif operands:
        yield _names([value for index, value in enumerate(operands) if index not in with_roles])
    for keyword, item in clauses.items():
        yield keyword
        if item is not True:
            yield operands[item.index].name if isinstance(item, OperandAt) else literal(item)


def _op_type(statement: Statement) -> str:
    results = _types(statement.results)
    if statement.is_unary or not (statement.operands or statement.region):
        return results
    return f"({_types(statement.operands)}) -> {f'({results})' if statement.op in _VARIADIC else results}"


def _names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def _dims(value: Value) -> str:
    return f"net.dims = [{', '.join(map(string, value.dims))}]"
