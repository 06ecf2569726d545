"""Answers a traced model that reads a tensor which follows from constants alone, as in `if mask.all():`.

Traced tensors have no elements. So each call is noted, and those that led to the tensor are made again on
real ones. A weight is no constant, since `set_weights` may replace it, and nor is a buffer that is written.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch._C._functorch import is_functorch_wrapped_tensor
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ferrule.from_torch.in_place import written_by
from ferrule.from_torch.quantized_modules import switch_names
from ferrule.from_torch.scalar_indices import is_scalar_index
from ferrule.from_torch.sharing import find_owner
from ferrule.from_torch.tensors import tensors_of

# Their results are Python's values, or have a shape that follows from the elements.
_READS = {"__bool__", "__float__", "__index__", "__int__", "is_nonzero", "item", "tolist"}
_READS |= {"__contains__", "allclose", "equal", "argwhere", "nonzero", "unique"}
# These take only the shape and type of their first argument.
_LIKE = {"full_like", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"}
_Result = TypeVar("_Result")
_SYMBOLS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class _UnknownError(Exception):
    """The tensor depends on an input, a weight, a random number or the iteration of a loop."""


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, dict[str, Any]]
    results: list[Tensor]
    written: list[Tensor]

    @property
    def is_like(self) -> bool:
        return getattr(self.function, "__name__", "") in _LIKE and bool(self.arguments[0])

    @property
    def sources(self) -> list[Tensor]:
        args, kwargs = self.arguments
        return tensors_of((args[self.is_like :], kwargs))


def with_known_values(
    module: nn.Module, trace: Callable[["KnownValues"], _Result], *, is_training: bool
) -> _Result:
    """Traces again if a buffer that was taken for a constant is written. In training, any may change."""
    changing = {name for name, _ in module.named_buffers(remove_duplicate=False) if is_training}
    while True:
        known = KnownValues(module, changing)
        try:
            result = trace(known)
        except Exception:  # A wrong answer may have led the model astray.
            if not known.mistaken():
                raise
        if not known.mistaken():
            return result
        changing |= known.mistaken()


class KnownValues(TorchFunctionMode):
    def __init__(self, module: nn.Module, changing: Collection[str]) -> None:
        """Make it before the tracer replaces the module's tensors."""
        super().__init__()
        # The memory of the buffers that an answer has relied on, by their names, and all that was written.
        self.consulted: dict[str, Hashable] = {}
        self._written: set[Hashable] = set()
        self._module, self._calls = module, list[_Call]()
        state = module.state_dict(keep_vars=True)
        self._weights = {
            name: x for name, x in state.items() if isinstance(x, Tensor) and not nn.parameter.is_lazy(x)
        }
        for name in switch_names(module):
            self._weights.pop(name, None)
        buffers = dict(module.named_buffers(remove_duplicate=False))
        self._weights |= {name: buffers[name] for name in changing}
        self._buffers = {name: x for name, x in buffers.items() if name not in self._weights}

    def mistaken(self) -> set[str]:
        return {name for name, memory in self.consulted.items() if memory in self._written}

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            args = (args[0], self._with_numbers(args[1]), *args[2:])
        arguments = args, kwargs or {}
        if (name := getattr(function, "__name__", "")) in _READS:
            try:
                return self._evaluate(_Call(function, arguments, [], []))
            except _UnknownError:
                pass
        # A batch norm changes its running statistics without counting that.
        versions = [(x, None if "batch_norm" in name else _version(x)) for x in tensors_of(arguments)]
        result = function(*args, **(kwargs or {}))
        written = [x for x, version in versions if version is None or version != _version(x)]
        self._written.update(_memory(x) for x, version in versions if version not in (None, _version(x)))
        self._written.update(map(_memory, written_by(function, *arguments)))
        if (results := tensors_of(result)) or written:
            self._calls.append(
                _Call(function, pytree.tree_map_only(np.ndarray, np.copy, arguments), results, written)
            )
        return result

    def _with_numbers(self, index: Any) -> Any:
        """PyTorch reads an index that is a scalar tensor, without a call that shows here."""
        if isinstance(index, tuple):
            return tuple(map(self._with_numbers, index))
        if is_scalar_index(index):
            with contextlib.suppress(_UnknownError):
                return self._evaluate(_Call(Tensor.item, ((index,), {}), [], []))
        return index

    def _evaluate(self, read: _Call) -> Any:
        with torch._C.DisableTorchFunction():
            calls = self._leading_to(read)
            originals, consulted = self._originals(calls)
            # This fixes any dynamic size that the answer depends on.
            arguments = [pytree.tree_map(_without_symbols, call.arguments) for call in calls]
            shapes = [[*map(int, call.arguments[0][0].shape)] if call.is_like else None for call in calls]
            with _disable_current_modes(), torch.no_grad(), _Deterministic():  # type: ignore[no-untyped-call]
                real = {key: x.clone() for key, x in originals.items()}
                for call, (args, kwargs), shape in zip(calls, arguments, shapes, strict=True):
                    like = (
                        []
                        if shape is None
                        else [torch.empty(shape, dtype=args[0].dtype, device=args[0].device)]
                    )
                    rest, named = pytree.tree_map_only(
                        Tensor, lambda x: real[id(x)], (args[len(like) :], kwargs)
                    )
                    result = call.function(*like, *rest, **named)
                    for traced, made in zip(call.results, tensors_of(result), strict=False):
                        if made.dtype != traced.dtype:  # As under an autocast that has ended.
                            raise _UnknownError
                        real[id(traced)] = made
        self.consulted |= consulted
        return result

    def _leading_to(self, read: _Call) -> list[_Call]:
        """The calls that made or changed the memory which it reads, in order, and then itself."""
        calls, memory = [read], {*map(_memory, read.sources)}
        for call in reversed(self._calls):
            if not memory.isdisjoint(map(_memory, (*call.results, *call.written))):
                calls.append(call)
                memory.update(map(_memory, call.sources))
        return calls[::-1]

    def _originals(self, calls: list[_Call]) -> tuple[dict[int, Tensor], dict[str, Hashable]]:
        """The real tensors that the calls start from, by the `id` of their stand-ins; and the buffers."""
        buffers = [
            each for each in self._module.named_buffers(remove_duplicate=False) if each[0] in self._buffers
        ]
        stand_ins = {id(x): self._buffers[name] for name, x in buffers}
        originals, made = dict[int, Tensor](), set[int]()
        for call in calls:
            symbols = [leaf for leaf in pytree.tree_leaves(call.arguments) if type(leaf) in _SYMBOLS]
            is_opaque = getattr(call.function, "namespace", "aten") != "aten"
            if is_opaque or free_unbacked_symbols([*symbols, *call.results]):
                raise _UnknownError
            for x in call.sources:
                if id(x) not in made:
                    original = originals[id(x)] = stand_ins.get(id(x), x)
                    if is_fake(original) or original.is_meta or find_owner(original, self._weights):
                        raise _UnknownError
            made.update(map(id, call.results))
        return originals, {name: _memory(x) for name, x in buffers if id(x) in originals}


def _version(x: Tensor) -> int | None:
    """None for a tensor that does not count its changes."""
    with torch._C.DisableTorchFunction():
        return None if nn.parameter.is_lazy(x) or x.is_inference() else int(x._version)


def _memory(x: Tensor) -> Hashable:
    has_storage = not (nn.parameter.is_lazy(x) or is_functorch_wrapped_tensor(x)) and torch._C._has_storage(x)
    return StorageWeakRef(x.untyped_storage()).cdata if has_storage else id(x)


def _without_symbols(leaf: Any) -> Any:
    return _SYMBOLS[type(leaf)](leaf) if type(leaf) in _SYMBOLS else leaf


class _Deterministic(TorchDispatchMode):
    """Stops at an op that draws random numbers, or that is not PyTorch's own."""

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in op.tags or op.namespace not in ("aten", "prims"):
            raise _UnknownError
        return op(*args, **(kwargs or {}))
