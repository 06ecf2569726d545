"""Whole networks repeat their bits, however their launches happen to overlap."""

import pytest
import torch

import ferrule
from check import check_movement
from workloads import WORKLOADS

REPLAYS = 10_000


@pytest.mark.torch_cuda
@pytest.mark.parametrize("name", ["unet/f32", "resnet50/b1"])
def test_alternating_inputs_repeat_their_bits(name):
    workload = WORKLOADS[name]
    compiled = ferrule.compile(workload.make_module(), workload.make_inputs("cpu"), device="cuda")
    inputs = [workload.make_inputs("cuda", seed) for seed in (1, 2)]
    outputs = [compiled.run(*inputs[index % 2]) for index in range(REPLAYS)]

    check_movement(*outputs[:2])
    bits = torch.stack(outputs).view(REPLAYS // 2, 2, -1).view(torch.uint8)
    differing = (bits != bits[0]).any(-1).flatten().nonzero().flatten().tolist()
    assert not differing, f"{len(differing)} replays differ, first {differing[0]}"
