"""Runs a loop's iterations, or records one of them for `torch.export`."""

import functools
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from ferrule.errors import InputError, ModelError
from ferrule.from_torch.control_flow.watching import watched
from ferrule.loops.indexing import IndexingOnDevice
from ferrule.loops.markers import BEGIN, END
from ferrule.loops.writes import OwnWritesOnly
from ferrule.storage.tensors import type_name


def run_loop(count: int, body: Callable[..., Any], carried: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(count, Integral | torch.SymInt) or count < 0:
        raise InputError(f"the count of a loop must be a whole number of at least 0, got {count!r}")
    if not carried or not all(isinstance(value, Tensor) for value in carried):
        raise InputError(f"a loop carries one or more tensors, got ({_describe(carried)})")
    count = int(count)
    if count > 0 and _is_exporting():
        arguments, run = BEGIN(count, list(carried)), functools.partial(_traced, body)
        yielded = watched(body, run, arguments) if count > 1 else run(*arguments)
        results: list[Tensor] = END(arguments[0], yielded)
        return results
    counters = torch.arange(count, device=carried[0].device)
    for index in range(count):
        carried = _iteration(body, counters[index], carried)
    return carried


def _is_exporting() -> bool:
    """Dynamo and the ONNX exporter serve programs that know no markers, so they get each iteration."""
    if torch.compiler.is_dynamo_compiling() or not torch.compiler.is_exporting():
        return False
    # The flags are shared by all threads, while the mode is this thread's.
    return torch._guards.active_fake_mode() is not None and not torch.onnx.is_in_onnx_export()


def _traced(body: Callable[..., Any], counter: Tensor, *carried: Tensor) -> list[Tensor]:
    with OwnWritesOnly():
        return _iteration(body, counter, carried)


def _iteration(body: Callable[..., Any], counter: Tensor, carried: Sequence[Tensor]) -> list[Tensor]:
    with IndexingOnDevice():
        returned = body(counter, *carried)
    yielded = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(yielded) != len(carried) or not all(map(_is_like, yielded, carried)):
        raise ModelError(
            f"the body of a loop must return what it carries, ({_describe(carried)}), "
            f"but returns ({_describe(yielded)})"
        )
    return yielded


def _is_like(value: object, tensor: Tensor) -> bool:
    return isinstance(value, Tensor) and value.shape == tensor.shape and value.dtype == tensor.dtype


def _describe(values: Sequence[object]) -> str:
    return ", ".join(
        f"{type_name(value)}{list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        for value in values
    )
