"""A module with `dynamic_shapes`, or a program that was exported with them."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes, sizes_of
from ferrule.errors import InputError, ModelError
from ferrule.from_torch.calling import example_call
from ferrule.from_torch.hidden_state import with_hidden_state
from ferrule.from_torch.importer import import_program
from ferrule.from_torch.notation import Declared, finite, read_notation
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.program import Arguments, export, functional_program, tracing
from ferrule.from_torch.symbolic.branches import Importer, import_branches, usual_sizes
from ferrule.from_torch.symbolic.expressions import expression_of
from ferrule.from_torch.symbolic.tracing import Subject, Trace
from ferrule.from_torch.tensors import tensors_of
from ferrule.net import Builder
from ferrule.translation.family import Family, default_most
from ferrule.translation.imported import Imported

Axes = Sequence[Mapping[int, Declared]]


@dataclass(frozen=True)
class _TorchFamily(Family):
    module: nn.Module
    examples: Arguments
    checks_indices: bool
    # The trace that found the dimensions, until a translation takes it.
    traces: list[Trace] = field(default_factory=list)

    def translate(self, fixed: Sizes) -> Imported:
        return with_hidden_state(self.module, self.examples, lambda: self._translate(fixed))

    def _translate(self, fixed: Sizes) -> Imported:
        def held(axis: int | Axis) -> int | Axis:
            return axis.extent(fixed[axis.name]) if isinstance(axis, Axis) and axis.name in fixed else axis

        subject = Subject(self.module, self.examples, [tuple(map(held, each)) for each in self.patterns])
        translate = functools.partial(import_program, checks_indices=self.checks_indices)
        if varying := {name: each for name, each in self.dimensions.items() if name not in fixed}:
            trace = self.traces.pop() if self.traces and not fixed else None
            return import_branches(subject, varying, trace, Importer(TRANSLATORS, translate))
        program = functional_program(self.module, subject.examples_at({}))
        return translate(program, self.module, self.examples, Builder(), patterns=subject.patterns)

    def snapshot(self) -> Family:
        try:
            with tracing():
                return replace(self, module=copy.deepcopy(self.module), traces=[])
        except ModelError as error:
            raise ModelError(f"a model with variants must allow copy.deepcopy: {error.__cause__}") from error


def import_family(
    model: nn.Module | ExportedProgram,
    example_inputs: Any,
    dynamic_shapes: Any,
    keywords: Mapping[str, Any] | None = None,
    *,
    checks_indices: bool = True,
) -> Family | None:
    """None if no axis of any input varies. Without `checks_indices`, the caller vouches for their range."""
    examples = example_call(model, example_inputs, keywords)
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise InputError("an ExportedProgram has the dynamic shapes that it was exported with")
        axes, examples = _axes_of_program(model), examples or model.example_inputs
        if not (any(axes) and examples):
            return None
        with tracing():
            module = model.module()
        return _family(module, examples, axes, checks_indices)
    if dynamic_shapes is None or examples is None:
        return None
    axes = read_notation(model, examples, dynamic_shapes)
    return _family(model, examples, axes, checks_indices) if any(axes) else None


def _traced_inputs(program: ExportedProgram) -> dict[str, Tensor]:
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    values = {node.name: node.meta.get("val") for spec, node in pairs if spec.kind is InputKind.USER_INPUT}
    return {name: value for name, value in values.items() if isinstance(value, Tensor)}


def _axes_of_program(program: ExportedProgram) -> Axes:
    inputs = {name: [*map(expression_of, x.shape)] for name, x in _traced_inputs(program).items()}
    names, axes = _names_of_symbols(inputs), []
    for name, shape in inputs.items():
        declared: dict[int, Declared] = {}
        for index, extent in enumerate(shape):
            if isinstance(extent, int) or extent.is_Integer:
                continue
            (symbol, *others), declared[index] = extent.free_symbols, Declared(Axis(f"{name}.{index}"))
            offset, factor = extent.subs(symbol, 0), extent.coeff(symbol)
            if not others and extent == factor * symbol + offset and symbol in program.range_constraints:
                bounds = program.range_constraints[symbol]
                axis = Axis(names.setdefault(symbol, f"{name}.{index}"), int(factor), int(offset))
                # A program whose sizes start at 2 takes 1 as well, in PyTorch too.
                least = int(bounds.lower) if bounds.lower > 2 else 1
                declared[index] = Declared(axis, least, finite(bounds.upper))
        axes.append(declared)
    return axes


def _names_of_symbols(shapes: Mapping[str, Sequence[Any]]) -> dict[Any, str]:
    """A symbol goes by `INPUT.AXIS`, for the first axis that has it."""
    names: dict[Any, str] = {}
    for name, shape in shapes.items():
        for index, extent in enumerate(shape):
            if not isinstance(extent, int) and extent.is_Symbol:
                names.setdefault(extent, f"{name}.{index}")
    return names


def _family(module: nn.Module, examples: Arguments, axes: Axes, checks_indices: bool) -> Family:
    shapes = [tuple(tensor.shape) for tensor in tensors_of(examples)]
    if len(shapes) != len(axes) or any(i >= len(s) for s, own in zip(shapes, axes, strict=True) for i in own):
        raise InputError("the example inputs do not fit the program")
    patterns = [
        tuple(own[i].axis or Axis(f"{number}.{i}") if i in own else extent for i, extent in enumerate(shape))
        for number, (shape, own) in enumerate(zip(shapes, axes, strict=True))
    ]
    family = _TorchFamily(_dimensions(patterns, shapes, axes), patterns, module, examples, checks_indices)
    return family if all(each.axis for own in axes for each in own.values()) else _tied(family, shapes, axes)


def _dimensions(
    patterns: Sequence[Pattern], shapes: Sequence[Sequence[int]], axes: Axes
) -> dict[str, Dimension]:
    numbers = [*map(str, range(len(shapes)))]
    sizes = sizes_of(dict(zip(numbers, patterns, strict=True)), dict(zip(numbers, shapes, strict=True)))
    declared = [
        (axis, each)
        for pattern, own in zip(patterns, axes, strict=True)
        for index, each in own.items()
        if isinstance(axis := pattern[index], Axis)
    ]
    dimensions = {}
    for name, size in sizes.items():
        own = [(axis, each) for axis, each in declared if axis.name == name]
        # No extent may be negative.
        least = max(max(each.least or 0, -(axis.offset // axis.factor)) for axis, each in own)
        most = min((each.most for _, each in own if each.most), default=default_most(size))
        dimensions[name] = Dimension(name, least, most, size)
        dimensions[name].check(size)
    return dimensions


def _tied(family: _TorchFamily, shapes: Sequence[Sequence[int]], axes: Axes) -> Family:
    """Axes without a name share a dimension if a trace compares them, and else go by `INPUT.AXIS`."""
    trace = Subject(family.module, family.examples, family.patterns).trace(usual_sizes(family.dimensions))
    program = (
        trace.program
        if isinstance(trace.program, ExportedProgram)
        else export(family.module, family.examples)
    )
    unnamed = {
        f"{number}.{index}": f"{name}.{index}"
        for number, (name, own) in enumerate(zip(_traced_inputs(program), axes, strict=True))
        for index, each in own.items()
        if not each.axis
    }
    names = {name: name for name in family.dimensions if name not in unnamed} | unnamed
    precedence = list(names.values())
    for pair in trace.symbols.equalities():
        kept, other = sorted((names[name] for name in pair), key=precedence.index)
        if other in unnamed.values() and len({family.sizes[name] for name in pair}) == 1:
            names = {old: kept if new == other else new for old, new in names.items()}
    patterns = [
        tuple(replace(axis, name=names[axis.name]) if isinstance(axis, Axis) else axis for axis in pattern)
        for pattern in family.patterns
    ]
    dimensions = _dimensions(patterns, shapes, axes)
    trace.symbols.rename(names)
    # A declared end may differ from the default one that the trace had.
    is_within = all(dimensions[names[name]].most <= each.most for name, each in family.dimensions.items())
    return replace(family, dimensions=dimensions, patterns=patterns, traces=[trace] if is_within else [])
