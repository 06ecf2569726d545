"""Ops along the selected axis that reduce, scan or sort. The other elements get a value that does nothing."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ferrule.composites.axes import flip
from ferrule.composites.ranking import top_k
from ferrule.composites.selecting import along
from ferrule.from_torch.forms.scalars import Scalar, most_of, value_of
from ferrule.from_torch.forms.selections.selection import Mask, Selection, axes_of, on_everything, rule
from ferrule.from_torch.forms.step import Step
from ferrule.net import DType, Value
from ferrule.net.extent import bounds

_NEUTRAL = {
    **dict.fromkeys(("any", "cumsum"), 0.0),
    **dict.fromkeys(("cumprod", "prod"), 1.0),
    **dict.fromkeys(("_log_softmax", "_softmax", "amax", "argmax", "max"), -math.inf),
    **dict.fromkeys(("amin", "argmin", "min"), math.inf),
}
_KEEP_THE_AXIS = ("_log_softmax", "_softmax", "cumprod", "cumsum")


def _along_own_axis(step: Step) -> Selection | None:
    x = step.operands[0]
    return x if isinstance(x, Selection) and x.axis in axes_of(step, x.rank) else None


def _in_type(number: float, dtype: DType) -> float:
    """For integers, the infinities and NaN become the ends of the range."""
    if dtype.is_float or math.isfinite(number):
        return number if dtype.is_float else dtype.numpy.type(number).item()
    if dtype is DType.i1:
        return not number < 0
    return int(np.iinfo(dtype.numpy).min if number < 0 else np.iinfo(dtype.numpy).max)


@rule(*_NEUTRAL)
def _with_neutral_elements(step: Step) -> Any:
    if (x := _along_own_axis(step)) is None or "other" in step.arguments:
        return None
    if step.name.endswith(("max", "min")) and step.name not in _KEEP_THE_AXIS:
        step.fail_if(step.net.compare("eq", x.mask.count, 0))
    gives_positions = step.name.startswith("arg") or isinstance(step.node.meta["val"], tuple | list)
    x = x.packed() if gives_positions else x
    results = on_everything(step.given(self=x.filled(_in_type(_NEUTRAL[step.name], x.everything.dtype))))
    return x.like(results) if step.name in _KEEP_THE_AXIS else results


@rule("mean", "sum")
def _total(step: Step) -> Value | None:
    if (selection := _along_own_axis(step)) is None:
        return None
    axes, dtype = axes_of(step, selection.rank), step.traced.dtype

    def total(x: Tensor, mask: Tensor) -> Tensor:
        x = x.to(dtype).to(torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype)
        result = torch.where(mask, x, 0).sum(axes)
        if step.name == "mean":
            others = math.prod(x.shape[axis] for axis in axes if axis != selection.axis)
            result = result / (mask.sum() * others)
        return result.to(dtype)

    flags = along(selection.mask.flags, selection.axis, selection.rank)
    return step.net.reshape(step.inline(total, selection.everything, flags), step.shape)


@rule("sort", "topk")
def _sorted(step: Step) -> list[Any] | None:
    """The sort is stable, so the selected elements stay ahead of the others, which are made to come last."""
    x, count = step.operands[0], step.arguments.get("k")
    largest = bool(step.arguments.get("largest") or step.arguments.get("descending"))
    if isinstance(x, Selection):
        if _along_own_axis(step) is None:
            return None
        if isinstance(count, int):
            step.fail_if(step.net.compare("lt", x.mask.count, count))
        x = x.packed()
        keys = x.filled(_in_type(-math.inf if largest else math.nan, x.everything.dtype))
    else:
        keys = step.plain(x)
    axis = step.arguments["dim"] % keys.rank
    if count is None:
        return list(x.like(top_k(keys, None, axis, largest=largest)))
    size = max(int(min(most_of(count), bounds(keys.shape[axis])[1])), 1)
    results = list(top_k(keys, size, axis, largest=largest))
    if not isinstance(count, Scalar):
        return results
    mask = Mask.first(value_of(step.net, count), size, count.value)
    return [Selection(each, axis, mask) for each in results]


@rule("flip")
def _flipped(step: Step) -> Selection | None:
    if (x := _along_own_axis(step)) is None:
        return None
    return Selection(on_everything(step), x.axis, Mask(flip(x.mask.flags, 0), ("flip", x.mask.origin)))
