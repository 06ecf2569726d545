"""Translates a use of an op that has a kernel, with its definition and its backward pass."""

import contextlib
import functools
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, fx
from torch._functorch import config
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError
from ferrule.from_torch.custom.invocation import Invocation, is_tensor, op_of
from ferrule.from_torch.custom.recognizing import backward_name, has_kernel, own_definition, registered_kernel
from ferrule.from_torch.custom.triton import LAUNCH, translate_launch
from ferrule.from_torch.custom.views import ChangeOfViews, changes_views
from ferrule.from_torch.tensors import describe
from ferrule.kernels.registry import Kernel
from ferrule.kernels.use import Use, buffer_of, zeros
from ferrule.net import Builder, Value
from ferrule.net.custom import FIXED_SIZES, Definition
from ferrule.net.extent import is_static
from ferrule.net.shapes import require


class Walk(Protocol):
    """The translation of the graph around the op."""

    builder: Builder
    results: dict[fx.Node, Any]

    def value(self, node: fx.Node) -> Value: ...

    def inline(self, function: Callable[..., Any], *arguments: Any, likes: Sequence[Tensor] = ()) -> Any: ...


class CustomOps:
    def __init__(self, walk: Walk, differentiated: Container[str]) -> None:
        """`differentiated` has autograd's names for the ops that a gradient passes through."""
        self._walk, self._net, self._differentiated = walk, walk.builder, differentiated
        # Whether the nodes are parts of another such op, and whether that is a `triton_op`.
        self._is_inside = self._is_in_triton_op = False
        # While a backward pass is translated, the results of the call that it belongs to.
        self._forward: dict[object, list[Value]] = {}

    def claims(self, node: fx.Node) -> bool:
        return node.target is LAUNCH or has_kernel(op_of(node))

    def translate(self, node: fx.Node) -> Any:
        if node.target is LAUNCH:
            # Only a trace of its own says how the tensors lie, whose strides the kernel has as numbers.
            require(self._is_in_triton_op, "a Triton kernel must be called in a torch.library.triton_op")
            return translate_launch(self._net, node, self._walk.value)
        traced, structure = pytree.tree_flatten(node.meta["val"])
        require(all(isinstance(y, Tensor | None) for y in traced), "a kernel can return only tensors")
        operands = map(self._walk.value, filter(is_tensor, node.all_input_nodes))
        require(all(is_static(x.shape) for x in operands), FIXED_SIZES)
        if changes_views(node):
            change = ChangeOfViews(node, self._number)
            values = self._inline(
                change.run, [*map(self._walk.value, change.tensors)], _traced(change.tensors)
            )
        else:
            values = self._call(Invocation.of(node), [y for y in traced if y is not None])
        remaining = iter(values)
        return pytree.tree_unflatten([None if y is None else next(remaining) for y in traced], structure)

    def _call(self, call: Invocation, traced: Sequence[Tensor]) -> list[Value]:
        operands = [*map(self._walk.value, call.tensors)]
        values = self._forward.get(self._identify(call, operands)) or self._compute(call, operands, traced)
        if not self._is_inside and backward_name(call.op) in self._differentiated:
            pull_back = functools.partial(self._pull_back, call, traced)
            return self._net.custom_gradient(values, operands, pull_back)
        return values

    def _identify(self, call: Invocation, operands: Sequence[Value]) -> object:
        return call.op, repr(call.split([x.name for x in operands], self._number))

    def _number(self, node: fx.Node) -> float:
        number = self._walk.results.get(node)
        if not isinstance(number, int | float):
            raise ModelError(f"{FIXED_SIZES}, and for numbers that are known when it is compiled")
        return number

    def _compute(self, call: Invocation, operands: Sequence[Value], traced: Sequence[Tensor]) -> list[Value]:
        if (kernel := registered_kernel(call.op)) is None:
            with self._inside(is_triton_op=True):
                return self._inline(self._functional(call, call.op), operands, _traced(call.tensors))
        use = Use(self._net, kernel)
        buffers = [
            use.fill(x) if fills else use.update(x) if changes else use.read(x)
            for x, fills, changes in zip(operands, call.fills(), call.changes(), strict=True)
        ]
        returned = [buffer_of(*describe(y)) for y in traced[: len(traced) - len(call.changed)]]
        define = functools.partial(self._define, call, kernel, operands)
        return use.build(*call.split(buffers, self._number), returned, define)

    def _define(self, call: Invocation, kernel: Kernel, operands: Sequence[Value]) -> Definition:
        function = own_definition(call.op) if kernel.definition is None else kernel.definition
        if not function:
            return "its op has no definition in PyTorch; give register_kernel one"
        pairs = list(zip(operands, call.fills(), strict=True))

        def body(*taken: Value) -> list[Value]:
            remaining = iter(taken)
            given = [zeros(self._net, x.shape, x.dtype) if fills else next(remaining) for x, fills in pairs]
            return self._inline(self._functional(call, function), given)

        try:
            with self._inside():
                return self._net.closed_region(body, [x for x, fills in pairs if not fills])
        except ModelError as error:
            return f"its op's definition cannot be translated: {error}"

    def _functional(self, call: Invocation, function: Callable[..., Any]) -> Callable[..., list[Tensor]]:
        """It takes the call's tensors, and gives the results and then the new values of those it changes."""

        def run(*tensors: Tensor) -> list[Tensor]:
            pairs = [(x.clone() if own else x, own) for x, own in zip(tensors, call.changes(), strict=True)]
            args, kwargs = call.split([x for x, _ in pairs], self._number)
            returned = [y for y in pytree.tree_leaves(function(*args, **kwargs)) if y is not None]
            return [*returned, *(x for x, is_changed in pairs if is_changed)]

        return run

    def _pull_back(
        self,
        call: Invocation,
        traced: Sequence[Tensor],
        sources: list[Value],
        values: list[Value],
        gradients: list[Value],
    ) -> list[Value]:
        def backward(*tensors: Tensor) -> Sequence[Tensor]:
            inputs = tensors[: len(sources)]
            floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]
            with torch.enable_grad():
                results = [y for y in self._functional(call, call.op)(*inputs) if y.is_floating_point()]
            pairs = [
                (y, dy) for y, dy in zip(results, tensors[len(sources) :], strict=True) if y.requires_grad
            ]
            outputs, given = zip(*pairs, strict=True)
            with torch.autograd.set_multithreading_enabled(False):
                return torch.autograd.grad(outputs, floats, given, materialize_grads=True)

        # A user's backward pass may insist on the device that the op is called on.
        likes = [*_traced(call.tensors), *(y for y in traced if y.is_floating_point())]
        self._forward = {self._identify(call, sources): values}
        try:
            with self._inside():
                return self._inline(backward, [*sources, *gradients], likes)
        except ModelError as error:
            raise ModelError(f"its backward pass cannot be compiled: {error}") from None
        finally:
            self._forward = {}

    def _inline(
        self,
        function: Callable[..., Sequence[Tensor]],
        operands: Sequence[Value],
        likes: Sequence[Tensor] = (),
    ) -> list[Value]:
        """A user's function may write in place, and may raise anything."""

        def traced(*tensors: Tensor) -> list[Tensor]:
            try:
                with config.patch(decompose_custom_triton_ops=self._is_in_triton_op):
                    return list(dispatch_functionalize(function, FunctionalTensorMode())(*tensors))
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                raise ModelError(f"tracing it raises {type(error).__name__}: {cause}") from error

        return list(self._walk.inline(traced, *operands, likes=likes))

    @contextlib.contextmanager
    def _inside(self, *, is_triton_op: bool = False) -> Iterator[None]:
        outer = self._is_inside, self._is_in_triton_op
        self._is_inside, self._is_in_triton_op = True, is_triton_op
        try:
            yield
        finally:
            self._is_inside, self._is_in_triton_op = outer


def _traced(nodes: Sequence[fx.Node]) -> list[Tensor]:
    return [node.meta["val"] for node in nodes]
