"""The symbolic sizes of a graph from Dynamo, and ranges for them.

Its symbols have no upper bound, while a compiled model reserves memory for its largest sizes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import Dim
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from ferrule.dimensions import Sizes
from ferrule.from_torch.notation import finite
from ferrule.from_torch.symbolic.expressions import expression_of

# Every range reaches twice the size at hand. Ranges then double in turn, within these limits.
_LARGEST_TENSOR_BYTES = 1 << 28
# These two allow for tensors that the graph does not show, such as the scores of attention.
_MOST_GROWTH = 256
_LONGEST_SPARE_RANGE = 1024


def traced_value(node: object) -> Any:
    """Dynamo and AOTAutograd note it under different keys."""
    return node.meta.get("example_value", node.meta.get("val")) if isinstance(node, fx.Node) else None


def is_size(traced: object) -> bool:
    return isinstance(traced, torch.SymInt) and not free_unbacked_symbols(traced)


def is_data(argument: object) -> bool:
    """False for a size, an empty tensor, and a Python float, which Dynamo wraps once it has varied."""
    if not isinstance(argument, Tensor) or argument.numel() == 0:
        return False
    is_number = argument.dtype is torch.float64 and argument.dim() == 0 and argument.is_cpu
    return argument.requires_grad or not is_number


class DynamoSizes:
    """Each symbolic extent of a tensor among the arguments is a dimension, or a linear function of one."""

    def __init__(self, graph: fx.Graph) -> None:
        self._arguments = graph.find_nodes(op="placeholder")
        self._tensors = [
            x for x in pytree.tree_leaves([*map(traced_value, graph.nodes)]) if isinstance(x, Tensor)
        ]
        # By a dimension's name: the place of an argument that has it, its axis, and its symbolic size.
        self._axes: dict[str, tuple[int, int, Any]] = {}
        self._names: dict[Any, str] = {}
        extents: list[tuple[int, int, Any]] = [
            (index, axis, size)
            for index, x in enumerate(map(traced_value, self._arguments))
            if isinstance(x, Tensor) and all(map(expression_of, x.shape))
            for axis, size in enumerate(x.shape)
            if _is_symbolic(size)
        ]
        # By an extent: the place of an argument that has it, and its axis.
        self._places = {size.node.expr: (index, axis) for index, axis, size in reversed(extents)}
        lines = {extent: _as_line(extent) for extent in self._places}
        self._linear = {extent: line for extent, line in lines.items() if line and line[0] in self._places}
        for index, axis, size in extents:
            if size.node.expr not in self._linear:
                name = self._names.setdefault(size.node.expr, f"size{len(self._names)}")
                self._axes.setdefault(name, (index, axis, size))

    @property
    def names(self) -> Sequence[str]:
        return list(self._axes)

    def of(self, arguments: Sequence[Any]) -> dict[str, int]:
        return {name: arguments[index].shape[axis] for name, (index, axis, _) in self._axes.items()}

    def evaluator(self, arguments: Sequence[Any]) -> Callable[[Any], int]:
        """Gives a number of the graph the value that it has in a call."""
        values = self._symbols(arguments)
        return lambda size: int(size.node.expr.xreplace(values)) if isinstance(size, torch.SymInt) else size

    def used_numbers(self, arguments: Sequence[Any]) -> list[int]:
        """The places of the arguments that are no data, but that the graph reads."""
        return [
            index
            for index, node in enumerate(self._arguments)
            if node.users and not is_data(arguments[index])
        ]

    def axes_of_numbers(self, arguments: Sequence[Any], varying: Sizes) -> dict[int, tuple[int, int]]:
        """For each argument that is the size of such a dimension: which tensor has it, and on which axis."""
        axes = {}
        for place, traced in enumerate(map(traced_value, self._arguments)):
            extent = traced.node.expr if _is_symbolic(traced) else None
            if self._names.get(self._linear[extent][0] if extent in self._linear else extent) in varying:
                index, axis = self._places[extent]
                axes[place] = sum(map(is_data, arguments[:index])), axis
        return axes

    def notation(self, arguments: Sequence[Any], varying: Sizes) -> tuple[Any, ...]:
        """The `dynamic_shapes` of the data, with ranges around the given sizes."""
        dims = {}
        for name, most in self._ends(arguments, varying).items():
            size = self._axes[name][2]
            known = size.node.shape_env.bound_sympy(size.node.expr)
            least = min(max(int(known.lower), 1) if known.lower > 0 else 1, varying[name])
            dims[size.node.expr] = Dim(
                name, min=least, max=max(min(most, finite(known.upper) or most), least + 1)
            )
        for extent, (symbol, factor, offset) in self._linear.items():
            if symbol in dims:
                dims[extent] = dims[symbol] * factor + offset
        pairs = zip(map(traced_value, self._arguments), arguments, strict=True)
        return tuple(
            [dims.get(expression_of(size)) for size in traced.shape] for traced, x in pairs if is_data(x)
        )

    def _symbols(self, arguments: Sequence[Any]) -> dict[Any, int]:
        """A tensor may have other strides than it was traced with, so those never speak for a size."""

        def sizes(x: Any) -> Sequence[Any]:
            return x.shape if isinstance(x, Tensor) else [x]

        def strides(x: Any) -> Sequence[Any]:
            return (*x.stride(), x.storage_offset()) if isinstance(x, Tensor) else []

        def bound(numbers: Callable[[Any], Sequence[Any]]) -> dict[Any, int]:
            return {
                traced.node.expr: given
                for node, argument in zip(self._arguments, arguments, strict=True)
                for traced, given in zip(numbers(traced_value(node)), numbers(argument), strict=False)
                if _is_symbolic(traced)
            }

        return {each: given for each, given in bound(strides).items() if each.is_Symbol} | bound(sizes)

    def _ends(self, arguments: Sequence[Any], varying: Sizes) -> dict[str, int]:
        present = {each: size for each, size in self._symbols(arguments).items() if each not in self._linear}
        tensors = {(tuple(map(expression_of, x.shape)), x.element_size()) for x in self._tensors}

        def fits(ends: Mapping[str, int]) -> bool:
            values = present | {self._axes[name][2].node.expr: most for name, most in ends.items()}
            growth = math.prod(most / varying[name] for name, most in ends.items())
            sizes = (width * math.prod(_at(size, values) for size in shape) for shape, width in tensors)
            return growth <= _MOST_GROWTH and max(sizes) <= _LARGEST_TENSOR_BYTES

        ends, growing = {name: 2 * size for name, size in varying.items()}, list(varying)
        while growing:
            name = growing.pop(0)
            if 2 * ends[name] <= _LONGEST_SPARE_RANGE and fits(larger := ends | {name: 2 * ends[name]}):
                ends = larger
                growing.append(name)
        return ends


def _is_symbolic(size: object) -> bool:
    return isinstance(size, torch.SymInt) and bool(size.node.expr.free_symbols)


def _as_line(extent: Any) -> tuple[Any, int, int] | None:
    """The symbol, the factor and the offset of an extent that grows with one symbol, and is not just that."""
    (symbol, *others), (offset, term) = extent.free_symbols, extent.as_coeff_Add()
    factor, rest = term.as_coeff_Mul()
    is_line = not others and rest == symbol != extent and factor.is_Integer and factor > 0 and offset >= 0
    return (symbol, int(factor), int(offset)) if is_line else None


def _at(size: Any, values: Mapping[Any, int]) -> int:
    """A size that depends on the data counts as 1."""
    found = size if isinstance(size, int) else size.xreplace(values)
    return 1 if getattr(found, "free_symbols", None) else int(found)
