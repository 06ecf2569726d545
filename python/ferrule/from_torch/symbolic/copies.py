"""Notices a model that could tell whether `contiguous()` or `reshape` has copied, which depends on sizes.

It can by a later write to the operand or the result, or by comparing the two with `is`.
"""

import dis
import functools
import itertools
import math
import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import sympy  # type: ignore[import-untyped, unused-ignore]
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode

from ferrule.from_torch.lineage import storage_of
from ferrule.from_torch.lines import frames_of_model
from ferrule.from_torch.symbolic.expressions import expression_of
from ferrule.from_torch.symbolic.symbols import Symbols
from ferrule.from_torch.tensors import tensors_of
from ferrule.loops.writes import written_arguments

_RESHAPES = (
    *(Tensor.reshape, Tensor.reshape_as, Tensor.flatten, Tensor.ravel),
    *(torch.reshape, torch.flatten, torch.ravel),
)


class WatchingCopies(TorchFunctionMode):
    def __init__(self, symbols: Symbols) -> None:
        super().__init__()
        self._symbols = symbols
        # For each storage, what the trace comes to rely on if it is written.
        self._upon_write: dict[Any, list[Callable[[], None]]] = defaultdict(list)

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs := kwargs or {}))
        form = kwargs.get("memory_format")
        if function in _RESHAPES or function is Tensor.contiguous or (function is Tensor.to and form):
            with torch._C.DisableTorchFunction():  # Other modes would take these questions for the model's.
                self._watch(function, args[0] if args else kwargs["input"], result, form)
        return result

    def _watch(self, function: object, x: Tensor, result: Tensor, form: torch.memory_format | None) -> None:
        shape, strides, new_shape = x.shape, x.stride(), result.shape

        def rely() -> None:
            if function in _RESHAPES:
                self._symbols.rely_on(_is_view(shape, strides, new_shape))
            elif function is Tensor.contiguous and form in (None, torch.contiguous_format):
                self._symbols.rely_on(_is_dense(shape, strides))
            else:
                self._symbols.rely_on_layouts()

        for each in x, result:
            self._upon_write[storage_of(each)].append(rely)
        caller = None if function in _RESHAPES else next(frames_of_model(sys._getframe()), None)
        if caller and _compares_identities(caller.f_code):
            rely()

    def note_writes(self, op: Any, args: Any, kwargs: Any) -> None:
        if isinstance(op, OpOverload) and torch.Tag.inplace_view not in op.tags:
            for written in tensors_of(written_arguments(op, args, kwargs)):
                for rely in self._upon_write.pop(storage_of(written), ()):
                    rely()


def _is_view(shape: Sequence[Any], strides: Sequence[Any], new_shape: Sequence[Any]) -> Any:
    """Each axis must go on where the next one ends, unless the new shape parts them too.

    Axes of one element do not count, so the next one may be any later one.
    """
    sizes, steps, new_sizes = (
        [sympy.sympify(expression_of(each)) for each in numbers] for numbers in (shape, strides, new_shape)
    )
    partings = list(itertools.accumulate(new_sizes, operator.mul))
    return sympy.And(
        *(
            sympy.Or(
                sympy.Eq(steps[i], sizes[j] * steps[j]),
                *(sympy.Eq(sizes[end], 1) for end in (i, j)),
                *(sympy.Ne(between, 1) for between in sizes[i + 1 : j]),
                *(sympy.Eq(math.prod(sizes[: i + 1]), parting) for parting in partings),
            )
            for i, j in itertools.combinations(range(len(sizes)), 2)
        )
    )


def _is_dense(shape: Sequence[Any], strides: Sequence[Any]) -> Any:
    """Whether it could be flattened, even with a further axis of pairs of half elements."""
    return _is_view([*shape, 2], [*(2 * stride for stride in strides), 1], [])


@functools.cache
def _compares_identities(code: CodeType) -> bool:
    """Whether it has an `id`, or an `is` with no constant on its right."""
    pairs = itertools.pairwise(each.opname for each in dis.get_instructions(code))
    return "id" in code.co_names or any(op == "IS_OP" and before != "LOAD_CONST" for before, op in pairs)
