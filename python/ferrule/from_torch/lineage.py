"""Names each traced tensor by how it was computed, so that two calls of a model can be compared."""

import ctypes
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ferrule.from_torch.tensors import tensors_of
from ferrule.loops.writes import written_arguments


@dataclass(frozen=True)
class _Origin:
    digest: bytes
    # The call whose inputs or random numbers went into it, if any did.
    call: int | None = None


class Lineage(TorchDispatchMode):
    """Tensors get equal names if they are the same function of the present call's inputs."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._call = 0
        # The tensors are kept, so that no other gets their `id`.
        self._origins: dict[int, tuple[Tensor, _Origin]] = {}
        self._writes: dict[StorageWeakRef, _Origin] = {}

    def start_call(self, inputs: Iterable[Tensor], weights: Iterable[Tensor]) -> None:
        """The graph itself shows any change to the weights, so earlier ones are forgotten."""
        self._call += 1
        self._origins = {key: each for key, each in self._origins.items() if not is_borrowed(each[0])}
        for role, tensors, call in ("weight", weights, None), ("input", inputs, self._call):
            for number, tensor in enumerate(tensors):
                self._origins[id(tensor)] = tensor, _Origin(_digest(role, number), call)
                self._writes.pop(storage_of(tensor), None)

    def name(self, value: Any) -> bytes:
        """Of a tensor, or of any structure of tensors and other values."""
        return self._origin_of(value).digest

    def last_write(self, tensor: Tensor) -> object:
        """It changes with each write to the tensor's memory."""
        return self._writes.get(storage_of(tensor))

    def depends_on_call(self, value: Any) -> bool:
        return isinstance(value, Tensor) and self._origin_of(value).call is not None

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, is_op = kwargs or {}, isinstance(op, OpOverload)
        operands = self._origin_of((args, kwargs))
        draws = is_op and torch.Tag.nondeterministic_seeded in op.tags
        origin = _Origin(_digest(str(op), operands.digest), self._call if draws else operands.call)
        result = op(*args, **kwargs)
        written = tensors_of(written_arguments(op, args, kwargs)) if is_op else []
        self._writes.update((storage_of(tensor), origin) for tensor in written)
        for number, tensor in enumerate(tensors_of(result)):
            self._origins.setdefault(
                id(tensor), (tensor, _Origin(_digest(origin.digest, number), origin.call))
            )
        return result

    def _origin_of(self, value: Any) -> _Origin:
        parts: list[object] = []
        call = None
        for leaf in pytree.tree_leaves(value):
            if not isinstance(leaf, Tensor):
                is_plain = isinstance(leaf, int | float | complex | str | torch.dtype)
                parts.append(leaf if is_plain else type(leaf))
                continue
            if id(leaf) not in self._origins:
                self._origins[id(leaf)] = leaf, _Origin(_identify(leaf))
            for origin in filter(None, (self._origins[id(leaf)][1], self._writes.get(storage_of(leaf)))):
                parts.append((origin.digest, origin.call not in (None, self._call)))
                call = call if origin.call is None else self._call
        return _Origin(_digest(parts), call)


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def storage_of(tensor: Tensor) -> Any:
    return StorageWeakRef(tensor.untyped_storage()) if tensor.layout is torch.strided else id(tensor)


def is_borrowed(tensor: Tensor) -> bool:
    """Whether its memory is another's, such as a NumPy array's, and so may change with no op."""
    return (
        type(tensor) is Tensor and tensor.layout is torch.strided and not tensor.untyped_storage().resizable()
    )


def _identify(tensor: Tensor) -> bytes:
    """A tensor that no op has made. `torch.tensor` gives a new one in each call, so its elements count."""
    if type(tensor) is not Tensor or tensor.is_meta or tensor.layout is not torch.strided:
        return _digest(id(tensor))
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        storage = tensor.untyped_storage().cpu()
    elements = hashlib.blake2b(ctypes.string_at(storage.data_ptr(), storage.nbytes())).digest()
    return _digest(elements, tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())
