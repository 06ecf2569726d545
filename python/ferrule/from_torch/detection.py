"""Keeps torchvision's `batched_nms` whole in a trace. Left alone, it asks how many boxes it is given."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


@torch.library.custom_op("ferrule::batched_nms", mutates_args=())
def _batched_nms(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """For other threads, which may call the function meanwhile."""
    result: Tensor = sys.modules["torchvision"].ops.boxes._batched_nms_vanilla(
        boxes, scores, groups, threshold
    )
    return result


@_batched_nms.register_fake
def _trace(boxes: Tensor, _scores: Tensor, _groups: Tensor, _threshold: float) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _as_one_op(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    return torch.ops.ferrule.batched_nms(boxes, scores, idxs, iou_threshold)


@contextlib.contextmanager
def whole_batched_nms() -> Iterator[None]:
    """The function's code is what changes, as a model may have imported the function itself."""
    with contextlib.ExitStack() as stack:
        if boxes := sys.modules.get("torchvision.ops.boxes"):
            stack.callback(setattr, boxes.batched_nms, "__code__", boxes.batched_nms.__code__)
            boxes.batched_nms.__code__ = _as_one_op.__code__
        yield
