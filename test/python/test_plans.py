"""The launches, edges and memory of whole programs."""

import math
import re
from pathlib import Path

import pytest
import torch
import torchvision

from cases.blocks import conv_block
from cases.results import linears
from ferrule.from_torch import import_module
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import ferrule, inspect, run, write
from harness.program import Program
from networks import PolicyUNet

IMAGE = [(1, 3, 64, 64)]
NETWORKS = {
    "policy_unet": (lambda: PolicyUNet(width=32), PolicyUNet.input_shapes()),
    "resnet50": (torchvision.models.resnet50, IMAGE),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, IMAGE),
    "efficientnet_b0": (torchvision.models.efficientnet_b0, IMAGE),
}


@pytest.mark.parametrize("rows", [1, 16, 64])
def test_three_linears_of_one_input_are_one_launch(rows, device):
    p = Program()
    p.output(**dict(zip("qkv", linears(p, p.input(rows, 256), 256, 64, 33), strict=True)))
    assert_matches_twin(p, run(p, device))
    assert len(inspect("model.mlir")["launches"]) == 1


def test_a_value_and_its_activation_are_one_launch():
    p = Program()
    y = p.conv(p.input(2, 16, 9, 9), p.weight(32, 16, 3, 3))
    assert len(inspect(write(p.output(y=y, activated=p.relu(y))).model)["launches"]) == 1


def test_independent_branches_have_no_path_between_them():
    """The second branch could reuse the first one's memory, but would then have to wait for it."""
    p = Program()
    big = p.softmax(p.softmax(p.input(64, 64), axes=[0]), axes=[1])  # the peak leaves room for the others
    branches = {"big": big}
    for name in "ab":
        y = p.input(8, 8)
        for axis in (0, 1, 0, 1):
            y = p.softmax(y, axes=[axis])
        branches[name] = y
    launches = inspect(write(p.output(**branches)).model)["launches"]

    roots = []
    for index, launch in enumerate(launches):
        roots.append(set().union(*(roots[edge["launch"]] for edge in launch["after"])) or {index})
    assert roots == [{0}] * 2 + [{2}] * 4 + [{6}] * 4


def test_early_launches_do_not_overwrite_what_is_still_read(device):
    """Each launch reuses what the one two before it reads, and large and small grids take turns."""
    p = Program()
    y = p.input(64, 512)
    for _ in range(6):
        sums = p.reduce("sum", p.softmax(y, axes=[0]) * p.input(64, 512), axes=[1], keep_dims=True)
        y = p.layer_norm(p.input(64, 512) * p.tanh(sums))
    p.output(y=y)

    plan = inspect(write(p).model)
    assert plan["workspace_bytes"] < 3 * 64 * 512 * 4, "memory is reused"
    assert all(edge["early"] for launch in plan["launches"] for edge in launch["after"])
    for seed in range(3):
        assert_matches_twin(p, run(p, device, "--seed", seed, "--steps", 2), Accuracy.NETWORK)


def test_repeated_blocks_share_their_kernels():
    def plan_of(blocks):
        p = Program()
        y = p.input(1, 32, 8)
        for _ in range(blocks):
            y = conv_block(p, y, 32)
        return inspect(write(p.output(y=y)).model)

    one, fifty = plan_of(1), plan_of(50)
    assert len(fifty["launches"]) >= 50
    assert len(fifty["kernels"]) == len(one["kernels"])


def peak_of_live_bytes(plan):
    """Of the run sequence of `--emit plan`, if its launches ran one by one."""
    sequence = plan[plan.index("plan.sequence run") :]
    sizes = {
        name: math.prod(map(int, shape.split("x")[:-1])) * math.ceil(int(bits) / 8)
        for name, shape, bits in re.findall(
            r"(%\w+) = plan.buffer temporary .*memref<((?:\d+x)*)[a-z]+(\d+)>", sequence
        )
    }
    launches = [set(re.findall(r"%\w+", line)) for line in re.findall(r"plan.launch .*", sequence)]
    live = [0] * len(launches)
    for name, size in sizes.items():
        users = [time for time, used in enumerate(launches) if name in used]
        for time in range(users[0], users[-1] + 1):
            live[time] += size
    return max(live)


@pytest.mark.parametrize("name", NETWORKS)
def test_workspace_is_near_the_peak_of_live_tensors(name):
    build, shapes = NETWORKS[name]
    imported = import_module(build().eval(), [torch.zeros(shape) for shape in shapes])
    Path("model.mlir").write_text(imported.network.text)
    peak = peak_of_live_bytes(ferrule("compile", "model.mlir", "--emit", "plan").stdout)
    assert peak <= inspect("model.mlir")["workspace_bytes"] <= 1.3 * peak
