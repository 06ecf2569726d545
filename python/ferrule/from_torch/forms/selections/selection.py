"""A selection, and the ways to bring two into line."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from ferrule.composites.indexing import wrapped
from ferrule.composites.selecting import along, any_true, compacted, count_true, leading
from ferrule.from_torch.forms.scalars import Scalar
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.symbolic.symbols import size_of
from ferrule.from_torch.tensors import depends_on_data
from ferrule.net import Operand, Size, Value
from ferrule.net.extent import bounds
from ferrule.net.shapes import require

DEPENDS_ON_DATA = "its shape depends on the data; choose with torch.where, or write the selection back"

# By the op's name. A rule gives None for a use of the op that treats each selected element alone.
Rule = Callable[[Step], Any]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return enter


@dataclass(frozen=True)
class Mask:
    # Of rank 1.
    flags: Value
    # Nodes and values, in tuples. Masks of the same origin are equal.
    origin: Any
    # Whether the true flags all come first.
    is_leading: bool = False

    @classmethod
    def first(cls, count: Value, size: Size, origin: Any) -> "Mask":
        return cls(leading(count, size), (origin, size), is_leading=True)

    @classmethod
    def of_size(cls, number: Any) -> "Mask":
        """One with as many true flags as a number from the data says."""
        require(isinstance(number, Scalar), DEPENDS_ON_DATA)
        require(number.most < math.inf, "its size has no bound; state one, as in torch._check(n <= 100)")
        return number.counted or cls.first(number.value, max(int(number.most), 1), number.value)

    @property
    def size(self) -> Size:
        return self.flags.size

    @property
    def count(self) -> Value:
        return count_true(self.flags)

    def packed(self) -> "Mask":
        return self if self.is_leading else Mask.first(self.count, self.size, self.origin)

    def equals(self, other: "Mask") -> bool:
        return _is_same(self.origin, other.origin)


@dataclass(frozen=True)
class Selection:
    everything: Value
    axis: int
    mask: Mask

    @property
    def rank(self) -> int:
        return self.everything.rank

    def packed(self) -> "Selection":
        """With the selected elements first."""
        if self.mask.is_leading:
            return self
        return Selection(
            compacted(self.everything, self.mask.flags, self.axis), self.axis, self.mask.packed()
        )

    def filled(self, others: Operand) -> Value:
        """With this in place of the elements that are not selected."""
        flags = along(self.mask.flags, self.axis, self.rank)
        return flags.builder.select(flags, self.everything, others)

    def like(self, results: Any, axis: int | None = None) -> Any:
        """Values that have a slice for each of its own, as selections."""
        own = self.axis if axis is None else axis
        return pytree.tree_map_only(Value, lambda y: Selection(y, own, self.mask), results)


def aligned(step: Step, selections: Sequence[Selection]) -> list[Selection]:
    """With one mask. They must have equally many elements, but for a single one, which is repeated."""
    first, net = selections[0], selections[0].everything.builder
    if all(each.mask.equals(first.mask) for each in selections[1:]):
        return list(selections)
    counts = [each.mask.count for each in selections]
    count = functools.reduce(lambda a, b: net.select(net.compare("eq", a, 1), b, a), counts)
    for own in counts:
        step.fail_if(does_not_broadcast(own, count))
    size = max(bounds(each.mask.size)[1] for each in selections)
    mask = Mask.first(count, size, tuple(each.mask.origin for each in selections))

    def spread(x: Selection, own: Value) -> Selection:
        positions = net.select(net.compare("eq", own, 1), 0, net.iota([size], 0))
        return Selection(net.gather(x.packed().everything, positions, x.axis), x.axis, mask)

    return list(map(spread, selections, counts))


def does_not_broadcast(own: Value, count: Value) -> Value:
    return own.builder.compare("ne", own, count) & own.builder.compare("ne", own, 1)


def positions_in(step: Step, x: Selection, index: Value) -> Value:
    """Counted from the start. Beyond the selected elements lie others, so a read there would not show."""
    net, count = step.net, x.mask.count
    positions = wrapped(index, count)
    is_outside = net.compare("lt", positions, 0) | net.compare("ge", positions, count)
    step.fail_if(any_true(is_outside) if is_outside.rank else is_outside)
    return positions


def with_one_mask(step: Step) -> tuple[Step, list[Selection]]:
    """The step with its selections aligned, and those."""
    leaves, structure = pytree.tree_flatten(step.arguments)
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Selection)]
    require(bool(places), DEPENDS_ON_DATA)
    selections = aligned(step, [leaves[place] for place in places])
    for place, each in zip(places, selections, strict=True):
        leaves[place] = each
    return replace(step, arguments=pytree.tree_unflatten(leaves, structure)), selections


def on_everything(step: Step) -> Any:
    """The op, done on the selected elements and the others alike."""
    has_scalars = any(isinstance(each, Scalar) for each in step.operands)
    return step.apply(
        lambda x: x.value if isinstance(x, Scalar) else x.everything,
        Selection | Scalar,
        any_overload=has_scalars,
    )


def selected_axis(traced: Any) -> int:
    axes = [axis for axis, size in enumerate(getattr(traced, "shape", ())) if depends_on_data(size)]
    require(len(axes) == 1, DEPENDS_ON_DATA)
    return axes[0]


def shape_with(traced: Any, selected: Size) -> list[Size]:
    """Its shape, with this in place of the size that depends on the data."""
    axis = selected_axis(traced)
    return [selected if each == axis else size_of(size) for each, size in enumerate(traced.shape)]


def axes_of(step: Step, rank: int) -> list[int]:
    """Those that the op works along."""
    dims = step.arguments.get("dim", step.arguments.get("dims"))
    return [dim % rank for dim in ([dims] if isinstance(dims, int) else dims or range(rank))]


def _is_same(a: Any, b: Any) -> bool:
    """Whether they are equal, or nodes that compute the same thing in the same way."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if not (isinstance(a, fx.Node) and isinstance(b, fx.Node)) or a is b:
        return type(a) is type(b) and bool(a == b)
    op: Any = a.target
    if getattr(op, "namespace", None) != "aten" or torch.Tag.nondeterministic_seeded in op.tags:
        return False
    (own, structure), (other, other_structure) = (pytree.tree_flatten((x.args, x.kwargs)) for x in (a, b))
    return (op, structure) == (b.target, other_structure) and all(map(_is_same, own, other))
