"""A call that changes views of tensors, as one that changes copies of them, which are then written back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch._higher_order_ops.auto_functionalize import get_mutable_args, read_view_information_from_args
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ferrule.from_torch.custom.invocation import BASES, is_tensor, op_of
from ferrule.from_torch.strided import as_strided, as_strided_scatter
from ferrule.net.shapes import require


class _Place(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int


def changes_views(node: fx.Node) -> bool:
    """The tracer names a changed tensor by the owner of its memory, and says what view of that it is."""
    if BASES not in node.kwargs or not isinstance(op := op_of(node), OpOverload):
        return False
    names, _ = get_mutable_args(op)
    return any(f"_{name}_{note}" in node.kwargs for name in names for note in ("size", "slice_dim"))


class ChangeOfViews:
    def __init__(self, node: fx.Node, number: Callable[[fx.Node], float]) -> None:
        self._op: Any = op_of(node)
        self._node, self._number = node, number
        self.tensors = [*filter(is_tensor, node.all_input_nodes)]
        _, owners, views = self._unpack([x.meta["val"] for x in self.tensors])
        require(not any(isinstance(view, list) for view in views.values()), "it changes a list of tensors")
        self._places = {name: _place_of(view, owners) for name, view in views.items() if view}
        for index, owner in enumerate(owners):
            places = [place for name, place in self._places.items() if views[name].base_index == index]
            require(_are_apart(places, owner.numel()), "it changes one tensor through two arguments")

    def run(self, *tensors: Tensor) -> list[Tensor]:
        """The results, and then each owner's new value. The tensors have the strides of the trace."""
        others, owners, views = self._unpack(tensors)
        copies: dict[str, Any] = dict.fromkeys(views)
        for name, place in self._places.items():
            view = as_strided(owners[views[name].base_index], *place)
            require(view is not NotImplemented, f"it changes '{name}', a view of a tensor that has gaps")
            copies[name] = view.clone()
        results = [y for y in pytree.tree_leaves(self._op(**others, **copies)) if y is not None]
        for name, place in self._places.items():
            index = views[name].base_index
            owners[index] = as_strided_scatter(owners[index], copies[name], *place)
        return [*results, *owners]

    def _unpack(self, tensors: Sequence[Tensor]) -> tuple[dict[str, Any], list[Tensor], dict[str, Any]]:
        """The arguments that are only read, the owners, and what view of those each other argument is."""
        known = dict(zip(self.tensors, tensors, strict=True))
        mapped = fx.map_arg(self._node.kwargs, lambda x: known[x] if x in known else self._number(x))
        given: dict[str, Any] = dict(mapped)
        owners = list(given.pop(BASES))
        return given, owners, read_view_information_from_args(*get_mutable_args(self._op), given, owners)


def _place_of(view: Any, owners: Sequence[Tensor]) -> _Place:
    traced = view.regenerate_view(owners)
    offset = traced.storage_offset() - owners[view.base_index].storage_offset()
    return _Place([*map(int, traced.shape)], [*map(int, traced.stride())], int(offset))


def _are_apart(places: Sequence[_Place], size: int) -> bool:
    if len(places) < 2:
        return True
    taken = torch.zeros(size, dtype=torch.bool, device="cpu")
    for place in places:
        if (part := taken.as_strided(*place)).any():
            return False
        part.fill_(True)
    return True
