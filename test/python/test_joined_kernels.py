"""A product takes a row op or a second product along where that is priced lower, and is right there."""

import numpy as np
import pytest

from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import inspect, run, write
from harness.dtypes import F16, F32
from harness.program import Program

TARGETS = ["sm_90a", "sm_90", "sm_80"]


def kernels_of(program, *flags):
    plan = inspect(write(program).model, *flags)
    names = [launch["kernel"] for launch in plan["launches"]]
    return [kernel for kernel in plan["kernels"] if kernel["name"] in names]


def families_of(program, *flags):
    return [kernel["family"] for kernel in kernels_of(program, *flags)]


def dense(p, x, columns):
    return p.linear(x, p.weight(columns, x.shape[-1]), p.weight(columns))


def normed_layer(rows, depth, columns, dtype=F16):
    p = Program(dtype)
    y = dense(p, p.input(rows, depth), columns) + p.input(rows, columns)
    return p.output(y=p.layer_norm(y, scale=p.weight(columns), shift=p.weight(columns)))


def mlp(rows, depth, middle, columns, dtype=F16):
    p = Program(dtype)
    return p.output(y=dense(p, p.relu(dense(p, p.input(rows, depth), middle)), columns))


@pytest.mark.parametrize("columns", [64, 256])
def test_a_norm_joins_a_product_of_many_rows(columns):
    [kernel] = kernels_of(normed_layer(16384, 256, columns))
    assert (kernel["family"], kernel["spill_bytes"]) == ("tensor", 0)


def test_a_norm_stays_apart_where_whole_rows_would_leave_the_gpu_idle():
    assert families_of(normed_layer(128, 16384, 256)) == ["tensor", "generic"]


def test_a_norm_stays_apart_if_no_tile_holds_a_row():
    assert families_of(normed_layer(16384, 256, 264)) == ["tensor", "generic"]


def test_a_narrow_mlp_is_one_kernel():
    [kernel] = kernels_of(mlp(16384, 64, 256, 64))
    assert (kernel["family"], kernel["spill_bytes"]) == ("chain", 0)


def test_a_wide_mlp_is_two_kernels():
    assert families_of(mlp(512, 1024, 4096, 1024)) == ["tensor", "tensor"]


def test_a_middle_result_with_another_reader_is_stored():
    p = Program(F16)
    middle = p.relu(dense(p, p.input(16384, 64), 256))
    assert "chain" not in families_of(p.output(y=dense(p, middle, 64), middle=middle))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "precision"), [(F16, "auto"), (F32, "tf32"), (F32, "strict")], ids=str)
@pytest.mark.parametrize("build", [normed_layer, mlp])
def test_joined_kernels_are_right_on_each_target(build, dtype, precision, target, device):
    program = build(*((200, 32, 40) if build is normed_layer else (200, 32, 24, 16)), dtype=dtype)
    assert len(kernels_of(program, "--target", target, "--precision", precision)) == 1
    results = run(program, device, "--target", target, precision=precision)
    assert_matches_twin(program, results, Accuracy.NETWORK, precision)


def after_identity(rows, row_op):
    """`row_op` on `rows`, in the kernel of an exact product."""
    p = Program()
    identity = p.weight(of=np.eye(rows.shape[1], dtype=np.float32))
    program = p.output(y=row_op(p, p.linear(p.input(of=rows), identity)))
    assert families_of(program, "--precision", "strict") == ["tiled"]
    return program


def test_a_large_mean_does_not_cancel_the_variance(device):
    rows = np.random.default_rng(0).standard_normal((200, 24), np.float32) + 1e4
    rows[0] = 123456.7
    program = after_identity(rows, lambda p, x: p.layer_norm(x))
    results = run(program, device)
    assert_matches_twin(program, results)
    assert not results["y"][0].any()


def test_a_softmax_ignores_the_columns_beyond_its_rows(device):
    """Those hold zero, which would be the greatest by far."""
    rows = np.random.default_rng(0).standard_normal((200, 20), np.float32) - 200
    program = after_identity(rows, lambda p, x: p.softmax(x, axes=[1]))
    assert_matches_twin(program, run(program, device))


def test_the_columns_beyond_a_middle_result_add_nothing(device):
    """Those hold zero, whose logarithm times a zero weight would be NaN."""
    p = Program(F16)
    middle = p.log(p.linear(p.input(200, 32, within=(1, 2)), p.weight(24, 32, within=(1, 2))))
    program = p.output(y=p.linear(middle, p.weight(16, 24)))
    assert families_of(program) == ["chain"]
    assert_matches_twin(program, run(program, device), Accuracy.NETWORK)
