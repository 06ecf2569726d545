"""Tensors whose size along one axis depends on the data, as in `x[mask]`, `nonzero` or `nms`.

All the elements that could be in one are kept, with a mask beside them. Ops that treat each element alone
work on all of them. Only those that need the elements' positions move the selected ones to the front.
"""

from collections.abc import Sequence
from typing import Any

from torch import fx
from torch.utils import _pytree as pytree

from ferrule.from_torch.forms.scalars import Scalar
from ferrule.from_torch.forms.selections import boxes, indexing, ordering, sizes  # noqa: F401
from ferrule.from_torch.forms.selections.each_alone import keep_selecting
from ferrule.from_torch.forms.selections.indexing import masks_by_data
from ferrule.from_torch.forms.selections.selection import RULES, Selection
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.tensors import depends_on_data

__all__ = ["Selection", "claims", "translate"]


def claims(node: fx.Node, operands: Sequence[Any]) -> bool:
    name = getattr(node.target, "_opname", None)
    if masks_by_data(node) or any(isinstance(x, Selection) for x in operands):
        return True
    if name == "slice" and any(isinstance(x, Scalar) for x in operands):
        return True
    shapes = (getattr(each, "shape", ()) for each in pytree.tree_leaves(node.meta.get("val")))
    return name in RULES and any(depends_on_data(size) for shape in shapes for size in shape)


def translate(step: Step) -> Any:
    result = RULES[step.name](step) if step.name in RULES else None
    return keep_selecting(step) if result is None else result
