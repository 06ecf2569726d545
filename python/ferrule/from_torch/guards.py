"""Traces with symbolic sizes, to learn what a model assumes of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped, unused-ignore]
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ferrule.dimensions import Axis, Pattern
from ferrule.dynamic.family import Survey
from ferrule.from_torch.program import Arguments, decomposed, export
from ferrule.from_torch.size_uses import uneven_uses
from ferrule.net.function import Ranges


def traced_inputs(program: ExportedProgram) -> dict[str, Tensor]:
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    values = {node.name: node.meta.get("val") for spec, node in pairs if spec.kind is InputKind.USER_INPUT}
    return {name: value for name, value in values.items() if isinstance(value, Tensor)}


def expression(size: int | torch.SymInt) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def tensors_of(examples: Arguments) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(examples) if isinstance(leaf, Tensor)]


class SymbolicTrace:
    """Each of `axes` is left to the tracer, which may tie it to others, bound it or fix it."""

    def __init__(self, module: nn.Module, examples: Arguments, axes: Sequence[Sequence[int]]) -> None:
        shapes: Any = ShapesCollection()
        for tensor, varying in zip(tensors_of(examples), axes, strict=True):
            shapes[tensor] = dict.fromkeys(varying, Dim.AUTO)
        self._program = program = export(module, examples, shapes)
        inputs = traced_inputs(program)
        self.shapes = {name: [expression(size) for size in x.shape] for name, x in inputs.items()}
        self.ranges = program.range_constraints
        self._conditions: list[Any] = []
        sizes: list[Any] = [size for x in inputs.values() for size in x.shape]
        if symbolic := [size for size in sizes if isinstance(size, torch.SymInt)]:
            known = symbolic[0].node.shape_env
            asserts = [each for group in known.deferred_runtime_asserts.values() for each in group]
            self._conditions = [known.replace(each.expr) for each in (*known.guards, *asserts)]

    def judge(self, patterns: Sequence[Pattern], ranges: Ranges) -> Survey:
        """A dimension is specialised unless the trace holds throughout its range, but for landmarks."""
        symbols = {name: sympy.Symbol(name, integer=True, positive=True) for name in ranges}
        pairs = [
            (traced, axis.extent(symbols[axis.name]))
            for shape, pattern in zip(self.shapes.values(), patterns, strict=True)
            for traced, axis in zip(shape, pattern, strict=True)
            if isinstance(axis, Axis) and axis.name in ranges
        ]
        meanings = {traced: declared for traced, declared in reversed(pairs) if traced.is_Symbol}
        conditions = [sympy.Eq(traced.xreplace(meanings), declared) for traced, declared in pairs]
        conditions += [sympy.sympify(each).xreplace(meanings) for each in self._conditions]
        bounds = {symbols[name]: ValueRanges(*pair) for name, pair in ranges.items()}
        survey = Survey()
        for condition in conditions:
            own = sorted(condition.free_symbols & bounds.keys(), key=str)
            if not own or _holds(condition, bounds):
                continue
            if len(own) == 1 and (sizes := _exceptions(condition, own[0], bounds)) is not None:
                survey.landmarks.setdefault(own[0].name, set()).update(sizes)
            else:
                survey.specialised |= {each.name: f"the trace holds only if {condition}" for each in own}
        if survey.specialised:
            return survey

        def is_polynomial(size: Any) -> bool:
            return bool(_without_extremes(size.xreplace(meanings), bounds).is_polynomial())

        for traced, reason in uneven_uses(decomposed(self._program), is_polynomial):
            for symbol in traced.xreplace(meanings).free_symbols & bounds.keys():
                survey.specialised.setdefault(symbol.name, reason)
        return survey


def _without_extremes(size: Any, ranges: Mapping[Any, Any]) -> Any:
    """Resolves each minimum and maximum that has one winner throughout the ranges."""

    def winner(extreme: Any) -> Any:
        beats = sympy.Le if type(extreme).__name__ == "Min" else sympy.Ge
        wins = (a for a in extreme.args if all(_holds(beats(a, b), ranges) for b in extreme.args))
        return next(wins, extreme)

    return size.replace(lambda part: type(part).__name__ in ("Min", "Max"), winner)


def _holds(condition: Any, ranges: Mapping[Any, Any]) -> bool:
    try:
        return bool(bound_sympy(condition, dict(ranges)).lower == sympy.true)
    except (AssertionError, AttributeError, KeyError, NotImplementedError, TypeError):
        return False  # PyTorch cannot bound every kind of expression.


def _exceptions(condition: Any, symbol: Any, ranges: Mapping[Any, Any]) -> set[int] | None:
    """The sizes at which the condition may fail, if it is clear that they are few."""
    if isinstance(condition, sympy.Ne) and condition.lhs == symbol and condition.rhs.is_Integer:
        return {int(condition.rhs)}
    least, most = ranges[symbol].lower, ranges[symbol].upper
    if least < most and _holds(condition, {symbol: ValueRanges(least, most - 1)}):
        return {int(most)}
    return None
