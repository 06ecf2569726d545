"""Translates a graph node by node, and collects every reason why it cannot."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ferrule.composites.checks import Checks
from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_torch.assertions import ASSERT, failure
from ferrule.from_torch.control_flow.bodies import Bodies
from ferrule.from_torch.control_flow.nesting import Body, nested
from ferrule.from_torch.custom import CustomOps
from ferrule.from_torch.expansions import EXPANSIONS
from ferrule.from_torch.forms import scalars
from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.forms.step import Form, Step
from ferrule.from_torch.inlining import Inlined
from ferrule.from_torch.lasting_indices import misses
from ferrule.from_torch.lines import layer_name, line_of_node
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.ops.table import UNUSED, Call, Unavailable
from ferrule.from_torch.symbolic.symbols import dimensions_in, follows_from_sizes, number_of
from ferrule.from_torch.tensors import (
    depends_on_data,
    describe,
    element_type,
    empty_like,
    is_empty,
    shape_of,
    to_array,
)
from ferrule.net import Array, Builder, DType, Shape, Value
from ferrule.net.extent import equal, is_static, product

# An op that grows constants beyond this many elements is left to the compiler, which need not store them.
_LARGEST_GROWN_CONSTANT = 1 << 16
_CHECK_FACTORS = torch.ops.aten._linalg_check_errors.default


class _RefusedOperandError(Exception):
    """An operand is missing, for a reason that is already on record."""


def needed_nodes(graph: fx.Graph, others: Collection[fx.Node] = ()) -> set[fx.Node]:
    """The nodes that the outputs or the `others` depend on."""
    return sources_of(graph, [graph.output_node(), *others])


def sources_of(graph: fx.Graph, nodes: Iterable[fx.Node]) -> set[fx.Node]:
    """These nodes, and those that they depend on. An assertion computes its own condition."""
    needed = set(nodes)
    for node in reversed(graph.nodes):
        if node in needed and node.target is not ASSERT and not follows_from_sizes(node.meta.get("val")):
            needed.update(node.all_input_nodes)
    return needed


# The annotation that numbers the region of `torch.utils.checkpoint` which a node is in.
CHECKPOINT = "ferrule.checkpoint"


class Translation:
    def __init__(
        self,
        builder: Builder,
        translators: Mapping[str, Callable[..., Any]] = TRANSLATORS,
        layer_of: Callable[[fx.Node], str] = layer_name,
        forms: Sequence[Form] = (),
        differentiated: Container[str] = (),
        checked_accesses: Container[fx.Node] = (),
    ) -> None:
        """`CustomOps` explains `differentiated`. A bad index in `checked_accesses` fails the run."""
        self.builder, self.checks = builder, Checks(builder)
        self._translators, self._layer_of, self._forms = translators, layer_of, forms
        self._checked_accesses = checked_accesses
        self.refusals: list[tuple[str, str, str]] = []
        # The line of the user's model, by the name of a refused node.
        self.lines: dict[str, str] = {}
        # A Value; a Tensor if it depends on no input or weight; Unavailable; a form; or a list of those.
        self.results: dict[fx.Node, Any] = {}
        self._known: dict[Value, Array] = {}
        self._custom = CustomOps(self, differentiated)

    @contextlib.contextmanager
    def refusing(self, op: str, where: str) -> Iterator[None]:
        """Records a failure inside, and goes on."""
        try:
            yield
        except CannotVaryError:
            raise
        except ModelError as error:
            self.refusals.append((op, where, str(error)))
        except _RefusedOperandError:
            pass

    def translate(self, nodes: Iterable[fx.Node]) -> None:
        for node, bodies in nested(nodes):
            with self._translating(node):
                self.results[node] = self._enclosed(bodies, self.translate) if bodies else self._result(node)
                if node in self._checked_accesses:
                    self.checks.conditions += misses(self.builder, node, self._lookup)

    @contextlib.contextmanager
    def _translating(self, node: fx.Node) -> Iterator[None]:
        layer = self._layer_of(node)
        where = f"{node.name} in {layer}" if layer else node.name
        with (
            self.refusing(_op_name(node), where),
            self.builder.located(layer or node.name),
            self.builder.checkpointed(node.meta.get("custom", {}).get(CHECKPOINT)),
            _blaming(node),
        ):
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
        if follows_from_sizes(traced := node.meta.get("val")):
            return scalars.value_of(self.builder, result, scalars.TYPES[type(traced)])
        if isinstance(result, scalars.Scalar):
            return result.value
        if not isinstance(result, Value | Tensor | Unavailable):
            describe(node.meta.get("val"))  # It refuses the shape or the type that needed a form.
        return self._plain(result)

    def selection(self, node: fx.Node) -> Selection | None:
        """The node's result, if its size depends on the data."""
        return result if isinstance(result := self._lookup(node), Selection) else None

    def _plain(self, result: Any) -> Value:
        if isinstance(result, Unavailable):
            raise ModelError(result.reason)
        if isinstance(result, Tensor):
            dtype, array = element_type(result.dtype), to_array(result)
            result = self.builder.constant(array, dtype)
            self._known[result] = array
        if not isinstance(result, Value):
            raise ModelError(
                "it needs a tensor of a fixed shape, whose elements are neither complex nor float64"
            )
        return result

    def _lookup(self, node: fx.Node) -> Any:
        if node not in self.results:
            raise _RefusedOperandError
        return self.results[node]

    def _zeros(self, traced: Any) -> Value:
        shape, dtype = describe(traced)
        return self.builder.broadcast(self.builder.constant(0, dtype), shape)

    def _enclosed(self, bodies: Sequence[Body], translate: Callable[[list[fx.Node]], None]) -> list[Value]:
        return Bodies(
            self.builder, self.checks, self._checked_accesses, self.results, translate, self._operand
        ).build(bodies)

    def _result(self, node: fx.Node) -> Any:
        op, traced = node.target, node.meta.get("val")
        if op is ASSERT:
            if fails := failure(self.builder, node, self._lookup, self._plain):
                self.checks.conditions.append(fails)
            return UNUSED
        if follows_from_sizes(traced):
            return number_of(traced)
        if (leaves := pytree.tree_leaves(traced)) and all(map(is_empty, leaves)):
            return pytree.tree_map(empty_like, traced)
        if op is operator.getitem:
            return self._lookup(node.all_input_nodes[0])[node.args[1]]
        if op is torch.ops.aten.slice_scatter.default and is_empty(_traced_source(node)):
            return self._lookup(node.all_input_nodes[0])
        if op is torch.ops.higher_order.with_effects and node.args[1] is _CHECK_FACTORS:
            return self._check_factors(node)
        if self._custom.claims(node):
            return self._custom.translate(node)
        if not isinstance(op, OpOverload):
            return scalars.computed(self.builder, node, self._looked_up(node.args))
        if self._is_constant(node, op):
            return self._evaluate(node, op)
        operands = [self.results.get(operand) for operand in node.all_input_nodes]
        form = next((form for form in self._forms if form.claims(node, operands)), None)
        if not (form or str(op) in self._translators or str(op) in EXPANSIONS):
            raise ModelError(_why_untranslated(op))
        if form:
            result = form.translate(self._step(node, op))
        elif translator := self._translators.get(str(op)):
            call = Call(self.builder, node, *describe(_first_result(traced)), self._known)
            arguments = [self._operand(argument, node) for argument in all_arguments(node, op)]
            _check_signature(translator, call, *arguments)
            result = translator(call, *arguments)
        else:
            result = self._expand(node, op)
        _check_types(result, traced)
        return result

    def _check_factors(self, node: fx.Node) -> list[Unavailable]:
        """A constant matrix that cannot be factored is refused. Any other gives infinities or NaN."""
        failures = self._looked_up(node.args[2])
        if isinstance(failures, Tensor) and failures.any():
            raise ModelError(f"{node.args[3]} fails, as its matrix is singular or not positive definite")
        return [UNUSED]

    def _step(self, node: fx.Node, op: OpOverload) -> Step:
        names = (argument.name for argument in op._schema.arguments)
        arguments = {
            name: self._looked_up(each) for name, each in zip(names, all_arguments(node, op), strict=True)
        }
        return Step(self.builder, node, op, arguments, self._plain, self.inline, self.checks)

    def _looked_up(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._looked_up(item) for item in argument]
        return self._lookup(argument) if isinstance(argument, fx.Node) else argument

    def _expand(self, node: fx.Node, op: OpOverload) -> Any:
        expansion, traced = EXPANSIONS[str(op)], pytree.tree_leaves(node.meta["val"])
        arguments = [self._operand(argument, node) for argument in all_arguments(node, op)]
        _check_signature(expansion, *arguments)
        results, structure = pytree.tree_flatten(self.inline(expansion, *arguments))
        typed = [
            empty_like(like)
            if is_empty(like)
            else x
            if isinstance(x, Unavailable)
            else self.builder.cast(self._plain(x), describe(like)[1], relaxed=True)
            for x, like in zip(results, traced, strict=True)
        ]
        return pytree.tree_unflatten(typed, structure)

    def inline(self, function: Callable[..., Any], *arguments: Any, likes: Sequence[Tensor] = ()) -> Any:
        """Translates a function of tensors. `Inlined` explains `likes`."""
        inlined = Inlined(self.builder, function, arguments, likes)
        self.results |= inlined.sources()
        needed = needed_nodes(inlined.graph)
        self._translate_parts(n for n in inlined.graph.nodes if n in needed and n.op == "call_function")
        return inlined.result(self.value)

    def _translate_parts(self, nodes: Iterable[fx.Node]) -> None:
        """They make up one of the model's ops, which is refused if any of them is."""
        for node, bodies in nested(nodes):
            if bodies:
                self.results[node] = self._enclosed(bodies, self._translate_parts)
                continue
            try:
                self.results[node] = self._result(node)
            except CannotVaryError:
                raise
            except ModelError as error:
                raise ModelError(f"it needs {_op_name(node)}: {error}") from None

    def _operand(self, argument: Any, user: fx.Node) -> Any:
        if isinstance(argument, (list, tuple)):
            if user.target is torch.ops.aten.cat.default:
                argument = [part for part in argument if not is_empty(part.meta["val"])]
            return [self._operand(item, user) for item in argument]
        if not isinstance(argument, fx.Node):
            return argument
        result = self._lookup(argument)
        if follows_from_sizes(argument.meta.get("val")):
            return result
        if isinstance(result, Tensor) and result.ndim == 0 and result.dtype is torch.float64:
            # It is promoted like a Python number, so the op itself is not in float64.
            return self.builder.constant(to_array(result.float()))
        return self.value(argument)

    def _is_constant(self, node: fx.Node, op: OpOverload) -> bool:
        operands = [self.results.get(operand) for operand in node.all_input_nodes]
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        is_known = all(isinstance(operand, Tensor | int | float) for operand in operands)
        if (
            not is_known
            or op.namespace not in ("aten", "prims")
            or torch.Tag.nondeterministic_seeded in op.tags
        ):
            return False
        traced = pytree.tree_leaves(node.meta["val"])
        if not all(isinstance(each, Tensor) and not any(map(depends_on_data, each.shape)) for each in traced):
            return False
        if not all(is_static(shape_of(each)) for each in traced):
            return False
        if any(each.dtype is torch.float64 or each.is_complex() for each in traced):
            return True
        limit = max([_LARGEST_GROWN_CONSTANT, *(tensor.numel() for tensor in tensors)])
        return (
            not tensors
            or str(op) not in self._translators
            or sum(product(shape_of(each)) for each in traced) <= limit
        )

    def _evaluate(self, node: fx.Node, op: OpOverload) -> Any:
        args, kwargs = fx.map_arg(node.args, self._lookup), dict(fx.map_arg(node.kwargs, self._lookup))
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        try:
            result = op(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            raise ModelError(str(error)) from error
        return result.zero_() if str(op).startswith("aten.empty") else result


def _first_result(traced: Any) -> Any:
    """An op of the backward pass gives None for a gradient that is not asked for."""
    return next((each for each in pytree.tree_leaves(traced) if each is not None), None)


def _traced_source(write: Any) -> Any:
    return write.args[1].meta["val"]


def _why_untranslated(op: OpOverload) -> str:
    if op is torch.ops.aten._native_batch_norm_legit_functional.default:
        return "the norm is in training mode; call eval() on the model"
    if op is torch.ops.aten.native_dropout.default:
        return "the dropout is in training mode; call eval() on the model"
    return "there is no translation"


def _op_name(node: fx.Node) -> str:
    """The tracer wraps an op that changes its operands, or has other effects, in one that takes it."""
    ops = (str(each) for each in (node.target, *node.args) if isinstance(each, OpOverload))
    return next(ops, getattr(node.target, "__name__", "?"))


def all_arguments(node: fx.Node, op: OpOverload) -> list[Any]:
    """One entry for each argument of the op's schema, with the defaults filled in."""
    rest = op._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]


def _check_signature(function: Callable[..., Any], *arguments: Any) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise ModelError("this version of PyTorch gives it other arguments") from None


def _check_types(result: Any, traced: Any) -> None:
    """PyTorch knows the type of each result, so a translator that misread an argument is caught here."""
    results = (
        [result]
        if isinstance(traced, Tensor)
        else pytree.tree_leaves(result, lambda x: hasattr(x, "_fields"))
    )
    for value, tensor in zip(results, pytree.tree_leaves(traced), strict=True):
        if isinstance(value, Value) and not _has_type(value, *describe(tensor)):
            shape = list(shape_of(tensor))
            raise ModelError(f"this variant would give {value.type}, not {tensor.dtype} {shape}")


def _has_type(value: Value, shape: Shape, dtype: DType) -> bool:
    are_equal = map(equal, value.shape, shape)
    return (value.rank, value.dtype) == (len(shape), dtype) and all(map(value.builder.knows, are_equal))


@contextlib.contextmanager
def _blaming(node: fx.Node) -> Iterator[None]:
    """An op that is refused for sizes that vary may have a translation for each of them."""
    try:
        yield
    except ModelError as error:
        names: Collection[str] = _dimensions_around(node)
        names, reason = (
            (error.dimensions, error.reason) if isinstance(error, CannotVaryError) else (names, error)
        )
        if not names:
            raise
        raise CannotVaryError(
            names, f"{_op_name(node)} at {line_of_node(node) or node.name}: {reason}"
        ) from error


def _dimensions_around(node: fx.Node) -> set[str]:
    traced = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    numbers = [number for each in traced for number in (each.shape if isinstance(each, Tensor) else [each])]
    return {name for number in filter(follows_from_sizes, numbers) for name in dimensions_in(number)}
