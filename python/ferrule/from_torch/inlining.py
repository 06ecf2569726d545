"""Traces a function of tensors into a graph of ATen ops, for a translation to take in."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._decomp import _core_aten_decompositions_post_autograd
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_torch.decompositions import DECOMPOSITIONS
from ferrule.from_torch.expansions import EXPANSIONS
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.program import TRACING
from ferrule.from_torch.quiet import quietly
from ferrule.from_torch.symbolic.expressions import Real
from ferrule.from_torch.symbolic.regions import Region
from ferrule.from_torch.symbolic.symbols import Symbols
from ferrule.from_torch.tensors import as_traced, torch_type
from ferrule.net import Builder, Extent, Size, Value
from ferrule.net.extent import dimensions_of, negation, product

_OPERANDS = (Value, Tensor, Extent)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    usual = {**_core_aten_decompositions_post_autograd(), **DECOMPOSITIONS}
    return {
        op: each for op, each in usual.items() if str(op) not in TRANSLATORS and str(op) not in EXPANSIONS
    }


class Inlined:
    """The graph of `function(*arguments)`. It is given a tensor on the host for each value or tensor."""

    def __init__(
        self,
        net: Builder,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        likes: Sequence[Tensor] = (),
    ) -> None:
        """With `likes`, those tensors have their strides and their devices instead."""
        leaves, structure = pytree.tree_flatten(list(arguments))
        leaves = [leaf.value(net) if isinstance(leaf, Real) else leaf for leaf in leaves]
        self._operands = [leaf for leaf in leaves if isinstance(leaf, _OPERANDS)]

        def on_tensors(*tensors: Tensor) -> list[Any]:
            remaining = iter(tensors)
            given = [next(remaining) if isinstance(leaf, _OPERANDS) else leaf for leaf in leaves]
            self._result = function(*pytree.tree_unflatten(given, structure))
            return [leaf for leaf in pytree.tree_leaves(self._result) if isinstance(leaf, Tensor)]

        sizes = [size for x in self._operands for size in ([x] if isinstance(x, Extent) else x.shape)]
        dimensions = dimensions_of(*sizes)
        symbols = Symbols(dimensions, lambda: None)
        with TRACING, quietly() if dimensions else contextlib.nullcontext():
            with FakeTensorMode(
                allow_non_fake_inputs=True, shape_env=ShapeEnv() if dimensions else None
            ) as mode:
                number = functools.partial(symbols.number, mode)
                tensors = [*map(_like, likes)] or [_stand_in(x, number) for x in self._operands]
            try:
                with torch.device("cpu"), torch.autocast("cpu", enabled=False):
                    self._module = make_fx(
                        on_tensors, _decompositions(), "symbolic" if dimensions else "fake"
                    )(*tensors)
            except (RuntimeError, TypeError) as error:
                raise ModelError(f"this variant is not supported: {error}") from error
        self.graph: fx.Graph = self._module.graph
        if dimensions:
            _restrict(net, symbols, Region(dimensions))

    def sources(self) -> dict[fx.Node, Value | Tensor | Extent]:
        """What each node stands for that is no op."""
        literals = {node: getattr(self._module, node.target) for node in self.graph.find_nodes(op="get_attr")}
        return dict(zip(self.graph.find_nodes(op="placeholder"), self._operands, strict=True)) | literals

    def result(self, lookup: Callable[[fx.Node], Any]) -> Any:
        """What the function returned, with the result of a node for each tensor."""
        nodes = iter(pytree.tree_leaves(self.graph.output_node().args))
        return pytree.tree_map_only(Tensor, lambda _: lookup(next(nodes)), self._result)


def _stand_in(operand: Value | Tensor | Extent, number: Callable[[Size], Any]) -> Any:
    if isinstance(operand, Extent):
        return number(operand)
    dtype = operand.dtype if isinstance(operand, Tensor) else torch_type(operand.dtype)
    return torch.empty([*map(number, operand.shape)], dtype=dtype, device="cpu")


def _like(traced: Tensor) -> Tensor:
    plain = as_traced(traced)
    return torch.empty_strided(plain.shape, plain.stride(), dtype=plain.dtype, device=traced.device)


def _restrict(net: Builder, symbols: Symbols, region: Region) -> None:
    """The graph must serve all the sizes at which the function works."""
    symbols.finish()
    review = symbols.review(region)
    for fork in review.forks:
        if not net.knows(elsewhere := negation(product(fork.region.conditions))):
            raise CannotVaryError(dimensions_of(elsewhere), f"it is computed otherwise where {fork.region}")
    for holds in review.region.conditions:
        net.assume(holds)
