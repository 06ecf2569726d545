"""Has torchvision's non-maximum suppression traced for any number of boxes.

Left alone, `batched_nms` asks how many it is given, and `nms` tells the tracer that it keeps at least two.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._library.fake_impl import FakeImplCtx

from ferrule.from_torch.patching import replaced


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
def any_number_of_boxes() -> Iterator[None]:
    """The function's code is what changes, as a model may have imported the function itself."""
    at_least_two = [(FakeImplCtx, "create_unbacked_symint")]
    with (
        contextlib.ExitStack() as stack,
        replaced(at_least_two, lambda _, *args, **kwargs: FakeImplCtx.new_dynamic_size(*args, **kwargs)),
    ):
        if boxes := sys.modules.get("torchvision.ops.boxes"):
            stack.callback(setattr, boxes.batched_nms, "__code__", boxes.batched_nms.__code__)
            boxes.batched_nms.__code__ = _as_one_op.__code__
        yield
