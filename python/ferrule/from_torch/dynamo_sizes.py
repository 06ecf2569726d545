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
    return node.meta.get("example_value") if isinstance(node, fx.Node) else None


def is_size(traced: object) -> bool:
    return isinstance(traced, torch.SymInt) and not free_unbacked_symbols(traced)


def is_data(argument: object) -> bool:
    """False for a size, an empty tensor, and a Python float, which Dynamo wraps once it has varied."""
    if not isinstance(argument, Tensor) or argument.numel() == 0:
        return False
    is_number = argument.dtype is torch.float64 and argument.dim() == 0 and argument.is_cpu
    return argument.requires_grad or not is_number


class DynamoSizes:
    """Each symbolic extent of a tensor among the arguments is a dimension."""

    def __init__(self, graph: fx.Graph) -> None:
        self._arguments = graph.find_nodes(op="placeholder")
        self._tensors = [
            x for x in pytree.tree_leaves([*map(traced_value, graph.nodes)]) if isinstance(x, Tensor)
        ]
        # By a dimension's name: the place of an argument that has it, its axis, and its symbolic size.
        self._axes: dict[str, tuple[int, int, Any]] = {}
        self._names: dict[Any, str] = {}
        for index, x in enumerate(map(traced_value, self._arguments)):
            if isinstance(x, Tensor) and all(map(expression_of, x.shape)):
                for axis, size in enumerate(x.shape):
                    if _is_symbolic(size):
                        name = self._names.setdefault(expression_of(size), f"size{len(self._names)}")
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
            if _is_symbolic(traced) and (name := self._names.get(traced.node.expr, "")) in varying:
                index, axis, _ = self._axes[name]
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
        pairs = zip(map(traced_value, self._arguments), arguments, strict=True)
        return tuple(
            [dims.get(expression_of(size)) for size in traced.shape] for traced, x in pairs if is_data(x)
        )

    def _symbols(self, arguments: Sequence[Any]) -> dict[Any, int]:
        def numbers(x: Any) -> Sequence[Any]:
            return (*x.shape, *x.stride(), x.storage_offset()) if isinstance(x, Tensor) else [x]

        return {
            traced.node.expr: given
            for node, argument in zip(self._arguments, arguments, strict=True)
            for traced, given in zip(numbers(traced_value(node)), numbers(argument), strict=False)
            if _is_symbolic(traced)
        }

    def _ends(self, arguments: Sequence[Any], varying: Sizes) -> dict[str, int]:
        present = self._symbols(arguments)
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


def _at(size: Any, values: Mapping[Any, int]) -> int:
    """A size that depends on the data counts as 1."""
    found = size if isinstance(size, int) else size.xreplace(values)
    return 1 if getattr(found, "free_symbols", None) else int(found)
