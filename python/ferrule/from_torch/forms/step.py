"""What a form is given to translate."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from torch import Tensor, fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ferrule.composites.checks import Checks
from ferrule.from_torch.tensors import shape_of
from ferrule.net import Builder, Shape, Value

# These only move elements, so they apply to each part of a pair alone.
_MOVES = """
    _unsafe_index _unsafe_view alias cat clone copy detach diagonal embedding expand flip gather index
    index_select lift_fresh_copy permute repeat select select_scatter slice slice_scatter split_with_sizes
    squeeze unfold unsqueeze view where
"""
POSITIONS = ("condition", "index", "indices")


def only_moves(name: str) -> bool:
    return name in _MOVES.split()


@dataclass(frozen=True)
class Step:
    """One use of an op."""

    net: Builder
    node: fx.Node
    op: OpOverload
    # By their names in the op's schema. A tensor is a value, a constant, or what a form has made of it.
    arguments: dict[str, Any]
    # Makes a value of a constant, and refuses what is not a plain tensor.
    plain: Callable[[Any], Value]
    # Translates a function of tensors, given it and then its arguments.
    inline: Callable[..., Any]
    checks: Checks

    @property
    def name(self) -> str:
        return str(self.op._opname)

    @property
    def only_moves(self) -> bool:
        return only_moves(self.name)

    @property
    def operands(self) -> list[Any]:
        return list(self.arguments.values())

    @property
    def traced(self) -> Any:
        """The first result, as the tracer saw it."""
        return pytree.tree_leaves(self.node.meta["val"])[0]

    @property
    def shape(self) -> Shape:
        return shape_of(self.traced)

    def apply(
        self,
        change: Callable[[Any], Any],
        kinds: Any,
        unchanged: Collection[str] = (),
        *,
        any_overload: bool = False,
    ) -> Any:
        """The op itself, with each argument of those kinds changed."""
        op = self.op.overloadpacket if any_overload else self.op
        changed = {
            name: each if name in unchanged else _changed(each, change, kinds)
            for name, each in self.arguments.items()
        }
        keywords = {
            each.name: changed.pop(each.name) for each in self.op._schema.arguments if each.kwarg_only
        }
        if "device" in keywords:
            keywords["device"] = None
        return self.inline(lambda args, kwargs: op(*args, **kwargs), list(changed.values()), keywords)

    def fail_if(self, condition: Value) -> None:
        """For a size or a number from the data at which PyTorch raises an error."""
        self.checks.conditions.append(condition)

    def given(self, /, **arguments: Any) -> "Step":
        return replace(self, arguments=self.arguments | arguments)

    def on_parts(self, pair: Any, lift: Callable[[Any], Sequence[Value]]) -> Any:
        """The op, done on the first parts of its operands and on the second. `pair` is their type."""
        first, second = (
            self.apply(lambda x, part=part: lift(x)[part], pair | Value | Tensor, POSITIONS)  # type: ignore[misc]
            for part in range(2)
        )
        return pair(first, second) if isinstance(first, Value) else list(map(pair, first, second))


def _changed(argument: Any, change: Callable[[Any], Any], kinds: Any) -> Any:
    if isinstance(argument, kinds):
        return change(argument)
    return [_changed(each, change, kinds) for each in argument] if isinstance(argument, list) else argument


class Form(Protocol):
    def claims(self, node: fx.Node, operands: Sequence[Any]) -> bool:
        """Whether the op makes or takes a tensor of this form."""

    def translate(self, step: Step) -> Any:
        """Raises `ModelError` for an op that the form does not allow."""


@dataclass(frozen=True)
class OnlyFor:
    """A form that leaves all other nodes alone."""

    nodes: Collection[fx.Node]
    form: Form

    def claims(self, node: fx.Node, operands: Sequence[Any]) -> bool:
        return node in self.nodes and self.form.claims(node, operands)

    def translate(self, step: Step) -> Any:
        return self.form.translate(step)
