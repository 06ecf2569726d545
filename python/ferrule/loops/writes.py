"""Refuses a traced body that changes an older tensor in place, as the graph would do so only once."""

from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ferrule.errors import ModelError


class OwnWritesOnly(TorchDispatchMode):
    supports_higher_order_operators = True  # They are refused later, along with all that has no translation.

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._own: set[StorageWeakRef] = set()

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, OpOverload) and not _storages(written_arguments(op, args, kwargs)) <= self._own:
            raise ModelError(
                f"the body of a loop changes a carried or an outer tensor in place, with {op}; "
                "carry that tensor, and return a new one such as its clone()"
            )
        result = op(*args, **kwargs)
        is_literal = (
            op is torch.ops.aten.lift_fresh.default
        )  # `torch.tensor` passes its new data through this.
        self._own |= _storages(result) - (set() if is_literal else _storages((args, kwargs)))
        return result


def written_arguments(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(op._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]


def _storages(values: Any) -> set[StorageWeakRef]:
    tensors = [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, Tensor)]
    return {StorageWeakRef(each.untyped_storage()) for each in tensors if each.layout is torch.strided}
