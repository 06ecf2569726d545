"""Traces the functions that `torch.cond` and `torch.while_loop` are given as part of the model.

Left alone, those start Dynamo, within which our tracer cannot watch the model.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops import utils
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError
from ferrule.from_torch.control_flow.markers import ELSE, END_IF, END_WHILE, IF, WHILE
from ferrule.from_torch.control_flow.watching import watched
from ferrule.from_torch.patching import replaced
from ferrule.from_torch.symbolic.symbols import follows_from_sizes
from ferrule.loops.indexing import IndexingOnDevice
from ferrule.loops.writes import OwnWritesOnly
from ferrule.storage.tensors import type_name

_COND, _WHILE_LOOP = torch.ops.higher_order.cond, torch.ops.higher_order.while_loop
_TYPES_OF_NUMBERS = {
    bool | torch.SymBool: torch.bool,
    int | torch.SymInt: torch.int64,
    float | torch.SymFloat: torch.float32,
}


def has_control_flow(program: ExportedProgram) -> bool:
    """Such a program must be traced again, as its bodies are graphs of their own."""
    graphs = (each.graph for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule))
    return any(node.target in (_COND, _WHILE_LOOP) for graph in graphs for node in graph.nodes)


@contextlib.contextmanager
def marked_control_flow() -> Iterator[None]:
    def uncompiled(usual: Callable[..., Any], function: Any = None, **options: Any) -> Any:
        is_wrapper = getattr(function, "__module__", "").startswith("torch._higher_order_ops")
        return function if is_wrapper else usual(function, **options)

    with (
        replaced([(utils, "setup_compilation_env")], lambda _usual: contextlib.nullcontext()),
        replaced([(torch, "compile")], uncompiled),
        replaced([(type(_COND), "__call__")], lambda _usual, _op, *args: _cond(*args)),
        replaced([(type(_WHILE_LOOP), "__call__")], lambda _usual, _op, *args, **_: _while_loop(*args)),
    ):
        yield


def _cond(
    holds: Any, then: Callable[..., Any], otherwise: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    if isinstance(holds, int) or follows_from_sizes(holds):
        return (then if holds else otherwise)(*operands)
    (link,) = IF(_condition(holds), [])
    first, structure = pytree.tree_flatten(_traced(then, operands))
    (link,) = ELSE(link, _tensors(first, link))
    second, other_structure = pytree.tree_flatten(_traced(otherwise, operands))
    if structure != other_structure or _describe(first) != _describe(second):
        raise ModelError(
            "the branches of torch.cond must return the same structure, shapes and types, "
            f"but return ({_describe(first)}) and ({_describe(second)})"
        )
    return pytree.tree_unflatten(_restored(END_IF(link, _tensors(second, link)), first), structure)


def _while_loop(
    goes_on: Callable[..., Any], body: Callable[..., Any], carried: Sequence[Any], others: Sequence[Any]
) -> Any:
    condition = _condition(_traced(goes_on, [*carried, *others]))
    counter, *arguments = WHILE(condition, _tensors(carried, condition))
    returned = _traced(body, [*_restored(arguments, carried), *others])
    yielded, structure = pytree.tree_flatten(returned)
    if _describe(yielded) != _describe(carried):
        raise ModelError(
            f"the body of torch.while_loop must return what it carries, ({_describe(carried)}), "
            f"but returns ({_describe(yielded)})"
        )
    condition = _condition(_traced(goes_on, [*yielded, *others]))
    results = END_WHILE(counter, [condition, *_tensors(yielded, counter)])
    return pytree.tree_unflatten(_restored(results, carried), structure)


def _traced(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    def run(*arguments: Any) -> Any:
        with OwnWritesOnly(), IndexingOnDevice():
            return function(*arguments)

    return watched(function, run, arguments)


def _condition(holds: Any) -> Tensor:
    return holds.reshape(()).bool() if isinstance(holds, Tensor) else _tensor(holds, None).bool()


def _type_of(number: Any) -> torch.dtype:
    for kinds, dtype in _TYPES_OF_NUMBERS.items():
        if isinstance(number, kinds):
            return dtype
    raise ModelError(f"a branch or a loop gives tensors and numbers, not a {type(number).__name__}")


def _tensor(leaf: Any, device: torch.device | None) -> Tensor:
    return (
        leaf if isinstance(leaf, Tensor) else torch.scalar_tensor(leaf, dtype=_type_of(leaf), device=device)
    )


def _tensors(leaves: Sequence[Any], beside: Tensor) -> list[Tensor]:
    """A number passes a marker as a scalar, and None does not pass."""
    return [_tensor(leaf, beside.device) for leaf in leaves if leaf is not None]


def _restored(tensors: Sequence[Tensor], leaves: Sequence[Any]) -> list[Any]:
    """The inverse of `_tensors`."""
    remaining = iter(tensors)
    return [
        None if leaf is None else next(remaining) if isinstance(leaf, Tensor) else next(remaining).item()
        for leaf in leaves
    ]


def _describe(leaves: Sequence[Any]) -> str:
    """The builder compares extents that are symbolic, as it knows more of them."""

    def describe(leaf: Any) -> str:
        if not isinstance(leaf, Tensor):
            return "None" if leaf is None else f"a number of {_type_of(leaf)}"
        is_static = all(isinstance(size, int) for size in leaf.shape)
        return f"{type_name(leaf)}{list(leaf.shape) if is_static else ''}"

    return ", ".join(map(describe, leaves))
