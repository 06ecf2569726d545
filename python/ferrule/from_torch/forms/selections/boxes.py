"""torchvision's non-maximum suppression."""

from ferrule.composites.selecting import running_count
from ferrule.composites.suppression import suppress
from ferrule.from_torch.forms.selections.selection import (
    DEPENDS_ON_DATA,
    Mask,
    Selection,
    rule,
    with_one_mask,
)
from ferrule.from_torch.forms.step import Step
from ferrule.net import DType
from ferrule.net.shapes import require


@rule("nms", "batched_nms")
def _nms(step: Step) -> Selection:
    net, valid = step.net, None
    if any(isinstance(each, Selection) for each in step.operands):
        _, selections = with_one_mask(step)
        require(len(selections) == len(step.operands) - 1 and selections[0].axis == 0, DEPENDS_ON_DATA)
        tensors, valid = [each.everything for each in selections], selections[0].mask.flags
    else:
        tensors = [*map(step.plain, step.operands[:-1])]
    (boxes, scores, *groups), threshold = tensors, step.operands[-1]
    require(isinstance(threshold, int | float), "its threshold depends on the data")
    order, kept = suppress(boxes, scores, threshold, valid=valid, groups=next(iter(groups), None))
    if valid:  # The indices count only the selected boxes.
        order = net.gather(net.cast(running_count(valid) - 1, DType.i64), order)
    return Selection(order, 0, Mask(kept, step.node))
