"""A module with `dynamic_shapes`, or a program that was exported with them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes, shape_at, sizes_of
from ferrule.dynamic.family import Family, Survey, default_most
from ferrule.errors import InputError, ModelError
from ferrule.from_torch.calling import example_call
from ferrule.from_torch.guards import SymbolicTrace, expression, tensors_of, traced_inputs
from ferrule.from_torch.importer import import_traced
from ferrule.from_torch.notation import Declared, finite, read_notation
from ferrule.from_torch.program import Arguments, tracing
from ferrule.from_torch.tensors import memory_order
from ferrule.imported import Imported
from ferrule.net.function import Ranges

Axes = Sequence[Mapping[int, Declared]]


@dataclass(frozen=True)
class _TorchFamily(Family):
    module: nn.Module
    examples: Arguments

    def translate(self, sizes: Sizes) -> Imported:
        return import_traced(self.module, self._examples_at(sizes))

    def survey(self, sizes: Sizes, ranges: Ranges) -> Survey:
        axes = [
            [index for index, axis in enumerate(pattern) if isinstance(axis, Axis) and axis.name in ranges]
            for pattern in self.patterns
        ]
        return SymbolicTrace(self.module, self._examples_at(sizes), axes).judge(self.patterns, ranges)

    def snapshot(self) -> Family:
        try:
            with tracing():
                return replace(self, module=copy.deepcopy(self.module))
        except ModelError as error:
            raise ModelError(f"a model with variants must allow copy.deepcopy: {error.__cause__}") from error

    def _examples_at(self, sizes: Sizes) -> Arguments:
        return _resized(self.examples, [shape_at(pattern, sizes) for pattern in self.patterns])


def import_family(
    model: nn.Module | ExportedProgram,
    example_inputs: Any,
    dynamic_shapes: Any,
    keywords: Mapping[str, Any] | None = None,
) -> Family | None:
    """None if no axis of any input varies."""
    examples = example_call(model, example_inputs, keywords)
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise InputError("an ExportedProgram has the dynamic shapes that it was exported with")
        axes, examples = _axes_of_program(model), examples or model.example_inputs
        if not (any(axes) and examples):
            return None
        with tracing():
            module = model.module()
        return _family(module, examples, axes)
    if dynamic_shapes is None or examples is None:
        return None
    axes = read_notation(model, examples, dynamic_shapes)
    return _family(model, examples, axes) if any(axes) else None


def _axes_of_program(program: ExportedProgram) -> Axes:
    inputs = {name: [expression(size) for size in x.shape] for name, x in traced_inputs(program).items()}
    names, axes = _names_of_symbols(inputs), []
    for name, shape in inputs.items():
        declared = {}
        for index, extent in enumerate(shape):
            if extent.is_Integer:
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
            if extent.is_Symbol:
                names.setdefault(extent, f"{name}.{index}")
    return names


def _family(module: nn.Module, examples: Arguments, axes: Axes) -> Family:
    shapes = [tuple(tensor.shape) for tensor in tensors_of(examples)]
    if len(shapes) != len(axes) or any(i >= len(s) for s, own in zip(shapes, axes, strict=True) for i in own):
        raise InputError("the example inputs do not fit the program")
    # The tracer fixes an axis of size 1.
    grown = [
        tuple(_grown(extent, own.get(index)) for index, extent in enumerate(shape))
        for shape, own in zip(shapes, axes, strict=True)
    ]
    trace = SymbolicTrace(module, _resized(examples, grown), [list(own) for own in axes])
    patterns = _patterns(trace, shapes, axes)
    sizes = sizes_of(patterns, dict(zip(patterns, shapes, strict=True)))
    dimensions = {name: _dimension(name, size, trace, patterns, axes) for name, size in sizes.items()}
    return _TorchFamily(dimensions, list(patterns.values()), module, examples)


def _grown(extent: int, declared: Declared | None) -> int:
    return extent if declared is None else max(extent, 2, declared.axis.extent(2) if declared.axis else 2)


def _patterns(trace: SymbolicTrace, shapes: Sequence[Sequence[int]], axes: Axes) -> dict[str, Pattern]:
    names = _names_of_symbols(trace.shapes)
    for traced, own in zip(trace.shapes.values(), axes, strict=True):
        names |= {traced[i]: d.axis.name for i, d in own.items() if d.axis and traced[i].is_Symbol}
    return {
        name: tuple(
            own[i].axis or Axis(names.get(traced[i], f"{name}.{i}")) if i in own else extent
            for i, extent in enumerate(shape)
        )
        for (name, traced), shape, own in zip(trace.shapes.items(), shapes, axes, strict=True)
    }


def _dimension(
    name: str, size: int, trace: SymbolicTrace, patterns: Mapping[str, Pattern], axes: Axes
) -> Dimension:
    """Without a declared largest size, the default is lowered to any that the trace found."""
    least, declared_most, found_most = 1, [], [default_most(size)]
    for traced, pattern, own in zip(trace.shapes.values(), patterns.values(), axes, strict=True):
        for index, declared in own.items():
            if isinstance(axis := pattern[index], Axis) and axis.name == name:
                least = max(least, declared.least or 1)
                declared_most += [declared.most] if declared.most else []
                bounds = trace.ranges.get(traced[index]) if axis == Axis(name) else None
                found_most += [most] if bounds and (most := finite(bounds.upper)) else []
    dimension = Dimension(name, least, min(declared_most or found_most), size)
    dimension.check(size)
    return dimension


def _resized(examples: Arguments, shapes: Sequence[Sequence[int]]) -> Arguments:
    """Tracing reads no element, so these are never written, and large ones take no memory on the host."""
    remaining = iter(shapes)

    def resized(tensor: Tensor) -> Tensor:
        shape, order = next(remaining), memory_order(tensor) or tuple(range(tensor.ndim))
        stored = torch.empty([shape[axis] for axis in order], dtype=tensor.dtype, device=tensor.device)
        return stored.permute([order.index(axis) for axis in range(tensor.ndim)]).detach()

    result: Arguments = pytree.tree_map_only(Tensor, resized, examples)
    return result
