"""Programs become the launches that their speed depends on."""

import pytest

from cases import CASES
from cases.blocks import POLICY_SHAPES, policy_block
from cases.table import assemble
from harness import models
from harness.accuracy import relative_error, twins_of
from harness.driver import inspect, run, write
from harness.dtypes import F16, TF32
from harness.program import Program


def plan_of(program):
    return inspect(write(program).model, "--precision", "tf32")


def families(plan):
    return {kernel["family"] for kernel in plan["kernels"]}


def block_program(shape):
    p = Program()
    return p.output(y=policy_block(shape, p))


@pytest.mark.parametrize("shape", POLICY_SHAPES, ids=str)
def test_conv_block_streams_in_at_most_two_launches(shape):
    plan = plan_of(block_program(shape))
    assert 1 <= len(plan["launches"]) <= 2
    assert "stream" in families(plan)
    assert all(kernel["spill_bytes"] == 0 for kernel in plan["kernels"])


@pytest.mark.parametrize("shape", POLICY_SHAPES, ids=str)
def test_conv_block_at_the_default_precision(shape, device):
    program = block_program(shape)
    actual, expected = run(program, device, precision="tf32")["y"], twins_of(program)["y"]
    assert relative_error(actual, expected) <= TF32.op_bound
    assert abs(actual - expected).max() <= 0.005


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("conv.stream.2d_uneven", "stream"),
        ("conv.generic.fewest_positions", "generic"),
        ("conv.generic.2d", "tensor"),
        ("matmul.stream.few_rows", "stream"),
        ("matmul.stream.narrow", "stream"),
        ("matmul.tiled.smallest", "tensor"),
        ("matmul.tiled.long_depth", "tensor"),
    ],
)
def test_family_follows_the_shape(name, family):
    program, _ = assemble(CASES[name])
    assert families(plan_of(program)) | {"generic"} == {family, "generic"}


def test_elementwise_ops_and_views_are_one_launch():
    p = Program()
    x = p.slice(p.input(9, 40), (8, 32), start=[1, 2])
    p.output(y=p.transpose(p.mish(x * p.input(32) + 1), order=[1, 0]))
    assert len(plan_of(p)["launches"]) == 1


def test_work_on_weights_alone_is_done_beforehand():
    p = Program()
    p.output(y=p.input(4, 6) + p.softmax(p.matmul(p.weight(4, 5), p.weight(5, 6)), axes=[1]))
    plan = plan_of(p)
    assert len(plan["launches"]) == 1
    assert plan["prepare_launches"]


def test_independent_branches_do_not_wait_for_each_other():
    p = Program()
    p.output(a=p.softmax(p.input(4, 9), axes=[1]), b=p.matmul(p.input(70, 3), p.input(3, 5)))
    assert [launch["after"] for launch in plan_of(p)["launches"]] == [[], []]


def test_launches_wait_only_for_earlier_ones():
    launches = plan_of(models.network())["launches"]
    assert len(launches) >= 3
    for index, launch in enumerate(launches[1:], start=1):
        assert launch["after"]
        assert all(edge["launch"] < index and isinstance(edge["early"], bool) for edge in launch["after"])


def conv(p, x, filters, groups=1, **clauses):
    weight = p.weight(filters, x.twin.shape[-1] // groups, 3, 3)
    return p.conv(x, weight, groups=groups, channels_last=True, **clauses)


@pytest.mark.parametrize("width", [16, 32, 48, 112, 128])
def test_large_grouped_convs_keep_the_tensor_cores(width):
    p = Program(F16)
    assert "tensor" in families(plan_of(p.output(y=conv(p, p.input(16, 28, 28, 4 * width), 4 * width, 4))))


def test_a_pad_between_convs_costs_no_launch():
    p = Program(F16)
    padded = p.pad(p.relu(conv(p, p.input(8, 58, 58, 64), 64)), low=[0] * 4, high=[0, 1, 1, 0])
    assert len(plan_of(p.output(y=conv(p, padded, 64, stride=[2, 2])))["launches"]) == 2


def test_a_broadcast_before_a_conv_is_not_stored():
    p = Program(F16)
    large = p.broadcast(p.relu(p.input(1, 1, 64, 64)), (4, 64, 64, 64))
    assert plan_of(p.output(y=conv(p, large, 64)))["workspace_bytes"] <= 64 * 64 * 2


def test_a_long_epilogue_does_not_spill():
    p = Program(F16)
    p.output(y=p.gelu(p.linear(p.input(4096, 768), p.weight(3072, 768), p.weight(3072))))
    assert [kernel["spill_bytes"] for kernel in plan_of(p)["kernels"]] == [0]
