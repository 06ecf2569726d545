"""Non-maximum suppression, and a whole detector."""

import pytest
import torch
from torch import rand, tensor
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.ops import batched_nms, nms

import ferrule
from harness.modules import Holder
from harness.translation import check, check_calls, run


def scene(count, seed):
    torch.manual_seed(seed)
    corners = rand(count, 2) * 100
    return torch.cat([corners, corners + 5 + rand(count, 2) * 30], 1), rand(count), torch.randint(3, (count,))


@pytest.mark.parametrize("count", [40, 1100])
def test_boxes_above_a_threshold(count, device):
    def detect(boxes, scores, labels):
        good = scores > 0.03
        kept = batched_nms(boxes[good], scores[good], labels[good], 0.4)[:100]
        return nms(boxes, scores, 0.3), kept, boxes[good][kept]

    boxes, scores, labels = scene(count, 0)
    calls = [(boxes, scores, labels), (boxes, scores * 0.01, labels)]
    check_calls(detect, *calls, device=device if count < 100 or device == "cuda" else "reference")


def test_a_branch_on_how_many_are_kept_is_refused():
    def detect(boxes, scores):
        return scores if nms(boxes, scores, 0.5).shape[0] > 1 else -scores

    with pytest.raises(ferrule.ModelError, match="depends on a tensor's values"):
        run(detect, *scene(4, 0)[:2])


def kept(boxes, threshold, device, dtype=torch.float32):
    given = tensor(boxes, dtype=dtype), tensor([0.9, 0.8], dtype=dtype)
    return run(lambda boxes, scores: nms(boxes, scores, threshold), *given, device=device).tolist()


def test_areas_do_not_overflow_f16(device):
    assert kept([[0, 0, 400, 400], [0, 0, 400, 360]], 0.5, device, torch.float16) == [0]


def test_an_overlap_equal_to_the_threshold_keeps_both(device):
    assert kept([[0, 0, 2, 2], [0, 0, 2, 1]], 0.5, device) == [0, 1]
    assert kept([[0, 0, 1, 1], [2, 2, 3, 3]], 0.0, device) == [0, 1]


@pytest.mark.gpu
@torch.no_grad()
def test_ssdlite():
    torch.manual_seed(0)
    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, detections_per_img=20)
    for layer in model.modules():  # The norms take an image's statistics, or all scores would be equal.
        layer.momentum = None
    model.backbone(rand(2, 3, 320, 320) * 2 - 1)
    check(Holder(lambda self, x: self.model([x]), model=model), rand(3, 240, 320), device="cuda", atol=1e-3)
