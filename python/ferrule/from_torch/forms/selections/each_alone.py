"""Ops that treat each selected element alone, and so may as well work on the others too."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ferrule.from_torch.forms.selections.selection import (
    DEPENDS_ON_DATA,
    Selection,
    axes_of,
    on_everything,
    selected_axis,
    with_one_mask,
)
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.tensors import element_type
from ferrule.net import Value
from ferrule.net.shapes import require

_ELEMENTWISE = ("_to_copy", "alias", "clone", "copy", "detach", "fill", "full_like")
# These count if the axis that they are given is another.
_ALONG_AN_AXIS = """
    _log_softmax _softmax amax amin any argmax argmin cat cumsum flip linalg_vector_norm max mean min prod
    select slice sort split_with_sizes squeeze sum topk var
"""
_ON_THE_LAST_AXIS = ("linear", "matmul", "mm")
# The first axis of their first operand is a batch.
_ON_A_BATCH = """
    _adaptive_avg_pool2d _native_batch_norm_legit_no_training avg_pool2d conv2d convolution max_pool2d
    max_pool2d_with_indices
"""


def keep_selecting(step: Step) -> Any:
    axis = selected_axis(step.traced)
    step, selections = with_one_mask(step)
    require(_treats_each_alone(step, selections, axis - step.traced.ndim), DEPENDS_ON_DATA)
    results = on_everything(step)
    if isinstance(results, Value):
        results = step.net.cast(results, element_type(step.traced.dtype), relaxed=True)
    return selections[0].like(results, axis)


def _treats_each_alone(step: Step, selections: list[Selection], axis: int) -> bool:
    """`axis` is the result's selected one, counted from the end."""
    x: Selection = selections[0]
    plain = [y for y in pytree.tree_leaves(step.operands) if isinstance(y, Value | Tensor)]
    if torch.Tag.pointwise in step.op.tags or step.name in _ELEMENTWISE:
        are_aligned = all(each.axis - each.rank == axis for each in selections)
        return are_aligned and all(len(each.shape) < -axis or each.shape[axis] == 1 for each in plain)
    if step.name in ("index", "index_select", "embedding"):
        if step.operands[0] is x:
            return len(selections) == 1
        are_aligned = len({each.axis - each.rank for each in selections}) == 1
        return are_aligned and len(plain) == 1
    if step.name in _ALONG_AN_AXIS.split():
        return not plain and x.axis not in axes_of(step, x.rank)
    if step.name == "gather":
        return (
            not plain
            and all(each.axis == x.axis for each in selections)
            and [x.axis] != axes_of(step, x.rank)
        )
    if step.name == "roi_align":
        return len(selections) == 1 and step.operands[1] is x and x.axis == 0
    if len(selections) > 1 or not isinstance(step.operands[0], Selection):
        return False
    if step.name in ("layer_norm", "rms_norm"):
        return x.axis < x.rank - len(step.arguments["normalized_shape"])
    if step.name in _ON_THE_LAST_AXIS:
        return x.axis < x.rank - 1 and all(len(each.shape) <= 2 for each in plain)
    if step.name in _ON_A_BATCH.split():
        return x.axis == 0 and x.rank == 4
    return step.name in ("permute", "unsqueeze")
