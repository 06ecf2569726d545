"""A call of an op, also where the tracer has wrapped it because it changes its operands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ferrule.net.shapes import require

_WRAPPERS = (torch.ops.higher_order.auto_functionalized, torch.ops.higher_order.auto_functionalized_v2)
# The second wrapper's argument that lists the owners of what is changed.
BASES = "_all_bases"
# These give the memory of their operand, whatever that holds.
_KEEP_MEMORY = ("alias", "as_strided", "permute", "view", "_unsafe_view")


def op_of(node: fx.Node) -> object:
    return node.args[0] if node.target in _WRAPPERS else node.target


def is_set(node: fx.Node) -> bool:
    """False for the result of `torch.empty`."""
    name = (
        node.target._opname if isinstance(node.target, OpOverload) and node.target.namespace == "aten" else ""
    )
    return is_set(node.all_input_nodes[0]) if name in _KEEP_MEMORY else not name.startswith("empty")


@dataclass(frozen=True)
class Invocation:
    op: OpOverload
    # By the names in the op's schema, with a node for each tensor.
    arguments: dict[str, Any]
    # The nodes among them that it changes, by name, in the order in which it gives their new values.
    changed: dict[str, fx.Node]

    @classmethod
    def of(cls, node: fx.Node) -> "Invocation":
        op = op_of(node)
        assert isinstance(op, OpOverload)
        schema = op._schema.arguments
        given: dict[str, Any] = dict(node.kwargs)
        written = [each.name for each in schema if each.alias_info and each.alias_info.is_write]
        if node.target is op:
            given |= zip((each.name for each in schema), node.args, strict=False)
        elif (bases := given.get(BASES)) is not None:
            given |= _whole_bases(given, written, bases)
        arguments: dict[str, Any] = {each.name: given.get(each.name, each.default_value) for each in schema}
        changed = {name: arguments[name] for name in written if arguments[name] is not None}
        require(all(isinstance(x, fx.Node) for x in changed.values()), "it changes a list of tensors")
        require(len(set(changed.values())) == len(changed), "it changes one tensor through two arguments")
        return cls(op, arguments, changed)

    @property
    def tensors(self) -> list[fx.Node]:
        return [x for x in pytree.tree_leaves(self.arguments) if is_tensor(x)]

    def split(
        self, tensors: Sequence[Any], lookup: Callable[[fx.Node], Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments by position and by name, with these in place of its `tensors`."""
        remaining = iter(tensors)
        arguments = {
            name: fx.map_arg(each, lambda x: next(remaining) if is_tensor(x) else lookup(x))
            for name, each in self.arguments.items()
        }
        keywords = {x.name: arguments.pop(x.name) for x in self.op._schema.arguments if x.kwarg_only}
        return list(arguments.values()), keywords

    def changes(self) -> list[bool]:
        """For each of its `tensors`, whether it changes that."""
        return [
            name in self.changed
            for name, each in self.arguments.items()
            for x in pytree.tree_leaves(each)
            if is_tensor(x)
        ]

    def fills(self) -> list[bool]:
        """The same for whether it changes one that holds nothing yet."""
        return [changes and not is_set(x) for x, changes in zip(self.tensors, self.changes(), strict=True)]


def is_tensor(argument: object) -> bool:
    return isinstance(argument, fx.Node) and isinstance(argument.meta.get("val"), Tensor)


def _whole_bases(given: dict[str, Any], written: Sequence[str], bases: Sequence[fx.Node]) -> dict[str, Any]:
    require(not any(f"_{name}_length" in given for name in written), "it changes a list of tensors")
    places = {name: given.get(f"_{name}_base_index") for name in written}
    return {name: None if place is None else bases[place] for name, place in places.items()}
