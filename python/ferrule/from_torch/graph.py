"""Translates a graph node by node, and collects every reason why it cannot."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError
from ferrule.from_torch.lines import line_of_node
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.ops.table import Call, Unavailable
from ferrule.from_torch.tensors import describe, element_type, to_array
from ferrule.loops.markers import BEGIN, END
from ferrule.net import Array, Builder, Value

# An op that grows constants beyond this many elements is left to the compiler, which need not store them.
_LARGEST_GROWN_CONSTANT = 1 << 16
_LEFT_IN_LOOP = Unavailable("it uses a tensor from the body of a ferrule.loop, which the loop does not carry")


class _RefusedOperandError(Exception):
    """An operand is missing, for a reason that is already on record."""


def needed_nodes(graph: fx.Graph) -> set[fx.Node]:
    """The nodes that the outputs depend on, which leaves out assertions."""
    needed = {graph.output_node()}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return needed


def layer_name(node: fx.Node) -> str:
    """The path of the innermost module that ran the op, as in `named_modules`."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return str(paths[-1]) if paths else ""


class Translation:
    def __init__(
        self,
        builder: Builder,
        translators: Mapping[str, Callable[..., Any]] = TRANSLATORS,
        layer_of: Callable[[fx.Node], str] = layer_name,
    ) -> None:
        self.builder = builder
        self._translators, self._layer_of = translators, layer_of
        self.refusals: list[tuple[str, str, str]] = []
        # The line of the user's model, by the name of a refused node.
        self.lines: dict[str, str] = {}
        # A Value; a Tensor if it depends on no input or weight; Unavailable; or a sequence of those.
        self.results: dict[fx.Node, Any] = {}
        self._known: dict[Value, Array] = {}

    @contextlib.contextmanager
    def refusing(self, op: str, where: str) -> Iterator[None]:
        """Records a failure inside, and goes on."""
        try:
            yield
        except ModelError as error:
            self.refusals.append((op, where, str(error)))
        except _RefusedOperandError:
            pass

    def translate(self, nodes: Iterable[fx.Node]) -> None:
        remaining = iter(nodes)
        for node in remaining:
            if node.target is BEGIN:
                *body, end = _rest_of_loop(node, remaining)
                with self._translating(end):
                    self.results[end] = self._loop(node, body, end)
            else:
                with self._translating(node):
                    self.results[node] = self._result(node)

    @contextlib.contextmanager
    def _translating(self, node: fx.Node) -> Iterator[None]:
        layer = self._layer_of(node)
        where = f"{node.name} in {layer}" if layer else node.name
        with self.refusing(_op_name(node), where), self.builder.located(layer or node.name):
            yield
        if node not in self.results:
            self.note_line(where, node)
            # Zeros stand in, so that later nodes are examined too.
            with contextlib.suppress(ModelError):
                self.results[node] = pytree.tree_map(self._zeros, node.meta.get("val"))

    def note_line(self, where: str, node: fx.Node) -> None:
        if line := line_of_node(node):
            self.lines[where] = line

    def value(self, node: fx.Node) -> Value:
        result = self._lookup(node)
        if isinstance(result, Unavailable):
            raise ModelError(result.reason)
        if isinstance(result, Tensor):
            dtype, array = element_type(result.dtype), to_array(result)
            result = self.builder.constant(array, dtype)
            self._known[result] = array
        if not isinstance(result, Value):
            raise ModelError(f"{node.name} is not a tensor")
        return result

    def _lookup(self, node: fx.Node) -> Any:
        if node not in self.results:
            raise _RefusedOperandError
        return self.results[node]

    def _zeros(self, traced: Any) -> Value:
        shape, dtype = describe(traced)
        return self.builder.broadcast(self.builder.constant(0, dtype), shape)

    def _loop(self, begin: fx.Node, nodes: list[fx.Node], end: fx.Node) -> list[Value]:
        def body(*arguments: Value) -> Any:
            self.results[begin] = list(arguments)
            self.translate(nodes)
            return self._operand(end.args[1], end)

        count, carried = self._operand(begin.args, begin)
        try:
            return self.builder.loop(count, body, *carried)
        finally:
            for node in self.results.keys() & nodes:
                self.results[node] = pytree.tree_map(lambda _: _LEFT_IN_LOOP, self.results[node])

    def _result(self, node: fx.Node) -> Any:
        op = node.target
        if op is operator.getitem:
            return self._lookup(node.all_input_nodes[0])[node.args[1]]
        if not isinstance(op, OpOverload):
            raise ModelError("control flow and arithmetic on Python numbers that depend on the data")
        if self._is_constant(node, op):
            return self._evaluate(node, op)
        if str(op) not in self._translators:
            raise ModelError(_why_untranslated(op))
        traced = node.meta["val"]
        if isinstance(traced, Tensor) and 0 in describe(traced)[0]:
            return Unavailable("empty tensors are not supported")
        translator = self._translators[str(op)]
        call = Call(self.builder, node, *describe(pytree.tree_leaves(traced)[0]), self._known)
        arguments = [self._operand(argument, node) for argument in all_arguments(node, op)]
        try:
            inspect.signature(translator).bind(call, *arguments)
        except TypeError:
            raise ModelError("this version of PyTorch gives it other arguments") from None
        result = translator(call, *arguments)
        _check_types(result, traced)
        return result

    def _operand(self, argument: Any, user: fx.Node) -> Any:
        if isinstance(argument, (list, tuple)):
            if user.target is torch.ops.aten.cat.default:
                argument = [part for part in argument if 0 not in part.meta["val"].shape]
            return [self._operand(item, user) for item in argument]
        if not isinstance(argument, fx.Node):
            return argument
        result = self._lookup(argument)
        if isinstance(result, Tensor) and result.ndim == 0 and result.dtype is torch.float64:
            # It is promoted like a Python number, so the op itself is not in float64.
            return self.builder.constant(to_array(result.float()))
        return self.value(argument)

    def _is_constant(self, node: fx.Node, op: OpOverload) -> bool:
        operands = [self.results.get(operand) for operand in node.all_input_nodes]
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        if len(tensors) < len(operands) or op.namespace not in ("aten", "prims"):
            return False
        traced = pytree.tree_leaves(node.meta["val"])
        sizes = [each.numel() if isinstance(each, Tensor) else None for each in traced]
        if torch.Tag.nondeterministic_seeded in op.tags or not all(isinstance(size, int) for size in sizes):
            return False
        limit = max([_LARGEST_GROWN_CONSTANT, *(tensor.numel() for tensor in tensors)])
        return not tensors or str(op) not in self._translators or sum(size or 0 for size in sizes) <= limit

    def _evaluate(self, node: fx.Node, op: OpOverload) -> Any:
        args, kwargs = fx.map_arg(node.args, self._lookup), dict(fx.map_arg(node.kwargs, self._lookup))
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        try:
            result = op(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            raise ModelError(str(error)) from error
        return result.zero_() if str(op).startswith("aten.empty") else result


def _rest_of_loop(begin: fx.Node, nodes: Iterator[fx.Node]) -> Iterator[fx.Node]:
    """The body of a loop that has just begun, and then its end."""
    for node in nodes:
        yield node
        if node.target is END and begin in node.all_input_nodes[0].all_input_nodes:
            return
    raise ModelError("a tensor from the body of a ferrule.loop is used in place of the loop's results")


def _why_untranslated(op: OpOverload) -> str:
    if op is torch.ops.aten._native_batch_norm_legit_functional.default:
        return "the norm is in training mode; call eval() on the model"
    if op in (torch.ops.aten.native_dropout.default, torch.ops.aten.bernoulli.p):
        return "it draws random numbers; if it is dropout, call eval() on the model"
    if torch.Tag.nondeterministic_seeded in op.tags:
        return "it draws random numbers; draw them outside the model, and pass them as an input"
    return "there is no translation"


def _op_name(node: fx.Node) -> str:
    return str(node.target) if isinstance(node.target, OpOverload) else getattr(node.target, "__name__", "?")


def all_arguments(node: fx.Node, op: OpOverload) -> list[Any]:
    """One entry for each argument of the op's schema, with the defaults filled in."""
    rest = op._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]


def _check_types(result: Any, traced: Any) -> None:
    """PyTorch knows the type of each result, so a translator that misread an argument is caught here."""
    for value, tensor in zip(pytree.tree_leaves(result), pytree.tree_leaves(traced), strict=True):
        if isinstance(value, Value) and (value.shape, value.dtype) != describe(tensor):
            raise ModelError(f"this variant would give {value.type}, not {tensor.dtype} {list(tensor.shape)}")
