"""Exports a module whose inputs have symbolic extents."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch._export import non_strict_utils
from torch.export import ExportedProgram
from torch.fx.experimental import proxy_tensor
from torch.utils import _pytree as pytree

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes, shape_at
from ferrule.errors import ModelError
from ferrule.from_torch.program import TRACING, Arguments, export, rehearse
from ferrule.from_torch.symbolic.copies import WatchingCopies
from ferrule.from_torch.symbolic.layouts import WatchingLayouts
from ferrule.from_torch.symbolic.substitutes import sizes_passing
from ferrule.from_torch.symbolic.symbols import Symbols
from ferrule.from_torch.tensors import memory_order, tensors_of
from ferrule.net.extent import symbol


@dataclass(frozen=True)
class Trace:
    symbols: Symbols
    # Tensors without data, at the sizes of the trace.
    examples: Arguments
    # What came of it.
    program: ExportedProgram | ModelError


@dataclass(frozen=True)
class Subject:
    """A module, a call of it, and the shape of each tensor in that call."""

    module: nn.Module
    examples: Arguments
    patterns: Sequence[Pattern]
    is_training: bool = False

    def examples_at(self, sizes: Sizes) -> Arguments:
        """Tracing reads no element, so these are never written, and large ones take no memory on the host."""
        shapes = (shape_at(pattern, sizes) for pattern in self.patterns)
        result: Arguments = pytree.tree_map_only(
            Tensor, lambda x: _empty_like(x, next(shapes)), self.examples
        )
        return result

    def export(self, examples: Arguments) -> ExportedProgram:
        return export(self.module, examples, is_training=self.is_training)

    def rehearse(self, *examples: Arguments) -> set[str]:
        return rehearse(self.module, *examples, is_training=self.is_training)

    def trace(self, dimensions: Mapping[str, Dimension]) -> Trace:
        """At the dimensions' default sizes."""
        symbols, examples = Symbols(dimensions), self.examples_at({n: d.size for n, d in dimensions.items()})
        inputs = zip(tensors_of(examples), tensors_of(self.examples), self.patterns, strict=True)
        varying = {
            id(x): (like, pattern) for x, like, pattern in inputs if not all(type(a) is int for a in pattern)
        }

        def fake_input(
            usual: Callable[..., Any], mode: Any, path: Any, x: Any, *rest: Any, **named: Any
        ) -> Any:
            def extent(axis: int | Axis) -> Any:
                if not isinstance(axis, Axis):
                    return axis
                return axis.extent(symbols.number(mode, symbol(dimensions[axis.name]), axis.name))

            if id(x) not in varying:
                return usual(mode, path, x, *rest, **named)
            like, pattern = varying[id(x)]
            shape = [*map(extent, pattern)]
            # `KnownValues` would take a tensor that it sees being made for a constant.
            with mode, torch._C.DisableTorchFunction():
                return _empty_like(like, shape)

        def record(
            usual: Callable[..., Any], mode: Any, op: Any, pre_dispatch: bool, args: Any, kwargs: Any
        ) -> Any:
            copies.note_writes(op, args, kwargs)
            return symbols.run_op(op, args, kwargs, lambda: usual(mode, op, pre_dispatch, args, kwargs))

        with (
            TRACING,
            _wrapped(non_strict_utils, "fakify", fake_input),
            _wrapped(proxy_tensor, "proxy_call", record),
            sizes_passing(self.module),
            WatchingLayouts(symbols),
            WatchingCopies(symbols) as copies,
        ):
            try:
                program: ExportedProgram | ModelError = self.export(examples)
            except ModelError as error:
                program = error
        symbols.leave_python()
        return Trace(symbols, examples, program)


def _empty_like(like: Tensor, shape: Sequence[Any]) -> Tensor:
    strides, stride = [1] * like.ndim, 1
    for axis in reversed(memory_order(like) or range(like.ndim)):
        strides[axis], stride = stride, stride * torch.sym_max(shape[axis], 1)
    return torch.empty_strided(shape, strides, dtype=like.dtype, device=like.device)


def _wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> contextlib.AbstractContextManager[Any]:
    """`wrapper` is called instead, with the function and its arguments."""
    return mock.patch.object(owner, name, functools.partial(wrapper, getattr(owner, name)))
