"""Saved tensors with an axis that is a product of dynamic sizes, as `batch * length` is for a linear layer.

A model's dimensions vary independently, so it takes such a tensor with an axis for each factor.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.backend.editing import at_start
from ferrule.from_torch.dynamo_sizes import is_size, traced_value
from ferrule.from_torch.symbolic.expressions import expression_of


@dataclass(frozen=True)
class FoldedAxis:
    argument: int
    axis: int
    # The places of the arguments that are its factors, and what is left of it.
    factors: list[int]
    rest: int

    def unfold(self, arguments: list[Any]) -> None:
        sizes = [*(arguments[place] for place in self.factors), self.rest]
        arguments[self.argument] = arguments[self.argument].unflatten(self.axis, sizes)


def unfold_axes(graph: fx.Graph) -> list[FoldedAxis]:
    """Makes the graph take its arguments as they are once each of the results has unfolded them."""
    nodes = graph.find_nodes(op="placeholder")
    traced = [*map(traced_value, nodes)]
    places = {expression_of(x): place for place, x in enumerate(traced) if is_size(x)}
    # Factors in the order in which tensors have them as axes make the later views plain.
    tensors = [x for x in pytree.tree_leaves([*map(traced_value, graph.nodes)]) if isinstance(x, Tensor)]
    shapes = sorted(([*map(expression_of, x.shape)] for x in tensors), key=lambda s: -len(places.keys() & s))
    order = [each for each in dict.fromkeys(size for shape in shapes for size in shape) if each in places]

    folded = []
    for place, node in enumerate(nodes):
        for axis in reversed(range(traced[place].ndim if isinstance(traced[place], Tensor) else 0)):
            if not is_size(size := traced[place].shape[axis]):
                continue
            rest, factors = expression_of(size).as_coeff_mul()
            if len(factors) > 1 and rest.is_Integer and all(each in order for each in factors):
                own = [places[each] for each in order if each in factors]
                folded.append(FoldedAxis(place, axis, own, int(rest)))
                _fold_inside(graph, node, axis, axis + len(own))
                folded[-1].unfold(traced)
                node.meta["val"] = traced[place]
    return folded


def _fold_inside(graph: fx.Graph, argument: fx.Node, first: int, last: int) -> None:
    with at_start(graph):
        folded = graph.call_method("flatten", (argument, first, last))
    argument.replace_all_uses_with(folded, lambda user: user is not folded, propagate_meta=True)
